package sqlparse

import (
	"cmp"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
)

// An expression is read as operands with operators between them. That is what tells a column named offset from the
// keyword: one stands where an operand is due, and the other after it. Of all the operators, only those that bind more
// loosely than a comparison have to be understood. What lies between them is a term, which is opaque unless it is exactly
// one operand or one comparison.

// A mode says what an unknown word after an operand means.
type mode bool

const (
	// strict ends the expression there, since the word may be an alias.
	strict mode = false
	// lenient takes it for part of an operator, as in AT TIME ZONE.
	lenient mode = true
)

func words(list ...string) map[string]bool {
	set := make(map[string]bool, len(list))
	for _, word := range list {
		set[word] = true
	}
	return set
}

var (
	// reserved words are a column's name in no dialect.
	reserved = words("select", "from", "where", "group", "order", "having", "limit", "union", "into", "on", "using", "as", "and", "or",
		"when", "then", "else", "table", "not")
	// closers end an expression when they follow an operand.
	closers = words("offset", "fetch", "window", "returning", "intersect", "except", "for", "lock", "set", "do", "end", "asc", "desc", "nulls",
		"with", "join", "inner", "left", "right", "full", "cross", "natural", "straight_join")
	// infixes stand between two operands.
	infixes = words("like", "ilike", "regexp", "rlike", "glob", "match", "escape", "collate", "div", "mod", "over", "filter", "against", "overlaps")
	units   = words("microsecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year", "second_microsecond",
		"minute_microsecond", "minute_second", "hour_microsecond", "hour_second", "hour_minute", "day_microsecond", "day_second",
		"day_minute", "day_hour", "year_month")
)

// endsExpression reports whether the next word starts something else than an operator.
func (p *parser) endsExpression() bool {
	t := p.peek(0)
	return t.Kind == WordToken && (closers[t.Value] || reserved[t.Value] && t.Value != "not" || t.Value == "xor" && p.is(db.MySQL))
}

// list reads expressions with commas between them.
func (p *parser) list() (list []*Expr) {
	for again := true; again; again = p.accept(",") {
		list = append(list, p.expr(lenient))
	}
	return list
}

func (p *parser) expr(m mode) *Expr {
	first := p.peek(0)
	defer p.ascend()
	if !p.descend() {
		return new(Expr)
	}
	var branches, terms []*Expr
	branchStart, plain := first, true
	for {
		term, assigns := p.term(m)
		terms, plain = append(terms, term), plain && !assigns
		if p.accept("and") || p.is(db.MySQL) && p.accept("&&") {
			continue
		}
		branches, terms = append(branches, p.combine(And, branchStart, terms)), nil
		// What MySQL's || means, and how tightly it binds, is a setting.
		if p.is(db.MySQL) && p.acceptAny("xor", "||") {
			plain = false
		} else if !p.accept("or") {
			break
		}
		branchStart = p.peek(0)
	}
	if !plain {
		return &Expr{Span: p.from(first), Args: branches}
	}
	return p.combine(Or, first, branches)
}

func (p *parser) combine(kind ExprKind, first Token, parts []*Expr) *Expr {
	if len(parts) == 1 {
		return parts[0]
	}
	return &Expr{Span: p.from(first), Kind: kind, Args: parts}
}

// termParts are the operands and operators of a term.
type termParts struct {
	operands    []*Expr
	operators   int
	first, last string // of the operators after an operand
	query       bool   // the last operand is a subquery after IN
	list        bool   // the last operand is a plain list after IN
	betweens    int    // that still lack their AND
	assigns     bool
}

// term reads up to the next AND or OR. It reports MySQL's :=, which takes in those that follow it.
func (p *parser) term(m mode) (e *Expr, assigns bool) {
	first := p.peek(0)
	var r termParts
	for again := true; again; again = p.operators(&r, m) {
		for p.prefix() {
			r.operators++
		}
		r.operands = append(r.operands, p.operand())
	}
	if r.betweens > 0 {
		p.unexpected()
	}
	if r.operators == 0 {
		return r.operands[0], false
	}
	e = &Expr{Span: p.from(first), Args: r.operands}
	if negated := r.operators == 2 && r.first == "not"; r.last == "in" && r.query && len(r.operands) == 2 && (r.operators == 1 || negated) {
		e.Kind, e.Negated, e.Args[1] = InQuery, negated, r.operands[1].Args[0]
		return e, r.assigns
	}
	if r.operators > 1 || len(r.operands) != 2 {
		return e, r.assigns
	}
	switch right := r.operands[1]; {
	case r.last == "in" && r.list:
		e.Kind, e.Args = In, slices.Insert(right.Args, 0, r.operands[0])
	case r.last != "=" && (r.last != "==" || !p.is(db.SQLite)):
	case right.Kind == Call && right.Name == "any" && len(right.Args) == 1 && p.is(db.Postgres):
		e.Kind, e.Args[1] = EqualAny, right.Args[0]
	default:
		e.Kind = Equal
	}
	return e, r.assigns
}

// prefix takes an operator that stands where an operand is due. The second half of >= counts as one.
func (p *parser) prefix() bool {
	t := p.peek(0)
	isWord := t.Is("not") || t.Is("exists") && p.peek(1).Is("(") || t.Is("binary") && p.is(db.MySQL) && !p.peek(1).Is(")")
	if isWord || p.seesOperatorSign() && (!t.Is("*") || p.peek(-1).isAny("~", "|", "@")) {
		p.at++
		return true
	}
	return false
}

func (p *parser) seesOperatorSign() bool {
	t := p.peek(0)
	return t.Kind == SymbolToken && !t.isAny("(", ")", "[", "]", "{", "}", ",", ";") && (!p.is(db.MySQL) || !t.isAny("||", "&&"))
}

// operators reads what follows an operand. It reports whether another operand is due, or else the term is over.
func (p *parser) operators(r *termParts, m mode) bool {
	for {
		t := p.peek(0)
		due := true
		switch {
		case m == strict && p.seesLastWord() && !t.isAny("isnull", "notnull"):
			return false
		case r.betweens > 0 && p.accept("and"):
			r.betweens--
		case p.accept("between"):
			r.betweens++
			p.acceptAny("symmetric", "asymmetric")
		case p.accept("in"):
			due = p.afterIn(r)
		case p.accept("is"):
			p.accept("not")
			p.accept("distinct", "from")
		case p.accept("at", "time", "zone"), p.accept("within", "group"), p.accept("similar", "to"), p.accept("sounds", "like"), p.accept("member", "of"):
		case p.is(db.Postgres) && p.accept("operator", "("):
			for p.more() && !p.accept(")") {
				p.at++
			}
		case p.seesOperatorSign(), t.Kind == WordToken && infixes[t.Value]:
			r.assigns = r.assigns || t.Is(":=")
			p.at++
		case p.acceptAny("not", "isnull", "notnull"):
			due = false
			if t.Is("not") {
				p.accept("null")
			}
		case m == strict || p.endsExpression() || !p.more() || t.isAny(")", "]", "}", ",", ";", "||", "&&"):
			return false
		case t.Kind == WordToken && !p.peek(1).Is(".") && !p.peek(1).Is("(") && !t.Is("case"):
			p.at++
			due = false
		default: // the operand of an operator that is not known
			t = Token{}
		}
		r.operators, r.first, r.last = r.operators+1, cmp.Or(r.first, t.Value), t.Value
		if due {
			return true
		}
	}
}

// afterIn reads a list, or the table that SQLite allows in its place. It is true if something else follows.
func (p *parser) afterIn(r *termParts) (due bool) {
	switch first := p.peek(0); {
	case first.Is("("):
		list := &Expr{Kind: Row}
		list.Args, r.list = p.group()
		list.Span, r.query = p.from(first), !r.list && len(list.Args) == 1 && list.Args[0].Kind == Subquery
		r.operands = append(r.operands, list)
	case p.is(db.SQLite) && !p.seesFunction():
		p.nested++
		p.tableName()
		p.nested--
	default:
		return true
	}
	return false
}
