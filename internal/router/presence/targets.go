package presence

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math/bits"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

const (
	targetsNote = "targets"
	// tryWait bounds one try at all the targets, and retryEvery is how many reports lie between two.
	tryWait    = 2500 * time.Millisecond
	retryEvery = 8
)

// Chance is how long a running process needs to read of the targets, try them and report. Only tests change it.
var Chance = 5 * time.Second

// A request is the body of the mover's note.
type request struct {
	// Next is the record as it will be after the move, and To has the targets' indexes.
	Next placement.Record `json:"next"`
	To   []int            `json:"to"`
}

// AskToTry asks the processes to try the targets of a move, unless that has been done. It returns how much of their Chance is left.
func AskToTry(ctx context.Context, home cluster.Access, next placement.Record, to []int) (left time.Duration, err error) {
	body, _ := json.Marshal(request{next, to}) // this type cannot fail
	notes, err := home.NotesNamed(ctx, targetsNote)
	if note := notes[targetsNote]; err != nil || note.Body == string(body) {
		return min(max(Chance-note.Age, 0), Chance), err
	}
	return Chance, home.SetNote(ctx, targetsNote, string(body))
}

// StopAsking takes the request back.
func StopAsking(ctx context.Context, home cluster.Access) error {
	return home.DeleteNotes(ctx, targetsNote, 0)
}

// A trial is one process's answer to one request.
type trial struct {
	request
	asked   time.Time
	reports int
	// hasPools is true if an earlier move may have left some under the same names.
	hasPools bool
	// faults has one for each target that has not worked yet, by its index.
	faults map[int]string
}

// newTrial returns one with no targets for a note that is missing or damaged.
func newTrial(note cluster.Note, hasPools bool) *trial {
	t := &trial{asked: note.Written, hasPools: hasPools, faults: map[int]string{}}
	if json.Unmarshal([]byte(note.Body), &t.request) != nil || slices.ContainsFunc(t.To, func(index int) bool { return index < 0 || index >= len(t.Next.Names) }) {
		t.request = request{}
	}
	return t
}

// unusable tries the targets if that is due, and returns those that have failed.
func (t *trial) unusable(ctx context.Context, c *cluster.Cluster) (targets []Target) {
	if t.reports%retryEvery == 0 {
		t.try(ctx, c, t.reports/retryEvery)
	}
	t.reports++
	for _, index := range t.To {
		if fault := t.faults[index]; fault != "" {
			targets = append(targets, Target{t.Next.Names[index], fault})
		}
	}
	return targets
}

func (t *trial) try(ctx context.Context, c *cluster.Cluster, retry int) {
	ctx, cancel := context.WithTimeout(ctx, tryWait)
	defer cancel()
	var due []*cluster.Database
	for _, index := range t.To {
		if retry == 0 || t.faults[index] != "" {
			due = append(due, &cluster.Database{Name: t.Next.Names[index], Index: index})
		}
	}
	// The name may lead elsewhere by now. But the pool that it had stays open, so the application is asked ever more rarely.
	reopen := bits.OnesCount(uint(retry)) == 1
	failures := make([]error, len(due))
	_ = cluster.Each(due, func(i int, d *cluster.Database) error { // it returns no error
		_, failures[i] = abandon.Call(ctx, func() (struct{}, error) {
			err := c.TryTarget(ctx, t.Next, d.Index, reopen)
			if err != nil && retry == 0 && t.hasPools {
				err = c.TryTarget(ctx, t.Next, d.Index, true)
			}
			return struct{}{}, err
		})
		return nil
	})
	for i, d := range due {
		fault := faultOf(failures[i])
		if fault != "" && fault != t.faults[d.Index] {
			slog.WarnContext(ctx, "gormflake: this process cannot use a target of a move", "database", d.Name, "error", failures[i])
		}
		t.faults[d.Index] = fault
	}
}

func faultOf(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, cluster.ErrNotOpened):
		return cluster.ErrNotOpened.Error()
	case errors.Is(err, cluster.ErrMismatch):
		return "the name leads to another database"
	case db.IsDenied(err):
		return "the account may not read " + placement.TableName + " there"
	case db.IsRejection(err):
		return "the server refuses it"
	}
	return "it does not answer"
}
