package unique

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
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
func (NoIndexError) Is(target error) bool { return errors.Is(target, cluster.ErrNoTable) }

// Declare notes the columns that this process has declared unique.
func Declare(ctx context.Context, c *cluster.Cluster, want placement.Table) error {
	known, _ := c.Snapshot().Tables.DeclaredUnique(want.Name)
	if !slices.ContainsFunc(want.Unique, func(column string) bool { return !schema.HasName(known, column) }) {
		return nil
	}
	return c.Change(ctx, func(_ *cluster.Snapshot, tables *placement.Tables) error {
		known, _ := tables.DeclaredUnique(want.Name)
		tables.DeclareUnique(want.Name, slices.Concat(known, want.Unique), false)
		return nil
	})
}

// Reconcile records each unique index of a table that has a declared column, and follows any recorded one that has changed. After
// DDL it also takes off the record those that are gone. At other times another process's DDL may be halfway.
func Reconcile(ctx context.Context, k cluster.Keeper, t *placement.Table, afterDDL bool) error {
	return k.Change(ctx, func(s *cluster.Snapshot, tables *placement.Tables) error {
		_, wasMet := tables.DeclaredUnique(t.Name)
		if err := k.LoadHome(ctx, tables); err != nil {
			return err
		}
		declared, _ := tables.DeclaredUnique(t.Name)
		recorded := tables.Unique(t)
		if declared == nil && recorded == nil {
			return nil
		}
		var found schema.Table
		var hides bool
		asked := s.AnyShard()
		err := k.At(asked).Transact(ctx, func(tx *sql.Tx) (err error) {
			found, err = schema.ReadTable(ctx, tx, s.Home.Dialect, t.Name)
			if err == nil {
				hides, err = schema.HidesRows(ctx, tx, s.Home.Dialect, t.Name)
			}
			return err
		})
		if err != nil {
			return asked.Blame(err)
		} else if found.Columns == nil {
			return asked.Blame(cluster.ErrNoTable)
		}
		wanted, unindexed, err := wantedUniques(s.Home.Dialect, t, found, declared, recorded)
		if hides && wanted != nil {
			return fmt.Errorf("%w: row security hides rows of %s, so a value that one of them has would be taken for free", placement.ErrCannotEnforce, t.Name)
		}
		if err == nil {
			err = recordUniques(ctx, k, t, wanted, recorded, afterDDL)
		}
		if err := errors.Join(err, k.LoadHome(ctx, tables)); err != nil {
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

func recordUniques(ctx context.Context, k cluster.Keeper, t *placement.Table, wanted, recorded []*placement.Unique, removeRest bool) error {
	for _, u := range wanted {
		if err := addUnique(ctx, k, t, u); err != nil {
			return fmt.Errorf("gormflake: recording the unique index on %s: %w", u, err)
		}
	}
	for _, old := range recorded {
		kept := slices.ContainsFunc(wanted, func(u *placement.Unique) bool { return u.Entry() == old.Entry() })
		replaced := slices.ContainsFunc(wanted, func(u *placement.Unique) bool { return u.Index == old.Index || u.IsOn(old.Names()) })
		if !kept && (replaced || removeRest) {
			if err := removeUnique(ctx, k, old); err != nil {
				return err
			}
		}
	}
	return nil
}

// addUnique puts an index on record, unless it is there. It is ready at once if nobody can have written a row without its claim.
func addUnique(ctx context.Context, k cluster.Keeper, t *placement.Table, u *placement.Unique) error {
	stored, err := storedUnique(ctx, k, u)
	if stored != nil && db.IsMissingTable(k.Home().Probe(ctx, stored.Claims)) {
		stored, err = nil, removeUnique(ctx, k, stored)
	}
	if err == nil && stored == nil {
		stored, err = makeUnique(ctx, k, u)
	}
	if err != nil || stored.Ready {
		return err
	}
	if t.Adopted {
		if hasRows, err := k.Any(k.Snapshot().Shards, func(a cluster.Access) (bool, error) { return a.HasRows(ctx, t.Name) }); err != nil {
			return err
		} else if !hasRows {
			return MarkReady(ctx, k, stored)
		}
	}
	slog.WarnContext(ctx, "gormflake: a unique index is being turned on, so each of its values is looked for in every shard. "+
		"Once every process that writes the table has been restarted, run gormflake verify --repair, or call gormflake.Repair", "index", u.String())
	return nil
}

func storedUnique(ctx context.Context, k cluster.Keeper, u *placement.Unique) (*placement.Unique, error) {
	found, err := k.Home().Read(ctx)
	if err != nil || found[u.Entry()] == "" {
		return nil, k.Home().Blame(err)
	}
	stored, err := placement.Decode[placement.Unique](found[u.Entry()])
	return &stored, k.Home().Blame(err)
}

// makeUnique returns the index that is on record afterwards, which may be that of a process which was quicker.
func makeUnique(ctx context.Context, k cluster.Keeper, u *placement.Unique) (*placement.Unique, error) {
	const primaryKeyRequired = 3750
	if err := MakeMarks(ctx, k); err != nil {
		return nil, err
	}
	home := k.Home()
	err := home.Exec(ctx, u.CreateClaims(home.Dialect, false))
	if db.MySQLNumber(err) == primaryKeyRequired {
		err = home.Exec(ctx, u.CreateClaims(home.Dialect, true))
	}
	if err == nil {
		err = home.Insert(ctx, u.Entry(), placement.Encode(*u))
	}
	if !db.IsDuplicate(err) {
		return u, home.Blame(err)
	}
	if err := home.Exec(ctx, "DROP TABLE "+u.Claims); err != nil {
		return nil, home.Blame(err)
	}
	stored, err := storedUnique(ctx, k, u)
	if stored == nil && err == nil {
		err = errors.New("another process is changing it: try again")
	}
	return stored, err
}

// MakeMarks gives each shard its table of marks.
func MakeMarks(ctx context.Context, k cluster.Keeper) error {
	return cluster.Each(k.Snapshot().Shards, func(_ int, d *cluster.Database) error {
		has := func() error { return k.At(d).Probe(ctx, placement.MarksTable) }
		if err := has(); !db.IsMissingTable(err) {
			return err
		}
		err := k.At(d).Exec(ctx, placement.CreateMarks(d.Dialect))
		if err != nil && has() == nil { // another process was quicker
			return nil
		}
		return err
	})
}

// MarkReady records that every row has its claim.
func MarkReady(ctx context.Context, k cluster.Keeper, u *placement.Unique) error {
	ready := *u
	ready.Ready = true
	return k.Home().Blame(k.Home().Put(ctx, u.Entry(), placement.Encode(*u), placement.Encode(ready)))
}

// Remove takes some indexes off the record.
func Remove(ctx context.Context, k cluster.Keeper, indexes []*placement.Unique) error {
	return recordUniques(ctx, k, nil, nil, indexes, true)
}

// removeUnique drops the claims too, which makes every process that still knows the index read the record again.
func removeUnique(ctx context.Context, k cluster.Keeper, u *placement.Unique) error {
	err := k.Home().Exec(ctx, "DROP TABLE IF EXISTS "+u.Claims)
	if err == nil {
		err = k.Home().DeleteEntry(ctx, u.Entry())
	}
	return k.Home().Blame(err)
}
