package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A formula gets a group's values as plain columns. This file finds, in the statement's text, what a value would lose on the way
// there. What only its type can tell is in the package cells.

func (b *builder) tokensOf(span sqlparse.Span) sqlparse.Run {
	if span.End <= span.Start {
		return nil
	}
	return sqlparse.Tokens(b.dialect, b.plan.text(span))
}

// hasToken reports whether a part of the statement has one of some keywords or symbols.
func (b *builder) hasToken(span sqlparse.Span, values ...string) bool {
	return slices.ContainsFunc(b.tokensOf(span), func(t sqlparse.Token) bool { return slices.ContainsFunc(values, t.Is) })
}

// gap returns what stands before an expression's operand, or after the last one.
func gap(e *sqlparse.Expr, before int) sqlparse.Span {
	span := e.Span
	if before > 0 {
		span.Start = e.Args[before-1].End
	}
	if before < len(e.Args) {
		span.End = e.Args[before].Start
	}
	return span
}

// settlesDigits are the functions whose result has no more digits than it shows.
var settlesDigits = []string{"round", "truncate", "floor", "ceil", "ceiling", "sign", "cast", "convert"}

// mayHideDigits reports whether an expression may be a quotient of which MySQL knows more digits than it gives out.
func (b *builder) mayHideDigits(e *sqlparse.Expr) bool {
	switch {
	case b.dialect != db.MySQL, e.Kind == sqlparse.Call && slices.Contains(settlesDigits, e.Name):
		return false
	case b.aliases[e] != nil:
		return b.mayHideDigits(b.aliases[e])
	case e.Kind == sqlparse.Subquery:
		return b.hasToken(e.Span, "/", "avg")
	case e.Kind == sqlparse.Column, e.Kind == sqlparse.Text: // it may be one of a subquery's, which the server writes out in its place
		return b.sourcesDivide()
	}
	for i, arg := range e.Args {
		if b.mayHideDigits(arg) || b.hasToken(gap(e, i), "/") && !leavesNoRest(arg) {
			return true
		}
	}
	return false
}

func (b *builder) findDivision() bool {
	divides := func(s *sqlparse.Source) bool { return s.Query != nil && b.hasToken(s.Span, "/") }
	return slices.ContainsFunc(sqlparse.Flatten(b.From), divides) || b.hasToken(sqlparse.Span{End: b.Start}, "/")
}

// leavesNoRest reports whether a divisor, such as 100, needs no more than the four digits that a division adds.
func leavesNoRest(divisor *sqlparse.Expr) bool {
	n, err := strconv.Atoi(strings.TrimSuffix(divisor.Name, ".0"))
	return divisor.Kind == sqlparse.Number && err == nil && n > 0 && 10_000%n == 0
}

// carried returns how a formula refers to one of the group's values, which an expression gives.
func (b *builder) carried(e *sqlparse.Expr, value int) string {
	v := b.Groups.Values[value]
	k := &b.Keys[v.Key]
	k.Computed, k.Integer = true, v.Aggregate == Count || b.isYear(e) // an ID's column may be unsigned
	k.Use = max(k.Use, b.uses[e])
	if b.dialect != db.MySQL && v.Aggregate != Count && v.Aggregate != Sum && e != b.sortedExtreme && b.hasToken(e.Span, "collate") {
		b.refuse("it computes with " + b.plan.text(e.Span) + ", whose COLLATE would lose its precedence: put the COLLATE around it, or on the column")
	}
	// On SQLite a column's collation decides a comparison, and the result of a function has none.
	if b.dialect == db.SQLite && e != b.sortedExtreme && !b.passesCollation(e) {
		return " COALESCE(" + ValueName(value) + ", NULL)"
	}
	return "(" + ValueName(value) + ")"
}

// isYear reports whether an expression is a call of YEAR, or its MIN or MAX. MySQL gives that integer the type of a YEAR column.
func (b *builder) isYear(e *sqlparse.Expr) bool {
	if aggregateOf(e).isExtreme() {
		e = e.Args[0]
	}
	return b.dialect == db.MySQL && e.Kind == sqlparse.Call && e.Name == "year" && e.Table == ""
}

// passesCollation reports whether SQLite gives an expression a column's collation. Only a CAST and a plus sign leave that.
func (b *builder) passesCollation(e *sqlparse.Expr) bool {
	isPlus := e.Kind == sqlparse.Opaque && len(e.Args) == 1 && strings.Trim(b.plan.text(gap(e, 0))+b.plan.text(gap(e, 1)), "() \t\r\n") == "+"
	return e.Kind == sqlparse.Column || (isPlus || isCast(e)) && len(e.Args) > 0 && b.passesCollation(e.Args[0])
}

func isCast(e *sqlparse.Expr) bool {
	return e.Kind == sqlparse.Integer || e.Kind == sqlparse.Call && e.Name == "cast"
}

// mustKeepOperands refuses an expression over aggregates that depends on more than the values of its other operands.
func (b *builder) mustKeepOperands(e *sqlparse.Expr) {
	for i, arg := range e.Args {
		switch {
		case b.isKeyword(e, i):
			b.uses[arg] = asKeyword
		case b.dialect == db.Postgres:
		case e.Kind == sqlparse.Call && strings.HasPrefix(e.Name, "json") && b.mayBeJSON(arg):
			b.refuse("it gives " + b.plan.text(arg.Span) + " to a JSON function beside an aggregate, which would take JSON or a boolean for plain text or a number: build the JSON in the application")
		case b.dialect == db.SQLite && b.hasAffinity(arg) && b.compares(e, i):
			b.refuse("it compares " + b.plan.text(arg.Span) + " with an aggregate, which SQLite would first convert by its affinity: write +" + b.plan.text(arg.Span) + " to compare them as they are")
		case b.dialect == db.MySQL:
			b.uses[arg] = b.useOf(e, i)
		}
	}
}

// A Use is a conversion that MySQL does in one way to the result of an aggregate, and in another to a column.
type Use uint8

// The uses.
const (
	AsItIs Use = iota
	AsTime
	AsInteger
	asKeyword // it is no value, although a column may have its name
)

// useOf returns what an expression takes one of its operands for.
func (b *builder) useOf(e *sqlparse.Expr, operand int) Use {
	switch {
	case e.Kind == sqlparse.Call && (e.Name == "unix_timestamp" || e.Name == "time_to_sec"):
		return AsTime
	case e.Kind == sqlparse.Call && e.Name == "hex", isCast(e) && b.hasToken(sqlparse.Span{Start: e.Args[operand].End, End: e.End}, "signed", "unsigned"),
		b.isBeside(e, operand, "|", "&", "^", "~"):
		return AsInteger
	}
	return AsItIs
}

// isKeyword reports whether an operand is a unit, a type or a collation, such as the date of CAST(x AS date).
func (b *builder) isKeyword(e *sqlparse.Expr, operand int) bool {
	takesUnit := e.Kind == sqlparse.Call && slices.Contains([]string{"extract", "timestampdiff", "timestampadd", "get_format"}, e.Name)
	isType := b.dialect == db.MySQL && e.Kind == sqlparse.Call && e.Name == "convert" && operand > 0 || operand > 0 && b.hasToken(gap(e, operand), "as", "collate")
	return isType || takesUnit && operand == 0 && e.Args[0].Kind == sqlparse.Column
}

// isInterval reports whether an expression is MySQL's INTERVAL n DAY, which cannot be selected by itself.
func (b *builder) isInterval(e *sqlparse.Expr) bool {
	return b.dialect == db.MySQL && e.Kind == sqlparse.Opaque && len(e.Args) == 1 && b.hasToken(gap(e, 0), "interval")
}

// isBeside reports whether an operand has one of some operators right before or after it.
func (b *builder) isBeside(e *sqlparse.Expr, operand int, operators ...string) bool {
	before, after := b.tokensOf(gap(e, operand)), b.tokensOf(gap(e, operand+1))
	return len(before) > 0 && slices.ContainsFunc(operators, before[len(before)-1].Is) || len(after) > 0 && slices.ContainsFunc(operators, after[0].Is)
}

// mayBeJSON is false of an operand that is worked out from counts and sums alone.
func (b *builder) mayBeJSON(e *sqlparse.Expr) bool {
	if item := b.aliases[e]; item != nil {
		return b.mayBeJSON(item)
	}
	if f := aggregateOf(e); f != Any || !b.contains(e, hasAggregate) {
		return f.isExtreme() || f == Any && b.needsRows(e)
	}
	return slices.ContainsFunc(e.Args, b.mayBeJSON)
}

// hasAffinity reports whether an operand is a column or a CAST that the databases work out.
func (b *builder) hasAffinity(e *sqlparse.Expr) bool {
	if item := b.aliases[e]; item != nil {
		e = item
	}
	if e.Kind == sqlparse.Row {
		return slices.ContainsFunc(e.Args, b.hasAffinity)
	}
	return (e.Kind == sqlparse.Column || isCast(e)) && !b.contains(e, hasAggregate) && b.needsRows(e)
}

// compares reports whether an expression compares one of its operands as it stands.
func (b *builder) compares(e *sqlparse.Expr, operand int) bool {
	switch e.Kind {
	case sqlparse.Call, sqlparse.And, sqlparse.Or, sqlparse.Row:
		return false
	}
	if b.isBeside(e, operand, "+", "-", "*", "/", "%", "|", "||") {
		return false
	}
	// All else in a CASE is a result, or a condition by itself.
	if b.hasToken(gap(e, 0), "case") {
		return !b.hasToken(gap(e, 0), "when") && !b.hasToken(gap(e, operand), "then", "else")
	}
	return true
}
