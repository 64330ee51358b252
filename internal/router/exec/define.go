package exec

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// routeDefinition sends DDL on a sharded or a broadcast table to every database that has it. PostgreSQL's types go to all, since
// any table may need them.
func (c *Call) routeDefinition(ctx context.Context, d *sqlparse.Definition) (err error) {
	s, t := c.Session, c.Plan.Defines
	switch {
	case s.Pinned != nil || s.Foreign != nil || d.Targets != nil:
	case d.Object == "index" || d.Object == "trigger":
		t, err = c.ownerOf(ctx, d.Names)
	case c.database.Dialect == db.Postgres:
		return c.routeShared(ctx, d)
	}
	if t == nil || err != nil || s.Pinned != nil {
		return err
	}
	if !s.All {
		return c.needsAll(t.Name)
	}
	c.databases, c.change = c.Snapshot.Holders(t), &cluster.Change{Text: c.Text, Table: t.Name}
	return nil
}

func (c *Call) needsAll(name string) error {
	return c.Plan.Advice.EveryShard(name, "DDL on it has to run in every shard")
}

// routeShared routes DDL on a type or a function. One that the shards have must not be changed at home alone.
func (c *Call) routeShared(ctx context.Context, d *sqlparse.Definition) error {
	everywhere := c.Session.All && d.Verb == "create"
	for _, name := range d.Names {
		if d.Verb == "create" || d.Object == "extension" && !c.Session.All {
			continue
		}
		err := c.askShard(ctx, func(ctx context.Context, shard *cluster.Database, held db.Querier) error {
			has, err := shard.HasShared(ctx, held, name)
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
		c.databases, c.change = c.Snapshot.Databases(), &cluster.Change{Text: c.Text}
	}
	return nil
}

// ownerOf returns the sharded table that some indexes or triggers belong to, or nil.
func (c *Call) ownerOf(ctx context.Context, names []string) (owner *placement.Table, err error) {
	err = c.askShard(ctx, func(ctx context.Context, shard *cluster.Database, held db.Querier) error {
		for i, name := range names {
			table, err := shard.TableOf(ctx, held, name)
			t, _ := c.Snapshot.Tables.Named(table)
			if err != nil {
				return err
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
func (c *Call) askShard(ctx context.Context, ask func(context.Context, *cluster.Database, db.Querier) error) (err error) {
	s := c.Session
	for _, d := range slices.Backward(c.Snapshot.Shards) {
		if d == c.Snapshot.Home {
			continue
		}
		var held db.Querier
		if s.All && !s.SingleDatabase {
			if held, err = s.held(ctx, d, 0); err != nil {
				return err
			}
		}
		ctx, cancel := s.Aside(ctx)
		defer cancel()
		return ask(ctx, d, held)
	}
	return nil
}

func (c Call) define(ctx context.Context) error {
	s, d := *c.Session, c.Plan.Statement.Body.(*sqlparse.Definition)
	s.Preparer = nil
	err := s.Change(ctx, c.Snapshot, c.databases, *c.change, func(database *cluster.Database) error {
		if d.Verb == "create" && d.Object == "table" && c.Snapshot.IsShard(database) {
			if err := s.CheckSteady(ctx, database); err != nil {
				return err
			}
		}
		turn := database.Visit(ctx)
		conn, err := s.Conn(ctx, database, txn.Writes)
		if err == nil {
			_, err = conn.ExecContext(ctx, c.Text, c.Args...)
			s.Saw(database, err)
		}
		return turn.End(err)
	})
	names := []string{c.change.Table}
	for _, target := range d.Targets[min(1, len(d.Targets)):] {
		names = append(names, strings.TrimPrefix(target.Schema+"."+target.Name, "."))
	}
	for i := 0; err == nil && i < len(names); i++ {
		switch t, _ := c.Snapshot.Tables.Named(names[i]); {
		case t == nil:
		case d.Verb == "drop" && d.Object == "table":
			err = s.Dropped(ctx, c.Cluster, t.Name, true)
		case d.Verb == "create" && d.Object == "table" && t.Pending:
			err = s.Created(ctx, c.Cluster, *t)
		default:
			err = s.Altered(ctx, c.Cluster, t.Name)
		}
		err = unlessNoIndex(err)
	}
	return err
}

// afterwards does work on the records once the transaction has ended, whose result stands whatever happens there.
func (s *Session) afterwards(work func(ctx context.Context, committed bool) error) {
	ended := Session{Link: s.Link}
	s.Tx.AtEnd(func(ctx context.Context, committed bool) {
		ctx, cancel := context.WithTimeout(ctx, recordWait)
		defer cancel()
		ctx, cancel = ended.Aside(ctx)
		defer cancel()
		if err := work(ctx, committed); err != nil && !errors.Is(err, cluster.ErrNoTable) {
			slog.Warn("gormflake: the placement record was not updated after a transaction with DDL", "error", err)
		}
	})
}

// recordWait bounds that work, which no context of the application's does any more.
const recordWait = 30 * time.Second

// Made reports whether the session's transaction has created a table that is still pending.
func (s *Session) Made(t *placement.Table) bool { return s.Tx != nil && s.Tx.Knows("made "+t.Name) }

// Created puts a table on record that the session has made in every shard. Nobody else can see the table of a
// transaction, so that one is only checked now, and is recorded when the transaction ends.
func (s *Session) Created(ctx context.Context, c *cluster.Cluster, want placement.Table) error {
	if s.Tx == nil {
		ctx, cancel := s.Aside(ctx)
		defer cancel()
		_, err := c.Claim(ctx, want)
		return err
	}
	t, err := c.ClaimIn(ctx, want, func(d *cluster.Database) (*sql.Tx, error) { return s.Tx.Join(ctx, d, 0) })
	if err != nil || !t.Pending || !s.Tx.Note("made "+t.Name) {
		return err
	}
	s.afterwards(func(ctx context.Context, _ bool) error {
		latest, _ := c.Snapshot().Tables.Named(t.Name)
		if latest == nil {
			return nil
		}
		_, err := c.Claim(ctx, *latest)
		return err
	})
	return nil
}

// Dropped takes a table off the record that the session has dropped in every shard. With keepPending, DDL can make it again.
func (s *Session) Dropped(ctx context.Context, cluster *cluster.Cluster, name string, keepPending bool) error {
	return s.onceVisible(ctx, func(ctx context.Context) error { return cluster.Forget(ctx, name, keepPending) })
}

// Altered follows DDL that the session has run on a table: its unique indexes may have changed, and a new column's default may have
// given each copy another value.
func (s *Session) Altered(ctx context.Context, c *cluster.Cluster, name string) error {
	return s.onceVisible(ctx, func(ctx context.Context) (err error) {
		switch t, _ := c.Snapshot().Tables.Named(name); {
		case t == nil || t.Pending:
		case t.Broadcast:
			err = c.Recopy(ctx, t.Name)
			if errors.Is(err, rowcopy.ErrExtraRows) || errors.Is(err, cluster.ErrHomeBehind) {
				slog.WarnContext(ctx, "gormflake: a broadcast table's copies differ: run gormflake verify", "table", t.Name, "error", err)
				return nil
			}
		default:
			err = unlessNoIndex(c.Reconcile(ctx, t, true))
		}
		return err
	})
}

// unlessNoIndex passes over the lack of a declared unique index, which later DDL may make.
func unlessNoIndex(err error) error {
	if errors.As(err, new(cluster.NoIndexError)) {
		return nil
	}
	return err
}

// onceVisible does work on the records that has to see the session's DDL from outside.
func (s *Session) onceVisible(ctx context.Context, work func(context.Context) error) error {
	if s.Tx != nil {
		s.afterwards(func(ctx context.Context, _ bool) error { return work(ctx) })
		return nil
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	return work(ctx)
}
