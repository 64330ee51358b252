// Package ddl changes a table in every database that has it.
package ddl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Spread is DDL that has to run in several databases.
type Spread struct {
	session.Statement
	definition *sqlparse.Definition
	table      string // "" for a type or a function
}

// Route returns the way of DDL on a sharded or a broadcast table to every database that has it. PostgreSQL's types go to all,
// since any table may need them. It returns nil for DDL that stays in the statement's one database.
func Route(ctx context.Context, statement session.Statement, d *sqlparse.Definition) (*Spread, error) {
	c := &Spread{Statement: statement, definition: d}
	if err := CheckVitess(c.Snapshot, c.Database, d, c.Text); err != nil {
		return nil, err
	}
	if err := c.checkTrigger(ctx); err != nil {
		return nil, err
	}
	if err := c.route(ctx); err != nil || c.Databases == nil {
		return nil, err
	}
	return c, nil
}

func (c *Spread) route(ctx context.Context) (err error) {
	s, d, t := c.Session, c.definition, c.Plan.Defines
	switch {
	case s.Pinned != nil || s.Foreign != nil || d.Targets != nil:
	case d.Object == "index" || d.Object == "trigger":
		t, err = c.ownerOf(ctx, d.Names)
	case c.Database.Dialect == db.Postgres:
		return c.routeShared(ctx, d)
	}
	if t == nil || err != nil || s.Pinned != nil {
		return err
	}
	if !s.All {
		return c.needsAll(t.Name)
	}
	if err := t.CheckCounters(d.Counted...); err != nil && len(c.Snapshot.Shards) > 1 {
		return err
	}
	c.Databases, c.table = c.Snapshot.Holders(t), t.Name
	return nil
}

func (c *Spread) needsAll(name string) error {
	return c.Plan.Advice.EveryShard(name, "DDL on it has to run in every shard")
}

// routeShared routes DDL on a type or a function. One that the shards have must not be changed at home alone.
func (c *Spread) routeShared(ctx context.Context, d *sqlparse.Definition) error {
	everywhere := c.Session.All && d.Verb == "create"
	for _, name := range d.Names {
		if d.Verb == "create" || d.Object == "extension" && !c.Session.All {
			continue
		}
		err := c.askShard(ctx, func(ctx context.Context, shard cluster.Access) error {
			has, err := hasShared(ctx, shard, name)
			everywhere = everywhere || has
			if has && !c.Session.All {
				return c.needsAll(name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if everywhere {
		c.Databases = c.Snapshot.Databases()
	}
	return nil
}

// hasShared reports whether a PostgreSQL database has a type, trigger function, collation or extension of this name.
func hasShared(ctx context.Context, a cluster.Access, name string) (bool, error) {
	lines, err := a.Definition(ctx, "")
	return slices.ContainsFunc(lines, func(line string) bool {
		_, rest, _ := strings.Cut(strings.ToLower(line), " ")
		return rest == name || strings.HasPrefix(rest, name+" ")
	}), a.Blame(err)
}

// ownerOf returns the sharded table that some indexes or triggers belong to, or nil.
func (c *Spread) ownerOf(ctx context.Context, names []string) (owner *placement.Table, err error) {
	err = c.askShard(ctx, func(ctx context.Context, shard cluster.Access) error {
		for i, name := range names {
			table, err := cluster.Ask(ctx, shard, func(q db.Querier) (string, error) { return schema.TableOf(ctx, q, shard.Dialect, name) })
			t, _ := c.Snapshot.Tables.Named(table)
			if err != nil {
				return shard.Blame(err)
			}
			if i > 0 && t != owner {
				return fmt.Errorf("%w: the statement is about %s and %s, of different tables: send one for each", plan.ErrNoShardKey, names[0], name)
			}
			owner = t
		}
		return nil
	})
	return owner, err
}

// askShard puts a question to the last shard that is not the home database, if there is one. It is the last to lose what
// a failed run has dropped.
func (c *Spread) askShard(ctx context.Context, ask func(context.Context, cluster.Access) error) (err error) {
	s := c.Session
	for _, d := range slices.Backward(c.Snapshot.Shards) {
		if d == c.Snapshot.Home {
			continue
		}
		var held db.Querier
		if s.All && !s.SingleDatabase {
			if held, err = s.Held(ctx, d, 0); err != nil {
				return err
			}
		}
		ctx, cancel := s.Aside(ctx)
		defer cancel()
		return ask(ctx, s.Records().At(d).In(held))
	}
	return nil
}

// Run sends the DDL to one database after another, and returns the names of the tables that it was about.
func (c *Spread) Run(ctx context.Context) (tables []string, err error) {
	s, d := *c.Session, c.definition
	s.Preparer = nil
	err = Apply(ctx, &s, c.Databases, Change{Text: c.Text, Table: c.table}, func(database *cluster.Database) error {
		if d.Verb == "create" && d.Object == "table" && c.Snapshot.IsShard(database) {
			if err := s.CheckSteady(ctx, database); err != nil {
				return err
			}
		}
		turn := s.Turn(ctx, database)
		conn, err := s.Conn(ctx, database, txn.Writes)
		if err == nil {
			_, err = conn.ExecContext(ctx, c.Text, c.Args...)
			s.Saw(database, err)
		}
		return turn.End(err)
	})
	tables = []string{c.table}
	for _, target := range d.Targets[min(1, len(d.Targets)):] {
		tables = append(tables, strings.TrimPrefix(target.Schema+"."+target.Name, "."))
	}
	return tables, err
}
