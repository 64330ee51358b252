package cluster

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// Whoever writes a broadcast table locks the cluster's entry, at home and then in each shard, so that writers follow each other in
// one order everywhere. A mover has to write that entry to announce a cut-over. It therefore waits for the writers that have begun,
// and later ones wait for it, while it gives the targets their copies.

// LockCopies takes that lock in one database, and returns its record.
func (d *Database) LockCopies(ctx context.Context, tx db.Querier) (placement.Record, error) {
	// A write, since PostgreSQL then fails a transaction whose snapshot is from before the last holder's.
	query := "UPDATE " + placement.TableName + " SET format = format WHERE name = '" + placement.ClusterEntry + "' RETURNING body"
	if d.Dialect == db.MySQL {
		query = "SELECT body FROM " + placement.TableName + " WHERE name = '" + placement.ClusterEntry + "' FOR UPDATE"
	}
	rows, err := db.Texts(ctx, tx, query)
	if err != nil {
		return placement.Record{}, err
	} else if len(rows) == 0 {
		return placement.Record{}, placement.ErrNoRecord
	}
	return placement.Entries{placement.ClusterEntry: rows[0][0]}.Record()
}

// ErrSwitching refuses a write to a broadcast table during a cut-over.
var ErrSwitching = fmt.Errorf("%w, and no broadcast table can be written until gormflake reshard switch has ended. Try again", ErrMoving)

// AwaitSwitch returns once the home database's record announces no cut-over.
func (c *Cluster) AwaitSwitch(ctx context.Context) error {
	for deadline := time.Now().Add(moveWait); c.homeRecord(ctx).Next != nil; time.Sleep(movePoll) {
		if time.Now().After(deadline) {
			return ErrSwitching
		}
	}
	return ctx.Err()
}

// GoBy takes up the slot table of the home database's record, if that is newer.
func (c *Cluster) GoBy(ctx context.Context, r placement.Record) error {
	if r.Generation <= c.Snapshot().Generation() {
		return nil
	}
	if err := c.refuseUnlessFollowing(); err != nil {
		return err
	}
	return c.advance(ctx, r)
}

// Recopy waits for any cut-over to end, and then makes each shard's copy of a broadcast table equal to the home's. It deletes nothing.
func (c *Cluster) Recopy(ctx context.Context, name string) error {
	if err := errors.Join(c.AwaitSwitch(ctx), c.Refresh(ctx)); err != nil {
		return err
	}
	return c.Snapshot().Recopy(ctx, name, false)
}

// Recopy makes every copy of a broadcast table equal to the home's, and returns the first failure. Unless it is told to overwrite
// them, it leaves the copies alone that may have what the home has lost: those with extra rows, or with a higher count of writes.
func (s *Snapshot) Recopy(ctx context.Context, name string, overwrite bool) error {
	var failures []error
	err := s.Home.Transact(ctx, func(home *sql.Tx) error {
		switch r, err := s.Home.LockCopies(ctx, home); {
		case err != nil:
			return err
		case r.Next != nil || r.Generation > s.Generation():
			return ErrSwitching
		}
		t, err := rowcopy.Open(ctx, home, s.Home.Dialect, name)
		if err != nil {
			return err
		} else if t == nil {
			return ErrNoTable
		}
		truth, err := t.Read(ctx, home, rowcopy.Scope{Latest: true})
		if err != nil {
			return err
		}
		count, err := s.Home.WriteCount(ctx, home, name, true)
		if err != nil {
			return err
		}
		recopy := func(d *Database, tx *sql.Tx) error {
			if _, err := d.LockCopies(ctx, tx); err != nil {
				return err
			}
			own, err := d.WriteCount(ctx, tx, name, true)
			if err != nil {
				return err
			}
			extras := rowcopy.Refuse
			if overwrite {
				extras = rowcopy.Delete
			} else if own > count {
				if differences, err := t.Compare(ctx, tx, truth); err != nil || differences != nil {
					return cmp.Or(err, ErrHomeBehind)
				}
			}
			if _, err := t.Copy(ctx, tx, truth, rowcopy.Always(extras)); err != nil || own == count {
				return err
			}
			return d.SetWriteCount(ctx, tx, name, count)
		}
		failures = nil
		for _, d := range s.Copies() {
			err := d.Transact(ctx, func(tx *sql.Tx) error { return recopy(d, tx) })
			if db.IsMissingTable(err) {
				err = ErrNoTable
			}
			if err != nil {
				failures = append(failures, d.Blame(err))
			}
		}
		return nil
	})
	if err == nil && failures != nil {
		return failures[0]
	}
	return s.Home.Blame(err)
}

// CheckCascades refuses a broadcast table whose rows a foreign key can change at home, unless it does so in every copy too.
func (s *Snapshot) CheckCascades(ctx context.Context, table string) error {
	acting := func(d *Database) (keys []schema.ForeignKey, err error) {
		err = d.Transact(ctx, func(tx *sql.Tx) (err error) {
			keys, err = schema.ForeignKeys(ctx, tx, d.Dialect)
			return err
		})
		return slices.DeleteFunc(keys, func(k schema.ForeignKey) bool { return !k.Acts() || !strings.EqualFold(k.Child, table) }), err
	}
	atHome, err := acting(s.Home)
	if err != nil || len(atHome) == 0 {
		return s.Home.Blame(err)
	}
	return Each(s.Copies(), func(_ int, d *Database) error {
		own, err := acting(d)
		for _, k := range atHome {
			if err == nil && !slices.ContainsFunc(own, k.ActsLike) {
				err = CascadeError{k}
			}
		}
		if err != nil && db.IsMissingTable(d.exec(ctx, nil, "SELECT 1 FROM "+d.Dialect.QuoteTable(table)+" WHERE 1 = 0")) {
			return ErrNoTable
		}
		return err
	})
}

// A CascadeError names a foreign key that only the home database has.
type CascadeError struct{ Key schema.ForeignKey }

func (e CascadeError) Error() string {
	return fmt.Sprintf("the foreign key %s can change the broadcast table's rows at home, and the shard has no such key, so its copy would be left behind. "+
		"Make %s a broadcast table too and give the shards the key, as a relation in the models does, or take the cascade off", e.Key.ID(), e.Key.Parent)
}

// Unwrap makes it a kind of ErrCannotEnforce.
func (CascadeError) Unwrap() error { return placement.ErrCannotEnforce }

// adoptBroadcast gives each shard the home database's rows, and records the table.
func adoptBroadcast(ctx context.Context, s *Snapshot, want placement.Table) (placement.Table, error) {
	err := s.CheckCascades(ctx, want.Name)
	if err == nil {
		err = s.Recopy(ctx, want.Name, false)
	}
	if errors.Is(err, rowcopy.ErrExtraRows) {
		err = fmt.Errorf("%w: %w. Put that row in the home database, or delete it from the shard", ErrMismatch, err)
	} else if errors.Is(err, ErrHomeBehind) {
		err = fmt.Errorf("%w: %w. Make the rows of %s equal in the home database and that shard", ErrMismatch, err, want.Name)
	}
	if err != nil {
		return want, err
	}
	want.Pending = false
	if err := s.Home.insert(ctx, want.Entry(), placement.Encode(want)); err != nil && !db.IsDuplicate(err) {
		return want, s.Home.Blame(err)
	}
	return want, nil
}
