package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// untaggedPatience is how long the first use of a home table waits for the shards.
const untaggedPatience = 2 * time.Second

// CheckUntagged is Disown for a table that may also have been made in the shards since the start. If one of them has rows in it,
// it becomes unclaimed. A shard that cannot be asked does not hold up what was a table of the home database at the start.
func (k Keeper) CheckUntagged(ctx context.Context, name string) error {
	s := k.Snapshot()
	if _, match := s.Tables.Named(name); match != placement.AtHome {
		return k.Disown(ctx, name)
	}
	if !k.shardsHaveRows(ctx, s, name) {
		return ctx.Err()
	}
	return k.Change(ctx, func(_ *Snapshot, tables *placement.Tables) error {
		if _, match := tables.Named(name); match == placement.AtHome {
			tables.MarkUnclaimed(name)
		}
		return nil
	})
}

// shardsHaveRows reports whether a shard other than the home database is seen to have rows in a table of its own.
func (k Keeper) shardsHaveRows(ctx context.Context, s *Snapshot, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, untaggedPatience)
	defer cancel()
	// The list leaves out the tables that the shards share with the home database.
	copies, listed := s.Copies(), s.Tables.Clone()
	if len(copies) == 0 || slices.ContainsFunc(copies, k.mustWait) || listUnclaimed(ctx, s, listed) != nil {
		return false
	}
	if _, match := listed.Named(name); match != placement.Unclaimed {
		return false
	}
	schema, table := placement.SplitName(name)
	ask := func(query string, args []any) ([][]string, error) { return k.At(copies[0]).Texts(ctx, query, args...) }
	if views, _ := copies[0].Programs([]sqlparse.ProgramName{{Schema: schema, Name: table}}, ask); views != nil {
		return false // a view is judged by its definition
	}
	hasRows, _ := k.Any(copies, func(a Access) (bool, error) { return a.HasRows(ctx, name) }) // a shard that fails is not seen to
	return hasRows
}

// Disown says that a table which the shards have too is the home database's. That is not believed if another shard has rows in
// it, since a struct without a tag may stand for a part of a sharded table. It then stays unclaimed.
func (k Keeper) Disown(ctx context.Context, name string) error {
	s := k.Snapshot()
	if _, match := s.Tables.Named(name); match != placement.Unclaimed {
		return nil
	}
	hasRows, err := k.Any(s.Copies(), func(a Access) (bool, error) {
		if has, err := a.HasRows(ctx, name); !db.IsMissingTable(err) {
			return has, err
		}
		return false, nil
	})
	if err != nil || hasRows {
		return err
	}
	return k.Change(ctx, func(_ *Snapshot, tables *placement.Tables) error {
		tables.Disown(name)
		return nil
	})
}

// listUnclaimed marks the tables of one shard that is not the home database. Where the two are on different servers,
// that includes the shard's other schemas.
func listUnclaimed(ctx context.Context, s *Snapshot, tables *placement.Tables) error {
	other := s.otherShard()
	if other == nil {
		return nil
	}
	query := "SELECT 'main', name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'"
	if other.Dialect != db.SQLite {
		query = "SELECT table_schema, table_name FROM information_schema.tables"
		if other.server == s.Home.server {
			query += " WHERE table_schema = " + map[db.Dialect]string{db.MySQL: "DATABASE()", db.Postgres: "current_schema()"}[other.Dialect]
		}
	}
	return eachInTime(ctx, []*Database{other}, func(ctx context.Context, _ int, d *Database) error {
		rows, err := db.Texts(ctx, d.Pool, query+db.NoLimit)
		for _, row := range rows {
			schema, name := strings.ToLower(row[0]), strings.ToLower(row[1])
			if len(d.schemas) > 0 && schema == d.schemas[0] {
				schema = ""
			}
			if !strings.HasPrefix(name, "gormflake_") {
				tables.AddUnclaimed(schema, name)
			}
		}
		return err
	})
}
