package sqlshape

import (
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/sqltype"
)

// maxDepth bounds how deep in parentheses a key is looked for.
const maxDepth = 64

// A Condition is something that every matching row satisfies. It has All, or Any, or a Column that is
// equal to one of the Values. Parts of a WHERE clause that say nothing of the kind are left out.
type Condition struct {
	All, Any []*Condition
	Column   Column
	Values   []Value

	// Leading is true of the condition that the WHERE clause starts with.
	Leading bool
	list    bool // the values stand in one IN list, which can do without some of them
}

// ValueKind says what is known of a Value.
type ValueKind uint8

// The kinds of Value.
const (
	Expression ValueKind = iota // anything else
	Argument
	Literal
	Null
)

// A Value is an operand.
type Value struct {
	Kind     ValueKind
	Argument int
	Literal  sqltype.ID

	start int // its offset in the text
}

func parseValue(s span) Value {
	if len(s) != 1 {
		return Value{}
	}
	switch t := s[0]; {
	case t.kind == parameter:
		return Value{Kind: Argument, Argument: t.argument, start: t.start}
	case t.is("null"):
		return Value{Kind: Null, start: t.start}
	case t.kind == word || t.kind == text:
		if id, err := sqltype.Parse(t.value); err == nil {
			return Value{Kind: Literal, Literal: id, start: t.start}
		}
	}
	return Value{}
}

func parseColumn(s span) (Column, bool) {
	if len(s) == 5 && s[1].is(".") { // schema.table.column
		s = s[2:]
	}
	switch {
	case len(s) == 1 && s[0].isName() && !s[0].isNumber():
		return Column{Name: s[0].value}, true
	case len(s) == 3 && s[0].isName() && !s[0].isNumber() && s[1].is(".") && s[2].isName():
		return Column{s[0].value, s[2].value}, true
	}
	return Column{}, false
}

// conjuncts splits at each AND. It is false where anything binds more loosely, or hides an AND.
func (s *Statement) conjuncts(expression span) ([]span, bool) {
	var parts []span
	start, betweens := 0, 0
	for i, t := range expression.outer {
		switch {
		case t.isAny("or", "xor", "case", "select", ","), t.is("||") && s.dialect == dialect.MySQL:
			return nil, false
		case t.is("between"):
			betweens++
		case t.is("and") && betweens > 0:
			betweens--
		case t.is("and"):
			parts, start = append(parts, expression[start:i]), i+1
		}
	}
	return append(parts, expression[start:]), true
}

func (s *Statement) condition(expression span, depth int) *Condition {
	if len(expression) == 0 || depth > maxDepth || expression.index("case", "select") >= 0 {
		return nil
	}
	if inner, ok := expression.inside(); ok {
		return s.condition(inner, depth+1)
	}
	c := new(Condition)
	if branches := expression.split("or"); len(branches) > 1 {
		for _, branch := range branches {
			part := s.condition(branch, depth+1)
			if part == nil {
				return nil
			}
			c.Any = append(c.Any, part)
		}
		return c
	}
	parts, ok := s.conjuncts(expression)
	if len(parts) == 1 {
		return s.comparison(expression)
	}
	for _, conjunct := range parts {
		if part := s.condition(conjunct, depth+1); part != nil {
			c.All = append(c.All, part)
		}
	}
	if !ok || len(c.All) == 0 {
		return nil
	}
	return c
}

// comparison reads column = value, value = column, column IN (values) and (columns) IN (rows).
func (s *Statement) comparison(e span) *Condition {
	at := e.index("=", "in")
	if at < 0 {
		return nil
	}
	left, right := e[:at], e[at+1:]
	leading := len(s.where) > 0 && e[0].start == s.where[0].start
	if e[at].is("=") {
		if _, ok := parseColumn(left); !ok {
			left, right = right, left
		}
		column, ok := parseColumn(left)
		if value := parseValue(right); ok && value.Kind != Expression {
			return &Condition{Column: column, Values: []Value{value}, Leading: leading}
		}
		return nil
	}

	list, ok := right.inside()
	if !ok || list.at(0).isAny("select", "with", "values", "table") {
		return nil
	}
	if tuple, ok := left.inside(); ok {
		return tupleComparison(tuple.split(","), list.split(","))
	}
	column, ok := parseColumn(left)
	if !ok {
		return nil
	}
	c := &Condition{Column: column, Leading: leading, list: true}
	for _, item := range list.split(",") {
		c.Values = append(c.Values, parseValue(item))
	}
	return c
}

func tupleComparison(names, rows []span) *Condition {
	c := &Condition{All: make([]*Condition, len(names))}
	for i, name := range names {
		column, _ := parseColumn(name)
		c.All[i] = &Condition{Column: column}
	}
	for _, row := range rows {
		inner, ok := row.inside()
		values := inner.split(",")
		if !ok || len(values) != len(names) {
			return nil
		}
		for i, value := range values {
			c.All[i].Values = append(c.All[i].Values, parseValue(value))
		}
	}
	return c
}

// links returns the pairs of columns that an ON clause requires to be equal.
func (s *Statement) links(on span) [][2]Column {
	if inner, ok := on.inside(); ok {
		on = inner
	}
	var links [][2]Column
	parts, _ := s.conjuncts(on)
	for _, part := range parts {
		if sides := part.split("="); len(sides) == 2 {
			a, okA := parseColumn(sides[0])
			b, okB := parseColumn(sides[1])
			if okA && okB {
				links = append(links, [2]Column{a, b})
			}
		}
	}
	return links
}
