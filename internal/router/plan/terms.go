package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// The router repeats the terms of ORDER BY and GROUP BY in the select list. This file finds those that would mean something else there.

// drawsAnew matches a call of the servers' functions that give another value each time.
var drawsAnew = regexp.MustCompile(`(?i)\b(?:rand|random\w*|gen_random_\w+|uuid|uuid_short|uuid_?v\d|uuid_generate_v[14]\w*|sys_guid|clock_timestamp|timeofday|sysdate|nextval)["\x60]?\s*\(`)

// mustBeSteady refuses a key that would have another value each time that the router's SQL names it.
func (b *builder) mustBeSteady(e *sqlparse.Expr) {
	draws := func(e *sqlparse.Expr) bool { return drawsAnew.MatchString(b.plan.text(e.Span)) }
	if b.contains(e, draws) && !b.isShuffle(e) {
		b.refuse("it sorts or groups by a random or changing value, which would be drawn twice: sort by RAND() or RANDOM() alone, outside the select list, or by a hash of the ID")
	}
	isRoutine := func(e *sqlparse.Expr) bool {
		return e.Kind == sqlparse.Call && (e.Table != "" || !b.dialect.IsBuiltIn(e.Name))
	}
	b.RepeatsRoutine = b.RepeatsRoutine || b.contains(e, func(e *sqlparse.Expr) bool { return e.Has(isRoutine) })
}

// MayRepeat reports whether the merge may call a routine more than once for a row, where that could make a difference.
func (m *Merge) MayRepeat(program sqlparse.Program) bool {
	draws := func(call sqlparse.TableName) bool { return drawsAnew.MatchString(call.Name + "(") }
	return (m.RepeatsRoutine || m.NeedsColumns) && program.Routine && (program.Writes || slices.ContainsFunc(program.Calls, draws))
}

// isShuffle reports whether a term of the order is a plain random number that nothing else shows.
func (b *builder) isShuffle(e *sqlparse.Expr) bool {
	isItem := func(item sqlparse.Item) bool {
		return item.Expr == e || b.dialect == db.Postgres && b.isSame(item.Expr, e)
	}
	return e.Kind == sqlparse.Call && (e.Name == "rand" || e.Name == "random") && len(e.Args) == 0 && !slices.ContainsFunc(b.Items, isItem) &&
		slices.ContainsFunc(b.query.Order, func(term sqlparse.OrderTerm) bool { return term.Expr == e }) && (b.Groups != nil || !isDistinct(b.Select))
}

// isDoubleQuoted reports whether an expression is text by default, and a name under MySQL's ANSI_QUOTES.
func (b *builder) isDoubleQuoted(e *sqlparse.Expr) bool {
	return e.Kind == sqlparse.Text && strings.HasPrefix(strings.TrimLeft(b.plan.text(e.Span), "( \t\r\n"), `"`)
}

// mustNotQuoteItem refuses double quotes around the name of an item, unless the tables' column of that name would do as well.
func (b *builder) mustNotQuoteItem(e *sqlparse.Expr) {
	if !b.isDoubleQuoted(e) {
		return
	}
	item := b.output(strings.ToLower(e.Name))
	if item != nil && (item.Kind != sqlparse.Column && !b.isDoubleQuoted(item) || !strings.EqualFold(item.Name, e.Name) || item.Table != "" && len(b.scope.sources) > 1) {
		b.refuse("it has " + b.plan.text(e.Span) + ", which is an item's name under ANSI_QUOTES and text otherwise: put a name in backquotes, and text in single quotes")
	}
}

// mustNotDisguiseAlias refuses +name and name COLLATE c as terms of the order, if both an item and a column have the name. Some servers
// look through those to the item, and others take the column.
func (b *builder) mustNotDisguiseAlias(e *sqlparse.Expr) {
	if !b.server.aliasesInExpressions || e.Kind != sqlparse.Opaque || len(e.Args) == 0 || !isBare(e.Args[0]) {
		return
	}
	name := e.Args[0].Name
	item := b.aliased(name)
	onlyWraps := strings.Trim(b.plan.text(gap(e, 0)), "(+ \t\r\n") == "" && (len(e.Args) == 1 && strings.Trim(b.plan.text(gap(e, 1)), ") \t\r\n") == "" || len(e.Args) == 2 && b.hasToken(gap(e, 1), "collate"))
	if item != nil && (item.Kind != sqlparse.Column || item.Name != name) && onlyWraps && b.has(name) {
		b.refuse("it is sorted by " + b.plan.text(e.Span) + ", which may mean a column or an item: give the item another alias")
	}
}
