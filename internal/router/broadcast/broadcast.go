// Package broadcast writes a table that every shard has a copy of.
//
// Rows are copied and the statement is not repeated, so that every copy gets the same time, random number or counted key. Writers
// take turns under one lock, so that all copies get the changes in one order.
package broadcast

import (
	"context"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// A writer does one statement. That runs at home, and the shards then get the rows that it has left there.
type writer struct {
	// Session has a transaction.
	session.Session
	plan *plan.Plan
	home *cluster.Database
	args []any
}

// Write sends a statement to the home database, and then brings the copies of the tables that it writes up to date.
func Write(ctx context.Context, c session.Statement, send session.Sender, memory *Memory) ([]session.Reply, error) {
	replies := []session.Reply{{Database: c.Snapshot.Home}}
	run := func(conn session.Conn) (changed bool, err error) {
		if err := send(&replies[0], conn, c.Text, c.Args); err != nil {
			return false, err
		}
		return mayHaveChanged(replies[0]), nil
	}
	return replies, c.Session.Atomically(ctx, func(s session.Session) error {
		b := writer{Session: s, plan: c.Plan, home: c.Snapshot.Home, args: c.Bound.Values}
		turn := s.Turn(ctx, b.home)
		writes, changed, err := b.atHome(ctx, run)
		if turn.End(err) != nil {
			return err
		}
		if !changed && b.skips() {
			if missed, err := b.copiesMissWrites(ctx, memory); !missed {
				return err
			}
		}
		// Any other statement that has changed nothing may be the retry of one that has committed at home alone.
		err = session.ErrPanicked
		defer func() {
			if err != nil {
				s.Tx.Fail(err)
			}
		}()
		err = b.toCopies(ctx, writes)
		return err
	})
}

func mayHaveChanged(r session.Reply) bool {
	if r.Result == nil {
		return len(r.Answer.Rows) > 0 || len(r.Answer.Columns) == 0
	}
	affected, unknown := r.Result.RowsAffected()
	return affected > 0 || unknown != nil
}

// atHome runs the statement, under the lock unless it seems to be idle. Writes is nil in that case.
func (b writer) atHome(ctx context.Context, run func(session.Conn) (bool, error)) (writes []*copiedWrite, changed bool, err error) {
	// GORM upserts the rows that a new one refers to. Those must not make all its writers wait for each other.
	idle, err := b.seemsIdle(ctx)
	if err == nil && !idle {
		writes, err = b.prepare(ctx)
	}
	if err != nil {
		return nil, false, err
	}
	conn, err := b.Conn(ctx, b.home, txn.Writes)
	if err != nil {
		return nil, false, err
	}
	changed, err = run(conn)
	b.Saw(b.home, err)
	return writes, changed, err
}

// skips reports whether the statement is an INSERT that passes over the rows that are there.
func (b writer) skips() bool { return b.plan.ChangeTo("", b.args).Skips }

// copiesMissWrites is for such a statement, when it has inserted nothing. It may be a retry, whose row some copy lacks.
func (b writer) copiesMissWrites(ctx context.Context, memory *Memory) (bool, error) {
	if b.SingleDatabase { // the session cannot have made the first attempt
		return false, nil
	}
	name := b.plan.Copies[0].Name
	count, err := WriteCount(ctx, b.home.In(b.Tx.In(b.home)), name, false)
	if err != nil {
		return false, b.failed(b.home, err)
	}
	return memory.hasMissedWrites(ctx, &b.Session, name, count), nil
}

// seemsIdle reports whether the statement only passes over rows that are there.
func (b writer) seemsIdle(ctx context.Context) (bool, error) {
	p := b.plan
	if !b.skips() || b.home.Dialect.HasOneWriter() {
		return false, nil
	}
	tx, err := b.Tx.Join(ctx, b.home, txn.Looks)
	if err != nil {
		return false, err
	}
	t, err := rowcopy.Open(ctx, tx, b.home.Dialect, p.Copies[0].Name)
	if t == nil {
		return false, b.failed(b.home, err)
	}
	keys := p.ChangeTo(t.IntegerKey(), b.args).Keys
	if keys == nil {
		return false, nil
	}
	rows, err := t.Read(ctx, tx, rowcopy.Scope{Keys: keys})
	return rows.Len() == len(keys), b.failed(b.home, err)
}

func (b writer) failed(d *cluster.Database, err error) error {
	b.Saw(d, err)
	return d.Blame(err)
}

// lock waits for the writers before it, and for a cut-over, and then goes by the shards that are on record.
func (b writer) lock(ctx context.Context) error {
	c, use := b.Cluster, txn.Looks
	if b.Tx.IsUsed() {
		use |= txn.Briefly
	}
	if err := b.CheckSingle(c.Snapshot(), placement.EverySlot); err != nil {
		return err
	}
	if b.Tx.In(b.home) != nil { // it may not be able to let go of the lock, which the mover needs
		if err := b.AwaitSwitch(ctx); err != nil {
			return err
		}
	}
	for range session.MaxSends {
		tx, err := b.Tx.Join(ctx, b.home, use)
		if err != nil {
			return err
		}
		switch record, err := lockCopies(ctx, b.home.In(tx)); {
		case err != nil:
			return b.failed(b.home, err)
		case record.Next == nil:
			return c.GoBy(ctx, record)
		case !b.Tx.Leave(b.home, txn.Looks):
			return cluster.ErrSwitching
		}
		if err := b.AwaitSwitch(ctx); err != nil {
			return err
		}
	}
	return cluster.ErrSwitching
}

func (b writer) toCopies(ctx context.Context, writes []*copiedWrite) (err error) {
	if writes == nil {
		if writes, err = b.prepare(ctx); err != nil {
			return err
		}
	}
	b.Tx.CommitFirst(b.home)
	for _, w := range writes {
		if err := b.copyRows(ctx, w); err != nil {
			return err
		}
	}
	return nil
}
