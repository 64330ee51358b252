package exec

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Exec runs a routed statement that returns no rows.
func (c *Call) Exec(ctx context.Context) (result sql.Result, err error) {
	s := c.Session
	switch body := c.Plan.Statement.Body.(type) {
	case *sqlparse.Savepoint:
		if s.Tx != nil {
			return affected(0), s.Tx.Savepoint(ctx, body, c.Text, c.database.Dialect)
		}
	case *sqlparse.Setting:
		if s.Tx != nil && s.SingleDatabase { // sending it now would choose that database
			return affected(0), s.Tx.Set(ctx, c.Text, c.Args, body, c.database, nil)
		}
	}
	if c.IsSpread() {
		defer c.ranSpread()
	}
	switch {
	case c.change != nil:
		return affected(0), c.define(ctx)
	case c.Plan.Copies != nil:
		return c.execBroadcast(ctx)
	case c.IsSpread():
		return c.execEach(ctx)
	}
	err = c.send(ctx, 0, func(conn Conn) (err error) {
		result, err = conn.ExecContext(ctx, c.Text, c.Args...)
		return err
	})
	if err == nil {
		c.noteNumber(result)
	}
	return result, err
}

// Query runs a routed statement that returns rows.
func (c *Call) Query(ctx context.Context) (rows *sql.Rows, err error) {
	if a, err := c.gather(ctx); err != nil {
		return nil, err
	} else if a != nil {
		return a.replay(ctx)
	}
	err = c.send(ctx, txn.Streams, func(conn Conn) (err error) {
		rows, err = conn.QueryContext(ctx, c.Text, c.Args...)
		return err
	})
	return rows, err
}

// QueryRow is Query for one row.
func (c *Call) QueryRow(ctx context.Context) (row *sql.Row) {
	a, err := c.gather(ctx)
	if a != nil {
		return a.row(ctx)
	}
	if err == nil {
		err = c.send(ctx, txn.Streams, func(conn Conn) error {
			row = conn.QueryRowContext(ctx, c.Text, c.Args...)
			return row.Err()
		})
	}
	if err != nil {
		return ErrorRow(err)
	}
	return row
}

// gather returns the whole answer of a statement whose rows cannot be handed on as they come, or nil.
func (c *Call) gather(ctx context.Context) (*answer, error) {
	a := new(answer)
	var err error
	switch c.Plan.Statement.Body.(type) {
	case *sqlparse.Savepoint, *sqlparse.Definition:
		if c.change == nil && c.Session.Tx == nil {
			return nil, nil
		}
		_, err = c.Exec(ctx)
	case *sqlparse.Setting:
		err = c.send(ctx, 0, func(conn Conn) error { return a.read(conn.QueryContext(ctx, c.Text, c.Args...)) })
	default:
		if c.IsSpread() {
			defer c.ranSpread()
		}
		switch {
		case c.Plan.Copies != nil:
			a, err = c.queryBroadcast(ctx)
		case c.IsSpread():
			a, err = c.queryEach(ctx)
		default:
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return a, nil
}

// send runs a statement in its one database, and keeps the rest of the session in step with what it changes there.
func (c *Call) send(ctx context.Context, use txn.Use, run func(Conn) error) error {
	s, d, statement := c.Session, c.database, c.Plan.Statement
	use |= c.use()
	if s.Foreign != nil || s.Tx == nil && s.Link == nil {
		return c.sendTo(ctx, use, run)
	}
	if statement.Ends && s.Tx != nil {
		return errRawTransaction
	}
	switch body := statement.Body.(type) {
	case sqlparse.Control:
		return errRawTransaction
	case *sqlparse.Setting:
		send := func() error { return c.sendTo(ctx, 0, run) }
		if s.Tx != nil {
			return s.Tx.Set(ctx, c.Text, c.Args, body, d, send)
		}
		if err := send(); err != nil {
			return err
		}
		return s.Link.Set(ctx, c.Text, c.Args, d)
	}
	if statement.Sets {
		if err := c.confine(); err != nil {
			return err
		}
	}
	return c.sendTo(ctx, use, run)
}

// use returns what the statement does in each of its databases.
func (c *Call) use() (use txn.Use) {
	if c.Plan.Writes {
		use |= txn.Writes
	}
	if c.Plan.Statement.Locks {
		use |= txn.Locks
	}
	switch tables := len(c.Plan.Statement.Tables); {
	case tables > 1 && use == txn.Writes:
		use |= txn.Reads
	case tables == 0 && use == 0:
		use |= txn.Calls
	}
	return use
}

func (c *Call) confine() error {
	s, d := c.Session, c.database
	switch {
	case s.Tx != nil:
		if err := s.Tx.Confine(d); err != nil {
			return err
		}
	case d.Dialect == db.SQLite && s.Pinned == nil:
		return fmt.Errorf("%w: the PRAGMA would hold in one connection to the home database only: put it in the DSN of every database", txn.ErrSecondDatabase)
	}
	if s.Link != nil {
		s.Link.Confine(d)
	}
	return nil
}

func (c *Call) sendTo(ctx context.Context, use txn.Use, run func(Conn) error) error {
	s, d := c.Session, c.database
	turn := d.Visit(ctx)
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
	onShard := c.Plan.Table != nil || s.Pinned != nil && c.Plan != Unread
	var conn Conn
	var err error
	if onShard {
		conn, err = s.Reach(ctx, d, use)
	} else {
		conn, err = s.Conn(ctx, d, use)
	}
	if err != nil {
		return turn.End(err)
	}
	if use&txn.Streams != 0 {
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
	if c.Plan == Unread {
		c.Session.Looked(d)
	} else {
		c.Session.Ran(d, c.Plan.Statement.Changes)
	}
}

// meetTombstone is for SQLite, where a query that names no column of a moved table would fail only when its rows are read.
func (c *Call) meetTombstone(ctx context.Context, conn Conn) error {
	t, d := c.Plan.Table, c.database.Dialect
	if d != db.SQLite || t == nil || c.keyed || c.Plan.Writes || !c.Cluster.Follows() {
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
		if errors.Is(err, ErrAgain) {
			return fmt.Errorf("%w, and the router cannot tell whether this statement may be sent twice: run it again", cluster.ErrMoved)
		}
	}
	return err
}

// Unread is the plan of a statement that is sent as it is.
var Unread = &plan.Plan{Statement: &sqlparse.Statement{Body: sqlparse.Other{}}, Writes: true}

// isPreparedRead reports whether a statement can use the pool's prepared one, on whichever connection is free.
func (c *Call) isPreparedRead() bool {
	statement := c.Plan.Statement
	return c.Session.Preparer != nil && !c.Plan.Writes && !statement.Sets && len(statement.Tables) > 0
}

// IsSpread reports whether the statement may go to several databases.
func (c *Call) IsSpread() bool {
	return c.databases != nil || c.Plan.Claims != nil || c.Plan.Copies != nil
}

// affected is the result of a statement in several databases.
type affected int64

func (n affected) RowsAffected() (int64, error) { return int64(n), nil }
func (affected) LastInsertId() (int64, error) {
	return 0, errors.New("gormflake: several databases have no last insert ID")
}
