package unique

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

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

// A deniedError says that the account may not put an index on record. It is a kind of ErrNoTable too, so the table can be read.
type deniedError struct{ error }

func (e deniedError) Error() string {
	return e.error.Error() + ". Run gormflake verify --repair with an account that may create tables"
}

func (e deniedError) Unwrap() []error { return []error{e.error, cluster.ErrNoTable} }

// Declare notes the rules that this process has for a table.
func Declare(ctx context.Context, c *cluster.Cluster, want placement.Table) error {
	if known, found := c.Snapshot().Tables.Review(want.Name); want.Broadcast || found && known.Declared.Includes(want.Rules) {
		return nil
	}
	return c.Change(ctx, func(_ *cluster.Snapshot, tables *placement.Tables) error {
		r, _ := tables.Review(want.Name)
		r.Declared = r.Declared.With(want.Rules)
		r.Met = r.Met && want.Rules.Required == nil && r.Stored.Includes(r.Declared)
		tables.SetReview(want.Name, r)
		return nil
	})
}

// Reconcile records each unique index of a table that needs claims, and follows any recorded one that has changed or been given up.
// After DDL it also takes off the record those that are gone. At other times another process's DDL may be halfway.
func Reconcile(ctx context.Context, k cluster.Keeper, t *placement.Table, afterDDL bool) error {
	return reconcile(ctx, k, t, afterDDL, false)
}

// Prepare records the indexes of a cluster whose one shard is about to be split, all as being turned on. It returns the tables that have any.
func Prepare(ctx context.Context, k cluster.Keeper) (tables []string, err error) {
	for _, t := range k.Snapshot().Tables.All() {
		if err := reconcile(ctx, k, t, true, true); err != nil {
			return nil, err
		}
		for _, u := range k.Snapshot().Tables.Unique(t) {
			if err := setReady(ctx, k, u, false); err != nil {
				return nil, err
			}
			tables = append(tables, t.Name)
		}
	}
	return slices.Compact(tables), nil
}

func reconcile(ctx context.Context, k cluster.Keeper, t *placement.Table, afterDDL, splitting bool) error {
	known := k.Snapshot().Tables.Unique(t)
	shape, err := currentShape(ctx, k, t)
	if err != nil {
		return err
	}
	var before, after []*placement.Unique
	err = k.Change(ctx, func(s *cluster.Snapshot, tables *placement.Tables) (err error) {
		r, _ := tables.Review(t.Name)
		for _, u := range tables.Unique(t) { // or the rule would be on record, and stop every other process too
			if err := tables.Vitess.Refuse("give up the unique index on " + u.String()); err != nil && r.Declared.GivesUp(schema.Index{Name: u.Index, Columns: u.Names()}) {
				return err
			}
		}
		if r.Stored, err = storeRules(ctx, k.Home(), t.Name, r.Declared); err != nil {
			return s.Home.Blame(err)
		}
		if err := k.LoadHome(ctx, tables); err != nil {
			return err
		}
		if before = tables.Unique(t); !sameClaims(before, known) {
			return errOldShape
		}
		wanted, unfit := shape.Judge(r.Stored, before)
		r.Local = withoutClaims(wanted)
		if len(s.Shards) == 1 && !splitting { // its own indexes are enough
			wanted, unfit = slices.DeleteFunc(wanted, func(u *placement.Unique) bool { return !slices.ContainsFunc(before, u.Replaces) }), nil
		}
		err = recordUniques(ctx, k, wanted, before, func(old *placement.Unique) bool {
			return afterDDL || r.Stored.GivesUp(schema.Index{Name: old.Index, Columns: old.Names()})
		})
		err = errors.Join(err, k.LoadHome(ctx, tables))
		after = tables.Unique(t)
		missing := slices.IndexFunc(r.Declared.Required, func(column string) bool {
			return !slices.ContainsFunc(shape.Indexes, func(index schema.Index) bool { return index.Unique && schema.HasName(index.Columns, column) })
		})
		switch {
		case err != nil:
		case unfit != nil:
			err = unfit[0]
		case missing >= 0 && (!afterDDL || !r.Met): // an index that this process has dropped is no longer asked for
			err = NoIndexError{t.Name, r.Declared.Required[missing]}
		}
		r.Met = err == nil
		tables.SetReview(t.Name, r)
		return err
	})
	switch {
	case errors.Is(err, errOldShape):
		return reconcile(ctx, k, t, afterDDL, splitting)
	case sameClaims(before, after) || splitting:
		return err
	}
	return errors.Join(err, announce(ctx, k, t, after))
}

// errOldShape keeps an index that another process has just made from being taken for one that has been dropped.
var errOldShape = errors.New("the record has changed since the table was read")

func sameClaims(a, b []*placement.Unique) bool {
	return slices.EqualFunc(a, b, func(a, b *placement.Unique) bool { return a.Claims == b.Claims })
}

// currentShape reads a table, and follows a move if that has left only its tombstone.
func currentShape(ctx context.Context, k cluster.Keeper, t *placement.Table) (shape Shape, err error) {
	for {
		s := k.Snapshot()
		asked := s.AnyShard()
		err = k.At(asked).Transact(ctx, func(tx *sql.Tx) (err error) {
			shape, err = ReadShape(ctx, tx, s.Home.Dialect, t)
			if err == nil && (shape.Columns == nil || shape.Column(cluster.TombstoneColumn) != nil) {
				return cluster.ErrNoTable
			}
			return err
		})
		if err == nil || k.Refresh(ctx) != nil || k.Snapshot().Generation() == s.Generation() {
			return shape, asked.Blame(err)
		}
	}
}

// storeRules adds a declaration to the rules on record, and returns them. An account that may only read keeps it to itself.
func storeRules(ctx context.Context, home cluster.Access, table string, declared placement.UniqueRules) (placement.UniqueRules, error) {
	name := placement.RulesEntry(table)
	for range 10 {
		found, err := home.Read(ctx)
		if err != nil {
			return declared, err
		}
		stored, err := found.Rules(table)
		if err != nil || found[name] != "" && stored.Includes(declared) {
			return stored, err
		}
		rules := stored.With(declared)
		if err := home.Put(ctx, name, found[name], placement.Encode(rules)); db.IsDenied(err) {
			return rules, nil
		} else if err != nil {
			return rules, err
		}
	}
	return declared, fmt.Errorf("other processes keep changing the entry %s of %s: give all programs the same tags", name, placement.TableName)
}

func recordUniques(ctx context.Context, k cluster.Keeper, wanted, recorded []*placement.Unique, mayRemove func(*placement.Unique) bool) error {
	for _, u := range wanted {
		if err := addUnique(ctx, k, u); err != nil {
			failure := fmt.Errorf("gormflake: recording the unique index on %s: %w", u, err)
			if db.IsDenied(err) {
				return deniedError{failure}
			}
			return failure
		}
	}
	for _, old := range recorded {
		kept := slices.ContainsFunc(wanted, func(u *placement.Unique) bool { return u.Entry() == old.Entry() })
		if !kept && (slices.ContainsFunc(wanted, old.Replaces) || mayRemove(old)) {
			if err := removeUnique(ctx, k, old); err != nil {
				return err
			}
		}
	}
	return nil
}

// announce has every process go by a table's changed indexes. They are ready at once if the table is new, and still empty by then.
func announce(ctx context.Context, k cluster.Keeper, t *placement.Table, indexes []*placement.Unique) error {
	indexes = slices.DeleteFunc(slices.Clone(indexes), func(u *placement.Unique) bool { return u.Ready })
	if len(indexes) == 0 {
		return k.Announce(ctx)
	}
	hasRows, err := true, k.Publish(ctx, t.Name)
	if err == nil && t.Adopted {
		hasRows, err = k.Any(k.Snapshot().Shards, func(a cluster.Access) (bool, error) { return a.HasRows(ctx, t.Name) })
	}
	if err != nil {
		return err
	}
	for _, u := range indexes {
		if hasRows {
			slog.WarnContext(ctx, "gormflake: a unique index is being turned on, so each of its values is looked for in every shard. "+
				"To complete that, run gormflake verify --repair, or call gormflake.Repair", "index", u.String())
		} else if err := MarkReady(ctx, k, u); err != nil {
			return err
		}
	}
	return k.Announce(ctx)
}

// addUnique puts an index on record, unless it is there.
func addUnique(ctx context.Context, k cluster.Keeper, u *placement.Unique) error {
	stored, err := storedUnique(ctx, k, u)
	if stored != nil && db.IsMissingTable(k.Home().Probe(ctx, stored.Claims)) {
		stored, err = nil, removeUnique(ctx, k, stored)
	}
	if err != nil || stored != nil {
		return err
	}
	return makeUnique(ctx, k, u)
}

func storedUnique(ctx context.Context, k cluster.Keeper, u *placement.Unique) (*placement.Unique, error) {
	found, err := k.Home().Read(ctx)
	if err != nil || found[u.Entry()] == "" {
		return nil, k.Home().Blame(err)
	}
	stored, err := placement.Decode[placement.Unique](found[u.Entry()])
	return &stored, k.Home().Blame(err)
}

// makeUnique makes an index's tables and its entry, unless another process is quicker.
func makeUnique(ctx context.Context, k cluster.Keeper, u *placement.Unique) error {
	const primaryKeyRequired = 3750
	if err := k.RefuseForVitess(ctx, "add the unique index on "+u.String()); err != nil {
		return err
	}
	if err := MakeMarks(ctx, k); err != nil {
		return err
	}
	home := k.Home()
	err := home.MakeTable(ctx, u.Claims, u.CreateClaims(home.Dialect, false))
	if db.MySQLNumber(err) == primaryKeyRequired {
		err = home.MakeTable(ctx, u.Claims, u.CreateClaims(home.Dialect, true))
	}
	if err == nil {
		err = home.Insert(ctx, u.Entry(), placement.Encode(*u))
	}
	if db.IsDuplicate(err) {
		err = home.Exec(ctx, "DROP TABLE "+u.Claims)
	}
	return home.Blame(err)
}

// MakeMarks gives each shard its table of marks.
func MakeMarks(ctx context.Context, k cluster.Keeper) error {
	return cluster.Each(k.Snapshot().Shards, func(_ int, d *cluster.Database) error {
		if err := k.At(d).Probe(ctx, placement.MarksTable); !db.IsMissingTable(err) {
			return err
		}
		return k.At(d).MakeTable(ctx, placement.MarksTable, placement.CreateMarks(d.Dialect))
	})
}

// MarkReady records that every row has its claim.
func MarkReady(ctx context.Context, k cluster.Keeper, u *placement.Unique) error {
	return setReady(ctx, k, u, true)
}

func setReady(ctx context.Context, k cluster.Keeper, u *placement.Unique, ready bool) error {
	next := *u
	next.Ready = ready
	return k.Home().Blame(k.Home().Put(ctx, u.Entry(), placement.Encode(*u), placement.Encode(next)))
}

// Forget takes the indexes and the rules of a dropped table off the record.
func Forget(ctx context.Context, k cluster.Keeper, table string, indexes []*placement.Unique) error {
	for _, u := range indexes {
		if err := removeUnique(ctx, k, u); err != nil {
			return err
		}
	}
	return k.Home().Blame(k.Home().DeleteEntry(ctx, placement.RulesEntry(table)))
}

// Release takes every index off the record of a cluster that has one shard. It drops their tables once no process uses those.
func Release(ctx context.Context, k cluster.Keeper) error {
	s := k.Snapshot()
	var names []string
	for _, t := range s.Tables.All() {
		names = append(names, t.Name)
		for _, u := range s.Tables.Unique(t) {
			if err := k.Home().DeleteEntry(ctx, u.Entry()); err != nil {
				return s.Home.Blame(err)
			}
		}
	}
	// They are found by their names, since an earlier attempt may have deleted the entries.
	tables, err := cluster.Ask(ctx, k.Home(), func(q db.Querier) ([]*schema.Table, error) { return schema.Tables(ctx, q, s.Home.Dialect) })
	tables = slices.DeleteFunc(tables, func(t *schema.Table) bool { return !strings.HasPrefix(t.Table, placement.ClaimsPrefix) })
	if err == nil && len(tables) > 0 {
		err = k.Publish(ctx, names...)
	}
	for i := 0; err == nil && i < len(tables); i++ {
		err = s.Home.Blame(k.Home().Exec(ctx, "DROP TABLE IF EXISTS "+s.Home.Dialect.Quote(tables[i].Table)))
	}
	if err != nil {
		return err
	}
	return cluster.Each(s.Databases(), func(_ int, d *cluster.Database) error {
		return k.At(d).Exec(ctx, "DROP TABLE IF EXISTS "+placement.MarksTable)
	})
}

// removeUnique drops the claims too, which makes every process that still knows the index read the record again.
func removeUnique(ctx context.Context, k cluster.Keeper, u *placement.Unique) error {
	if err := k.RefuseForVitess(ctx, "remove the unique index on "+u.String()); err != nil {
		return err
	}
	err := k.Home().Exec(ctx, "DROP TABLE IF EXISTS "+u.Claims)
	if err == nil {
		err = k.Home().DeleteEntry(ctx, u.Entry())
	}
	return k.Home().Blame(err)
}
