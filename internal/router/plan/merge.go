package plan

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// A Merge says how a statement's answers from several databases make one.
type Merge struct {
	// Obstacle says why they do not.
	Obstacle string
	// Count is true if the answer is one COUNT, to be added up.
	Count bool

	// Sort is the text of the key that each database adds to its rows, to be sorted by. It is "" if the statement's order
	// is not that of a key.
	Sort       string
	Text       bool // it holds decimal strings, which the databases sort as text
	Descending bool
	// Ordered is true if the statement asks for an order.
	Ordered bool
	// Limit is nil if there is none.
	Limit *Value
	// SkipsLocked is true if the statement passes over the rows that others hold.
	SkipsLocked bool

	listEnd, tailStart int // offsets in the text
}

// UpTo returns the SQL condition of the rows that come no later than a key in the merge's order.
func (m Merge) UpTo(key sqltype.ID) string {
	operator, value := " <= ", key.String()
	if m.Descending {
		operator = " >= "
	}
	if m.Text {
		value = "'" + value + "'"
	}
	return m.Sort + operator + value
}

// OrderObstacle is why a merge without Sort is refused.
const OrderObstacle = "only an order by the ID or the shard key is the same in Go as in SQL"

func isComputed(e *sqlparse.Expr) bool { return e.Kind == sqlparse.Call || e.Kind == sqlparse.Subquery }

func (p *Plan) merge(q *sqlparse.Query, s *sqlparse.Select) Merge {
	m := Merge{Ordered: q.Order != nil, SkipsLocked: q.SkipsLocked, listEnd: s.Items[len(s.Items)-1].End, tailStart: q.Start}
	if q.Limit != nil {
		limit := p.valueOf(q.Limit)
		m.Limit = &limit
	}
	first := s.Items[0].Expr
	m.Count = len(s.Items) == 1 && first.Kind == sqlparse.Call && first.Name == "count" && first.Table == "" && !first.Distinct
	calls := slices.ContainsFunc(s.Items, func(item sqlparse.Item) bool { return item.Expr.Has(isComputed) }) ||
		slices.ContainsFunc(q.Order, func(term sqlparse.OrderTerm) bool { return term.Expr.Has(isComputed) })
	hasOption := func(names ...string) bool {
		return slices.ContainsFunc(s.Options, func(option string) bool { return slices.Contains(names, option) })
	}
	switch {
	case s.Group != nil || s.Having != nil || s.Window:
		m.Obstacle = "a group can have rows in several databases"
	case q.Skips:
		m.Obstacle = "an OFFSET would fetch every skipped row from each database: page by ID instead"
	case hasOption("distinct", "distinctrow", "unique"):
		m.Obstacle = "DISTINCT would hold within each database only"
	case hasOption("sql_calc_found_rows"), m.listEnd == 0:
		m.Obstacle = "it is not a plain SELECT"
	case calls && !m.Count:
		m.Obstacle = "it calls a function, which may be an aggregate: only a lone COUNT is added up"
	case p.countsRows(s.Where) || slices.ContainsFunc(s.Items, func(item sqlparse.Item) bool { return p.countsRows(item.Expr) }):
		m.Obstacle = rowNumberObstacle
	case m.Count:
	case m.Ordered:
		p.sortByTerm(&m, q.Order[0], s.Items)
	default: // the order in which one database usually answers
		column := cmp.Or(p.Table.ID, p.Table.Key)
		m.Sort, m.Text = p.text(p.sources[0].Label)+"."+p.Statement.Dialect.Quote(column.Name), column.Text
	}
	return m
}

const rowNumberObstacle = "each database would count ROWNUM by itself"

// countsRows finds MariaDB's ROWNUM.
func (p *Plan) countsRows(e *sqlparse.Expr) bool {
	return p.Statement.Dialect == dialect.MySQL && e.Has(func(e *sqlparse.Expr) bool {
		return e.Name == "rownum" && e.Table == "" && (e.Kind == sqlparse.Column || e.Kind == sqlparse.Call)
	})
}

func (p *Plan) text(part sqlparse.Span) string { return p.Statement.Text[part.Start:part.End] }

// sortByTerm looks at the first term of the order alone, since rows that tie on a key are in one database.
func (p *Plan) sortByTerm(m *Merge, term sqlparse.OrderTerm, items []sqlparse.Item) {
	column := term.Expr
	if column.Kind == sqlparse.Column && column.Table == "" {
		column = p.outputNamed(column, items)
	}
	if column == nil || term.Custom {
		return
	}
	t := p.keyOf(column)
	if t == nil {
		return
	}
	m.Sort, m.Descending = p.text(column.Span), term.Descending
	m.Text = t.Key.Is(column.Name) && t.Key.Text || t.ID.Is(column.Name) && t.ID.Text
}

// keepsName matches the expressions that PostgreSQL names after a column in them.
var keepsName = regexp.MustCompile(`(?i)::|\[|\b(?:case|collate)\b`)

// outputNamed returns what a bare name in ORDER BY stands for, which is an item of the list if one has that name. It
// returns nil where that is not certain.
func (p *Plan) outputNamed(name *sqlparse.Expr, items []sqlparse.Item) *sqlparse.Expr {
	isNamed := func(e *sqlparse.Expr) bool { return e.Kind == sqlparse.Column && e.Name == name.Name }
	var found []*sqlparse.Expr
	for _, item := range items {
		switch {
		case item.Alias == name.Name, item.Alias == "" && isNamed(item.Expr):
			found = append(found, item.Expr)
		case item.Alias == "" && item.Expr.Has(isNamed) && keepsName.MatchString(p.text(item.Span)):
			return nil
		}
	}
	tables := 0
	for _, s := range p.sources {
		if s.table.Key.Is(name.Name) || s.table.ID.Is(name.Name) {
			tables++
		}
	}
	switch {
	case found == nil && tables == 1:
		return name
	case found == nil || slices.ContainsFunc(found, func(e *sqlparse.Expr) bool { return !isNamed(e) || e.Table != found[0].Table }):
		return nil
	}
	return found[0]
}

// AsksByShardKey reports whether a query starts its WHERE clause with the shard key, as a preload of children does.
// Each parent's rows then come from one database, in its order, and the order between parents does not matter.
func (p *Plan) AsksByShardKey(args []any) bool {
	terms := []*sqlparse.Expr{p.where}
	if p.where == nil {
		return false
	}
	if p.where.Kind == sqlparse.And {
		terms = p.where.Args
	}
	// A polymorphic relation names its type first.
	if first := terms[0]; len(terms) > 1 && first.Kind == sqlparse.Equal && p.valueOf(first.Args[1]).In(args).Text {
		terms = terms[1:]
	}
	c := p.condition(terms[0])
	return c != nil && c.Table == p.Table && !c.ByID
}
