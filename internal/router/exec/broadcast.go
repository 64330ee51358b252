package exec

import (
	"context"
	"database/sql"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// A broadcast is a write to a broadcast table. It runs at home, and the shards then get the rows that it has left there.
type broadcast struct {
	// Session has a transaction.
	Session
	call *Call
	home *cluster.Database
	args []any
}

// The receivers are values so that other calls stay off the heap.
func (c Call) execBroadcast(ctx context.Context) (result sql.Result, err error) {
	err = c.broadcast(ctx, func(conn Conn) (bool, error) {
		if result, err = conn.ExecContext(ctx, c.Text, c.Args...); err != nil {
			return false, err
		}
		affected, unknown := result.RowsAffected()
		return affected > 0 || unknown != nil, nil
	})
	return result, err
}

func (c Call) queryBroadcast(ctx context.Context) (*answer, error) {
	a := new(answer)
	return a, c.broadcast(ctx, func(conn Conn) (bool, error) {
		err := a.read(conn.QueryContext(ctx, c.Text, c.Args...))
		return len(a.rows) > 0 || len(a.columns) == 0, err
	})
}

// broadcast has the statement sent by run, which reports whether it may have changed a row.
func (c *Call) broadcast(ctx context.Context, run func(Conn) (changed bool, err error)) error {
	return c.Session.inTransaction(ctx, func(s Session) error {
		b := broadcast{Session: s, call: c, home: c.Snapshot.Home, args: c.bound.Values}
		turn := b.home.Visit(ctx)
		writes, changed, err := b.atHome(ctx, run)
		if turn.End(err) != nil {
			return err
		}
		if !changed && b.skips() {
			if missed, err := b.copiesMissWrites(ctx); !missed {
				return err
			}
		}
		// Any other statement that has changed nothing may be the retry of one that has committed at home alone.
		err = errPanicked
		defer func() {
			if err != nil {
				s.Tx.Fail(err)
			}
		}()
		err = b.toCopies(ctx, writes)
		return err
	})
}

// atHome runs the statement, under the lock unless it seems to be idle. Writes is nil in that case.
func (b broadcast) atHome(ctx context.Context, run func(Conn) (bool, error)) (writes []*copiedWrite, changed bool, err error) {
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
func (b broadcast) skips() bool { return b.call.Plan.ChangeTo("", b.args).Skips }

// copiesMissWrites is for such a statement, when it has inserted nothing. It may be a retry, whose row some copy lacks.
func (b broadcast) copiesMissWrites(ctx context.Context) (bool, error) {
	if b.SingleDatabase { // the session cannot have made the first attempt
		return false, nil
	}
	name := b.call.Plan.Copies[0].Name
	count, err := b.home.WriteCount(ctx, b.Tx.In(b.home), name, false)
	if err != nil {
		return false, b.failed(b.home, err)
	}
	return b.call.Cluster.HasMissedWrites(ctx, name, count), nil
}

// seemsIdle reports whether the statement only passes over rows that are there.
func (b broadcast) seemsIdle(ctx context.Context) (bool, error) {
	p := b.call.Plan
	if !b.skips() || b.home.Dialect == db.SQLite { // where a transaction that reads first cannot wait to write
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

func (b broadcast) failed(d *cluster.Database, err error) error {
	b.Saw(d, err)
	return d.Blame(err)
}

// lock waits for the writers before it, and for a cut-over, and then goes by the shards that are on record.
func (b broadcast) lock(ctx context.Context) error {
	c, late := b.call.Cluster, b.Tx.IsUsed()
	if err := b.checkSingle(c.Snapshot(), placement.EverySlot); err != nil {
		return err
	}
	if b.Tx.In(b.home) != nil && !b.home.IsFull() { // it may not be able to let go of the lock, which the mover needs
		if err := c.AwaitSwitch(ctx); err != nil {
			return err
		}
	}
	for range maxSends {
		tx, err := b.Tx.Join(ctx, b.home, txn.Looks)
		if err != nil {
			return err
		}
		waiting, cancel := waitFor(ctx, late)
		record, err := b.home.LockCopies(waiting, tx)
		overdue := waiting.Err() != nil && ctx.Err() == nil
		cancel()
		switch {
		case err != nil && overdue:
			err = heldTooLong("the broadcast tables")
			b.Tx.Fail(err)
			return err
		case err != nil:
			return b.failed(b.home, err)
		case record.Next == nil:
			return c.GoBy(ctx, record)
		case !b.Tx.Leave(b.home, txn.Looks):
			return cluster.ErrSwitching
		}
		if err := c.AwaitSwitch(b.lendIdle(ctx)); err != nil {
			return err
		}
	}
	return cluster.ErrSwitching
}

func (b broadcast) toCopies(ctx context.Context, writes []*copiedWrite) (err error) {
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
