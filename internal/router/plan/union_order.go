package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// unionName is that of a Union which has become a subquery.
const unionName = "gormflake_union"

// maxDerivedName is the length beyond which MySQL gives a subquery's column another name than its text.
const maxDerivedName = 64

// mergeUnion plans how the databases' rows are put in order. With no ORDER BY, one part's come after another's, as in one database.
func (p *Plan) mergeUnion(q *sqlparse.Query) Merge {
	u := p.Union
	b := &builder{plan: p, server: p.server}
	b.Limit, b.Offset = p.countOf(q.Limit), p.countOf(q.Offset)
	if q.Order == nil {
		for i := range u.Parts {
			u.Parts[i].terms = []Fragment{SQL(strconv.Itoa(i))}
		}
		b.Keys, b.Order = []Key{{Expr: Fragment{{term: 1}}, Like: SQL("NULL"), Integer: true}}, []Order{{}}
		return b.Merge
	}
	u.wraps = !p.server.sortsUnionByParts
	first := u.Parts[0]
	if u.wraps && !p.hasNames(first.Select) {
		b.refuse("its UNION ALL has an ORDER BY, and a column that may lack a name of its own: list the first part's columns, each with another alias")
	}
	positions := u.positions()
	seen := map[string]bool{}
	for _, term := range q.Order {
		e := term.Expr
		at, isListed := positions[e.Name]
		isListed = isListed && at >= 0
		if n, err := strconv.Atoi(e.Name); e.Kind == sqlparse.Number {
			at, isListed = n-1, err == nil && n >= 1 && n <= len(first.Items)
		}
		var key Key
		switch {
		case term.Custom || !isBare(e) && (e.Kind != sqlparse.Number || !isListed):
		case seen[p.text(e.Span)]:
			continue
		case u.wraps:
			key = p.wrappedKey(e, at)
		case isListed:
			key = p.keyOfItems(at)
		default:
			key = p.keyOfStars(e)
		}
		if key.Expr == nil {
			remedy := "give that column an alias in the first part, and sort by the alias"
			if !u.wraps {
				remedy = "list that column in each part, with no *, as the same kind of plain column or aggregate"
			}
			b.refuse("the router cannot sort its UNION ALL by " + p.text(e.Span) + ": " + remedy)
			break
		}
		seen[p.text(e.Span)] = true
		b.Order, b.Keys = append(b.Order, b.orderBy(term, Result{Index: len(b.Keys)})), append(b.Keys, key)
	}
	return b.Merge
}

// hasNames reports whether the columns of a SELECT surely keep their names when it becomes a subquery.
func (p *Plan) hasNames(s *sqlparse.Select) bool {
	taken := map[string]bool{}
	for _, item := range s.Items {
		name := p.text(item.Span)
		if item.Expr.Kind == sqlparse.Column || item.Expr.Kind == sqlparse.Text {
			name = item.Expr.Name
		}
		name = strings.ToLower(cmp.Or(item.Alias, name))
		if taken[name] || item.Alias == "" && (name == "" || len(name) > maxDerivedName || strings.HasSuffix(name, " ")) {
			return false
		} else if isStar(item) {
			return len(s.Items) == 1 && (item.Expr.Table != "" || len(sqlparse.Flatten(s.From)) == 1)
		}
		taken[name] = true
	}
	return true
}

// positions returns the items that names stand for in SQLite's ORDER BY. It looks in one part after another, so a name that is no alias
// of the first part's, and that is in several positions, has -1.
func (u *Union) positions() map[string]int {
	positions := map[string]int{}
	for _, one := range u.Parts {
		for i, item := range one.Items {
			names := []string{item.Alias}
			if item.Expr.Kind == sqlparse.Column {
				names = append(names, item.Expr.Name)
			}
			for _, name := range names {
				if at, isTaken := positions[name]; !isTaken {
					positions[name] = i
				} else if at != i {
					positions[name] = -1
				}
			}
		}
	}
	for i, item := range slices.Backward(u.Parts[0].Items) {
		positions[item.Alias] = i
	}
	return positions
}

// wrappedKey returns the subquery's column for a name, or for the position of one of the first part's items.
func (p *Plan) wrappedKey(e *sqlparse.Expr, at int) Key {
	span := e.Span
	if items := p.Union.Parts[0].Items; e.Kind == sqlparse.Number {
		if span = items[at].Span; items[at].Alias == "" && items[at].Expr.Kind != sqlparse.Column {
			return Key{}
		}
	}
	tokens := sqlparse.Tokens(p.Statement.Dialect, p.text(span))
	name := tokens.At(len(tokens) - 1)
	if !name.IsName() {
		return Key{}
	}
	column := SQL(unionName + "." + p.text(span)[name.Start:name.End])
	return Key{Expr: column, Like: column}
}

// keyOfItems is for SQLite, where each part repeats its item at a position. That has to give the same value again. All are sorted
// in the collation of the first that has one, so it has to be certain which that is.
func (p *Plan) keyOfItems(at int) Key {
	u := p.Union
	key := Key{Expr: Fragment{{term: len(u.Parts[0].terms) + 1}}, Like: SQL("NULL")}
	varies := func(e *sqlparse.Expr) bool {
		return e.Kind == sqlparse.Subquery || e.Kind == sqlparse.Call && mayBeAggregate(e) && aggregateOf(e) == Any
	}
	decided, unsure := false, "" // unsure is an earlier column, with its table, that may have a collation
	for i, one := range u.Parts {
		if at >= len(one.Items) || slices.ContainsFunc(one.Items, isStar) {
			return Key{}
		}
		e := one.Items[at].Expr
		text := strings.ToLower(strings.TrimLeft(p.text(e.Span), "( \t\r\n"))
		column := text + " of " + strconv.Itoa(i)
		if len(one.From) == 1 && one.From[0].Table.Name != "" {
			column = text + " in " + one.From[0].Table.Name
		}
		switch {
		case e.Has(varies) || strings.Contains(text, "collate"):
			return Key{}
		case decided:
		case e.Name == "cast" || strings.HasPrefix(text, "+"): // which keep a column's collation
			return Key{}
		case e.Kind != sqlparse.Column || column == unsure:
		case p.isIntegerKey(e.Name): // which has no text, and a collation unless it is the primary key
			unsure = cmp.Or(unsure, column)
		case unsure != "" || u.collates != nil && u.collates != one.Select:
			return Key{}
		default:
			key.Like, u.collates, decided, unsure = part(e.Span), one.Select, p.hasCollation(e, one.Select), column
			key.Collates = e.Name
		}
		u.Parts[i].terms = append(u.Parts[i].terms, part(e.Span))
	}
	return key
}

func (p *Plan) isIntegerKey(name string) bool {
	return slices.ContainsFunc(p.Sharded, func(t *placement.Table) bool { return t.Key.Is(name) && !t.Key.Text || t.ID.Is(name) && !t.ID.Text })
}

// notColumns are the words that SQLite may read as something else than a stored column.
var notColumns = strings.Fields("true false current_date current_time current_timestamp rowid _rowid_ oid")

// hasCollation reports whether a name surely is that of a sharded table's column. One in double quotes may be a string. Whether it
// is the rowid, which has no collation, is left to RowIDQuery.
func (p *Plan) hasCollation(e *sqlparse.Expr, s *sqlparse.Select) bool {
	isOther := func(from *sqlparse.Source) bool {
		return p.sharded(from.Table) == nil && (e.Table == "" || e.Table == from.Alias)
	}
	return !slices.Contains(notColumns, e.Name) && (e.Table != "" || !strings.Contains(p.text(e.Span), `"`)) && !slices.ContainsFunc(sqlparse.Flatten(s.From), isOther)
}

// RowIDQuery returns a query that has a row if a column is the INTEGER PRIMARY KEY of one of the sharded tables.
func (p *Plan) RowIDQuery(column string) Fragment {
	var parts []Fragment
	for _, t := range p.Sharded {
		_, bare := placement.SplitName(t.Name)
		parts = append(parts, Argument(bare).In(schema.RowIDQuery("{}")))
	}
	return slices.Concat(joinBy(" UNION ALL ", parts).In("SELECT 1 FROM ({})"), Argument(column).In(" WHERE name = {} COLLATE NOCASE"))
}

// keyOfStars is keyOfItems for a column of parts that each select all of the same table.
func (p *Plan) keyOfStars(e *sqlparse.Expr) Key {
	parts := p.Union.Parts
	for _, one := range parts {
		if len(one.Items) != 1 || !isStar(one.Items[0]) || len(one.From) != 1 || p.sharded(one.From[0].Table) == nil ||
			p.sharded(one.From[0].Table) != p.sharded(parts[0].From[0].Table) {
			return Key{}
		}
	}
	return Key{Expr: part(e.Span), Like: part(e.Span)}
}

// addToUnion gives the rows more columns.
func (s *Split) addToUnion(columns Fragment) {
	q, u := s.plan.Statement.Body.(*sqlparse.Query), s.plan.Union
	var added []edit
	if u.wraps {
		start := q.Selects[0].Start
		added = append(added, edit{Span: sqlparse.Span{Start: start, End: start}, with: columns.In(" SELECT " + unionName + ".*{} FROM (")})
		s.insert(q.Start, SQL(") "+unionName+" "))
	}
	for i := 0; i < len(u.Parts) && !u.wraps; i++ {
		var own Fragment
		for _, piece := range columns {
			if piece.term > 0 {
				own = append(own, u.Parts[i].terms[piece.term-1]...)
			} else {
				own = append(own, piece)
			}
		}
		end := u.Parts[i].Items[len(u.Parts[i].Items)-1].End
		added = append(added, edit{Span: sqlparse.Span{Start: end, End: end}, with: own})
	}
	s.edits = append(added, s.edits...) // ahead of what empties a part at the same offset
}
