package reshard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
)

// WithProcessesIgnored goes on although a running process has said that it cannot follow the move, cannot use a target, or sends
// statements that several databases refuse. That process's statements then fail from the cut-over on.
func WithProcessesIgnored() Option {
	return func(c *config) error {
		c.ignoreProcesses = true
		return nil
	}
}

const processAdvice = ". A process counts for 30 s after it has stopped. To accept that its statements fail, pass --ignore-processes"

var noProcess = Finding{"process", "list", "no process has reported in the last 30 s, so nothing shows that the application can follow the move",
	"Make sure that it has WithDatabases and can open the targets. An older release, or an account that may not write " + cluster.NotesTable + ", reports nothing", false}

// needs says what a move asks of a process.
type needs struct {
	// targets are those that it has been asked to try.
	targets []string
	// first is true for the move that ends rehearsals, and cannotPrepare if it leaves a database without two-phase commit.
	first, cannotPrepare bool
}

// judge returns the findings on some processes. Only one that is running blocks.
func (n needs) judge(processes []presence.Process) (found findings) {
	if !slices.ContainsFunc(processes, presence.Process.IsRunning) {
		found.add(noProcess)
	}
	for _, p := range processes {
		name := fmt.Sprintf("%s (build %s)", p.Program, p.Build)
		add := func(problem, remedy string) {
			if p.IsRunning() {
				remedy += processAdvice
			}
			found.add(Finding{"process", name, problem, remedy, p.IsRunning()})
		}
		if !p.IsRunning() {
			found.add(Finding{"process", name, fmt.Sprintf("it last reported %v ago, with %s", p.Age.Round(time.Second), p.Mode), "If it is to run again, make sure that it can open the targets", false})
		}
		if p.Mode != presence.Following {
			add(fmt.Sprintf("it has %s, and so cannot follow a move", p.Mode), "Deploy it with WithDatabases instead")
		} else if n.cannotPrepare && !p.PartialCommits && !p.SingleDatabase {
			add("it commits atomically, which a database of the move cannot", "Change that server, or deploy it with WithSingleDatabaseTransactions or WithPartialCommits")
		}
		var lines string
		for _, t := range p.Unusable {
			if slices.Contains(n.targets, t.Name) {
				lines += "\n      " + t.Name + ": " + t.Fault
			}
		}
		if lines != "" {
			add("it cannot use these targets:"+lines+"\n    Its log has more", "Mend that, and restart it if an address has changed. It tries again every 10 s")
		}
		if lines = ""; n.first && p.Refusals != nil {
			for _, r := range p.Refusals {
				lines += "\n      " + r.Caller + ": " + r.Statement
			}
			add("its rehearsal has met statements that several databases refuse:"+lines+"\n    Its log has the reasons", "Deploy a build without them")
		}
	}
	return found
}

// checkProcesses adds what the application's processes have said of themselves.
func (g *group) checkProcesses(ctx context.Context, found *findings) error {
	processes, err := presence.List(ctx, g.notes())
	if err != nil {
		return g.notesFailure(err)
	}
	n := needs{first: g.record.Generation == 1}
	if g.move.Stage == Copied {
		n.targets = g.names(g.move.To)
	}
	n.cannotPrepare = slices.ContainsFunc(append([]*database{g.home}, g.targets...), func(d *database) bool { return d.CannotPrepare(ctx) != "" })
	for _, f := range n.judge(processes) {
		f.Blocks = f.Blocks && !g.config.ignoreProcesses
		found.add(f)
	}
	return nil
}

// askToTry has the processes try the targets, which must have their grants by now. It returns how long they may still need.
func (g *group) askToTry(ctx context.Context) (time.Duration, error) {
	left, err := presence.AskToTry(ctx, g.notes(), g.record.After(&g.move.Move), g.move.To)
	return left, g.notesFailure(err)
}

// hearProcesses gives the processes their chance to try the targets, and refuses if one is not ready. It tells the operator the rest.
func (g *group) hearProcesses(ctx context.Context) error {
	left, err := g.askToTry(ctx)
	if err == nil && left > 0 && !g.config.ignoreProcesses {
		g.config.progress(Progress{Doing: "waiting for running processes to try the targets", Waiting: true})
		err = admin.Sleep(ctx, left)
	}
	if err != nil {
		return err
	}
	var found findings
	if err := g.checkProcesses(ctx, &found); err != nil {
		return err
	}
	if err = found.refusal(); err == nil && found != nil {
		lines := make([]string, len(found))
		for i, f := range found {
			lines[i] = "\n- " + f.String()
		}
		g.say("before you cut over:%s", strings.Join(lines, ""))
	}
	return err
}

// checkProcessesAgain is for the last moment, since the question and the checksums can take long.
func (g *group) checkProcessesAgain(ctx context.Context) error {
	var found findings
	if err := g.checkProcesses(ctx, &found); err != nil {
		return err
	}
	return found.refusal()
}

// stopAsking keeps processes from trying the targets of a move that is given up.
func (s *session) stopAsking(ctx context.Context) error {
	if err := presence.StopAsking(ctx, s.notes()); !db.IsDenied(err) { // such an account has not asked either
		return s.home.blame(err)
	}
	return nil
}

func (s *session) notes() cluster.Access { return s.home.In(s.home.Conn) }

func (s *session) notesFailure(err error) error {
	switch {
	case !db.IsDenied(err):
		return s.home.blame(err)
	case s.config.ignoreProcesses:
		return nil
	}
	return refuse("the application's processes cannot be asked: %v. Let the account read and write %s in the home database, or pass --ignore-processes", err, cluster.NotesTable)
}
