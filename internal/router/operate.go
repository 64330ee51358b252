package router

import (
	"context"
	"database/sql"
	"errors"

	"github.com/gormflake/gormflake/internal/router/broadcast"
	"github.com/gormflake/gormflake/internal/router/merge"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/unique"
)

// An outcome is what an operator has made of a statement. It is zero if the statement needs none, and goes to its one database as it is.
type outcome struct {
	result sql.Result
	answer *session.Answer
}

// noRows is the outcome of a statement that neither changes rows nor returns any.
func noRows(err error) (outcome, error) {
	if err != nil {
		return outcome{}, err
	}
	return outcome{rowsAffected(nil), new(session.Answer)}, nil
}

// operate hands a routed statement to the operator for its step.
func (c *Call) operate(ctx context.Context, wantsRows bool) (outcome, error) {
	s := c.Session
	if c.IsSpread() {
		defer c.ranSpread()
	}
	switch step := c.Plan.Step.(type) {
	case plan.Savepoint:
		if s.Tx != nil {
			return noRows(s.Tx.Savepoint(ctx, step.Savepoint, c.Text, c.Database.Dialect))
		}
	case plan.Setting:
		if wantsRows { // its connection has to be free for the other databases' turns
			return c.readWhole(ctx)
		} else if s.Tx != nil && s.SingleDatabase { // sending it now would choose that database
			return noRows(s.Tx.Set(ctx, c.Text, c.Args, step.Setting, c.Database, nil))
		}
	case plan.Definition:
		if c.ddl != nil {
			return noRows(c.define(ctx, step.Definition))
		} else if wantsRows && s.Tx != nil {
			_, err := c.Exec(ctx)
			return noRows(err)
		}
	case plan.BroadcastWrite:
		return c.collect(ctx, wantsRows, c.router.broadcast)
	case plan.UniqueWrite:
		return c.collect(ctx, wantsRows, unique.Write)
	case plan.Read:
		switch {
		case c.Databases != nil && wantsRows && c.counted != nil:
			return c.count(ctx)
		case c.Databases != nil && wantsRows:
			return c.merge(ctx)
		case c.Databases != nil:
			return c.collect(ctx, false, sendToEach)
		case wantsRows && c.Plan.Locks && s.Tx != nil && s.Tx.IsLimited(c.Database): // a wait that runs out has to be seen here
			return c.readWhole(ctx)
		}
	case plan.Write:
		if c.Databases != nil {
			return c.collect(ctx, wantsRows, sendToEach)
		}
	}
	return outcome{}, nil
}

func (c *Call) readWhole(ctx context.Context) (outcome, error) {
	a := new(session.Answer)
	return outcome{answer: a}, c.send(ctx, 0, func(conn session.Conn) error { return a.Read(conn.QueryContext(ctx, c.Text, c.Args...)) })
}

func (c *Call) merge(ctx context.Context) (done outcome, err error) {
	if err := c.checkSpread(); err != nil {
		return done, err
	}
	if err := c.FindOldIDs(ctx); err != nil {
		return done, err
	}
	if done.answer, err = merge.Query(ctx, c.Statement, c.router.merged); err == nil {
		c.router.Traced(ctx).Merged()
	}
	return done, err
}

// An operator has a statement sent to each of its databases. It gets a copy, so that a statement that needs none stays off the heap.
type operator func(context.Context, session.Statement, session.Sender) ([]session.Reply, error)

func sendToEach(ctx context.Context, c session.Statement, send session.Sender) ([]session.Reply, error) {
	return c.Each(ctx, c.Plan.Split(c.Bound, nil, c.Conditions), send)
}

func (r *Router) broadcast(ctx context.Context, c session.Statement, send session.Sender) ([]session.Reply, error) {
	return broadcast.Write(ctx, c, send, &r.copied)
}

// collect runs an operator whose replies need only be added up, or put one after another.
func (c *Call) collect(ctx context.Context, wantsRows bool, operate operator) (outcome, error) {
	// Its parts, each in its own database, have to do what the whole does.
	if c.Databases != nil {
		if err := c.checkSpread(); err != nil {
			return outcome{}, err
		}
		if err := c.CheckAttached(ctx, c.Plan.Merge.Attached); err != nil {
			return outcome{}, err
		}
	}
	replies, err := operate(ctx, c.Statement, func(r *session.Reply, conn session.Conn, text string, args []any) (err error) {
		if wantsRows {
			return r.Answer.Read(conn.QueryContext(ctx, text, args...))
		}
		r.Result, err = conn.ExecContext(ctx, text, args...)
		return err
	})
	switch {
	case err != nil:
		return outcome{}, err
	case wantsRows:
		return outcome{answer: c.returned(replies)}, nil
	case c.Databases == nil && len(replies) == 1:
		return outcome{result: replies[0].Result}, nil
	case c.NewRows != nil:
		return outcome{result: c.insertResult(replies)}, nil
	}
	return outcome{result: rowsAffected(replies)}, nil
}

// returned puts together the rows that a write has returned.
func (c *Call) returned(replies []session.Reply) *session.Answer {
	var answers []session.Answer
	var order []int
	c.DropAddedColumns(replies)
	for _, r := range replies {
		answers, order = append(answers, r.Answer), append(order, r.Rows...)
	}
	all := session.Concat(answers)
	if c.NewRows != nil {
		putInRowOrder(all, order)
	}
	return all
}

// rowsAffected is the result of a statement in several databases.
type rowsAffected []session.Reply

func (replies rowsAffected) RowsAffected() (total int64, err error) {
	for _, r := range replies {
		n, err := r.Result.RowsAffected()
		if err != nil {
			return 0, r.Database.Blame(err)
		}
		total += n
	}
	return total, nil
}

func (rowsAffected) LastInsertId() (int64, error) {
	return 0, errors.New("gormflake: several databases have no last insert ID")
}
