package sqlparse

import "github.com/gormflake/gormflake/internal/db"

// sources reads a FROM clause.
func (p *parser) sources() []*Source {
	sources := []*Source{p.source(First)}
	for {
		natural := p.accept("natural")
		join := p.join()
		if join == First {
			return sources
		}
		source := p.source(join)
		source.Natural = natural
		if p.acceptJoinCondition() {
			source.On = p.expr(lenient)
		} else if p.sees("using", "(") {
			p.take()
			source.Using = p.nameList()
		}
		for p.acceptJoinCondition() { // that of an earlier join, which then has none of its own
			source.Interleaved = true
			p.expr(lenient)
		}
		sources = append(sources, source)
	}
}

// acceptJoinCondition takes an ON, unless it is that of an upsert.
func (p *parser) acceptJoinCondition() bool {
	isUpsert := p.sees("on", "duplicate", "key") || p.sees("on", "conflict") && p.peek(2).isAny("(", "do", "on")
	return !isUpsert && p.accept("on")
}

// join takes the words of a join. It returns First if there are none.
func (p *parser) join() Join {
	switch {
	case p.accept(","), p.accept("join"), p.accept("inner", "join"), p.accept("cross", "join"), p.accept("straight_join"):
		return InnerJoin
	case p.peek(0).isAny("left", "right", "full"):
		join := map[string]Join{"left": LeftJoin, "right": RightJoin, "full": FullJoin}[p.take().Value]
		p.accept("outer")
		p.expect("join")
		return join
	}
	return First
}

func (p *parser) source(join Join) *Source {
	s, first := &Source{Join: join}, p.peek(0)
	s.Lateral = p.accept("lateral")
	if p.is(db.Postgres) {
		p.accept("only")
	}
	switch {
	case p.sees("("):
		s.Inside.Start = p.peek(0).End
		s.Group, s.Query = p.parenthesisedSource()
		s.Inside.End = p.peek(-1).Start
	case p.accept("rows", "from"), p.seesFunction():
		s.Function = p.operand()
		p.accept("with", "ordinality")
	case p.is(db.MySQL) && p.accept("dual"):
	default:
		s.Table = p.tableName()
		s.Alias, s.Label = s.Table.Name, p.peek(-1).Span
		p.accept("*")
		if p.accept("partition") {
			p.nameList()
		}
	}
	if p.sees("as", "(") { // the columns of a function's rows
		p.take()
		p.operand()
	}
	if p.accept("as") || p.peek(0).isAny("do", "end", "nulls") || p.seesAlias() && !p.peek(0).isAny("use", "force", "ignore", "indexed", "tablesample") {
		s.Alias = p.name()
		s.Label = p.peek(-1).Span
		if p.sees("(") { // new names for the columns, under which a key would not be known
			s.Table, s.Renamed = TableName{}, true
			p.operand()
		}
	}
	for p.acceptAny("tablesample", "repeatable") { // which each database would take by itself
		s.Table = TableName{}
		p.operand()
	}
	p.indexHints()
	s.Span = p.from(first)
	return s
}

func (p *parser) seesFunction() bool {
	return p.peek(1).Is("(") || p.peek(1).Is(".") && p.peek(3).Is("(")
}

// parenthesisedSource reads a subquery, or sources that are joined first. Which it is can show only after the first
// inner parentheses, as in ((SELECT 1) UNION (SELECT 2)).
func (p *parser) parenthesisedSource() (group []*Source, q *Query) {
	defer p.ascend()
	if !p.descend() {
		return nil, nil
	}
	p.expect("(")
	if p.startsQuery(0) {
		q = p.subquery()
	} else if group = p.sources(); !p.sees(")") {
		group, q = nil, p.restOfSubquery(&Select{Items: []Item{{Expr: &Expr{Kind: Star}}}, From: group})
	}
	p.expect(")")
	return group, q
}

func (p *parser) indexHints() {
	for p.peek(0).isAny("use", "force", "ignore") && p.peek(1).isAny("index", "key") {
		p.at += 2
		p.skipAny("for", "join", "order", "group", "by")
		p.nameList()
	}
	if p.accept("indexed", "by") {
		p.name()
	}
	p.accept("not", "indexed")
}
