package plan

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/router/sqlparse"
)

const unplainTables = "its tables are not one table, or for a SELECT a chain of JOIN or LEFT JOIN with ON"

// query plans a SELECT. Like the methods for the other statements, it returns why no key can be trusted, or "".
func (p *Plan) query(q *sqlparse.Query) (obstacle string) {
	s := q.Selects[0]
	joins := p.from(s.From)
	p.where, p.Keys = s.Where, p.condition(s.Where) // a pinned statement is checked by them even if it cannot be routed
	switch {
	case p.HasSubquery():
		return SubqueryObstacle
	case q.Operator != "":
		return "it has a " + strings.ToUpper(q.Operator)
	case len(q.With) > 0:
		return "it has a WITH"
	case s.Nested != nil || q.Into:
		return unplainTables
	case joins != "":
		return joins
	}
	p.Merge, p.whereAt = p.merge(q, s), s.FromEnd
	return ""
}

// from checks that the rows which a FROM clause joins are always in one slot.
func (p *Plan) from(sources []*sqlparse.Source) (obstacle string) {
	if len(sources) == 0 {
		return unplainTables
	}
	for _, s := range sources {
		t := p.sharded(s.Table)
		switch {
		case s.Table.Name == "" || s.Join == sqlparse.OtherJoin || s.Join != sqlparse.First && s.On == nil:
			return unplainTables
		case t == nil:
			return "it joins " + s.Table.Name + ", which is in the home database"
		}
		p.sources = append(p.sources, source{s, t})
		if s.Join != sqlparse.First && !p.links(s.On) {
			return "it joins " + s.Table.Name + " by other columns than the shard keys, so the rows may be in different databases"
		}
	}
	p.Table = p.sources[0].table
	return ""
}

// links reports whether an ON clause keeps the last source's rows in the slot of an earlier source's.
func (p *Plan) links(on *sqlparse.Expr) bool {
	if on.Kind == sqlparse.And {
		return slices.ContainsFunc(on.Args, p.links)
	}
	if on.Kind != sqlparse.Equal {
		return false
	}
	sourceOf := func(column *sqlparse.Expr) int {
		return slices.IndexFunc(p.sources, func(s source) bool {
			return column.Kind == sqlparse.Column && s.Alias == column.Table && s.table.Locates(column.Name)
		})
	}
	a, b, last := sourceOf(on.Args[0]), sourceOf(on.Args[1]), len(p.sources)-1
	return min(a, b) >= 0 && min(a, b) < last && max(a, b) == last
}
