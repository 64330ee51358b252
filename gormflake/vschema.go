package gormflake

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/pool"
	"github.com/gormflake/gormflake/gormflake/internal/vitess"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/unique"
	dbschema "github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/vschema"
)

// VSchema returns the Vitess VSchema that places these models' rows as the plugin does, for a new Vitess cluster. A cluster that
// Vitess takes over where it stands gets its own from the command gormflake vitess prepare. Models with no shard tag are left out:
// they belong in the unsharded keyspace "home", as do the leases, the lookup tables and the sources of reference tables.
//
// A broadcast table becomes a reference table, and a unique index gets a consistent lookup vindex unless it has the shard key, a
// generated ID or the tag "unique=shard". A child is placed by its own ID, or by its shard key if it has old IDs. So give VSchema the db
// that has the rows: it reads each child table that is on no placement record. On vtgate a table keeps the column that it has.
//
// It refuses shards that are no key ranges of Vitess, and a database of a cluster whose shards the plugin was not given.
func VSchema(db *gorm.DB, models ...any) ([]byte, error) {
	in, schemas, err := schemasOf(db, models)
	if err != nil {
		return nil, err
	}
	ctx := db.Statement.Context
	holders, err := in.rowHolders(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("gormflake: no VSchema: %w", err)
	}
	var tables []vschema.Table
	for _, s := range schemas {
		t, err := pool.Placement(in.router, in.plans, s)
		if err != nil {
			return nil, err
		} else if t == nil {
			continue
		}
		described, err := in.forVitess(ctx, holders, s, t)
		if err != nil {
			return nil, fmt.Errorf("gormflake: no VSchema for %s: %w", t.Name, err)
		}
		tables = append(tables, described)
	}
	if in.keyspace != nil && in.keyspace.Sharded && tables != nil {
		if has, err := in.keyspace.Has(ctx, vitess.LeaseTable); err != nil {
			return nil, fmt.Errorf("gormflake: %w", err)
		} else if has { // it has a node -1, and reverse_bits takes no negative number
			tables = append(tables, vschema.Table{Name: vitess.LeaseTable, Column: "node", Vindex: "xxhash"})
		}
	}
	return vschema.Marshal(tables, vschema.Home)
}

var errHandedOver = errors.New("the cluster has been prepared for Vitess, and keeps values unique by the routers' tables: use the VSchema that gormflake vitess has written, and add new tables to that")

// rowHolders returns the databases that have all the rows between them. There are none for a db that sends no SQL.
func (in *installation) rowHolders(ctx context.Context, tx *gorm.DB) ([]*cluster.Database, error) {
	if in.router != nil {
		s := in.router.Snapshot()
		for _, d := range s.Shards {
			if ranges := s.SlotsOf(d).KeyRanges(); len(ranges) != 1 {
				return nil, fmt.Errorf("a shard of Vitess is one key range, and the database %s has %d: first move the rows with gormflake reshard, to 2, 4, 8 or more databases", d.Name, len(ranges))
			}
		}
		entry, err := s.Home.On(nil).ReadEntry(ctx, placement.VitessEntry, false) // the snapshot may be older
		if entry != "" {
			return nil, errHandedOver
		}
		return s.Shards, err
	}
	own, err := tx.DB()
	kind := db.Dialect(tx.Name())
	if err != nil || tx.DryRun || !kind.Known() || isMock(tx) {
		return nil, nil //nolint:nilerr // then the models are all there is
	}
	holders := []*cluster.Database{{Name: placement.HomeName, Index: placement.Home, Pool: own, Dialect: kind}}
	if in.keyspace != nil && in.keyspace.Sharded {
		home, err := in.keyspace.Home(ctx)
		if home != "" {
			return nil, errHandedOver
		}
		return holders, err
	}
	found, err := cluster.Peek(ctx, own, kind)
	if found != nil && found.Own != placement.EverySlot {
		return nil, errors.New("the database is one of a cluster's, and the plugin was not given the shards: open the home database with WithDatabases or WithShards, or run gormflake vitess prepare")
	}
	return holders, err
}

// forVitess describes a table by its model, the record, and what the databases have.
func (in *installation) forVitess(ctx context.Context, holders []*cluster.Database, s *schema.Schema, t *placement.Table) (vschema.Table, error) {
	described := vschema.Table{Name: t.Name, Column: t.VindexColumn(), Reference: t.Broadcast}
	if t.Broadcast {
		return described, nil
	}
	var indexes []*placement.Unique
	if in.router != nil {
		tables := in.router.Snapshot().Tables
		indexes = slices.Clone(tables.Global(t))
		if recorded, _ := tables.Named(t.Name); recorded != nil && !recorded.Pending {
			holders = nil
		}
	}
	for _, d := range holders {
		shape, err := unique.ReadShape(ctx, d.Pool, d.Dialect, t)
		if err != nil {
			return described, err
		} else if len(shape.Columns) == 0 {
			continue
		}
		stored, unfit := shape.Judge(t.Rules, nil)
		if unfit != nil {
			return described, unfit[0]
		}
		indexes = append(indexes, unique.Unrecorded(stored, indexes)...)
		if byKey, err := in.needsShardKey(ctx, d, t); err != nil {
			return described, err
		} else if byKey {
			described.Column = t.Key.Name
		}
	}
	for _, index := range in.plans.UniqueIndexes(s) {
		if t.Confines(index.Columns) || t.Rules.GivesUp(index) || slices.ContainsFunc(indexes, func(u *placement.Unique) bool { return u.IsOn(index.Columns) }) {
			continue
		} else if index.Partial {
			return described, placement.UnfitIndexError{Table: t.Name, Index: index.Name, Why: "has an expression or a prefix, which no vindex can look up"}
		}
		declared := &placement.Unique{Table: t.Name, Index: index.Name}
		for _, name := range index.Columns {
			f := s.FieldsByDBName[name]
			declared.Columns = append(declared.Columns, dbschema.Column{Name: name, Nullable: !f.NotNull && !f.PrimaryKey})
		}
		indexes = append(indexes, declared)
	}
	for _, u := range indexes {
		if err := u.CheckVindex(); err != nil {
			return described, err
		}
		described.Unique = append(described.Unique, u.Names())
	}
	return described, nil
}

// needsShardKey reports whether a database has rows of a table that their own IDs would not lead to.
func (in *installation) needsShardKey(ctx context.Context, d *cluster.Database, t *placement.Table) (bool, error) {
	if !t.HasID() {
		return false, nil
	}
	if in.router == nil && in.keyspace != nil && in.keyspace.Sharded {
		vindexes, err := in.keyspace.Vindexes(ctx, d.Pool, t.Name)
		if vindexes == nil {
			return false, err
		} else if v := vindexes[0]; v.Type != "reverse_bits" || !t.Confines([]string{v.Columns}) {
			return false, fmt.Errorf("vtgate has placed its rows by %s of %s, and another vindex would miss them", v.Type, v.Columns)
		}
		return t.Key.Is(vindexes[0].Columns), nil
	}
	old, err := db.LastRow(ctx, d.Pool, "SELECT 1 FROM "+d.Dialect.QuoteTable(t.Name)+" WHERE "+t.StrayID(d.Dialect)+" IS NOT NULL LIMIT 1")
	return old != nil, err
}
