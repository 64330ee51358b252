// Package presence has what running processes say of themselves in the home database's notes, so that a step which cannot be
// undone can ask the application first.
//
// A process's note is named by a hash of what it says. So like processes share one, and none signs off: a note counts until it is
// old. This is advice and no proof, since programs without gormflake and accounts that may only read say nothing.
package presence

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/shell"
)

const (
	processPrefix = "process:"
	refusalPrefix = "refusal:"

	// renewAfter is the age at which a process writes its note again.
	renewAfter = 10 * time.Second
	// Recent is the age up to which a note stands for a running process.
	Recent = 30 * time.Second
	// keptFor is long enough for a monthly job to show.
	keptFor = 35 * 24 * time.Hour
)

// A Mode says how a process finds its databases. The values are stored.
type Mode string

// The modes.
const (
	// Following takes them from the record, and is the only one that can follow a move.
	Following Mode = "WithDatabases"
	Listed    Mode = "a list of shards"
	// Handover has no router.
	Handover Mode = "WithHandover"
)

// A Process stands for all those that say the same.
type Process struct {
	// Program is the name of its executable, and Build differs for each version of that.
	Program string `json:"program"`
	Build   string `json:"build"`

	Mode           Mode `json:"mode"`
	Rehearsal      bool `json:"rehearsal,omitempty"`
	PartialCommits bool `json:"partial_commits,omitempty"`
	SingleDatabase bool `json:"single_database,omitempty"`
	// Unusable are the targets of a move that it has tried in vain. Asked says which request that answers, by when it was written.
	Unusable []Target `json:"unusable,omitempty"`
	Asked    int64    `json:"asked,omitempty"`

	// Age is that of its note, by the home database's clock.
	Age time.Duration `json:"-"`
	// Refusals are those that any rehearsal of its build has met.
	Refusals []Refusal `json:"-"`
}

// IsRunning reports whether the note is recent.
func (p Process) IsRunning() bool { return p.Age < Recent }

// A Target is one that a process cannot use.
type Target struct {
	Name string `json:"name"`
	// Fault is one of a few fixed phrases, and never the text of an error.
	Fault string `json:"fault"`
}

// A Refusal is a statement that several databases would refuse.
type Refusal struct {
	Build string `json:"build"`
	// Caller is a file and a line, and Statement has no values.
	Caller    string `json:"caller"`
	Statement string `json:"statement"`
}

// List returns the processes that have written to a home database, the latest first. It leaves out an old note if there is a later one
// of the same program and mode. No text in the result has a control character.
func List(ctx context.Context, home cluster.Access) ([]Process, error) {
	notes, err := home.Notes(ctx, "")
	return processesIn(notes), err
}

func processesIn(notes []cluster.Note) (listed []Process) {
	var all []Process
	var asked int64
	refusals := map[string][]Refusal{}
	for _, note := range notes {
		var p Process
		var r Refusal
		switch body := []byte(note.Body); {
		case note.Name == targetsNote:
			asked = note.Written.UnixMicro()
		case strings.HasPrefix(note.Name, processPrefix) && json.Unmarshal(body, &p) == nil:
			p.Program, p.Build, p.Mode, p.Age = shell.Printable(p.Program), shell.Printable(p.Build), shell.Printable(p.Mode), note.Age
			for i, t := range p.Unusable {
				p.Unusable[i] = Target{shell.Printable(t.Name), shell.Printable(t.Fault)}
			}
			all = append(all, p)
		case strings.HasPrefix(note.Name, refusalPrefix) && json.Unmarshal(body, &r) == nil:
			r = Refusal{shell.Printable(r.Build), shell.Printable(r.Caller), shell.Printable(r.Statement)}
			refusals[r.Build] = append(refusals[r.Build], r)
		}
	}
	for _, list := range refusals {
		slices.SortFunc(list, func(a, b Refusal) int {
			return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Statement, b.Statement))
		})
	}
	slices.SortStableFunc(all, func(a, b Process) int { return cmp.Compare(a.Age, b.Age) })
	for _, p := range all {
		if p.Asked != asked { // an aborted move may have had the same names
			p.Unusable = nil
		}
		if p.IsRunning() || !slices.ContainsFunc(listed, func(later Process) bool { return later.Program == p.Program && later.Mode == p.Mode }) {
			p.Refusals = refusals[p.Build]
			listed = append(listed, p)
		}
	}
	return listed
}

// noteOf returns the name and the body of a note.
func noteOf[Body Process | Refusal](prefix string, value Body) (name, body string) {
	encoded, _ := json.Marshal(value) // these types cannot fail
	return fmt.Sprintf("%s%.16x", prefix, sha256.Sum256(encoded)), string(encoded)
}
