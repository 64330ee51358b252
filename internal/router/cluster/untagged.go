package cluster

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// untaggedPatience is how long the first use of a home table waits for the shards.
const untaggedPatience = 2 * time.Second

// CheckUntagged is Disown for a table that may also have been made in the shards since the start. If one of them has rows in it,
// it becomes unclaimed. A shard that cannot be asked does not hold up what was a table of the home database at the start.
func (c *Cluster) CheckUntagged(ctx context.Context, name string) error {
	s := c.Snapshot()
	if _, match := s.Tables.Named(name); match != placement.AtHome {
		return c.Disown(ctx, name)
	}
	if !s.shardsHaveRows(ctx, name) {
		return ctx.Err()
	}
	return c.change(ctx, func(_ *Snapshot, tables *placement.Tables) error {
		if _, match := tables.Named(name); match == placement.AtHome {
			tables.MarkUnclaimed(name)
		}
		return nil
	})
}

// shardsHaveRows reports whether a shard other than the home database is seen to have rows in a table of its own.
func (s *Snapshot) shardsHaveRows(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, untaggedPatience)
	defer cancel()
	// The list leaves out the tables that the shards share with the home database.
	copies, listed := s.Copies(), s.Tables.Clone()
	if len(copies) == 0 || slices.ContainsFunc(copies, (*Database).IsFull) || listUnclaimed(ctx, s, listed) != nil {
		return false
	}
	if _, match := listed.Named(name); match != placement.Unclaimed {
		return false
	}
	schema, table := placement.SplitName(name)
	ask := func(query string, args []any) ([][]string, error) { return copies[0].Texts(ctx, nil, query, args) }
	if views, _ := copies[0].Programs([]sqlparse.ProgramName{{Schema: schema, Name: table}}, ask); views != nil {
		return false // a view is judged by its definition
	}
	var hasRows atomic.Bool
	_ = Each(copies, func(_ int, d *Database) error {
		if rows, _ := d.Texts(ctx, nil, "SELECT 1 FROM "+d.Dialect.QuoteTable(name)+" LIMIT 1", nil); len(rows) > 0 {
			hasRows.Store(true)
		}
		return nil
	})
	return hasRows.Load()
}
