package exec

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/topology"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// A reply is what one database has made of its part of a statement.
type reply struct {
	database *topology.Database
	rows     []int // of an INSERT, that it was sent
	result   sql.Result
	count    int64
	answer   answer
}

// each sends the statement to each of its databases, with only what concerns that one.
func (c *Call) each(ctx context.Context, sorted bool, send func(r *reply, conn Conn, text string, args []any) error) ([]reply, error) {
	p, s := c.Plan, c.Session
	if err := c.checkSpread(); err != nil {
		return nil, err
	}
	split := p.Split(c.bound, sorted, c.gained)
	ask := func(d *topology.Database, slots topology.Slots, conn Conn) (reply, error) {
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
	visit := func(d *topology.Database, slots topology.Slots, conn Conn) error {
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
		_, err = s.inOrder(ctx, c.Snapshot, c.slots, 0, visit)
	default:
		replies = replies[:len(c.databases)]
		err = s.read(ctx, c.databases, 0, func(i int, conn Conn) (err error) {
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
	replies, err := c.each(ctx, false, func(r *reply, conn Conn, text string, args []any) (err error) {
		if r.result, err = conn.ExecContext(ctx, text, args...); err == nil {
			r.count, err = r.result.RowsAffected()
		}
		return err
	})
	if err != nil {
		return nil, err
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

// queryEach reads every database's whole answer before it gives out a row, so that a failure cannot
// look like the end of the rows.
func (c Call) queryEach(ctx context.Context) (*answer, error) {
	m, err := c.merger()
	if err != nil {
		return nil, err
	}
	if m.holdsLocks && m.limit > 0 && !m.SkipsLocked {
		if a, err := c.lockFirstRows(ctx, m); a != nil || err != nil {
			return a, err
		}
	}
	return c.queryAndMerge(ctx, m)
}

// lockFirstRows keeps a locking query with a LIMIT from locking that many rows in every database. It looks where the limit
// falls, outside the transaction and with no lock, and then locks only up to there. It returns nil if there is no such
// point, or rows have gone in between.
func (c Call) lockFirstRows(ctx context.Context, m merger) (*answer, error) {
	aside, cancel := c.Session.Aside(ctx)
	defer cancel()
	split, answers := c.Plan.Split(c.bound, true, nil).WithoutLocks(), make([]answer, len(c.databases))
	err := new(Session).read(aside, c.databases, txn.Looks, func(i int, conn Conn) error {
		text, args := split.For(c.Snapshot.SlotsOf(c.databases[i]))
		return answers[i].read(conn.QueryContext(aside, text, args...))
	})
	seen := concat(answers)
	if err != nil || len(seen.rows) <= m.limit || m.sort(seen) != "" {
		return nil, ctx.Err() // the query itself meets any lasting fault
	}
	c.gained = []string{m.UpTo(cellID(seen.rows[m.limit-1][len(seen.columns)-1]))}
	a, err := c.queryAndMerge(ctx, m)
	if err != nil || len(a.rows) < m.limit {
		return nil, err
	}
	return a, nil
}

func (c *Call) queryAndMerge(ctx context.Context, m merger) (*answer, error) {
	replies, err := c.each(ctx, m.Sort != "", func(r *reply, conn Conn, text string, args []any) error {
		return r.answer.read(conn.QueryContext(ctx, text, args...))
	})
	if m.Sort != "" && dialect.IsUngrouped(err) { // PostgreSQL reads t.count as count(t)
		return nil, fmt.Errorf("%w (%w)", c.Plan.CannotMerge("it seems to call an aggregate"), err)
	}
	if err != nil {
		return nil, err
	}
	var answers []answer
	var order []int
	for _, r := range replies {
		answers, order = append(answers, r.answer), append(order, r.rows...)
	}
	merged := concat(answers)
	if c.placement != nil {
		putInRowOrder(merged, order)
	}
	if why := m.merge(merged); why != "" {
		return nil, c.Plan.CannotMerge(why)
	}
	return merged, nil
}

func (c *Call) compareColumns(first, other reply) error {
	if slices.EqualFunc(other.answer.columns, first.answer.columns, func(a, b *sql.ColumnType) bool { return a.Name() == b.Name() }) {
		return nil
	}
	return c.Plan.CannotMerge(fmt.Sprintf("databases %s and %s have different columns, or have them in a different order", first.database.Name, other.database.Name))
}
