package exec

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
)

// each sends the statement to each of its databases, with only what concerns that one.
func (c *Call) each(ctx context.Context, sorted bool, send func(i int, conn Conn, text string, args []any) error) error {
	p, s := c.Plan, c.Session
	if err := c.checkSpread(); err != nil {
		return err
	}
	split := p.Split(c.bound, sorted, c.gained)
	do := func(i int, conn Conn) error {
		if c.rows != nil {
			text, args := p.WithRows(c.bound, c.rows[i])
			return send(i, conn, text, args)
		}
		text, args := split.For(c.Snapshot.SlotsOf(c.databases[i]))
		return send(i, conn, text, args)
	}
	switch {
	case p.Writes:
		return s.Write(ctx, c.databases, do)
	case p.Locks && s.Tx != nil:
		_, err := s.inOrder(ctx, c.databases, 0, do)
		return err
	}
	return s.read(ctx, c.databases, do)
}

// The receivers are values so that a call on one database stays off the heap.
func (c Call) execEach(ctx context.Context) (sql.Result, error) {
	counts, results := make([]int64, len(c.databases)), make([]sql.Result, len(c.databases))
	err := c.each(ctx, false, func(i int, conn Conn, text string, args []any) error {
		var err error
		if results[i], err = conn.ExecContext(ctx, text, args...); err == nil {
			counts[i], err = results[i].RowsAffected()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var total affected
	for _, count := range counts {
		total += affected(count)
	}
	if c.rows != nil {
		return c.insertResult(total, results), nil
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
	err := new(Session).read(aside, c.databases, func(i int, conn Conn) error {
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
	answers := make([]answer, len(c.databases))
	err := c.each(ctx, m.Sort != "", func(i int, conn Conn, text string, args []any) error {
		if err := answers[i].read(conn.QueryContext(ctx, text, args...)); err != nil || !c.Plan.Writes {
			return err
		}
		return c.compareColumns(answers, i) // while the write can still be rolled back
	})
	for i := 0; err == nil && i < len(answers); i++ {
		err = c.compareColumns(answers, i)
	}
	if m.Sort != "" && dialect.IsUngrouped(err) { // PostgreSQL reads t.count as count(t)
		return nil, fmt.Errorf("%w (%w)", c.Plan.CannotMerge("it seems to call an aggregate"), err)
	}
	if err != nil {
		return nil, err
	}
	merged := concat(answers)
	if c.rows != nil {
		putInRowOrder(merged, c.rows)
	}
	if why := m.merge(merged); why != "" {
		return nil, c.Plan.CannotMerge(why)
	}
	return merged, nil
}

func (c *Call) compareColumns(answers []answer, i int) error {
	if slices.EqualFunc(answers[i].columns, answers[0].columns, func(a, b *sql.ColumnType) bool { return a.Name() == b.Name() }) {
		return nil
	}
	return c.Plan.CannotMerge(fmt.Sprintf("databases %s and %s have different columns, or have them in a different order", c.databases[0].Name, c.databases[i].Name))
}
