package session

import (
	"context"
	"database/sql"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Statement is one of the application's, on its way to its databases. The router fills it in, and an operator runs it.
type Statement struct {
	Session  *Session
	Snapshot *cluster.Snapshot
	Plan     *plan.Plan
	// Text and Args are as the application has passed them, until the router changes them for the one database.
	Text string
	Args []any
	// Bound has the arguments by the places that they have in the plan.
	Bound plan.Arguments

	// Slots are those in which its rows can be. Keyed is true if its own conditions say so.
	Slots placement.Slots
	Keyed bool
	// Conditions are added to its own, so that an UPDATE moves no row, or a query locks no more than it returns.
	Conditions []string

	// RoutineMayWrite is true if it uses a stored routine that may write.
	RoutineMayWrite bool

	// Database is where it goes, unless there are several. Databases is set in that case.
	Database  *cluster.Database
	Databases []*cluster.Database
	// Reached is the way to the one database, if the front holds that already.
	Reached Conn
	// NewRows places the rows of an INSERT that has several databases, or unique values.
	NewRows *NewRows
}

// KeySlots returns the slots to which the statement's own text limits its rows. A look-up says only where they were a moment ago.
func (c *Statement) KeySlots() placement.Slots {
	if !c.Keyed {
		return placement.EverySlot
	}
	return c.Slots
}

// A Reply is what one database has made of its part of a statement.
type Reply struct {
	Database *cluster.Database
	// Rows are the positions of the rows of an INSERT that it was sent.
	Rows []int
	// Result is set for a statement that was not asked for rows, and Answer for one that was.
	Result sql.Result
	Answer Answer
	// Cursor is set if the rows are still being read.
	Cursor *Cursor
}

// A Sender sends a statement to one database, and fills in its reply.
type Sender func(r *Reply, conn Conn, text string, args []any) error

// Each sends the statement to each of its databases, with only what concerns that one.
func (c *Statement) Each(ctx context.Context, split *plan.Split, send Sender) ([]Reply, error) {
	p, s := c.Plan, c.Session
	ask := func(d *cluster.Database, slots placement.Slots, conn Conn) (Reply, error) {
		r := Reply{Database: d}
		var text string
		var args []any
		if c.NewRows != nil {
			r.Rows = c.NewRows.Rows(slots)
			text, args = p.WithRows(c.Bound, r.Rows)
		} else {
			text, args = split.For(slots)
		}
		err := send(&r, conn, text, args)
		return r, err
	}
	replies := make([]Reply, 0, len(c.Databases))
	visit := func(d *cluster.Database, slots placement.Slots, conn Conn) error {
		if s.Tx != nil {
			if err := s.Tx.ReadInWrite(ctx, d, c.Use()); err != nil {
				return err
			}
		}
		r, err := ask(d, slots, conn)
		if err != nil {
			return err
		}
		replies = append(replies, r)
		return c.CompareColumns(replies) // while a write can still be rolled back
	}
	var err error
	switch {
	case p.Writes:
		err = s.Write(ctx, c.Snapshot, c.Slots, visit)
	case p.Locks && s.Tx != nil:
		_, err = s.InOrder(ctx, c.Snapshot, c.Slots, c.Use(), visit)
	default:
		replies = replies[:len(c.Databases)]
		err = s.read(ctx, c.Databases, c.Use(), func(i int, conn Conn) (err error) {
			replies[i], err = ask(c.Databases[i], c.Snapshot.SlotsOf(c.Databases[i]), conn)
			return err
		})
		for i := 0; err == nil && i < len(replies); i++ {
			err = c.CompareColumns(replies[:i+1])
		}
	}
	return replies, err
}

// Use returns what the statement does in each of its databases.
func (c *Statement) Use() txn.Use {
	if c.RoutineMayWrite {
		return UseOf(c.Plan) | txn.Routine
	}
	return UseOf(c.Plan)
}

// UseOf returns what a statement does by its text.
func UseOf(p *plan.Plan) (use txn.Use) {
	if p.Writes {
		use |= txn.Writes
	}
	if p.Statement.Locks {
		use |= txn.Locks
	}
	switch tables := len(p.Statement.Tables); {
	case tables > 1 && use == txn.Writes:
		use |= txn.Reads
	case tables == 0 && use == 0 && p.Programs != nil:
		use |= txn.Calls
	}
	switch p.Statement.Body.(type) {
	case *sqlparse.Update, *sqlparse.Delete:
		use |= txn.Searches
	}
	return use
}

// CheckAttached looks in every shard for a row that has NULL for its shard key.
func (c *Statement) CheckAttached(ctx context.Context, tables []*placement.Table) error {
	for _, t := range tables {
		d := c.Plan.Statement.Dialect
		found, err := c.Session.Ask(ctx, txn.Looks, "SELECT 1 FROM "+d.QuoteTable(t.Name)+" WHERE "+d.Quote(t.Key.Name)+" IS NULL LIMIT 1", nil, c.Snapshot.Shards...)
		if err != nil {
			return err
		}
		if len(found.Rows) > 0 {
			return c.Plan.Detached(t)
		}
	}
	return nil
}
