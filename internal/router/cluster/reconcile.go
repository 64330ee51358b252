package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// This file keeps the record of a table's unique indexes in step with the indexes that the shards have.

// A NoIndexError says that a column is declared unique, and is in no unique index. DDL may be about to make one.
type NoIndexError struct{ table, column string }

func (e NoIndexError) Error() string {
	return fmt.Sprintf("gormflake: %s.%s is declared unique, and the shards have no unique index on that whole column: "+
		`make one, with gorm:"uniqueIndex" and AutoMigrate, or with CREATE UNIQUE INDEX under AllShards`, e.table, e.column)
}

// Is makes it a kind of ErrNoTable: the table is not yet as it was declared.
func (NoIndexError) Is(target error) bool { return errors.Is(ErrNoTable, target) }

// declareUnique notes the columns that this process has declared unique.
func (c *Cluster) declareUnique(ctx context.Context, want placement.Table) error {
	known, _ := c.Snapshot().Tables.DeclaredUnique(want.Name)
	if !slices.ContainsFunc(want.Unique, func(column string) bool { return !schema.HasName(known, column) }) {
		return nil
	}
	return c.change(ctx, func(_ *Snapshot, tables *placement.Tables) error {
		known, _ := tables.DeclaredUnique(want.Name)
		tables.DeclareUnique(want.Name, slices.Concat(known, want.Unique), false)
		return nil
	})
}

// Reconcile records each unique index of a table that has a declared column, and follows any recorded one that has changed. After
// DDL it also takes off the record those that are gone. At other times another process's DDL may be halfway.
func (c *Cluster) Reconcile(ctx context.Context, t *placement.Table, afterDDL bool) error {
	return c.change(ctx, func(s *Snapshot, tables *placement.Tables) error {
		_, wasMet := tables.DeclaredUnique(t.Name)
		if err := loadHome(ctx, tables, s.Home); err != nil {
			return err
		}
		declared, _ := tables.DeclaredUnique(t.Name)
		recorded := tables.Unique(t)
		if declared == nil && recorded == nil {
			return nil
		}
		var found schema.Table
		var hides bool
		err := s.Shards[0].Transact(ctx, func(tx *sql.Tx) (err error) {
			found, err = schema.ReadTable(ctx, tx, s.Home.Dialect, t.Name)
			if err == nil {
				hides, err = schema.HidesRows(ctx, tx, s.Home.Dialect, t.Name)
			}
			return err
		})
		if err != nil {
			return s.Shards[0].Blame(err)
		} else if found.Columns == nil {
			return s.Shards[0].Blame(ErrNoTable)
		}
		wanted, unindexed, err := wantedUniques(s.Home.Dialect, t, found, declared, recorded)
		if hides && wanted != nil {
			return fmt.Errorf("%w: row security hides rows of %s, so a value that one of them has would be taken for free", placement.ErrCannotEnforce, t.Name)
		}
		if err == nil {
			err = s.recordUniques(ctx, t, wanted, recorded, afterDDL)
		}
		if err := errors.Join(err, loadHome(ctx, tables, s.Home)); err != nil {
			return err
		}
		// An index that this process has dropped is no longer asked for.
		if unindexed != nil && (!afterDDL || !wasMet) {
			return NoIndexError{t.Name, unindexed[0]}
		}
		tables.DeclareUnique(t.Name, declared, true)
		return nil
	})
}

// wantedUniques returns the indexes that should be on record, and the declared columns that are in no index.
func wantedUniques(d db.Dialect, t *placement.Table, found schema.Table, declared []string, recorded []*placement.Unique) (wanted []*placement.Unique, unindexed []string, err error) {
	unindexed = slices.Clone(declared)
	for _, index := range found.Indexes {
		isDeclared := slices.ContainsFunc(declared, func(column string) bool { return schema.HasName(index.Columns, column) })
		known := slices.ContainsFunc(recorded, func(u *placement.Unique) bool { return u.Index == index.Name || u.IsOn(index.Columns) })
		if !index.Unique || !isDeclared && !known {
			continue
		}
		unindexed = slices.DeleteFunc(unindexed, func(column string) bool { return schema.HasName(index.Columns, column) })
		if t.Confines(index.Columns) {
			continue
		}
		u, err := placement.NewUnique(d, t.Name, found, index)
		if err != nil {
			return nil, nil, err
		}
		wanted = append(wanted, u)
	}
	if len(unindexed) == 0 {
		unindexed = nil
	}
	return wanted, unindexed, nil
}

func (s *Snapshot) recordUniques(ctx context.Context, t *placement.Table, wanted, recorded []*placement.Unique, removeRest bool) error {
	for _, u := range wanted {
		if err := s.addUnique(ctx, t, u); err != nil {
			return fmt.Errorf("gormflake: recording the unique index on %s: %w", u, err)
		}
	}
	for _, old := range recorded {
		kept := slices.ContainsFunc(wanted, func(u *placement.Unique) bool { return u.Entry() == old.Entry() })
		replaced := slices.ContainsFunc(wanted, func(u *placement.Unique) bool { return u.Index == old.Index || u.IsOn(old.Names()) })
		if !kept && (replaced || removeRest) {
			if err := s.removeUnique(ctx, old); err != nil {
				return err
			}
		}
	}
	return nil
}

// addUnique puts an index on record, unless it is there. It is ready at once if nobody can have written a row without its claim.
func (s *Snapshot) addUnique(ctx context.Context, t *placement.Table, u *placement.Unique) error {
	stored, err := s.storedUnique(ctx, u)
	if stored != nil && db.IsMissingTable(s.Home.exec(ctx, nil, "SELECT 1 FROM "+stored.Claims+" WHERE 1 = 0")) {
		stored, err = nil, s.removeUnique(ctx, stored)
	}
	if err == nil && stored == nil {
		stored, err = s.makeUnique(ctx, u)
	}
	if err != nil || stored.Ready {
		return err
	}
	if t.Adopted {
		if empty, err := s.isEmpty(ctx, t); err != nil {
			return err
		} else if empty {
			return s.MarkReady(ctx, stored)
		}
	}
	slog.WarnContext(ctx, "gormflake: a unique index is being turned on, so each of its values is looked for in every shard. "+
		"Once every process that writes the table has been restarted, run gormflake verify --repair, or call gormflake.Repair", "index", u.String())
	return nil
}

func (s *Snapshot) storedUnique(ctx context.Context, u *placement.Unique) (*placement.Unique, error) {
	found, err := s.Home.read(ctx)
	if err != nil || found[u.Entry()] == "" {
		return nil, s.Home.Blame(err)
	}
	stored, err := placement.Decode[placement.Unique](found[u.Entry()])
	return &stored, s.Home.Blame(err)
}

// makeUnique returns the index that is on record afterwards, which may be that of a process which was quicker.
func (s *Snapshot) makeUnique(ctx context.Context, u *placement.Unique) (*placement.Unique, error) {
	const primaryKeyRequired = 3750
	if err := s.MakeMarks(ctx); err != nil {
		return nil, err
	}
	home := s.Home
	err := home.exec(ctx, nil, u.CreateClaims(home.Dialect, false))
	if db.MySQLNumber(err) == primaryKeyRequired {
		err = home.exec(ctx, nil, u.CreateClaims(home.Dialect, true))
	}
	if err == nil {
		err = home.insert(ctx, u.Entry(), placement.Encode(*u))
	}
	if !db.IsDuplicate(err) {
		return u, home.Blame(err)
	}
	if err := home.exec(ctx, nil, "DROP TABLE "+u.Claims); err != nil {
		return nil, home.Blame(err)
	}
	stored, err := s.storedUnique(ctx, u)
	if stored == nil && err == nil {
		err = errors.New("another process is changing it: try again")
	}
	return stored, err
}

// MakeMarks gives each shard its table of marks.
func (s *Snapshot) MakeMarks(ctx context.Context) error {
	return Each(s.Shards, func(_ int, d *Database) error {
		has := func() error { return d.exec(ctx, nil, "SELECT 1 FROM "+placement.MarksTable+" WHERE 1 = 0") }
		if err := has(); !db.IsMissingTable(err) {
			return err
		}
		err := d.exec(ctx, nil, placement.CreateMarks(d.Dialect))
		if err != nil && has() == nil { // another process was quicker
			return nil
		}
		return err
	})
}

func (s *Snapshot) isEmpty(ctx context.Context, t *placement.Table) (bool, error) {
	var found atomic.Bool
	err := Each(s.Shards, func(_ int, d *Database) error {
		return d.Transact(ctx, func(tx *sql.Tx) error {
			rows, err := db.Texts(ctx, tx, "SELECT 1 FROM "+d.Dialect.QuoteTable(t.Name)+" LIMIT 1")
			found.CompareAndSwap(false, len(rows) > 0)
			return err
		})
	})
	return !found.Load(), err
}

// MarkReady records that every row has its claim.
func (s *Snapshot) MarkReady(ctx context.Context, u *placement.Unique) error {
	ready := *u
	ready.Ready = true
	return s.Home.Blame(s.Home.put(ctx, u.Entry(), placement.Encode(*u), placement.Encode(ready)))
}

// removeUnique drops the claims too, which makes every process that still knows the index read the record again.
func (s *Snapshot) removeUnique(ctx context.Context, u *placement.Unique) error {
	err := s.Home.exec(ctx, nil, "DROP TABLE IF EXISTS "+u.Claims)
	if err == nil {
		err = s.Home.exec(ctx, nil, "DELETE FROM "+placement.TableName+" WHERE name = ?", u.Entry())
	}
	return s.Home.Blame(err)
}

// loadHome gives the tables what only the home database has on record.
func loadHome(ctx context.Context, tables *placement.Tables, home *Database) error {
	found, err := home.read(ctx)
	if err == nil {
		err = tables.Load(found)
	}
	return home.Blame(err)
}
