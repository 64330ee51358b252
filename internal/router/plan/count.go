package plan

import (
	"slices"

	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Counted is the query in SELECT COUNT(*) FROM (query), as a statement of its own. The router merges its rows, and counts them.
type Counted struct {
	Plan *Plan
	// arguments has the outer statement's argument for each of its own.
	arguments []int
}

// Args returns its arguments, given those of the outer statement.
func (c *Counted) Args(outer Arguments) []any {
	args := slices.Clone(outer.Options)
	for _, at := range c.arguments {
		args = append(args, outer.Values[at])
	}
	return args
}

// planCount plans a count by the query that it counts, if it has been refused as a whole or could not be merged.
func (p *Plan) planCount(q *sqlparse.Query) {
	if p.Refusal == nil && p.Merge.Obstacle == "" || p.isCounted || p.Writes || p.Statement.Locks || !onlyCounts(q) {
		return
	}
	from := q.Selects[0].From[0]
	if q.With != nil && from.Query.With != nil {
		return
	}
	positions := make([]any, p.Statement.Arguments)
	for i := range positions {
		positions[i] = i
	}
	w, rest := sqlparse.NewWriter(p.Statement, positions), from.Inside
	w.Copy(sqlparse.Span{End: q.Selects[0].Start})
	// The order does not change the number of rows, and one by text would have them held in memory.
	if inner := from.Query; inner.Order != nil && !inner.Uneven && !slices.ContainsFunc(inner.Order, isComputed) {
		w.Copy(sqlparse.Span{Start: rest.Start, End: inner.OrderBy.Start})
		rest.Start = inner.OrderBy.End
	}
	w.Copy(rest)
	text, used := w.Result()
	inner := fill(&Plan{Statement: sqlparse.Parse(p.Statement.Dialect, text), Tables: p.Tables, Advice: p.Advice, isCounted: true})
	if inner.Table == nil || inner.Writes {
		return
	}
	p.Counted, p.Refusal, p.Merge = &Counted{Plan: inner}, inner.Refusal, Merge{Obstacle: inner.Merge.Obstacle, RepeatsRoutine: inner.Merge.RepeatsRoutine || inner.Merge.NeedsColumns}
	for _, at := range used {
		p.Counted.arguments = append(p.Counted.arguments, at.(int))
	}
}

func isComputed(term sqlparse.OrderTerm) bool {
	return term.Expr.Kind != sqlparse.Column && term.Expr.Kind != sqlparse.Number
}

// onlyCounts reports whether a query is SELECT COUNT(*) FROM (query), with at most a plain LIMIT or OFFSET.
func onlyCounts(q *sqlparse.Query) bool {
	s := q.Selects[0]
	if len(q.Selects) > 1 || len(s.Items) != 1 || len(s.From) != 1 || s.From[0].Query == nil || s.End != s.FromEnd || s.Options != nil || q.Order != nil {
		return false
	}
	isQuery := func(e *sqlparse.Expr) bool { return e.Kind == sqlparse.Subquery }
	e := s.Items[0].Expr
	if aggregateOf(e) != Count || e.Distinct || e.Filtered || len(e.Args) != 1 || q.Limit.Has(isQuery) || q.Offset.Has(isQuery) {
		return false
	}
	return e.Args[0].Kind == sqlparse.Number || e.Args[0].Kind == sqlparse.Star && e.Args[0].Table == ""
}

// CountOfNone returns the statement with a condition that no row meets. Its answer is the right one in all but the number.
func (p *Plan) CountOfNone(args Arguments) (string, []any) {
	end := p.Statement.Body.(*sqlparse.Query).Selects[0].FromEnd
	return p.Build(args, part(sqlparse.Span{End: end}), SQL(" WHERE 1 = 0 "), part(sqlparse.Span{Start: end, End: len(p.Statement.Text)}))
}
