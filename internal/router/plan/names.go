package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlparse"
)

// The router adds a query's sort keys to its list, where an alias means nothing. So it has to know what each name stands for.

// Columns has the names of the columns that a query's tables have, in lower case. Those of its one table.* are there with
// a dot before them too.
type Columns map[string]bool

// ColumnsSeparator is the name of the column that stands between those two kinds in the answer to ColumnsQuery.
const ColumnsSeparator = "gormflake_mark"

// ColumnsQuery returns a query whose answer has no rows, and a column for each of the Columns.
func (p *Plan) ColumnsQuery() Fragment {
	list := SQL("*, 1 AS " + ColumnsSeparator)
	if star := soleStar(p.Statement.Body.(*sqlparse.Query).Selects[0]); star != nil {
		list = Join([]Fragment{list, part(star.Span)})
	}
	return p.OverNoRows(list)
}

func soleStar(s *sqlparse.Select) *sqlparse.Expr {
	stars := slices.DeleteFunc(slices.Clone(s.Items), func(item sqlparse.Item) bool { return !isStar(item) })
	if len(stars) != 1 || stars[0].Expr.Table == "" {
		return nil
	}
	return stars[0].Expr
}

// has reports whether the tables have a column. Until the database has been asked, it notes the question.
func (b *builder) has(name string) bool {
	b.NeedsColumns = b.NeedsColumns || b.columns == nil
	return b.columns[name]
}

func (b *builder) aliased(name string) *sqlparse.Expr {
	if at := slices.IndexFunc(b.Items, func(item sqlparse.Item) bool { return item.Alias == name }); at >= 0 {
		return b.Items[at].Expr
	}
	return nil
}

func isBare(e *sqlparse.Expr) bool { return e.Kind == sqlparse.Column && e.Table == "" }

// keepsName matches the expressions that PostgreSQL names after a column in them.
var keepsName = regexp.MustCompile(`(?i)::|\[|\b(?:case|collate|cast)\b`)

// output returns the item that has a name in the answer, or nil.
func (b *builder) output(name string) *sqlparse.Expr {
	isNamed := func(e *sqlparse.Expr) bool { return e.Kind == sqlparse.Column && e.Name == name }
	if e := b.aliased(name); e != nil {
		return e
	}
	for _, item := range b.Items {
		switch e := item.Expr; {
		case item.Alias != "":
		case isNamed(e), b.server.namesItemsByContent && e.Kind == sqlparse.Call && e.Name == name:
			return e
		case b.server.namesItemsByContent && e.Has(isNamed) && keepsName.MatchString(b.plan.text(item.Span)):
			b.refuse("it is sorted by " + name + ", which may be a column or an item of the list: give the item an alias")
		}
	}
	return nil
}

var (
	disguisedPosition = regexp.MustCompile(`(?is)^[\s(+]*\d+[\s)]*(?:collate\b.*)?$`)
	keepsCapitals     = regexp.MustCompile(`"[^"]*[A-Z][^"]*"$`)
)

// mustBePlain refuses a whole term of which only the server knows whether it means an item.
func (b *builder) mustBePlain(e *sqlparse.Expr) {
	text := b.plan.text(e.Span)
	if e.Kind == sqlparse.Argument && b.server.argumentMayBePosition || e.Kind != sqlparse.Number && disguisedPosition.MatchString(text) {
		b.refuse("it sorts or groups by " + text + ", which may be a position: name the column")
	}
	for _, item := range b.Items {
		written := b.plan.text(item.Span)
		if b.server.quotesKeepCase && isBare(e) && item.Alias == e.Name && keepsCapitals.FindString(written) != keepsCapitals.FindString(text) {
			b.refuse("it sorts or groups by " + text + ", and an alias differs from that only in its capitals")
		}
	}
}

// orderTerm returns what a whole term of ORDER BY stands for. An item's name comes before a column's.
func (b *builder) orderTerm(e *sqlparse.Expr) *sqlparse.Expr {
	b.mustBePlain(e)
	if !isBare(e) {
		b.mustNotDisguiseAlias(e)
		return b.unnamedTerm(e)
	}
	if item := b.output(e.Name); item != nil {
		return item
	}
	if star := soleStar(b.Select); star != nil && len(b.scope.sources) > 1 && b.has("."+e.Name) {
		qualified := *e
		qualified.Table = star.Table
		b.spelling[&qualified] = slices.Concat(part(sqlparse.Span{Start: star.Start, End: star.End - 1}), part(e.Span))
		return &qualified
	}
	return e
}

// unnamedTerm returns what a position or an expression stands for, which is the same in ORDER BY and GROUP BY.
func (b *builder) unnamedTerm(e *sqlparse.Expr) *sqlparse.Expr {
	if e.Kind != sqlparse.Number {
		b.mayUseAliases(e, false)
		return e
	}
	item := itemAt(b.Select, e)
	if item == nil {
		b.refuse("it has the position " + e.Name + ", which is not that of an item before any *: name the column")
	}
	return cmp.Or(item, e)
}

// groupTerm returns what a term of GROUP BY stands for. A column's name comes before an item's.
func (b *builder) groupTerm(e *sqlparse.Expr) *sqlparse.Expr {
	b.mustBePlain(e)
	if !isBare(e) {
		return b.unnamedTerm(e)
	}
	item := b.output(e.Name)
	if item == nil || (item.Kind != sqlparse.Column || item.Name != e.Name) && b.has(e.Name) {
		return e
	}
	return item
}

// mayUseAliases notes the aliases inside an expression. A column of the same name comes first, except in MySQL's HAVING.
func (b *builder) mayUseAliases(e *sqlparse.Expr, inHaving bool) {
	if !b.server.aliasesInExpressions || e == nil {
		return
	}
	for _, arg := range e.Args {
		b.mayUseAliases(arg, inHaving && aggregateOf(e) == Any)
	}
	if !isBare(e) {
		b.mustNotQuoteItem(e)
		return
	}
	item := b.aliased(e.Name)
	if item == nil || isBare(item) && item.Name == e.Name {
		return
	}
	isGrouped := slices.ContainsFunc(b.Group, func(term sqlparse.OrderTerm) bool {
		return term.Expr.Kind == sqlparse.Column && term.Expr.Name == e.Name
	})
	if inHaving && b.server.havingPrefersAliases && !isGrouped || !b.has(e.Name) {
		b.aliases[e] = item
	}
}

// expanded returns an expression with its aliases written out.
func (b *builder) expanded(e *sqlparse.Expr) Fragment {
	return rewritten(e, func(e *sqlparse.Expr) Fragment {
		if item := b.aliases[e]; item != nil {
			return part(item.Span).In("({})")
		}
		return b.spelling[e]
	})
}

// contains is Expr.Has through aliases.
func (b *builder) contains(e *sqlparse.Expr, matches func(*sqlparse.Expr) bool) bool {
	return matches(e) || e.Has(func(e *sqlparse.Expr) bool { return b.aliases[e] != nil && matches(b.aliases[e]) })
}

// isSame reports whether two expressions are written alike.
func (b *builder) isSame(x, y *sqlparse.Expr) bool {
	text := b.plan.text(x.Span)
	return x == y || strings.EqualFold(text, b.plan.text(y.Span)) && !strings.ContainsAny(text, `?'"`) || text == b.plan.text(y.Span) && !strings.Contains(text, "?")
}
