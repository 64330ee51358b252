package exec

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/sqlparse"
	"github.com/gormflake/gormflake/internal/router/topology"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/shard"
)

// routeDefinition sends DDL on a sharded table to every shard. PostgreSQL's types go to every database, since any
// table may need them.
func (c *Call) routeDefinition(ctx context.Context, d *sqlparse.Definition) (err error) {
	s, t := c.Session, c.Plan.Table
	belongsToTable := d.Object == "index" || d.Object == "trigger" || d.Object == "policy"
	switch {
	case s.Pinned != nil || s.Foreign != nil:
		return nil
	case d.Targets == nil && belongsToTable:
		if t, err = c.ownerOf(ctx, d.Name); t == nil {
			return err
		}
	case d.Targets == nil && s.All && c.database.Dialect == dialect.Postgres:
		c.databases, c.change = c.Snapshot.Databases(), &topology.Change{Text: c.Text}
		return nil
	case t == nil:
		return nil
	}
	if !s.All {
		return fmt.Errorf("%w, or %s", c.Plan.Advice.NoKey(t.Name, "DDL has to run in every shard"), c.Plan.Advice.All)
	}
	c.databases, c.change = c.Snapshot.Shards, &topology.Change{Text: c.Text, Table: t.Name}
	return nil
}

// ownerOf returns the sharded table that an index or a trigger belongs to, or nil. It asks the last shard, which still
// has one that a failed run has dropped from the others.
func (c *Call) ownerOf(ctx context.Context, name string) (*topology.Table, error) {
	s, d := c.Session, c.Snapshot.Shards[len(c.Snapshot.Shards)-1]
	var held topology.Querier
	var err error
	if s.All && !s.SingleDatabase {
		if held, err = s.held(ctx, d, 0); err != nil {
			return nil, err
		}
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	table, err := d.TableOf(ctx, held, name)
	t, _ := c.Snapshot.Tables.Named(table)
	return t, err
}

func (c Call) define(ctx context.Context) error {
	s, d := *c.Session, c.Plan.Statement.Body.(*sqlparse.Definition)
	s.Preparer = nil
	err := s.Change(ctx, c.Snapshot, c.databases, *c.change, func(database *topology.Database) error {
		conn, err := s.Conn(ctx, database, txn.Writes)
		if err != nil {
			return err
		}
		_, err = conn.ExecContext(ctx, c.Text, c.Args...)
		s.Saw(database, err)
		return err
	})
	for i := 0; err == nil && d.Object == "table" && i < len(d.Targets); i++ {
		switch t, _ := c.Snapshot.Tables.Find(d.Targets[i].Schema, d.Targets[i].Name); {
		case d.Verb == "drop":
			err = s.Dropped(ctx, c.Cluster, t.Name, true)
		case d.Verb == "create" && t.Pending:
			err = s.Created(ctx, c.Cluster, *t)
		}
	}
	return err
}

// Change runs DDL in one database after another, so that after a failure halfway it can be run again.
func (s *Session) Change(ctx context.Context, snapshot *topology.Snapshot, databases []*topology.Database, change topology.Change, run func(*topology.Database) error) error {
	// MySQL commits DDL at once, whatever transaction it is in.
	undoable := s.Tx != nil && snapshot.Home.Dialect != dialect.MySQL
	if s.Tx != nil {
		s.Tx.CommitLast(snapshot.Home)
	}
	r := changeRun{s, change, run}
	if undoable && s.Tx.Knows("ran "+change.Text) {
		return r.all(ctx, databases, r.plainly)
	}
	var fresh, earlier []*topology.Database
	err := r.all(ctx, databases, func(ctx context.Context, d *topology.Database, held topology.Querier) error {
		hasRun, err := change.Begin(ctx, d, held)
		if err != nil || hasRun {
			earlier = append(earlier, d)
			return err
		}
		fresh = append(fresh, d)
		if err = run(d); dialect.IsRejection(err) {
			_ = change.End(ctx, d, held) // at worst the note stays, and says that nothing has changed
		}
		return err
	})
	if err == nil && !undoable && fresh != nil && earlier != nil {
		err = r.catchUp(ctx, earlier, fresh[0])
	}
	if err != nil && !undoable && len(fresh)+len(earlier) > 1 {
		return fmt.Errorf("gormflake: the change has been made in the databases before this one, and continues from it when it is run again: %w", err)
	}
	if err != nil {
		return err
	}
	if !undoable {
		return r.all(ctx, databases, change.End)
	}
	s.Tx.Note("ran " + change.Text)
	s.Tx.AtEnd(func(ctx context.Context, committed bool) {
		if committed {
			afterwards(ctx, func(ctx context.Context) error {
				return topology.Each(databases, func(_ int, d *topology.Database) error { return change.End(ctx, d, nil) })
			})
		}
	})
	return nil
}

type changeRun struct {
	session *Session
	change  topology.Change
	run     func(*topology.Database) error
}

// all calls step for one database after another, with the session's transaction there if it has one.
func (r changeRun) all(ctx context.Context, databases []*topology.Database, step func(context.Context, *topology.Database, topology.Querier) error) error {
	for i, d := range databases {
		held, err := r.session.held(ctx, d, txn.Writes)
		if err == nil {
			err = step(ctx, d, held)
		}
		if err == nil {
			continue
		}
		var blamed *shard.DatabaseError
		if !errors.As(err, &blamed) {
			err = d.Blame(err)
		}
		if r.session.Tx != nil && i > 0 {
			r.session.Tx.Fail(err)
		}
		return err
	}
	return nil
}

// held returns the transaction or the connection that the session has in a database, or nil if it has none.
func (s *Session) held(ctx context.Context, d *topology.Database, use txn.Use) (topology.Querier, error) {
	switch {
	case s.Tx != nil:
		return s.Tx.Join(ctx, d, use)
	case s.Link != nil && s.Link.Serves(d):
		return s.Link.Conn(ctx, d)
	}
	return nil, nil
}

func (r changeRun) plainly(_ context.Context, d *topology.Database, _ topology.Querier) error {
	return r.run(d)
}

// catchUp runs the change after all where the note of an earlier run is not borne out. Somebody may have finished that
// run by hand, long ago.
func (r changeRun) catchUp(ctx context.Context, earlier []*topology.Database, changed *topology.Database) error {
	var want string
	return r.all(ctx, append([]*topology.Database{changed}, earlier...), func(ctx context.Context, d *topology.Database, held topology.Querier) error {
		has, err := r.change.Definition(ctx, d, held)
		if d == changed {
			want = has
		}
		if err != nil || has == want {
			return err
		}
		return r.run(d)
	})
}

// afterwards does work on the records once a transaction has ended, whose result stands whatever happens here.
func afterwards(ctx context.Context, work func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, txn.ConnectionWait)
	defer cancel()
	if err := work(ctx); err != nil && !errors.Is(err, topology.ErrNoTable) {
		slog.Warn("gormflake: the placement record was not updated after a transaction with DDL", "error", err)
	}
}

// Made reports whether the session's transaction has created a table that is still pending.
func (s *Session) Made(t *topology.Table) bool { return s.Tx != nil && s.Tx.Knows("made "+t.Name) }

// Created puts a table on record that the session has made in every shard. Nobody else can see the table of a
// transaction, so that one is only checked now, and is recorded when the transaction ends.
func (s *Session) Created(ctx context.Context, cluster *topology.Cluster, want topology.Table) error {
	if s.Tx == nil {
		ctx, cancel := s.Aside(ctx)
		defer cancel()
		_, err := cluster.Claim(ctx, want)
		return err
	}
	t, err := cluster.ClaimIn(ctx, want, func(d *topology.Database) (*sql.Tx, error) { return s.Tx.Join(ctx, d, 0) })
	if err != nil || !t.Pending || !s.Tx.Note("made "+t.Name) {
		return err
	}
	s.Tx.AtEnd(func(ctx context.Context, _ bool) {
		afterwards(ctx, func(ctx context.Context) error {
			latest, _ := cluster.Snapshot().Tables.Named(t.Name)
			if latest == nil {
				return nil
			}
			_, err := cluster.Claim(ctx, *latest)
			return err
		})
	})
	return nil
}

// Dropped takes a table off the record that the session has dropped in every shard. With keepPending, DDL can make it again.
func (s *Session) Dropped(ctx context.Context, cluster *topology.Cluster, name string, keepPending bool) error {
	forget := func(ctx context.Context) error { return cluster.Forget(ctx, name, keepPending) }
	if s.Tx != nil {
		s.Tx.AtEnd(func(ctx context.Context, _ bool) { afterwards(ctx, forget) })
		return nil
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	return forget(ctx)
}
