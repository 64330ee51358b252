// Package trace collects what becomes of a statement, for the application's tracers. The record travels in the statement's context.
package trace

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/shard"
)

// A Statement is one that is being traced. Its methods do nothing on nil, which stands for one that is not.
type Statement struct {
	tracers  []shard.Tracer
	contexts []context.Context // that each has returned
	start    time.Time

	mu    sync.Mutex
	trace shard.Trace
}

type key struct{}

// Start begins a statement, unless there is no tracer.
func Start(ctx context.Context, tracers []shard.Tracer) (context.Context, *Statement) {
	if len(tracers) == 0 {
		return ctx, nil
	}
	s := &Statement{tracers: tracers}
	for _, t := range tracers {
		ctx = t.TraceStart(ctx)
		s.contexts = append(s.contexts, ctx)
	}
	s.start = time.Now()
	return context.WithValue(ctx, key{}, s), s
}

// In returns the statement of a context, or nil.
func In(ctx context.Context) *Statement {
	s, _ := ctx.Value(key{}).(*Statement)
	return s
}

func (s *Statement) note(change func(*shard.Trace)) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		change(&s.trace)
	}
}

// Merged notes that the answers of several databases make one.
func (s *Statement) Merged() { s.note(func(t *shard.Trace) { t.Merged = true }) }

// Resent notes that the statement is routed again.
func (s *Statement) Resent() { s.note(func(t *shard.Trace) { t.Resent++ }) }

// End hands the trace over, to the last tracer first.
func (s *Statement) End(text string, err error, refused bool) {
	if s == nil {
		return
	}
	s.mu.Lock()
	t := s.trace
	s.mu.Unlock()
	t.SQL, t.Duration, t.Err, t.Refused, t.Visits = text, time.Since(s.start), err, refused, slices.Clip(t.Visits)
	for i, tracer := range slices.Backward(s.tracers) {
		tracer.TraceEnd(s.contexts[i], t)
	}
}

// A Visit is a turn in one database that has begun.
type Visit struct {
	statement *Statement
	database  string
	replica   int
	start     time.Time
}

// Visit begins one. The replica is 0 for the primary.
func (s *Statement) Visit(database string, replica int) Visit {
	if s == nil {
		return Visit{}
	}
	return Visit{s, database, replica, time.Now()}
}

// End notes how it went, and returns the same error.
func (v Visit) End(err error) error {
	v.statement.note(func(t *shard.Trace) {
		t.Visits = append(t.Visits, shard.Visit{Database: v.database, Replica: v.replica, Start: v.start, Duration: time.Since(v.start), Err: err})
	})
	return err
}
