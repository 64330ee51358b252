package status

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/reshard"
)

// nearlyFull is the share of a narrow key's range from which it needs attention.
const nearlyFull = 0.8

// rejoin finds the command in the refusal of a home database that has lost a cut-over.
var rejoin = regexp.MustCompile(`gormflake reshard rejoin --to [\w,]+$`)

// A Problem needs attention.
type Problem struct {
	Text string `json:"text"`
	// remedy is nil if the journey's next step mends it.
	remedy *Step
}

type problemList []Problem

func (l *problemList) add(remedy *Step, format string, args ...any) {
	*l = append(*l, Problem{fmt.Sprintf(format, args...), remedy})
}

func problems(s State) []Problem {
	found := problemList{}
	// A home that has lost a cut-over also makes its shards look restored, and accept is not the cure for that.
	if s.Refusal != "" {
		remedy := run("Do as the first point says, and ask again.", "gormflake status")
		if command := rejoin.FindString(s.Refusal); command != "" {
			remedy = run("Unless you can restore the home database to a later moment, bring it up to date.", command)
		}
		found.add(remedy, "No step of a move can run: %s.", s.Refusal)
	}
	found.addDatabases(s)
	for _, what := range s.Unread {
		found.add(run("Mend the cause, and ask again.", "gormflake status"), "Could not read %s.", what)
	}
	switch m := s.Move; {
	case m == nil || m.Running:
	case m.Diverged:
		found.add(nil, "The move's targets differ from its sources.")
	case m.Stage != reshard.Copied:
		found.add(nil, "A step of the move has stopped before its end.")
	}
	var doubts, holders []string
	for _, d := range s.Databases {
		if doubts = append(doubts, d.InDoubt...); d.InDoubt != nil {
			holders = append(holders, d.Name)
		}
	}
	if doubts != nil {
		found.add(run("A running application finishes such transactions within seconds. If none does, finish them with an account that may write.", "gormflake verify"),
			"Transactions in doubt: %d, in %s. Their rows stay locked.", len(slices.Compact(slices.Sorted(slices.Values(doubts)))), strings.Join(holders, ", "))
	}
	if len(s.NotOn) > 0 && s.Move == nil { // a move turns them on itself
		found.add(run("Unless an application is at it right now, complete that.", "gormflake verify --repair"), "Not on yet: %s.", strings.Join(s.NotOn, ", "))
	}
	found.addMigration(s.Migration)
	return found
}

// addDatabases has one problem for all the databases that have the same, since 128 may.
func (l *problemList) addDatabases(s State) {
	again := "gormflake status"
	for _, kind := range []struct {
		health Health
		remedy *Step
	}{
		{NotGiven, run("To check those databases, "+setPattern+". Or give each with --database NAME=DSN.", again)},
		{Wrong, run("Correct the address, and ask again.", again)},
		{Down, run("Check the address, bring the database up, and ask again.", again)},
		{Silent, run("Check the server and the network, and ask again. Give a slow one more time with --timeout.", again)},
		{Failing, run("Check the address and the account, and ask again.", again)},
		{ReadOnly, run("Give the address of the primary, or let the server take writes, and ask again.", again)},
		{Copy, run("Check the addresses. If the databases were restored or renamed on purpose, say that they belong together, and check their rows. If one is older than the rest, first keep what gormflake verify --missing prints.", "gormflake accept", "gormflake verify")},
		{Reloaded, run("If they have, run gormflake reshard rejoin --to NAMES, with the databases that they went to. If not, say so.", "gormflake accept")},
		{Behind, run("Complete the last cut-over.", "gormflake reshard switch")},
		{Changing, run("Wait for the schema change. If none is running, it has failed halfway: run it again, and check the result.", "gormflake verify")},
	} {
		if kind.health == Copy && !s.IsSplit() && len(s.Databases) == 1 { // applications start on a copy of their only database
			continue
		}
		var causes []string
		names := map[string][]string{}
		for _, d := range s.Databases {
			if d.Health != kind.health {
				continue
			}
			cause := strings.TrimSuffix(strings.TrimPrefix(d.Cause, cluster.ErrMismatch.Error()+": "), ". "+cluster.ErrCopy.Error())
			if d.Health == NotGiven || d.Health == Changing {
				cause = string(d.Health)
			}
			if names[cause] == nil {
				causes = append(causes, cause)
			}
			names[cause] = append(names[cause], d.Name)
		}
		for _, cause := range causes {
			l.add(kind.remedy, "Database %s: %s.", strings.Join(names[cause], ", "), cause)
		}
	}
}

func (l *problemList) addMigration(m migrations.Status) {
	if m.Running {
		return
	}
	for _, k := range m.Keys {
		if k.State == migrations.Interrupted {
			l.add(run("Complete the switch. Or go back with gormflake migrate rollback.", "gormflake migrate switch"), "%s takes no inserts, because a switch or a rollback was interrupted.", k.Table)
		}
	}
	if len(m.Copying) > 0 && len(m.Keys) > 0 {
		l.add(run("Continue it. Or take it back with gormflake migrate abort.", "gormflake migrate "+words([]string{string(m.Keys[0].Next)})), "The copy of %s has stopped before its end.", strings.Join(m.Copying, ", "))
	}
	widen := run("Run widen. It continues where an earlier run has stopped.", "gormflake migrate widen")
	if len(m.AbsentForeignKeys) > 0 {
		l.add(widen, "An interrupted widen has left these foreign keys out: %s.", strings.Join(m.AbsentForeignKeys, ", "))
	}
	for _, k := range m.Keys {
		if k.State == migrations.Narrow && k.Full >= nearlyFull {
			l.add(widen, "%s.%s has used %.0f%% of its range. Inserts fail once it is full.", k.Table, k.Column, 100*k.Full)
		}
	}
	for _, o := range m.Orphans {
		l.add(run("Mend or delete those rows. This prints the query that lists them.", "gormflake migrate status"), "Rows of %s that lost their parent while the foreign key %s was absent: %d.", o.Table, o.ForeignKey, o.Rows)
	}
}
