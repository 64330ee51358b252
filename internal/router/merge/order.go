package merge

import (
	"cmp"
	"context"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/plan"
)

// compare orders two rows by their values, one for each term.
func (m *merger) compare(a, b []cells.Value) int {
	for i, o := range m.Order {
		if order := compareIn(o, a[i], b[i]); order != 0 {
			return order
		}
	}
	return 0
}

func compareIn(o plan.Order, a, b cells.Value) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil || b == nil:
		if (a == nil) == o.NullsFirst {
			return -1
		}
		return 1
	case o.Descending:
		return cells.Compare(b, a)
	}
	return cells.Compare(a, b)
}

// sorted returns rows in the query's order. Those that tie stay in the order that they had.
func (m *merger) sorted(ctx context.Context, rows [][]any) ([][]any, error) {
	terms := make([][]cells.Value, len(m.Order))
	for i, o := range m.Order {
		var err error
		if terms[i], err = m.values(ctx, o.By.Index, m.column(rows, o.By.Index)); err != nil {
			return nil, err
		}
	}
	return sortedBy(rows, m.Order, terms), nil
}

// compareAt orders two items by their places in some terms, each of which has a value for every item.
func compareAt(order []plan.Order, terms [][]cells.Value, a, b int) int {
	for i, o := range order {
		if result := compareIn(o, terms[i][a], terms[i][b]); result != 0 {
			return result
		}
	}
	return 0
}

// firstIntegers returns 0 to n-1.
func firstIntegers(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// sortedBy sorts items by compareAt. Those that tie stay in the order that they had.
func sortedBy[T any](items []T, order []plan.Order, terms [][]cells.Value) []T {
	places := firstIntegers(len(items))
	slices.SortFunc(places, func(a, b int) int { return cmp.Or(compareAt(order, terms, a, b), a-b) })
	sorted := make([]T, len(items))
	for i, place := range places {
		sorted[i] = items[place]
	}
	return sorted
}

func (m *merger) column(rows [][]any, key int) []cells.Cell {
	column := make([]cells.Cell, len(rows))
	for i, row := range rows {
		column[i] = m.cell(row, key)
	}
	return column
}

// mysqlSortBytes is the length, in hexadecimal digits, up to which MySQL and MariaDB surely sort a text by all of it.
const mysqlSortBytes = 2 * 256

// values returns some cells of a key as they are compared. A database ranks the texts among them.
func (m *merger) values(ctx context.Context, key int, column []cells.Cell) ([]cells.Value, error) {
	t, values := m.types[key], make([]cells.Value, len(column))
	var texts []cells.Cell
	places := map[string]int{}
	for i, c := range column {
		text, isText := t.Text(c)
		if !isText {
			values[i] = t.Value(c)
			continue
		}
		if _, seen := places[text]; !seen {
			places[text], texts = len(texts), append(texts, c)
		}
		values[i] = cells.Rank(places[text])
	}
	if len(texts) < 2 {
		return values, nil
	}
	ranks, err := m.rank(ctx, key, texts)
	for i, v := range values {
		if place, isText := v.(cells.Rank); isText && err == nil {
			values[i] = ranks[place]
		}
	}
	return values, err
}

func (m *merger) rank(ctx context.Context, key int, texts []cells.Cell) ([]cells.Rank, error) {
	if name := m.Keys[key].Collates; name != "" {
		if a, err := m.question(ctx, m.Plan.RowIDQuery(name)); err != nil {
			return nil, err
		} else if len(a.Rows) > 0 {
			return nil, m.Plan.CannotMerge("its UNION ALL sorts text together with an INTEGER PRIMARY KEY, which has no collation: select " + name + " + 0 in its place")
		}
	}
	column := cells.Column{Name: "gormflake_text", Type: m.types[key], Like: m.Keys[key].Like, Cells: texts}
	ranks, err := m.rankBy(ctx, plan.SQL(column.Name), []cells.Column{column}, firstIntegers(len(texts)))
	if err != nil {
		return nil, err
	}
	long := map[cells.Rank]bool{}
	for at, rank := range ranks {
		if text, _ := m.types[key].Text(texts[at]); len(text) > mysqlSortBytes && m.Keys[key].Whole && m.Plan.Statement.Dialect == db.MySQL {
			if long[rank] {
				return nil, m.Plan.CannotMerge("it groups or compares long texts that the server sorts by their beginning only: use their MD5 instead")
			}
			long[rank] = true
		}
	}
	return ranks, nil
}
