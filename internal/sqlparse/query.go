package sqlparse

import (
	"cmp"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
)

// startsQuery reports whether a query starts so many tokens ahead. MySQL has a function VALUES(column) too.
func (p *parser) startsQuery(ahead int) bool {
	t := p.peek(ahead)
	return t.isAny("select", "with", "table") || t.Is("values") && (!p.is(db.MySQL) || p.peek(ahead+1).Is("row"))
}

// subquery reads a query inside another statement.
func (p *parser) subquery() *Query {
	p.nested++
	defer func() { p.nested-- }()
	return p.query(p.with())
}

// restOfSubquery reads a subquery whose first SELECT has turned out to be one only now.
func (p *parser) restOfSubquery(first *Select) *Query {
	p.nested++
	defer func() { p.nested-- }()
	return p.continueQuery(new(Query), first)
}

func (p *parser) with() (entries []With) {
	if !p.accept("with") {
		return nil
	}
	defer p.ascend()
	recursive := p.accept("recursive") || p.is(db.SQLite)
	for again := p.descend(); again; again = p.accept(",") {
		w := With{Name: p.name(), Recursive: recursive}
		w.Renamed = p.sees("(")
		if w.Renamed {
			p.nameList()
		}
		p.expect("as")
		p.skipAny("not", "materialized")
		p.expect("(")
		p.nested++
		w.Body = p.dataStatement(p.with())
		p.nested--
		p.expect(")")
		entries = append(entries, w)
	}
	return entries
}

// nameList reads (a, b), where each name may have a table before it.
func (p *parser) nameList() (names []string) {
	p.expect("(")
	for again := !p.sees(")"); again; again = p.accept(",") {
		names = append(names, p.columnName())
	}
	p.expect(")")
	return names
}

func (p *parser) columnName() string {
	name := p.name()
	for p.accept(".") {
		name = p.name()
	}
	return name
}

func (p *parser) query(with []With) *Query {
	q := &Query{With: with}
	defer p.ascend()
	if p.descend() {
		p.continueQuery(q, p.selectOf(q))
	}
	return q
}

// continueQuery reads what follows a query's first SELECT.
func (p *parser) continueQuery(q *Query, first *Select) *Query {
	q.Selects = append(q.Selects, first)
	for p.peek(0).isAny("union", "intersect", "except") {
		q.Appends = p.sees("union", "all") && (q.Appends || q.Operator == "")
		q.Operator = cmp.Or(q.Operator, p.take().Value)
		p.acceptAny("all", "distinct")
		q.Selects = append(q.Selects, p.selectOf(q))
	}
	p.tail(&q.Tail)
	return q
}

var mysqlOptions = []string{
	"distinctrow", "unique", "high_priority", "straight_join", "sql_small_result", "sql_big_result",
	"sql_buffer_result", "sql_cache", "sql_no_cache", "sql_calc_found_rows",
}

func (p *parser) selectOf(q *Query) *Select {
	s := &Select{Start: p.peek(0).Start}
	defer func() { s.End = p.peek(-1).End }()
	switch {
	case p.accept("("):
		s.Nested = p.query(p.with())
		p.expect(")")
		return s
	case p.accept("table"):
		s.Items, s.From = []Item{{Expr: &Expr{Kind: Star}}}, []*Source{p.source(First)}
		return s
	case p.accept("values"):
		p.list()
		return s
	}
	p.expect("select")
	for p.peek(0).isAny("all", "distinct") || p.is(db.MySQL) && p.peek(0).isAny(mysqlOptions...) {
		s.Options = append(s.Options, p.take().Value)
		if p.accept("on") {
			s.DistinctOn, _ = p.group()
		}
	}
	s.Items = p.items()
	p.into(&q.Tail)
	if p.accept("from") {
		s.From = p.sources()
		s.FromEnd = p.peek(-1).End
	}
	s.Where = p.where()
	if p.accept("group", "by") {
		p.acceptAny("all", "distinct")
		s.Group = p.orderTerms() // MariaDB lets a group be DESC
		s.Rollup = p.accept("with", "rollup") || slices.ContainsFunc(s.Group, isGroupingSet)
	}
	s.GroupEnd = p.peek(-1).End
	if p.accept("having") {
		s.Having = p.expr(lenient)
	}
	for again := p.accept("window"); again; again = p.accept(",") {
		if s.Windows == nil {
			s.Windows = map[string]*Expr{}
		}
		name := p.name()
		p.expect("as")
		s.Windows[name] = p.window()
	}
	return s
}

// isGroupingSet finds ROLLUP, CUBE, GROUPING SETS, and columns in parentheses.
func isGroupingSet(term OrderTerm) bool {
	e := term.Expr
	return e.Kind == Row || e.Has(func(e *Expr) bool {
		return e.Kind == Call && (e.Name == "rollup" || e.Name == "cube" || e.Name == "sets")
	})
}

// window reads what stands in the parentheses of a window.
func (p *parser) window() *Expr {
	e := &Expr{Kind: Window}
	p.expect("(")
	if p.peek(0).IsName() && !p.peek(0).isAny("partition", "order", "rows", "range", "groups") {
		e.Name = p.name()
	}
	if p.accept("partition", "by") {
		for again := true; again; again = p.accept(",") {
			e.Partition = append(e.Partition, p.expr(strict))
		}
	}
	p.accept("order", "by")
	rest, _ := p.inside(")")
	e.Args = slices.Concat(e.Partition, rest)
	return e
}

func (p *parser) where() *Expr {
	if p.accept("where") {
		return p.expr(lenient)
	}
	return nil
}

func (p *parser) items() (items []Item) {
	for again := true; again; again = p.accept(",") {
		first := p.peek(0)
		item := Item{Expr: p.expr(strict)}
		// A word that is not the last starts syntax that the parser does not know, and that may compute anything.
		if p.peek(0).Kind == WordToken && p.seesAlias() && !p.seesLastWord() && !p.endsItem(1) {
			p.take()
			item.Expr = &Expr{Kind: Call, Args: []*Expr{item.Expr, p.expr(lenient)}, Span: p.from(first)}
		}
		if p.accept("as") || p.seesAlias() || p.seesLastWord() {
			item.Alias = p.name()
		}
		item.Span = p.from(first)
		items = append(items, item)
	}
	return items
}

// seesLastWord reports whether a word comes next, and then the end of an item. It is then an alias, even if it is an operator's
// or a clause's name.
func (p *parser) seesLastWord() bool {
	t, next := p.peek(0), p.peek(1)
	return t.Kind == WordToken && !reserved[t.Value] && (next.Kind == 0 || next.isAny(",", ")", "from"))
}

// endsItem reports whether a clause or an alias with AS starts so many tokens ahead.
func (p *parser) endsItem(ahead int) bool {
	t := p.peek(ahead)
	return t.Kind == WordToken && (reserved[t.Value] || closers[t.Value] && t.Value != "nulls") || t.Is(";")
}

func (p *parser) seesAlias() bool {
	t := p.peek(0)
	return t.Kind == QuotedToken || t.Kind == StringToken || t.Kind == WordToken && !p.endsExpression() && !reserved[t.Value]
}

func (p *parser) orderTerms() (terms []OrderTerm) {
	for again := true; again; again = p.accept(",") {
		term := OrderTerm{Expr: p.expr(lenient)}
		term.Descending = p.sees("desc")
		p.acceptAny("asc", "desc")
		if p.accept("using") {
			term.Custom = true
			p.skipAny("<", ">", "=", "~")
		}
		if p.accept("nulls") {
			term.Nulls = p.take().Value
		}
		terms = append(terms, term)
	}
	return terms
}

// tail reads the last clauses, whose order differs between the dialects.
func (p *parser) tail(t *Tail) {
	t.Start = p.peek(-1).End
	for {
		switch first := p.peek(0); {
		case t.Order == nil && p.accept("order", "by"):
			t.Order = p.orderTerms()
			t.OrderBy = p.from(first)
		case p.paging(t):
			t.Paging = append(t.Paging, p.from(first))
		case p.accept("lock", "in", "share", "mode"):
			p.lockOptions(t, first)
		case p.accept("for"):
			if !p.skipAny("no", "key", "update", "share") {
				p.unexpected()
			}
			for again := p.accept("of"); again; again = p.accept(",") {
				p.columnName()
			}
			p.lockOptions(t, first)
		case p.sees("into"):
			p.into(t)
		default:
			return
		}
	}
}

// paging reads a LIMIT, an OFFSET or a FETCH, if one comes next.
func (p *parser) paging(t *Tail) bool {
	switch {
	case t.Limit == nil && p.accept("limit"):
		t.Limit = p.count()
		if !p.is(db.Postgres) && p.accept(",") {
			t.Offset, t.Limit = t.Limit, p.count()
		}
	case p.accept("rows", "examined"): // MariaDB's, which each database would count by itself
		t.Uneven = true
		p.count()
	case p.accept("offset"):
		t.Offset = p.count()
		p.acceptAny("row", "rows")
	case p.accept("fetch"):
		p.take() // FIRST or NEXT
		t.Limit = &Expr{Kind: Number, Name: "1"}
		if !p.peek(0).isAny("row", "rows") {
			t.Limit = p.count()
		}
		p.skipAny("row", "rows", "only")
		t.Uneven = p.accept("with", "ties") || t.Uneven
	default:
		return false
	}
	return true
}

// count reads the number of a LIMIT or an OFFSET. A condition there shows that a column was taken for the keyword.
func (p *parser) count() *Expr {
	if p.sees("all") {
		return &Expr{Kind: Null, Span: p.take().Span}
	}
	e, _ := p.term(strict)
	return e
}

func (p *parser) lockOptions(t *Tail, first Token) {
	switch {
	case p.accept("skip", "locked"):
		t.SkipsLocked = true
	case p.accept("wait"):
		p.take()
	default:
		p.accept("nowait")
	}
	t.Locks = append(t.Locks, p.from(first))
}

// into reads INTO variables or INTO table. A file's options are not read, and so make the statement unreadable.
func (p *parser) into(t *Tail) {
	for again := p.accept("into"); again; again = p.accept(",") {
		t.Into = true
		p.skipAny("temp", "temporary", "unlogged", "table", "outfile", "dumpfile")
		if p.peek(0).IsName() {
			p.tableName()
		} else {
			p.take()
		}
	}
}
