package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Lookup is a condition that names values of a unique index. Its claims then say in which slots the rows can be.
type Lookup struct {
	Index *placement.Unique
	// OneValue is true if it names no more.
	OneValue bool
	table    *placement.Table
	// condition holds for the claims as it does for the rows, since they have the same columns.
	condition Fragment
}

// findLookups returns some of which every row that matters meets one, or nil.
func (a *analysis) findLookups(anchor nodeSet) []Lookup {
	p, left := a.plan, a.plan.newBudget()
	for _, c := range a.clauses {
		if p.Writes && c.scope != p.scope {
			continue
		}
		for _, s := range c.scope.sources {
			t := p.sharded(s.Table)
			if s.Renamed || len(s.carriers) != 1 || !anchor.has(s.carriers[0].node) || p.Tables.Global(t) == nil {
				continue
			}
			if found := (finder{p, t, s, c.scope, &left}).in(c.condition, nil); found != nil {
				return found
			}
		}
	}
	return nil
}

// A finder looks for the conditions on one source's unique indexes.
type finder struct {
	plan   *Plan
	table  *placement.Table
	source *source
	scope  *scope
	// budget pays for the conditions that each branch of an OR repeats.
	budget *budget
}

// conjuncts returns the conditions that AND joins.
func conjuncts(e *sqlparse.Expr) []*sqlparse.Expr { return appendConjuncts(nil, e) }

func appendConjuncts(all []*sqlparse.Expr, e *sqlparse.Expr) []*sqlparse.Expr {
	if e == nil {
		return all
	} else if e.Kind != sqlparse.And {
		return append(all, e)
	}
	for _, arg := range e.Args {
		all = appendConjuncts(all, arg)
	}
	return all
}

// in reads a condition, which holds together with some outer ones.
func (f finder) in(e *sqlparse.Expr, outer []*sqlparse.Expr) []Lookup {
	if *f.budget < 0 {
		return nil
	}
	own := conjuncts(e)
	all := slices.Concat(own, outer)
	for _, condition := range all {
		f.budget.spend(1)
		if condition.Kind != sqlparse.Or {
			f.budget.spend(len(condition.Args))
		}
	}
	for _, u := range f.plan.Tables.Global(f.table) {
		if condition, oneValue := f.onIndex(u, all); condition != nil {
			return []Lookup{{u, oneValue, f.table, condition}}
		}
	}
	for _, or := range own {
		if or.Kind != sqlparse.Or {
			continue
		}
		var found []Lookup
		for _, branch := range or.Args {
			some := f.in(branch, all)
			found = append(found, some...)
			if some == nil {
				found = nil
				break
			}
		}
		if found != nil {
			return found
		}
	}
	return nil
}

var isNull = regexp.MustCompile(`(?i)^\s*is\s+null[\s)]*$`)

// onIndex returns those of some conditions that limit each of an index's columns, or nil if one is left open.
func (f finder) onIndex(u *placement.Unique, conditions []*sqlparse.Expr) (joined Fragment, oneValue bool) {
	oneValue = true
	for _, column := range u.Nulls {
		if !slices.ContainsFunc(conditions, func(e *sqlparse.Expr) bool { return f.is(f.plan.tested(e, isNull), column.Name) }) {
			return nil, false
		}
	}
	for _, column := range u.Columns {
		at := slices.IndexFunc(conditions, func(e *sqlparse.Expr) bool { return f.limited(e, column.Name) != nil })
		if at < 0 {
			return nil, false
		}
		whole, limited := conditions[at], f.limited(conditions[at], column.Name)
		if !f.budget.spend(whole.End - whole.Start) {
			return nil, false
		}
		oneValue = oneValue && whole.Kind != sqlparse.EqualAny && len(whole.Args) == 2
		joined = append(joined, piece{text: " AND (", span: sqlparse.Span{Start: whole.Start, End: limited.Start}},
			piece{text: f.plan.Statement.Dialect.Quote(column.Name), span: sqlparse.Span{Start: limited.End, End: whole.End}}, piece{text: ")"})
	}
	return joined, oneValue
}

// limited returns the mention of a column that a condition compares with fixed values, or nil.
func (f finder) limited(e *sqlparse.Expr, column string) *sqlparse.Expr {
	if e.Kind != sqlparse.Equal && e.Kind != sqlparse.In && e.Kind != sqlparse.EqualAny {
		return nil
	}
	mention, values := e.Args[0], e.Args[1:]
	if e.Kind == sqlparse.Equal && !f.is(mention, column) {
		mention, values = e.Args[1], e.Args[:1]
	}
	if !f.is(mention, column) || slices.ContainsFunc(values, func(value *sqlparse.Expr) bool {
		_, fixed := f.plan.constantCell(value)
		return !fixed
	}) {
		return nil
	}
	return mention
}

// is reports whether an expression is a column of the source. If another source has a bare name too, the database refuses the statement.
func (f finder) is(e *sqlparse.Expr, column string) bool {
	return e != nil && e.Kind == sqlparse.Column && strings.EqualFold(e.Name, column) && (e.Table == f.source.Alias || e.Table == "" && !f.scope.merges)
}

// ClaimsQuery returns the query for the slots that a lookup's claims name.
func (p *Plan) ClaimsQuery(l Lookup, args Arguments, latest bool) (string, []any) {
	end := ""
	if latest {
		end = p.Statement.Dialect.PastSnapshot()
	}
	return p.slotsQuery(placement.SlotColumn, l.Index.Claims, l, args, end)
}

// RowsQuery is ClaimsQuery for a shard's own rows, while some may have no claim.
func (p *Plan) RowsQuery(l Lookup, args Arguments) (string, []any) {
	d := p.Statement.Dialect
	return p.slotsQuery(l.table.Slot(d), d.QuoteTable(l.table.Name), l, args, "")
}

func (p *Plan) slotsQuery(slot, table string, l Lookup, args Arguments, end string) (string, []any) {
	return p.Build(args, SQL("SELECT "+slot+" FROM "+table+" WHERE 1 = 1"), l.condition, SQL(db.NoLimit+end))
}
