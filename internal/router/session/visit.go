package session

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/trace"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// A Visit does a statement's work in one database, which has these slots.
type Visit func(d *cluster.Database, slots placement.Slots, conn Conn) error

// Write visits the databases of some slots one after another, so that two statements take their locks in the same order. It
// is one unit: outside a transaction it gets one of its own, and inside one a failure halfway stops the commit.
func (s Session) Write(ctx context.Context, snapshot *cluster.Snapshot, slots placement.Slots, visit Visit) error {
	if err := s.CheckSingle(snapshot, slots); err != nil {
		return err
	}
	return s.Atomically(ctx, func(s Session) error {
		done, err := 0, ErrPanicked
		defer func() {
			// A database that has refused the first part has changed nothing, just as one server would not have.
			if err != nil && (done > 0 || !db.IsRejection(err)) {
				s.Tx.Fail(err)
			}
		}()
		done, err = s.InOrder(ctx, snapshot, slots, txn.Writes, visit)
		return err
	})
}

// CheckSingle refuses a write to several databases ahead of its first part, where a transaction may use only one.
func (s *Session) CheckSingle(snapshot *cluster.Snapshot, slots placement.Slots) error {
	if !s.SingleDatabase {
		return nil
	}
	if databases := snapshot.Owners(slots); len(databases) > 1 {
		return txn.SingleDatabaseError(databases[0].Name, databases[1].Name)
	}
	return nil
}

// Atomically runs work in the session's transaction, or in one of its own.
func (s Session) Atomically(ctx context.Context, work func(Session) error) error {
	if s.Tx != nil {
		return work(s)
	}
	s.Tx = new(txn.Tx)
	s.Tx.Init(ctx, s.TxOptions(nil))
	defer func() { _ = s.Tx.Rollback() }() // after a commit it does nothing
	if err := work(s); err != nil {
		return s.Explain(err)
	}
	return s.Tx.Commit()
}

// ErrPanicked is what a deferred function finds in place of the result of work that has not returned.
var ErrPanicked = errors.New("it panicked")

// InOrder stops at the first error, and returns how many databases came before it. If one has moved, it goes on in those
// that have its slots now. The ones before it cannot move while the transaction holds their tables.
func (s *Session) InOrder(ctx context.Context, snapshot *cluster.Snapshot, slots placement.Slots, use txn.Use, visit Visit) (done int, err error) {
	for left, sent := snapshot.Owners(slots), 1; len(left) > 0; sent++ {
		d := left[0]
		turn := s.Turn(ctx, d)
		conn, err := s.Reach(ctx, d, use)
		if err != nil {
			err = turn.End(err)
		} else if err = turn.End(visit(d, snapshot.SlotsOf(d), conn)); err != nil {
			err = d.Blame(s.Failed(ctx, d, use, err))
		}
		switch err = LimitSends(sent-done, err); {
		case err == nil:
			done, slots, left = done+1, slots.Without(snapshot.SlotsOf(d)), left[1:]
		case errors.Is(err, ErrAgain):
			snapshot = s.Cluster.Snapshot()
			left = snapshot.Owners(slots)
		default:
			return done, err
		}
	}
	return done, nil
}

// read calls do for some shards in parallel, and waits for all. If one has moved, the whole read has to start again.
func (s *Session) read(ctx context.Context, databases []*cluster.Database, use txn.Use, do func(i int, conn Conn) error) (err error) {
	conns := make([]Conn, len(databases))
	reach := func(i int) (err error) {
		turn := s.Turn(ctx, databases[i])
		if conns[i], err = s.Reach(ctx, databases[i], use); err != nil {
			return turn.End(err)
		}
		return nil
	}
	for i := 0; i < len(databases) && s.reading == nil; i++ { // or else a replica may answer for a primary that is away
		if err := reach(i); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	panics, failures := make([]any, len(databases)), make([]error, len(databases))
	for i, d := range databases {
		group.Go(func() error {
			// The application's values run here, and its own recover must see their panics.
			defer func() { panics[i] = recover() }()
			var done bool
			if done, failures[i] = s.FromReplica(ctx, d, func(conn Conn) error { return do(i, conn) }); done {
				return nil
			}
			if conns[i] == nil {
				if err := reach(i); err != nil {
					return err
				}
			}
			turn := s.Turn(ctx, d)
			failures[i] = turn.End(do(i, conns[i]))
			return nil
		})
	}
	err = group.Wait() // the other failures are in the list
	for i, d := range databases {
		if failures[i] == nil {
			continue
		}
		if failure := d.Blame(s.Failed(ctx, d, use, failures[i])); err == nil || errors.Is(err, ErrAgain) {
			err = failure
		}
	}
	for _, value := range panics {
		if value != nil {
			panic(value)
		}
	}
	return err
}

// Turn begins a statement's turn in one database, for the tracers.
func (s *Session) Turn(ctx context.Context, d *cluster.Database) trace.Visit {
	return s.Cluster.Traced(ctx).Visit(d.Name, 0)
}
