package merge

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
)

// A group is one row of the answer, made of the parts that the databases have given.
type group struct {
	// row is the part's that gives the items which are not computed.
	row      []any
	values   []cells.Cell
	formulas []any
	ranks    []cells.Value // of the formulas
}

// A grouping puts the parts' rows together.
type grouping struct {
	*merger
	rows [][]any
	// compared has the values of the keys that have been needed, for every row.
	compared map[int][]cells.Value
}

// grouped returns the answer's rows in their order.
func (m *merger) grouped(ctx context.Context, rows [][]any) ([][]any, error) {
	if len(rows) == 0 {
		return m.answerWithoutRows(ctx)
	}
	g := grouping{m, rows, map[int][]cells.Value{}}
	for key, t := range m.types {
		if err := g.checkGroupedTimes(key); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(rows, func(row []any) bool { return t.IsImpossibleDate(m.cell(row, key)) }) {
			return nil, m.Plan.CannotMerge("it groups or compares a date that the calendar does not have: mend such rows, or CAST the column AS CHAR")
		}
	}
	classes, err := g.classes(ctx, firstIntegers(len(rows)), m.Groups.By)
	if err != nil {
		return nil, err
	}
	groups := make([]*group, len(classes))
	for i, parts := range classes {
		if groups[i], err = g.combine(ctx, parts); err != nil {
			return nil, err
		}
	}
	if groups, err = m.compute(ctx, groups); err != nil {
		return nil, err
	}
	if groups, err = m.sortGroups(ctx, groups); err != nil {
		return nil, err
	}
	answer := make([][]any, len(groups))
	for i, one := range groups {
		answer[i] = slices.Clone(one.row)
		for item, result := range m.Groups.Items {
			if result.Formula {
				answer[i][item] = one.formulas[result.Index]
			} else {
				answer[i][item] = one.values[result.Index][0]
			}
		}
	}
	return answer, nil
}

// answerWithoutRows is for a query whose parts were grouped for a DISTINCT alone, and had no rows. Its answer is then any one database's.
func (m *merger) answerWithoutRows(ctx context.Context) ([][]any, error) {
	if m.Groups.By != nil {
		return nil, nil
	}
	a, err := m.askFirst(ctx, &plan.Form{Merge: new(plan.Merge), Limit: 1})
	return a.Rows, err
}

func (g grouping) valuesOf(ctx context.Context, key int) (values []cells.Value, err error) {
	if g.compared[key] == nil {
		g.compared[key], err = g.values(ctx, key, g.column(g.rows, key))
	}
	return g.compared[key], err
}

// classes splits some rows into those that agree in some keys.
func (g grouping) classes(ctx context.Context, rows, keys []int) (classes [][]int, err error) {
	terms := make([][]cells.Value, len(keys))
	for i, key := range keys {
		if terms[i], err = g.valuesOf(ctx, key); err != nil {
			return nil, err
		}
	}
	ascending := make([]plan.Order, len(keys))
	compare := func(a, b int) int { return compareAt(ascending, terms, a, b) }
	rows = slices.SortedStableFunc(slices.Values(rows), compare)
	for start, end := 0, 1; end <= len(rows); end++ {
		if end == len(rows) || compare(rows[start], rows[end]) != 0 {
			classes, start = append(classes, rows[start:end]), end
		}
	}
	return classes, nil
}

func (g grouping) combine(ctx context.Context, parts []int) (*group, error) {
	one := &group{values: make([]cells.Cell, len(g.Groups.Values))}
	source := parts[0]
	if key := g.Groups.Rows; key >= 0 {
		source = parts[max(0, slices.IndexFunc(parts, func(part int) bool { return session.Integer(g.cell(g.rows[part], key)[0]) > 0 }))]
	}
	for i, v := range g.Groups.Values {
		var err error
		switch v.Aggregate {
		case plan.Count, plan.Sum:
			one.values[i], err = g.add(ctx, parts, v)
		case plan.Least, plan.Greatest:
			var winner int
			winner, err = g.extreme(ctx, parts, v)
			one.values[i] = g.cell(g.rows[winner], v.Key)
			if i == g.Groups.Source && one.values[i][0] != nil {
				source = winner
			}
		}
		if err != nil {
			return nil, err
		}
	}
	one.row = g.rows[source]
	for i, v := range g.Groups.Values {
		if v.Aggregate == plan.Any {
			one.values[i] = g.cell(one.row, v.Key)
		}
	}
	return one, nil
}

func (g grouping) add(ctx context.Context, parts []int, v plan.GroupValue) (sum cells.Cell, err error) {
	t := g.types[v.Key]
	d := g.Plan.Statement.Dialect
	if d == db.MySQL && v.Aggregate == plan.Sum && v.Distinct != nil && g.types[v.Distinct[0]].Form != cells.Number {
		return nil, g.Plan.CannotMerge("it adds up the DISTINCT values of the type " + g.types[v.Distinct[0]].Name + ": CAST them to numbers inside the aggregate")
	}
	if v.Distinct != nil { // each part has one argument, so equal ones have equal sums
		classes, err := g.classes(ctx, parts, v.Distinct)
		if err != nil {
			return nil, err
		}
		parts = nil
		for _, class := range classes {
			parts = append(parts, class[0])
		}
	}
	sum = g.cell(g.rows[parts[0]], v.Key)
	for _, part := range parts[1:] {
		if sum, err = t.Add(sum, g.cell(g.rows[part], v.Key)); err != nil {
			return nil, fmt.Errorf("gormflake: adding up the sums of several databases: %w", err)
		}
	}
	if d == db.MySQL && (cells.IsNearDecimalLimit(sum) || slices.ContainsFunc(parts, func(part int) bool { return cells.IsNearDecimalLimit(g.cell(g.rows[part], v.Key)) })) {
		return nil, g.Plan.CannotMerge(cells.TooManyDigits)
	}
	return t.Total(sum), nil
}

// extreme returns the part that has a group's MIN or MAX.
func (g grouping) extreme(ctx context.Context, parts []int, v plan.GroupValue) (int, error) {
	values, err := g.valuesOf(ctx, v.Key)
	if err != nil {
		return parts[0], err
	}
	order := plan.Order{Descending: v.Aggregate == plan.Greatest}
	winner := slices.MinFunc(parts, func(a, b int) int { return compareIn(order, values[a], values[b]) })
	return winner, g.checkExtremeTime(v.Key, parts, g.cell(g.rows[winner], v.Key))
}

func valueColumn(groups []*group, value int) []cells.Cell {
	column := make([]cells.Cell, len(groups))
	for i, one := range groups {
		column[i] = one.values[value]
	}
	return column
}

func (m *merger) sortGroups(ctx context.Context, groups []*group) (_ []*group, err error) {
	terms := make([][]cells.Value, len(m.Order))
	for i, o := range m.Order {
		if o.By.Formula {
			for _, one := range groups {
				terms[i] = append(terms[i], one.ranks[o.By.Index])
			}
		} else if terms[i], err = m.values(ctx, m.Groups.Values[o.By.Index].Key, valueColumn(groups, o.By.Index)); err != nil {
			return nil, err
		}
	}
	return sortedBy(groups, m.Order, terms), nil
}
