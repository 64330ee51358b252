package sqlparse

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// operand reads a value, a column, a call or something in parentheses, with the casts and subscripts after it.
func (p *parser) operand() *Expr {
	first := p.peek(0)
	e := p.primary()
	e.Span = p.from(first)
	for p.sees("::") || p.sees("[") {
		outer := &Expr{Args: []*Expr{e}}
		if !p.accept("::") {
			subscripts, _ := p.group()
			outer.Args = append(outer.Args, subscripts...)
		} else if p.typeName() {
			outer.Kind = Integer
		}
		outer.Span, e = p.from(first), outer
	}
	return e
}

// typeName reads the type of a PostgreSQL cast, and reports whether it is a 64-bit integer or an array of them.
func (p *parser) typeName() bool {
	name := p.columnName()
	p.skipAny("precision", "varying")
	if p.sees("(") {
		p.group()
	}
	if p.peek(0).isAny("with", "without") && p.peek(1).Is("time") {
		p.take()
		p.expect("time", "zone")
	}
	for p.sees("[") {
		p.group()
	}
	return name == "bigint" || name == "int8"
}

func (p *parser) primary() *Expr {
	switch t := p.peek(0); {
	case t.Kind == MarkToken:
		return &Expr{Kind: Argument, Mark: p.statement.markAt(p.take().Start)}
	case t.Kind == NumberToken:
		return &Expr{Kind: Number, Name: p.take().Value}
	case t.Kind == StringToken && !p.peek(1).Is("."):
		return p.text()
	case t.Kind == VariableToken:
		p.take()
		if next := p.peek(0); next.Start == t.End && (next.Kind == StringToken || next.Kind == QuotedToken) {
			p.take()
		}
		return new(Expr)
	case t.Is("*"):
		p.take()
		return &Expr{Kind: Star}
	case t.isAny("(", "{", "["):
		return p.parenthesised()
	case t.Kind == WordToken && reserved[t.Value]:
		p.unexpected()
		return new(Expr)
	case t.Kind == WordToken:
		if e := p.keywordOperand(); e != nil {
			return e
		}
	}
	return p.reference()
}

// text reads a string. Several in a row are one.
func (p *parser) text() *Expr {
	e := &Expr{Kind: Text, Name: p.take().Value}
	for p.peek(0).Kind == StringToken && !p.is(db.SQLite) {
		p.take()
		e.Kind = Opaque
	}
	return e
}

func (p *parser) parenthesised() *Expr {
	isOther := !p.sees("(")
	parts, plain := p.group()
	switch {
	case isOther || !plain && (len(parts) != 1 || parts[0].Kind != Subquery):
		return &Expr{Args: parts}
	case len(parts) == 1:
		return parts[0]
	}
	return &Expr{Kind: Row, Args: parts}
}

// keywordOperand reads an operand that starts with a keyword, or returns nil.
func (p *parser) keywordOperand() *Expr {
	switch t, next := p.peek(0), p.peek(1); {
	case p.accept("null"):
		return &Expr{Kind: Null}
	case p.accept("case"):
		return p.caseOf()
	case t.Is("interval") && p.is(db.MySQL) && !p.seesArguments(1):
		p.take()
		e := &Expr{Args: []*Expr{p.expr(strict)}}
		if !p.skipUnit() {
			p.unexpected()
		}
		return e
	case t.Is("array") && next.Is("["):
		p.take()
		elements, plain := p.group()
		if plain {
			return &Expr{Kind: Array, Args: elements}
		}
		return &Expr{Args: elements}
	case t.Is("cast") && next.Is("(") && p.peek(3).Is("as") && p.peek(4).isAny("bigint", "int8", "signed") && p.peek(5).Is(")"):
		p.at += 2
		e := &Expr{Kind: Integer, Args: []*Expr{p.operand()}}
		p.expect("as")
		p.take()
		p.expect(")")
		return e
	case p.acceptTypeOfString():
		p.text()
		if t.Is("interval") && p.skipUnit() && p.accept("to") {
			p.skipUnit()
		}
		return new(Expr)
	}
	return nil
}

// seesArguments reports whether a list in parentheses starts so many tokens ahead, as after MySQL's function INTERVAL.
func (p *parser) seesArguments(ahead int) bool {
	if p.lists == nil {
		p.lists = map[int]bool{}
		var open []int
		for i, t := range p.tokens {
			switch {
			case t.Is("("):
				open = append(open, i)
			case len(open) == 0:
			case t.Is(")"):
				open = open[:len(open)-1]
			case t.Is(","):
				p.lists[open[len(open)-1]] = true
			}
		}
	}
	return p.lists[p.at+ahead]
}

// acceptTypeOfString takes the type or the character set that stands before a string. Elsewhere than in PostgreSQL, a
// string after some other word is an alias.
func (p *parser) acceptTypeOfString() bool {
	t, length := p.peek(0), 1
	switch {
	case !p.is(db.Postgres):
		if p.peek(1).Start != t.End && !t.isAny("date", "time", "timestamp") && t.Value[0] != '_' {
			return false
		}
	case p.peek(1).isAny("precision", "varying"):
		length = 2
	case p.peek(1).isAny("with", "without") && p.peek(2).Is("time"):
		length = 4
	}
	found := p.peek(length).Kind == StringToken
	if found {
		p.at += length
	}
	return found
}

func (p *parser) skipUnit() bool {
	t := p.peek(0)
	return t.Kind == WordToken && units[strings.TrimPrefix(t.Value, "sql_tsi_")] && p.accept(t.Value)
}

func (p *parser) caseOf() *Expr {
	e := new(Expr)
	if !p.sees("when") {
		e.Args = append(e.Args, p.expr(lenient))
	}
	for p.acceptAny("when", "then", "else") {
		e.Args = append(e.Args, p.expr(lenient))
	}
	p.expect("end")
	return e
}

// reference reads a column, a table's star or a call. A word after a dot is a name, never a keyword.
func (p *parser) reference() *Expr {
	first := p.peek(0)
	e := &Expr{Kind: Column, Name: p.name()}
	for p.accept(".") {
		if p.accept("*") {
			return &Expr{Kind: Star, Table: e.Name}
		}
		e.Table, e.Name = e.Name, p.name()
	}
	if !p.sees("(") {
		return e
	}
	e.Kind, e.Distinct, e.Open = Call, p.peek(1).isAny("distinct", "distinctrow"), p.peek(0).Start
	p.statement.Uses.Calls = append(p.statement.Uses.Calls, TableName{Schema: e.Table, Name: e.Name})
	e.Args, _ = p.group()
	for p.sees("filter", "(") && p.accept("filter") || p.sees("within", "group", "(") && p.accept("within", "group") {
		more, _ := p.group()
		e.Filtered, e.Args = true, append(e.Args, more...)
	}
	e.Close, e.Span = p.peek(-1).End, p.from(first)
	if p.peek(0).isAny("respect", "ignore") && p.peek(1).Is("nulls") && p.peek(2).Is("over") {
		p.at += 2
	}
	if next := p.peek(1); !p.sees("over") || !next.Is("(") && (!next.IsName() || p.endsItem(1)) {
		return e
	}
	p.take()
	over := &Expr{Kind: Window}
	if p.sees("(") {
		over = p.window()
	} else {
		over.Name = p.name()
	}
	over.Args = slices.Insert(over.Args, 0, e)
	return over
}

// group reads what stands between brackets. It is plain if that is a list of expressions. Functions have a syntax of
// their own, as in EXTRACT(YEAR FROM t), so other words are passed over, while every subquery is still found.
func (p *parser) group() (parts []*Expr, plain bool) {
	opener := strings.Index("([{", p.take().Value)
	if opener < 0 {
		p.unexpected()
		return nil, false
	}
	return p.inside(")]}"[opener : opener+1])
}

// inside reads up to a closing bracket, and takes that too.
func (p *parser) inside(closer string) (parts []*Expr, plain bool) {
	plain = true
	for due := true; p.more() && !p.sees(closer); {
		switch t := p.peek(0); {
		case p.startsQuery(0) && due:
			q := p.subquery()
			parts, plain, due = append(parts, &Expr{Span: p.from(t), Kind: Subquery, Query: q}), false, false
		case t.isAny("union", "intersect", "except"):
			q := p.restOfSubquery(new(Select))
			parts, plain = append(parts, &Expr{Span: p.from(t), Kind: Subquery, Query: q}), false
		case t.isAny("select", "table", "join"):
			p.unexpected()
		case p.accept(","):
			plain, due = plain && !due, true
		case t.Kind == WordToken && (reserved[t.Value] && !t.Is("not") || !due), t.Is("distinct"):
			p.take()
			plain, due = false, true
		default:
			parts, plain, due = append(parts, p.expr(lenient)), plain && due, false
		}
	}
	p.expect(closer)
	return parts, plain
}
