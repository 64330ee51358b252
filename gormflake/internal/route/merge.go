package route

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/gormflake/internal/sqlshape"
	"github.com/gormflake/gormflake/sqltype"
)

// A merger makes one answer of several.
type merger struct {
	count      bool
	sort       string // the column that each database adds to its rows, to be sorted by
	text       bool   // it holds decimal strings, which the databases sort as text
	descending bool
	ordered    bool // the statement asked for the order
	limit      int  // -1 for none
}

func (q *query) merger() (merger, error) {
	s := q.shape
	m := merger{count: s.Count, descending: s.Descending, ordered: s.Ordered, limit: -1}
	if s.Unmergeable != "" {
		return m, q.cannotMerge(s.Unmergeable)
	}
	if s.Verb != sqlshape.Select || s.Count {
		return m, nil
	}
	if s.Limit != nil {
		limit := q.operand(*s.Limit)
		if !limit.known {
			return m, q.cannotMerge("its LIMIT is not a number")
		}
		m.limit = int(limit.id)
	}

	// Rows that tie on a key are in one database, so the first term of the order is all that matters here.
	t := q.tableOf(s.Order)
	switch {
	case t != nil:
		m.sort, m.text = s.OrderText(), s.Order.Name == t.key && t.Key.Text || s.Order.Name == t.id && t.ID.Text
	case !s.Ordered:
		column := cmp.Or(q.main.ID, q.main.Key) // the order in which one database usually answers
		m.sort, m.text = s.MainColumn(column.Name), column.Text
	case !q.preload || s.Limit != nil || !q.leadsWithShardKey(s.Where):
		return m, q.cannotMerge("only an order by the ID or the shard key is the same in Go as in SQL")
	}
	return m, nil
}

// leadsWithShardKey reports whether a preload asks by the shard key. Each parent's rows then come from one
// database, in its order, and the order between parents does not matter.
func (q *query) leadsWithShardKey(c *sqlshape.Condition) bool {
	if c != nil && c.All != nil {
		// A polymorphic relation names its type first.
		if first := c.All[0]; first.Leading && len(first.Values) == 1 && len(c.All) > 1 && !q.operand(first.Values[0]).known {
			return c.All[1].Column.Name == q.main.key
		}
		c = c.All[0]
	}
	return c != nil && c.Leading && c.Column.Name == q.main.key
}

// merge sorts, cuts or adds up the concatenated rows. It returns why it cannot, or "".
func (m merger) merge(a *answer) string {
	if m.count && len(a.rows) > 0 {
		var total sqltype.ID
		for _, row := range a.rows {
			total += cellID(row[0])
		}
		a.rows = [][]any{{total.Int64()}}
	}
	if m.sort == "" {
		return ""
	}

	last := len(a.columns) - 1
	for _, row := range a.rows {
		var id sqltype.ID
		if id.Scan(row[last]) != nil && m.ordered {
			return "a row has no ID in " + m.sort + ", so its place in the order is unknown"
		}
		row[last] = id
	}
	slices.SortStableFunc(a.rows, func(x, y []any) int {
		if m.descending {
			x, y = y, x
		}
		a, b := x[last].(sqltype.ID), y[last].(sqltype.ID)
		if m.text {
			return strings.Compare(a.String(), b.String())
		}
		return cmp.Compare(a, b)
	})
	if a.columns = a.columns[:last]; m.limit >= 0 && m.limit < len(a.rows) {
		a.rows = a.rows[:m.limit]
	}
	return ""
}

// cellID returns a value that the router's own SQL has made an integer.
func cellID(cell any) sqltype.ID {
	var id sqltype.ID
	_ = id.Scan(cell) // see above
	return id
}
