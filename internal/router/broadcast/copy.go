package broadcast

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// A copiedWrite is what a statement does to one broadcast table, and what the copies are to get of that.
type copiedWrite struct {
	name   string
	table  *rowcopy.Table
	change plan.Change
	// before has the rows that a DELETE may remove.
	before rowcopy.Rows

	// after has the home's rows in the statement's reach, and all has the whole table once a copy has needed it.
	after rowcopy.Rows
	all   *rowcopy.Rows
	// count is the home's count of writes, without this one.
	count int64
}

// prepare takes the lock, and looks at the tables. It has to come ahead of a DELETE.
func (b writer) prepare(ctx context.Context) (writes []*copiedWrite, err error) {
	if err := b.lock(ctx); err != nil {
		return nil, err
	}
	home := b.Tx.In(b.home)
	for _, table := range b.plan.Copies {
		t, err := rowcopy.Open(ctx, home, b.home.Dialect, table.Name)
		if t == nil {
			return nil, b.failed(b.home, cmp.Or(err, cluster.ErrNoTable))
		}
		w := &copiedWrite{name: table.Name, table: t, change: b.plan.ChangeTo(t.IntegerKey(), b.args)}
		triggered, err := schema.ChangesItself(ctx, home, b.home.Dialect, table.Name)
		if triggered {
			w.change.Keys, w.change.DeletesKeys = nil, false
		}
		if err == nil && w.change.Deletes {
			w.before, err = t.Read(ctx, home, rowcopy.Scope{Keys: w.change.Keys, Latest: true})
		}
		if err != nil {
			return nil, b.failed(b.home, err)
		}
		writes = append(writes, w)
	}
	return writes, nil
}

// copyRows gives every shard the rows that the statement has left at home.
func (b writer) copyRows(ctx context.Context, w *copiedWrite) error {
	if err := b.readHome(ctx, w); err != nil {
		return b.failed(b.home, err)
	}
	for _, d := range b.Cluster.Snapshot().Copies() {
		turn := b.Turn(ctx, d)
		tx, err := b.Tx.Join(ctx, d, txn.Writes|txn.Copies)
		if err != nil {
			return turn.End(err)
		}
		err = b.copyTo(ctx, d, tx, w)
		if errors.Is(err, rowcopy.ErrExtraRows) || errors.Is(err, ErrHomeBehind) {
			advice := "Run gormflake verify, which says how to mend that"
			if !w.change.Deletes && errors.Is(err, rowcopy.ErrExtraRows) {
				advice = "If the statement changes or replaces a primary key, insert a new row and delete the old one instead. Otherwise run gormflake verify"
			}
			err = fmt.Errorf("%w: %s is a broadcast table, and %w. %s", placement.ErrCannotEnforce, w.name, err, advice)
		}
		if turn.End(err) != nil {
			return b.failed(d, err)
		}
	}
	return nil
}

func (b writer) readHome(ctx context.Context, w *copiedWrite) (err error) {
	home := b.Tx.In(b.home)
	w.after, err = w.table.Read(ctx, home, rowcopy.Scope{Keys: w.change.Keys, Latest: true})
	if err == nil && w.change.Inserts && w.after.Len() < len(w.change.Keys) { // the database has chosen another key, as for 0
		w.after, err = w.table.Read(ctx, home, rowcopy.Scope{Latest: true})
	} else if err == nil && w.change.Inserts && w.change.Keys != nil { // a read of the whole table sees for itself
		err = w.table.CheckSize(ctx, home)
	}
	if err != nil {
		return err
	}
	if w.count, err = WriteCount(ctx, b.home.In(home), w.name, true); err != nil {
		return err
	}
	if w.change.Deletes {
		if err := noteDeletions(ctx, b.home.In(home), w); err != nil {
			return err
		}
	}
	return setWriteCount(ctx, b.home.In(home), w.name, w.count+1)
}

func (b writer) copyTo(ctx context.Context, d *cluster.Database, tx db.Querier, w *copiedWrite) error {
	if _, err := lockCopies(ctx, d.In(tx)); err != nil {
		return err
	}
	count, err := WriteCount(ctx, d.In(tx), w.name, true)
	if err != nil {
		return err
	} else if count > w.count {
		return ErrHomeBehind
	}
	missed := count < w.count
	if missed {
		if err := b.catchUp(ctx, tx, w, count); err != nil {
			return fmt.Errorf("its copy of %s has missed a write, and cannot catch up (see gormflake verify): %w", w.name, err)
		}
	}
	if _, err := w.table.Copy(ctx, tx, w.after, w.extras(missed)); err != nil {
		return err
	}
	return setWriteCount(ctx, d.In(tx), w.name, w.count+1)
}

// catchUp gives a copy the writes that it has missed since it had some count.
func (b writer) catchUp(ctx context.Context, tx db.Querier, w *copiedWrite, since int64) error {
	if w.all == nil {
		all, err := w.table.Read(ctx, b.Tx.In(b.home), rowcopy.Scope{Latest: true})
		if err != nil {
			return b.failed(b.home, err)
		}
		w.all = &all
	}
	extras, err := missedDeletions(ctx, b.home.In(b.Tx.In(b.home)), w.name, since, rowcopy.Always(rowcopy.Keep))
	if err != nil {
		return b.failed(b.home, err)
	}
	_, err = w.table.Copy(ctx, tx, *w.all, extras)
	return err
}

// extras decides on a copy's rows that the home lacks. Only those that this statement removes are deleted, since the home may have
// lost the others. But those may also be what an earlier attempt at the statement has removed at home alone, if the home's list of
// deletions was too short for them. A DELETE that may be such a retry is refused, as it would leave them behind.
func (w *copiedWrite) extras(missedWrite bool) rowcopy.Extras {
	if !w.change.Deletes {
		return rowcopy.Always(rowcopy.Refuse)
	} else if w.change.DeletesKeys {
		return rowcopy.Always(rowcopy.Delete)
	}
	wasAtHome := w.table.Keys(w.before)
	return func(key string) rowcopy.Action {
		switch {
		case wasAtHome[key]:
			return rowcopy.Delete
		case missedWrite || w.before.Len() == w.after.Len():
			return rowcopy.Refuse
		}
		return rowcopy.Keep
	}
}
