package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Groups says how the rows of several databases make a row of the answer. Each database groups its own rows, and so gives a
// part of each group. The router adds up the parts' counts and sums. Anything that is computed from those is a formula, which one
// database works out for all the groups.
type Groups struct {
	// By has the keys in which a group's parts agree. With none, the answer has one row whatever the tables have.
	By       []int
	Values   []GroupValue
	Formulas []Fragment
	// Having is a formula too, or nil.
	Having Fragment
	// Items has what takes the place of an item, by its position. The others are those of one part.
	Items map[int]Result
	// Rows is the key that counts a part's rows, or -1 if every part has some.
	Rows int
	// Source is the value whose part gives the other items, or -1. SQLite takes them from the row that has the MIN or MAX.
	Source int
}

// A GroupValue is made of one key of a group's parts.
type GroupValue struct {
	Aggregate Aggregate
	Key       int
	// Distinct has the keys of its arguments, if it counts equal ones once.
	Distinct []int
}

// A Result is a value or a formula.
type Result struct {
	Index   int
	Formula bool
}

// ValueName returns the name by which a formula knows a value.
func ValueName(index int) string { return fmt.Sprint("gormflake_value", index) }

// mergeGroups is for a query with aggregates, or else with DISTINCT.
func (b *builder) mergeGroups(order []sqlparse.OrderTerm, aggregated bool) {
	g := &Groups{Items: map[int]Result{}, Rows: -1, Source: -1}
	b.Groups = g
	by := slices.Clone(b.Group)
	for i, term := range by {
		by[i].Expr = b.groupTerm(term.Expr)
		b.grouped = append(b.grouped, by[i].Expr)
	}
	for i, item := range b.Items {
		if isStar(item) && (!aggregated || slices.ContainsFunc(b.Items[i:], func(later sqlparse.Item) bool { return hasAggregate(later.Expr) })) {
			b.refuse("it has a * with DISTINCT or before an aggregate, and neither the shard key nor the ID among its groups: name the columns")
		}
		if !aggregated {
			by = append(by, sqlparse.OrderTerm{Expr: item.Expr})
		}
	}
	for _, term := range by {
		key := b.wholeKey(term.Expr)
		g.By, b.Keys[key].Distinct = append(g.By, key), !aggregated
	}
	for i, item := range b.Items {
		if hasAggregate(item.Expr) {
			g.Items[i] = b.result(item.Expr)
			b.avoidZeroDivisor(item)
		} else {
			b.mustBeScalar(item.Expr)
		}
	}
	if aggregated && b.Having != nil {
		b.mayUseAliases(b.Having, true)
		g.Having = b.formula(b.Having)
		b.edits = append(b.edits, edit{Span: sqlparse.Span{Start: b.GroupEnd, End: b.Having.End}})
	}
	if order == nil {
		order = by
	}
	for _, term := range order {
		b.Order = append(b.Order, b.orderBy(term, b.sortedBy(term.Expr)))
	}
	if aggregated && by == nil {
		g.Rows, b.Keys = len(b.Keys), append(b.Keys, Key{Expr: SQL("COUNT(*)"), Like: SQL("NULL"), Integer: true})
	}
	b.groupByDistinct(len(b.Group))
}

func (b *builder) wholeKey(e *sqlparse.Expr) int {
	key := b.key(e)
	b.Keys[key].Whole = true
	return key
}

// groupByDistinct has each database give a part for each argument of an aggregate with DISTINCT.
func (b *builder) groupByDistinct(own int) {
	var terms []Fragment
	for _, e := range b.grouped[own:] {
		terms = append(terms, b.expanded(e))
	}
	template := ", {} "
	if own == 0 {
		template = " GROUP BY {} "
	}
	if terms != nil {
		b.edits = slices.Insert(b.edits, 0, edit{Span: sqlparse.Span{Start: b.GroupEnd, End: b.GroupEnd}, with: Join(terms).In(template)})
	}
}

// avoidZeroDivisor keeps PostgreSQL from working out an item for a part, where its divisor can be zero. The column keeps its type.
func (b *builder) avoidZeroDivisor(item sqlparse.Item) {
	if e := item.Expr; b.server.failsOnZeroDivisor && aggregateOf(e) == Any && strings.ContainsAny(b.plan.text(e.Span), "/%") {
		template := "CASE WHEN COUNT(*) < 0 THEN {} END"
		if item.Alias == "" {
			template += " AS " + b.dialect.Quote(cmp.Or(e.Name, "?column?"))
		}
		b.edits = append(b.edits, edit{Span: e.Span, with: part(e.Span).In(template)})
	}
}

// result returns the value or the formula for an expression.
func (b *builder) result(e *sqlparse.Expr) Result {
	switch f := aggregateOf(e); {
	case !b.contains(e, hasAggregate):
		return Result{Index: b.sharedValue(e)}
	case f != Any && f != average:
		return Result{Index: b.aggregate(e, f, b.call(e, e.Name))}
	}
	return b.byFormula(e)
}

func (b *builder) byFormula(e *sqlparse.Expr) Result {
	b.Groups.Formulas = append(b.Groups.Formulas, b.formula(e))
	return Result{Index: len(b.Groups.Formulas) - 1, Formula: true}
}

// sortedBy is result for a term of the order.
func (b *builder) sortedBy(e *sqlparse.Expr) Result {
	if f := aggregateOf(e); b.server.extremesLoseCollation && f.isExtreme() {
		b.sortedExtreme = e
		defer func() { b.sortedExtreme = nil }()
		return b.byFormula(e)
	}
	b.mustBeSteady(e)
	return b.result(e)
}

// sharedValue returns a value that each database works out, and that is the same in all of a group's parts.
func (b *builder) sharedValue(e *sqlparse.Expr) int {
	b.mustBeScalar(e)
	// A key of the groups serves again.
	expanded := b.expanded(e)
	for _, key := range b.Groups.By {
		if slices.Equal(b.Keys[key].Like, expanded) {
			return b.value(GroupValue{Key: key})
		}
	}
	return b.value(GroupValue{Key: b.key(e)})
}

func (b *builder) value(v GroupValue) int {
	b.Groups.Values = append(b.Groups.Values, v)
	return len(b.Groups.Values) - 1
}

// call returns a call of another function with the same arguments.
func (b *builder) call(e *sqlparse.Expr, function string) Fragment {
	inner := *e
	inner.Span = sqlparse.Span{Start: e.Open, End: e.Close}
	return b.expanded(&inner).In(function + "{}")
}

// aggregate adds the value of an aggregate that each database computes as partial.
func (b *builder) aggregate(e *sqlparse.Expr, f Aggregate, partial Fragment) int {
	v, k := GroupValue{Aggregate: f, Key: len(b.Keys)}, Key{Expr: partial, Like: SQL("NULL"), Integer: f == Count, Added: f == Sum, Quotient: f != Count && b.mayHideDigits(e)}
	if f.isExtreme() {
		k.Like, k.Extreme, k.Whole = b.expanded(e.Args[0]), true, true
		b.Groups.Source = len(b.Groups.Values)
	}
	if f != Count {
		k.Argument = b.expanded(e.Args[0])
	}
	if f == Sum && b.dialect == db.SQLite { // whose sum of both infinities is NULL, like that of no rows
		k.Expr = slices.Concat(b.call(e, "TOTAL").In("CASE WHEN {} IS NULL THEN 'NaN'"), partial.In(" ELSE {} END"))
	}
	b.Keys = append(b.Keys, k)
	// Once one aggregate has split the parts, a shard key's value can be in several of those too.
	splits := func(e *sqlparse.Expr) bool { return e.Has(b.splitsParts) }
	if !e.Distinct || k.Extreme || !slices.ContainsFunc(computed(b.Select, b.query), splits) {
		return b.value(v)
	}
	for _, arg := range e.Args {
		if e.Filtered || arg.Kind == sqlparse.Number || arg.Kind == sqlparse.Row {
			b.refuse("it has an aggregate with DISTINCT and a FILTER, a row or a constant")
		}
		b.grouped = append(b.grouped, arg)
		v.Distinct = append(v.Distinct, b.wholeKey(arg))
	}
	return b.value(v)
}

// splitsParts reports whether an expression counts or adds up distinct values, each of which can be in several databases.
func (b *builder) splitsParts(e *sqlparse.Expr) bool {
	isKey := func(arg *sqlparse.Expr) bool { return b.scope.own(arg).locates() && b.isCarried(b.scope.own(arg)) }
	f := aggregateOf(e)
	return f != Any && !f.isExtreme() && e.Distinct && (e.Filtered || !slices.ContainsFunc(e.Args, isKey))
}

// formula returns an expression over a group's values.
func (b *builder) formula(e *sqlparse.Expr) Fragment {
	return rewritten(e, func(e *sqlparse.Expr) Fragment {
		switch f := aggregateOf(e); {
		case b.uses[e] == asKeyword:
			return part(e.Span)
		case b.aliases[e] != nil:
			return b.formula(b.aliases[e]).In("({})")
		case f == average:
			return SQL("(" + b.carried(e, b.aggregate(e, Sum, b.sumOf(e))) + " / NULLIF(" + b.carried(e, b.aggregate(e, Count, b.call(e, "COUNT"))) + ", 0))")
		case f != Any:
			return SQL(b.carried(e, b.aggregate(e, f, b.call(e, e.Name))))
		case e.Kind == sqlparse.Subquery:
			b.refuse("it has a subquery beside an aggregate")
		case e.Kind == sqlparse.Row || b.isInterval(e) || b.contains(e, hasAggregate):
			b.mustKeepOperands(e)
		case b.contains(e, b.needsRows):
			return SQL(b.carried(e, b.sharedValue(e)))
		default:
			b.mustBeScalar(callIn(e))
			return part(e.Span)
		}
		return nil
	})
}

// callIn returns a call that is an expression by itself. One such as the DECIMAL(9, 2) of a cast is none.
func callIn(e *sqlparse.Expr) *sqlparse.Expr {
	if e.Kind != sqlparse.Call || slices.Contains([]string{"decimal", "numeric", "char", "varchar", "binary", "float", "datetime", "time"}, e.Name) {
		return nil
	}
	return e
}

// needsRows reports whether an expression uses the tables. A bare word can be a keyword too, such as the type in a cast.
func (b *builder) needsRows(e *sqlparse.Expr) bool {
	return e.Has(func(e *sqlparse.Expr) bool {
		return e.Kind == sqlparse.Subquery || e.Kind == sqlparse.Column && b.aliases[e] == nil && (e.Table != "" || b.has(e.Name)) ||
			b.isDoubleQuoted(e) && b.has(strings.ToLower(e.Name))
	})
}

// sumOf returns the sum that AVG divides, in the type in which the database would have it.
func (b *builder) sumOf(e *sqlparse.Expr) Fragment {
	switch arg := e.Args[0]; b.dialect {
	case db.SQLite:
		return b.call(e, "TOTAL")
	case db.Postgres:
		return slices.Concat(SQL("SUM"), part(sqlparse.Span{Start: e.Open, End: arg.Start}), part(arg.Span).In("({}) * 1::numeric"), part(sqlparse.Span{Start: arg.End, End: e.Close}))
	}
	return b.call(e, "SUM")
}
