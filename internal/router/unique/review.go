package unique

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

// This file finds out which of a table's unique indexes need claims. It writes to no database.

// A Shape is a sharded table as one database has it.
type Shape struct {
	schema.Table
	dialect db.Dialect
	place   *placement.Table
	// hidesRows is true if row security keeps some from this account.
	hidesRows bool
}

// ReadShape reads a table. A missing one has no columns.
func ReadShape(ctx context.Context, q db.Querier, d db.Dialect, t *placement.Table) (s Shape, err error) {
	s.dialect, s.place = d, t
	s.Table, err = schema.ReadTable(ctx, q, d, t.Name)
	if err != nil || !hasCandidate(t, s.Indexes) {
		return s, err
	}
	if s.hidesRows, err = schema.HidesRows(ctx, q, d, t.Name); err != nil {
		return s, err
	}
	return s, s.ReadExpressions(ctx, q, d, t.Name)
}

func hasCandidate(t *placement.Table, indexes []schema.Index) bool {
	return slices.ContainsFunc(indexes, func(index schema.Index) bool { return index.Unique && !t.Confines(index.Columns) })
}

// Judge returns the indexes that need claims, as they would be recorded, and those that need them and cannot have them. One that is on
// record keeps its claims until it is given up.
func (s Shape) Judge(rules placement.UniqueRules, recorded []*placement.Unique) (wanted []*placement.Unique, unfit []placement.UnfitIndexError) {
	for _, index := range s.Indexes {
		known := index.Unique && !s.place.Confines(index.Columns) && !rules.GivesUp(index) &&
			slices.ContainsFunc(recorded, func(u *placement.Unique) bool { return u.Index == index.Name || u.IsOn(index.Columns) })
		if !known && !rules.NeedsClaims(s.dialect, s.place, s.Table, index) {
			continue
		}
		u, why := placement.NewUnique(s.dialect, s.place.Name, s.Table, index)
		if why == "" && s.hidesRows {
			why = "is on a table whose row security hides rows, so a value that one of them has would be taken for free"
		}
		if why != "" {
			unfit = append(unfit, placement.UnfitIndexError{Table: s.place.Name, Index: index.Name, Why: why})
		} else {
			wanted = append(wanted, u)
		}
	}
	return wanted, unfit
}

// Unrecorded returns those of some indexes that are not on record in any form.
func Unrecorded(wanted, recorded []*placement.Unique) []*placement.Unique {
	return slices.DeleteFunc(slices.Clone(wanted), func(u *placement.Unique) bool { return slices.ContainsFunc(recorded, u.Replaces) })
}

func withoutClaims(indexes []*placement.Unique) (local []*placement.Unique) {
	for _, u := range indexes {
		local = append(local, &placement.Unique{Table: u.Table, Index: u.Index, Columns: u.Columns, Nulls: u.Nulls})
	}
	return local
}

// Survey reviews every table on record as a process starts. A table's first use then needs no connection of its own, unless there is
// something to record.
func Survey(ctx context.Context, k cluster.Keeper) error {
	s := k.Snapshot()
	all := s.Tables.All()
	if len(all) == 0 {
		return nil
	}
	home, err := k.Home().Read(ctx)
	if err != nil {
		return s.Home.Blame(err)
	}
	var shapes []Shape
	asked := s.AnyShard()
	err = k.At(asked).Transact(ctx, func(tx *sql.Tx) error {
		shapes = nil
		for _, t := range all {
			shape := Shape{place: t}
			indexes, err := schema.Indexes(ctx, tx, s.Home.Dialect, t.Name)
			if err == nil && hasCandidate(t, indexes) {
				shape, err = ReadShape(ctx, tx, s.Home.Dialect, t)
			}
			if err != nil {
				return err
			}
			shapes = append(shapes, shape)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("gormflake: reading the unique indexes: %w", asked.Blame(err))
	}
	return k.Change(ctx, func(s *cluster.Snapshot, tables *placement.Tables) error {
		for _, shape := range shapes {
			rules, err := home.Rules(shape.place.Name)
			if err != nil {
				return s.Home.Blame(err)
			}
			recorded := tables.Unique(shape.place)
			wanted, unfit := shape.Judge(rules, recorded)
			met := len(s.Shards) == 1 || unfit == nil && len(Unrecorded(wanted, recorded)) == 0
			tables.SetReview(shape.place.Name, placement.Review{Stored: rules, Met: met, Local: withoutClaims(wanted)})
		}
		return nil
	})
}
