package upkeep

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

const (
	turnNote = "turn"
	// lapse is the age from which anyone takes the turn. That leaves time to finish a dead holder's own transaction within 5 s, also
	// where a branch has to be seen twice, or the pools are full.
	lapse = 2 * time.Second
	// maxDelay spreads the processes that wake for that moment.
	maxDelay = 300 * time.Millisecond
	// turnWait is how long a tick waits for the home database, and homeWait how long the question itself may take.
	turnWait = time.Second
	homeWait = 5 * time.Second
	// shyFor is how long a process that has failed leaves the turn to a holder that fails too, and one that may not write does not try.
	shyFor = 10 * time.Second
)

// A role is what a process does until its next tick.
type role uint8

const (
	// resting leaves the work to another process.
	resting role = iota
	holding
	// alone finishes transactions by itself, because it cannot tell that anyone else does.
	alone
)

// A holder is the body of the turn's note.
type holder struct {
	// ID is "" once the turn has been given up.
	ID         string `json:"id"`
	Generation int    `json:"generation"`
	// Failing offers the turn to others, who may reach what the holder cannot. It works on until one has taken it.
	Failing bool `json:"failing,omitempty"`
	// Doubt is for the metrics of the others.
	Doubt twophase.Doubt `json:"doubt,omitzero"`
	// Restored has the indexes of the shards that it has stopped using, for the others to check.
	Restored []int `json:"restored,omitempty"`

	lapses time.Time // by the reader's clock
}

// yieldsTo reports whether a process should write the turn that a holder has written some time ago.
func (h holder) yieldsTo(self holder, age time.Duration, hasFailed bool) bool {
	return h.ID == self.ID || h.ID == "" || age.Abs() >= lapse || // the home's clock may have been set back
		h.Generation < self.Generation || h.Failing && !hasFailed && h.Generation == self.Generation
}

// A turn is one process's side of the note.
type turn struct {
	self string
	read func(ctx context.Context, names ...string) (map[string]cluster.Note, error)
	held atomic.Bool

	asking         sync.Mutex // held for as long as the home database has not answered
	failed, denied time.Time
}

var errNoTurn = errors.New("the turn can be neither had nor left to another")

// contend takes or renews the turn if that is due. For a process that rests it returns the holder.
func (t *turn) contend(ctx context.Context, home *cluster.Database, self holder) (role, holder) {
	self.ID = t.self
	waiting, cancel := context.WithTimeout(ctx, turnWait)
	defer cancel()
	current, err := abandon.Call(waiting, func() (holder, error) { return t.ask(ctx, home.On(nil), self) })
	switch {
	case err != nil:
		return alone, self
	case current.ID == t.self:
		return holding, self
	}
	return resting, current
}

// ask returns the holder. One that has just lost a race is returned as it was read.
func (t *turn) ask(ctx context.Context, home cluster.Access, self holder) (current holder, err error) {
	if !t.asking.TryLock() {
		return current, errNoTurn
	}
	defer t.asking.Unlock()
	ctx, cancel := context.WithTimeout(ctx, homeWait)
	defer cancel()
	if self.Failing {
		t.failed = time.Now()
	}
	note, current, err := t.look(ctx)
	if err != nil {
		return current, err
	}
	t.held.Store(current.ID == t.self)
	if !current.yieldsTo(self, note.Age, time.Since(t.failed) < shyFor) {
		return current, nil
	}
	if time.Since(t.denied) < shyFor {
		return current, errNoTurn
	}
	body, _ := json.Marshal(self) // this type cannot fail
	written, err := home.PutNote(ctx, note, string(body))
	if db.IsDenied(err) {
		t.denied = time.Now()
	}
	if written {
		t.held.Store(true)
		return self, nil
	}
	return current, err
}

func (t *turn) look(ctx context.Context) (note cluster.Note, current holder, err error) {
	notes, err := t.read(ctx, turnNote)
	_ = json.Unmarshal([]byte(notes[turnNote].Body), &current) // one that is missing or damaged has no holder
	current.lapses = time.Now().Add(lapse - notes[turnNote].Age)
	return notes[turnNote], current, err
}

// release lets the next process that looks have the turn. If it fails, the turn lapses.
func (t *turn) release(home *cluster.Database) {
	if !t.held.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), turnWait)
	defer cancel()
	_, _ = abandon.Call(ctx, func() (bool, error) {
		note, current, err := t.look(ctx)
		if err != nil || current.ID != t.self {
			return false, err
		}
		return home.On(nil).PutNote(ctx, note, "{}")
	})
}
