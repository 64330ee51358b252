package router

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Exec runs a routed statement that returns no rows.
func (c *Call) Exec(ctx context.Context) (result sql.Result, err error) {
	if done, err := c.operate(ctx, false); done.result != nil || err != nil {
		return done.result, c.ended(ctx, err)
	}
	err = c.send(ctx, 0, func(conn session.Conn) (err error) {
		result, err = conn.ExecContext(ctx, c.Text, c.Args...)
		return err
	})
	if err == nil {
		c.noteNumber(result)
	}
	return result, c.ended(ctx, err)
}

// Query runs a routed statement that returns rows.
func (c *Call) Query(ctx context.Context) (rows *sql.Rows, err error) {
	c.allowReplicas(ctx)
	if done, err := c.operate(ctx, true); done.answer != nil || err != nil {
		if err := c.ended(ctx, err); err != nil {
			return nil, err
		}
		return done.answer.Replay(ctx)
	}
	err = c.send(ctx, txn.Streams, func(conn session.Conn) (err error) {
		rows, err = conn.QueryContext(ctx, c.Text, c.Args...)
		return err
	})
	if err == nil && c.Session.Tx != nil {
		c.Session.Tx.HandOut(c.Database, rows)
	}
	if err = c.ended(ctx, err); err != nil && rows != nil {
		return nil, errors.Join(err, rows.Close())
	}
	return rows, err
}

// QueryRow is Query for one row.
func (c *Call) QueryRow(ctx context.Context) (row *sql.Row) {
	c.allowReplicas(ctx)
	done, err := c.operate(ctx, true)
	// A transaction could not tell when a row has been scanned, nor with what error. Nor could a read that a replica may fail. And a write may
	// yet be found to be late.
	if err == nil && done.answer == nil && (c.Session.Tx != nil || c.Session.Asked != nil || c.Plan.Writes && c.Plan != unread) {
		done.answer = new(session.Answer)
		err = c.send(ctx, 0, func(conn session.Conn) error { return done.answer.ReadFirst(conn.QueryContext(ctx, c.Text, c.Args...)) })
	}
	if err == nil && done.answer == nil {
		err = c.send(ctx, txn.Streams, func(conn session.Conn) error {
			row = conn.QueryRowContext(ctx, c.Text, c.Args...)
			return row.Err()
		})
	}
	if err = c.ended(ctx, err); err != nil {
		return session.ErrorRow(err)
	} else if done.answer != nil {
		return done.answer.Row(ctx)
	}
	return row
}

// ended returns a statement's error as the application should get it. It sees to it that a write has gone by the true record.
func (c *Call) ended(ctx context.Context, err error) error {
	if err != nil {
		if db.IsMissingTable(err) {
			for _, name := range c.Plan.UnknownTables {
				c.router.looked.Remove(name)
			}
		}
		return c.Session.Explain(err)
	}
	if _, defines := c.Plan.Step.(plan.Definition); !c.Plan.Writes || defines || c.router.IsCurrent(c.Snapshot.Tables) {
		return nil
	}
	d := cmp.Or(c.Database, c.Snapshot.Home)
	for _, t := range c.Plan.Statement.Tables {
		if err := c.Session.WroteLate(ctx, c.Snapshot.Tables, d, strings.TrimPrefix(t.Schema+"."+t.Name, ".")); err != nil {
			return err
		}
	}
	return nil
}

// send runs a statement in its one database, and keeps the rest of the session in step with what it changes there.
func (c *Call) send(ctx context.Context, use txn.Use, run func(session.Conn) error) error {
	s, d, statement := c.Session, c.Database, c.Plan.Statement
	use |= c.Use()
	if s.Foreign != nil || s.Tx == nil && s.Link == nil {
		return c.sendTo(ctx, use, run)
	}
	if statement.Ends && s.Tx != nil {
		return errRawTransaction
	}
	if s.Tx != nil && !d.Dialect.RollsBackDDL() && c.commitsByItself() {
		if err := s.BeforeDDL(); err != nil {
			return err
		}
	}
	switch step := c.Plan.Step.(type) {
	case plan.Control:
		return errRawTransaction
	case plan.Setting:
		send := func() error { return c.sendTo(ctx, 0, run) }
		if s.Tx != nil {
			return s.Tx.Set(ctx, c.Text, c.Args, step.Setting, d, send)
		}
		if err := send(); err != nil {
			return err
		}
		return s.Link.Set(ctx, c.Text, c.Args, d)
	}
	if statement.Sets {
		if err := s.Confine(d); err != nil {
			return err
		}
	}
	return c.sendTo(ctx, use, run)
}

// commitsByItself reports whether MySQL commits the open transaction ahead of the statement.
func (c *Call) commitsByItself() bool {
	switch c.Plan.Statement.Body.(type) {
	case *sqlparse.Query, *sqlparse.Insert, *sqlparse.Update, *sqlparse.Delete:
		return false
	}
	words := sqlparse.Tokens(db.MySQL, c.Text)
	if len(words) < 2 || slices.ContainsFunc(words[:min(len(words), 4)], func(word sqlparse.Token) bool { return word.Is("temporary") }) {
		return false
	}
	return slices.ContainsFunc(strings.Fields("create alter drop rename truncate lock grant revoke analyze optimize"), func(verb string) bool { return words[0].Is(verb) })
}

func (c *Call) sendTo(ctx context.Context, use txn.Use, run func(session.Conn) error) error {
	s, d := c.Session, c.Database
	if done, err := s.FromReplica(ctx, d, run); done {
		s.Ran(nil, c.Plan.Statement.Changes)
		return err
	}
	turn := s.Turn(ctx, d)
	// What is not about sharded rows may be about the session, such as a named lock or a temporary table.
	if s.Link != nil && c.Plan.Table == nil && !c.isPreparedRead() {
		if s.Tx != nil {
			if _, err := s.Tx.Join(ctx, d, use); err != nil {
				return turn.End(err)
			}
		}
		if _, err := s.Link.Keep(ctx, d); err != nil {
			return turn.End(err)
		}
	}
	// A statement for the home database stays there, whatever becomes of its slots.
	onShard := c.Plan.Table != nil || s.Pinned != nil && c.Plan != unread
	var conn session.Conn
	var err error
	if onShard {
		conn, err = s.Reach(ctx, d, use)
	} else {
		conn, err = s.Conn(ctx, d, use)
	}
	if err != nil {
		return turn.End(err)
	}
	if use&txn.Streams != 0 || c.Plan.Describes() {
		err = c.meetTombstone(ctx, conn)
	}
	if err == nil {
		err = run(conn)
		c.ranIn(d)
	}
	if turn.End(err) != nil && onShard {
		err = c.refuseToRepeat(s.Failed(ctx, d, use, err))
	} else {
		s.Saw(d, err)
	}
	// A write that the database refuses keeps the driver's own error, whose type programs assert.
	if err == nil || c.Plan.Table == nil || c.Plan.Writes && db.IsRejection(err) || errors.Is(err, context.Canceled) || errors.Is(err, sql.ErrTxDone) {
		return err
	}
	return d.Blame(err)
}

// ranIn notes what a statement has left behind in its one database.
func (c *Call) ranIn(d *cluster.Database) {
	switch c.Plan.Statement.Body.(type) {
	case nil, sqlparse.Other, *sqlparse.Definition:
		if changesPrograms.MatchString(c.Text) {
			d.ForgetPrograms()
		}
	}
	if c.Plan == unread {
		c.Session.Looked(d)
	} else {
		c.Session.Ran(d, c.Plan.Statement.Changes)
	}
}

// meetTombstone is for SQLite, where a query that names no column of a moved table would fail only when its rows are read, and
// for a description, which would be the tombstone's.
func (c *Call) meetTombstone(ctx context.Context, conn session.Conn) error {
	t, d := c.Plan.Table, c.Database.Dialect
	if t == nil || (d != db.SQLite || c.Keyed || c.Plan.Writes) && !c.Plan.Describes() || !c.Session.Cluster.Follows() {
		return nil
	}
	_, err := conn.ExecContext(ctx, "SELECT t."+d.Quote(t.Key.Name)+" FROM "+d.QuoteTable(t.Name)+" t WHERE 0")
	return err
}

// refuseToRepeat keeps a text from being sent again that may have done part of its work, as a procedure or a list of
// statements can.
func (c *Call) refuseToRepeat(err error) error {
	switch c.Plan.Statement.Body.(type) {
	case *sqlparse.Query, *sqlparse.Insert, *sqlparse.Update, *sqlparse.Delete:
	default:
		if errors.Is(err, session.ErrAgain) && !c.Plan.Describes() {
			return fmt.Errorf("%w, and the router cannot tell whether this statement may be sent twice: run it again", cluster.ErrMoved)
		}
	}
	return err
}

// unread is the plan of a statement that is sent as it is.
var unread = &plan.Plan{Statement: &sqlparse.Statement{Body: sqlparse.Other{}}, Step: plan.Write{}, Writes: true}

// isPreparedRead reports whether a statement can use the pool's prepared one, on whichever connection is free.
func (c *Call) isPreparedRead() bool {
	statement := c.Plan.Statement
	return c.Session.Preparer != nil && !c.Plan.Writes && !statement.Sets && len(statement.Tables) > 0
}

// IsSpread reports whether the statement may go to several databases.
func (c *Call) IsSpread() bool {
	return c.Databases != nil || c.Plan.HasOwnWrites()
}
