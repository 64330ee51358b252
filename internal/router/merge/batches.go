package merge

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
)

// This file sends values to a database, in batches that fit its packets. Rows are known by their places in the columns.

// batchBytes is the most that a batch may have by Cell.Size. Two have to fit MariaDB's default packet of 16 MB, or the others' 1 GB.
var batchBytes = map[db.Dialect]int{db.MySQL: 7 << 20, db.Postgres: 128 << 20, db.SQLite: 128 << 20}

// batches splits some rows into as few batches as will do.
func (m *merger) batches(columns []cells.Column, rows []int) (batches [][]int) {
	start, total, most := 0, 0, batchBytes[m.Plan.Statement.Dialect]
	for i, row := range rows {
		size := 0
		for _, c := range columns {
			size += c.Cells[row].Size()
		}
		if total += size; total > most && i > start {
			batches, start, total = append(batches, rows[start:i]), i, size
		}
	}
	return append(batches, rows[start:])
}

// askAbout has a database work out a select list for some rows. Each row of its answer starts with its place among those, counted from 1.
func (m *merger) askAbout(ctx context.Context, columns []cells.Column, rows []int, list, where plan.Fragment) (*session.Answer, error) {
	table, err := cells.Table(m.Plan, columns, rows)
	if err != nil {
		return nil, m.Plan.CannotMerge(err.Error())
	}
	return m.question(ctx, plan.SQL("SELECT "+cells.RowNumber), list, table.In(" FROM {}"), where)
}

// rankBatch is rankBy with one query.
func (m *merger) rankBatch(ctx context.Context, by plan.Fragment, columns []cells.Column, rows []int) ([]cells.Rank, error) {
	a, err := m.askAbout(ctx, columns, rows, by.In(", DENSE_RANK() OVER (ORDER BY {})"), nil)
	if err != nil {
		return nil, err
	}
	if len(a.Rows) != len(rows) {
		return nil, m.Plan.CannotMerge("the database has not ranked all of its values, perhaps because of sql_select_limit")
	}
	ranks := make([]cells.Rank, len(rows))
	for _, row := range a.Rows {
		ranks[session.Integer(row[0])-1] = cells.Rank(session.Integer(row[1]))
	}
	return ranks, nil
}

// rankBy returns the ranks of some rows by an expression, counted from 1. If they need several batches, each is ranked together with
// the same few pivots. That sorts the rows into the ranges between the pivots, which are then ranked by themselves.
func (m *merger) rankBy(ctx context.Context, by plan.Fragment, columns []cells.Column, rows []int) ([]cells.Rank, error) {
	batches := m.batches(columns, rows)
	if len(batches) == 1 {
		return m.rankBatch(ctx, by, columns, rows)
	}
	pivots := make([]int, 4*len(batches))
	for i := range pivots {
		pivots[i] = rows[rand.IntN(len(rows))] //nolint:gosec // any rows will do
	}
	pivots = m.batches(columns, pivots)[0]
	// An odd range has the rows that equal a pivot, and an even one those between two.
	ranges := make([][]int, 2*len(pivots)+1)
	for _, batch := range batches {
		ranks, err := m.rankBatch(ctx, by, columns, slices.Concat(pivots, batch))
		if err != nil {
			return nil, err
		}
		bounds := slices.Compact(slices.Sorted(slices.Values(ranks[:len(pivots)])))
		for i, row := range batch {
			at, isEqual := slices.BinarySearch(bounds, ranks[len(pivots)+i])
			at *= 2
			if isEqual {
				at++
			}
			ranges[at] = append(ranges[at], row)
		}
	}
	rankOf, below := make(map[int]cells.Rank, len(rows)), cells.Rank(0)
	for at, some := range ranges {
		if some == nil {
			continue
		}
		within := slices.Repeat([]cells.Rank{1}, len(some))
		if at%2 == 0 {
			var err error
			if within, err = m.rankBy(ctx, by, columns, some); err != nil {
				return nil, err
			}
		}
		for i, row := range some {
			rankOf[row] = below + within[i]
		}
		below += slices.Max(within)
	}
	ranks := make([]cells.Rank, len(rows))
	for i, row := range rows {
		ranks[i] = rankOf[row]
	}
	return ranks, nil
}
