package exec

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// A reply is what one database has made of its part of a statement.
type reply struct {
	database *cluster.Database
	rows     []int // of an INSERT, that it was sent
	result   sql.Result
	count    int64
	answer   answer
	part     *part // of a query
}

// A sender sends a statement to one database, and fills in its reply.
type sender func(r *reply, conn Conn, text string, args []any) error

// each sends the statement to each of its databases, with only what concerns that one.
func (c *Call) each(ctx context.Context, split *plan.Split, send sender) ([]reply, error) {
	p, s := c.Plan, c.Session
	ask := func(d *cluster.Database, slots placement.Slots, conn Conn) (reply, error) {
		r := reply{database: d}
		var text string
		var args []any
		if c.placement != nil {
			r.rows = c.placement.Rows(slots)
			text, args = p.WithRows(c.bound, r.rows)
		} else {
			text, args = split.For(slots)
		}
		err := send(&r, conn, text, args)
		return r, err
	}
	replies := make([]reply, 0, len(c.databases))
	visit := func(d *cluster.Database, slots placement.Slots, conn Conn) error {
		if s.Tx != nil && c.use()&txn.Reads != 0 {
			s.Tx.ReadInWrite(d)
		}
		r, err := ask(d, slots, conn)
		if err != nil {
			return err
		}
		replies = append(replies, r)
		return c.compareColumns(replies[0], r) // while a write can still be rolled back
	}
	var err error
	switch {
	case p.Writes:
		err = s.Write(ctx, c.Snapshot, c.slots, visit)
	case p.Locks && s.Tx != nil:
		_, err = s.inOrder(ctx, c.Snapshot, c.slots, c.use(), visit)
	default:
		replies = replies[:len(c.databases)]
		err = s.read(ctx, c.databases, c.use(), func(i int, conn Conn) (err error) {
			replies[i], err = ask(c.databases[i], c.Snapshot.SlotsOf(c.databases[i]), conn)
			return err
		})
		for i := 0; err == nil && i < len(replies); i++ {
			err = c.compareColumns(replies[0], replies[i])
		}
	}
	return replies, err
}

// The receivers are values so that a call on one database stays off the heap.
func (c Call) execEach(ctx context.Context) (sql.Result, error) {
	replies, err := c.write(ctx, func(r *reply, conn Conn, text string, args []any) (err error) {
		r.result, err = conn.ExecContext(ctx, text, args...)
		if err == nil {
			r.count, err = r.result.RowsAffected()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if c.databases == nil && len(replies) == 1 {
		return replies[0].result, nil
	}
	var total affected
	for _, r := range replies {
		total += affected(r.count)
	}
	if c.placement != nil {
		return c.insertResult(total, replies), nil
	}
	return total, nil
}

// write sends a statement that has several databases, or claims.
func (c *Call) write(ctx context.Context, send sender) ([]reply, error) {
	if c.databases != nil {
		if err := c.checkWrite(ctx); err != nil {
			return nil, err
		}
	}
	if c.Plan.Claims != nil {
		return c.writeClaimed(ctx, send)
	}
	return c.each(ctx, c.Plan.Split(c.bound, nil, c.gained), send)
}

// checkWrite refuses a statement whose parts, each in its own database, would not do what the whole does.
func (c *Call) checkWrite(ctx context.Context) error {
	if err := c.checkSpread(); err != nil {
		return err
	}
	return c.checkAttached(ctx, c.Plan.Merge.Attached)
}

// queryEach returns the rows of a query, or those that a write returns.
func (c Call) queryEach(ctx context.Context) (*answer, error) {
	if !c.Plan.Writes {
		a, err := c.merge(ctx)
		if err == nil {
			c.Cluster.Traced(ctx).Merged()
		}
		return a, err
	}
	replies, err := c.write(ctx, func(r *reply, conn Conn, text string, args []any) error {
		return r.answer.read(conn.QueryContext(ctx, text, args...))
	})
	if err != nil {
		return nil, err
	}
	var answers []answer
	var order []int
	for _, r := range replies {
		answers, order = append(answers, r.answer), append(order, r.rows...)
	}
	returned := concat(answers)
	if c.placement != nil {
		putInRowOrder(returned, order)
	}
	return returned, nil
}

func (c *Call) compareColumns(first, other reply) error {
	if slices.EqualFunc(other.answer.columns, first.answer.columns, func(a, b *sql.ColumnType) bool { return a.Name() == b.Name() }) {
		return nil
	}
	return fmt.Errorf("%w for the table %s: databases %s and %s have different columns, or have them in a different order. "+
		"Name the columns in the statement, or make the tables the same: gormflake verify shows how they differ",
		plan.ErrCannotMerge, c.Plan.Table.Name, first.database.Name, other.database.Name)
}
