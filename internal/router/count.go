package router

import (
	"context"
	"errors"
	"io"
	"strconv"

	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// routeCounted sends a count where the query that it counts has to go.
func (c *Call) routeCounted(ctx context.Context) error {
	inner := &Call{router: c.router, rehearsed: c.rehearsed, Statement: session.Statement{
		Session: c.Session, Snapshot: c.Snapshot, Plan: c.Plan.Counted.Plan, Text: c.Plan.Counted.Plan.Statement.Text, Args: c.Plan.Counted.Args(c.Bound),
	}}
	err := inner.choose(ctx)
	c.counted, c.Database, c.Databases, c.Slots, c.Keyed, c.needed = inner, inner.Database, inner.Databases, inner.Slots, inner.Keyed, inner.needed
	return err
}

// count answers such a statement over several databases. One of them judges its text and gives the column, and the merge gives the rows to count.
func (c *Call) count(ctx context.Context) (outcome, error) {
	c.counted.RoutineMayWrite = c.RoutineMayWrite
	merged, err := c.counted.merge(ctx)
	if err != nil {
		return outcome{}, err
	}
	n, err := countRows(merged.answer)
	if err != nil {
		return outcome{}, err
	}
	text, args := c.Plan.CountOfNone(c.Bound)
	a, err := c.Session.Ask(ctx, txn.Looks, text, args, c.counted.Databases[0])
	if err != nil {
		return outcome{}, err
	}
	for _, row := range a.Rows { // one, unless its own LIMIT drops that
		if _, isText := row[0].([]byte); isText {
			row[0] = strconv.AppendInt(nil, n, 10)
		} else {
			row[0] = n
		}
	}
	return outcome{answer: a}, nil
}

func countRows(a *session.Answer) (n int64, err error) {
	if a.Stream == nil {
		return int64(len(a.Rows)), nil
	}
	defer a.Stream.Close()
	for ; ; n++ {
		if _, err := a.Stream.Next(); errors.Is(err, io.EOF) {
			return n, nil
		} else if err != nil {
			return 0, err
		}
	}
}
