package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// An analysis builds the graph of one statement.
type analysis struct {
	plan  *Plan
	nodes []*node
	// seen has the offsets of the tables that it has understood. One that it has not gets the statement refused.
	seen     map[int]bool
	mentions int
	// budget pays for each reading of a query. Nested ones, and the entries of a WITH, are read more than once.
	budget budget
	// values has the limit on the one column of each subquery.
	values map[*sqlparse.Expr]*Condition

	// clauses are the WHERE clauses of all its SELECTs.
	clauses []clause

	// obstacle says why the statement cannot be routed at all.
	obstacle error
	// oldIDs is a table whose IDs would have tied two nodes, had none been from before a migration.
	oldIDs *placement.Table
	// operator is the UNION, INTERSECT or EXCEPT that the statement has, if any.
	operator string
}

// A clause is a condition, with the names that it can use.
type clause struct {
	condition *sqlparse.Expr
	scope     *scope
}

func (a *analysis) refuse(err error) { a.obstacle = cmp.Or(a.obstacle, err) }

// from adds some sources to a scope, and returns them.
func (a *analysis) from(list []*sqlparse.Source, sc *scope) (added []*source) {
	regular := !slices.ContainsFunc(list, func(s *sqlparse.Source) bool { return s.Interleaved })
	first := len(sc.sources)
	chain := 0 // where the sources start that a USING surely joins, since a comma binds more loosely
	for _, s := range list {
		if len(sc.sources) >= maxMentions {
			a.mentions = maxMentions + 1
			break
		}
		left, right := added, a.source(s, sc)
		if s.On == nil && s.Using == nil && !s.Natural {
			chain = len(left)
		}
		added, sc.merges = sc.sources[first:], sc.merges || s.Natural || s.Using != nil
		// A join's condition drops rows of these only.
		filtered, optional := added, []*source(nil)
		switch {
		case s.Join == sqlparse.FullJoin || !regular:
			filtered, optional = nil, added
		case s.Join == sqlparse.LeftJoin:
			filtered, optional = right, right
		case s.Join == sqlparse.RightJoin:
			filtered, optional = left, left
		}
		// In a longer list, a bare name may be another column than the one that it seems to be.
		on := *sc
		on.merges = on.merges || len(sc.sources) > 2
		a.filter(s.On, &on, filtered)
		nodes := filteredNodes(filtered)
		for _, n := range a.nodes {
			if nodes.has(n) {
				n.limit(conditions{a, &on, only(n)}.of(s.On))
			}
		}
		for i := 0; i < len(s.Using) && len(right) == 1; i++ {
			if partner := a.partner(left, chain, s.Using[i]); partner != nil {
				x, _ := partner.named(s.Using[i])
				y, _ := right[0].named(s.Using[i])
				a.equate(x, y, slices.Contains(filtered, partner), slices.Contains(filtered, right[0]))
			}
		}
		for _, s := range optional {
			s.optional = true
		}
	}
	return added
}

// partner returns the source whose column a USING compares, among those on its left, or nil if that is not certain. If several have
// the column, an earlier USING has made one of them, which has the value of any that is not optional. Otherwise the database refuses
// the statement, or SQLite takes the first.
func (a *analysis) partner(left []*source, chain int, column string) *source {
	for i, s := range left {
		_, has := s.named(column)
		if has && i >= chain && (len(left) == 1 || !s.optional) {
			return s
		} else if a.plan.server.usingTakesFirst {
			break
		}
	}
	return nil
}

func (a *analysis) source(s *sqlparse.Source, sc *scope) []*source {
	one := &source{Source: s}
	switch {
	case s.Group != nil && s.Alias == "":
		return a.from(s.Group, sc)
	case s.Query != nil && s.Lateral:
		one.relation = a.query(s.Query, sc)
	case s.Query != nil:
		one.relation = a.query(s.Query, sc.outer)
	case s.Function != nil:
		a.visit(s.Function, sc, false)
		if !readsNoTable(s.Function) {
			a.refuse(a.plan.NoKey("it takes rows from a function, which may read other databases' rows"))
		}
	case s.Table.Name != "":
		one.relation = a.table(s.Table, sc)
	}
	if s.Renamed {
		one.columns = nil
	}
	one.index()
	sc.sources = append(sc.sources, one)
	return []*source{one}
}

func readsNoTable(function *sqlparse.Expr) bool {
	name := function.Name
	return function.Table == "" && (strings.HasPrefix(name, "json") || slices.Contains([]string{"unnest", "generate_series", "regexp_split_to_table", "string_to_table"}, name))
}

func (a *analysis) table(name sqlparse.TableName, sc *scope) relation {
	t := a.plan.sharded(name)
	a.mentions++
	if a.mentions > maxMentions {
		return relation{}
	}
	for in := sc; in != nil && name.Schema == ""; in = in.outer {
		if w := in.with; w != nil && w.Name == name.Name && (!w.busy || w.Recursive) {
			return a.named(in, name, t)
		}
	}
	if t == nil {
		return relation{}
	}
	n := &node{table: t, number: len(a.nodes)}
	n.reach.add(n)
	a.nodes, a.seen[name.At] = append(a.nodes, n), true
	r := relation{columns: []column{{strings.ToLower(t.Key.Name), ref{node: n}}}, starred: true, carriers: []carrier{{node: n}}}
	if t.HasID() {
		r.columns = append(r.columns, column{strings.ToLower(t.ID.Name), ref{node: n, byID: true}})
	}
	return r
}

// named reads an entry of a WITH anew for each mention, as if its query stood there.
func (a *analysis) named(in *scope, name sqlparse.TableName, hidden *placement.Table) (r relation) {
	w := in.with
	q, reads := w.Body.(*sqlparse.Query)
	a.seen[name.At] = reads && hidden == nil
	if !a.seen[name.At] || w.busy {
		return relation{}
	}
	w.busy = true
	r = a.query(q, in)
	if w.Renamed {
		r.columns = nil
	}
	w.busy = false
	return r
}

// withs returns a scope that has some entries too.
func (a *analysis) withs(entries []sqlparse.With, sc *scope) *scope {
	if len(entries) > maxMentions {
		a.mentions = maxMentions + 1
		return sc
	}
	for _, entry := range entries {
		if _, reads := entry.Body.(*sqlparse.Query); !reads {
			a.refuse(a.plan.NoKey("it has a write inside a WITH"))
		}
		sc = &scope{outer: sc, with: &with{With: entry}}
	}
	return sc
}

// filteredNodes returns the nodes on which a condition over some sources has an effect.
func filteredNodes(sources []*source) (nodes nodeSet) {
	for _, s := range sources {
		nodes.addAll(s.nodes)
	}
	return nodes
}

// where reads the WHERE clause of a scope.
func (a *analysis) where(e *sqlparse.Expr, sc *scope) {
	if e == nil {
		return
	}
	a.clauses = append(a.clauses, clause{e, sc})
	a.filter(e, sc, sc.sources)
	var done []*node
	nodes := filteredNodes(sc.sources)
	for _, n := range a.nodes {
		if nodes.has(n) && !slices.ContainsFunc(done, func(twin *node) bool { return twin.reaches(n) && n.reaches(twin) }) {
			done = append(done, n)
			n.limit(conditions{a, sc, n.reach}.of(e))
		}
	}
}

// filter reads a condition that every row of some sources has to meet.
func (a *analysis) filter(condition *sqlparse.Expr, sc *scope, filtered []*source) {
	for _, e := range conjuncts(condition) {
		if e.Kind == sqlparse.Equal || e.Kind == sqlparse.In || e.Kind == sqlparse.EqualAny || e.Kind == sqlparse.InQuery && !e.Negated {
			x, xSource := sc.resolve(e.Args[0])
			y, ySource := sc.resolve(e.Args[1])
			if e.Kind != sqlparse.Equal {
				y, ySource = ref{}, nil
			}
			a.equate(x, y, slices.Contains(filtered, xSource), slices.Contains(filtered, ySource))
		}
		if x, s := sc.resolve(a.plan.tested(e, isNotNull)); s != nil {
			a.equate(x, ref{}, slices.Contains(filtered, s), false)
		}
		a.visit(e, sc, true)
	}
}

var isNotNull = regexp.MustCompile(`(?i)^\s*is\s+not\s+null[\s)]*$`)

// tested returns the x of a condition such as x IS NOT NULL, or nil.
func (p *Plan) tested(e *sqlparse.Expr, test *regexp.Regexp) *sqlparse.Expr {
	if e.Kind != sqlparse.Opaque || len(e.Args) != 2 || strings.Trim(p.text(sqlparse.Span{Start: e.Start, End: e.Args[0].Start}), "( \t\r\n") != "" ||
		!test.MatchString(p.text(sqlparse.Span{Start: e.Args[0].End, End: e.End})) {
		return nil
	}
	return e.Args[0]
}

// equate notes that two values are equal, and says for each whether its rows are dropped otherwise. Either may be no key.
func (a *analysis) equate(x, y ref, dropsX, dropsY bool) {
	for range 2 {
		if dropsY && y.node != nil && !y.sealed {
			y.node.hasKey = y.node.hasKey || !y.byID && y.unlessDetached == nil
			a.tie(x, y)
		}
		x, y, dropsX, dropsY = y, x, dropsY, dropsX
	}
}

// tie notes that the rows behind one value matter only in the slot of another.
func (a *analysis) tie(to, tied ref) {
	for _, r := range []ref{to, tied} {
		if to.node != nil && tied.node != nil && !r.locates() {
			a.oldIDs = r.node.table
		}
	}
	if to.locates() && tied.locates() && !tied.sealed {
		for _, n := range a.nodes {
			if n.reaches(to.node) {
				n.reach.addAll(tied.node.reach)
			}
		}
		a.plan.Attached = withTables(a.plan.Attached, tied.unlessDetached)
	}
}

func withTables(tables []*placement.Table, keys []ref) []*placement.Table {
	for _, key := range keys {
		tables = appendNew(tables, key.node.table)
	}
	return tables
}

// visit reads the subqueries in an expression. It is a filter if all that counts is whether the expression is true, so that NULL
// is as good as false.
func (a *analysis) visit(e *sqlparse.Expr, sc *scope, isFilter bool) {
	switch {
	case e == nil:
	case e.Kind == sqlparse.Subquery:
		a.subquery(e, sc)
	case e.Kind == sqlparse.InQuery:
		a.in(e, sc, isFilter && !e.Negated)
	default:
		for _, arg := range e.Args {
			a.visit(arg, sc, isFilter && (e.Kind == sqlparse.And || e.Kind == sqlparse.Or))
		}
	}
}

// subquery also notes the slots in which its one value can be.
func (a *analysis) subquery(e *sqlparse.Expr, sc *scope) relation {
	first := len(a.nodes)
	r := a.query(e.Query, sc)
	if len(r.columns) == 1 && !r.starred && r.columns[0].ref.locates() {
		var limits []*Condition
		for _, n := range a.nodes[first:] {
			if n.reaches(r.columns[0].ref.node) {
				limits = append(limits, n.limits...)
			}
		}
		// Subqueries that are tied both ways repeat each other's limits, twice as often with each level. One that is left out only routes less.
		if c := all(limits); c.size() <= len(a.plan.Statement.Text) {
			a.values[e] = c
		}
	}
	return r
}

// in reads x IN (subquery). Only the rows in the slot of x can make that true, but a NULL in any slot makes it NULL and not false.
func (a *analysis) in(e *sqlparse.Expr, sc *scope, isFilter bool) {
	left := []*sqlparse.Expr{e.Args[0]}
	if e.Args[0].Kind == sqlparse.Row {
		left = e.Args[0].Args
	}
	a.visit(e.Args[0], sc, false)
	r := a.subquery(e.Args[1], sc)
	if r.starred || len(r.columns) != len(left) || !isFilter && len(left) > 1 {
		return
	}
	for i, c := range r.columns {
		x, _ := sc.resolve(left[i])
		if !isFilter && x.node != nil && c.ref.node != nil {
			if x.nullable || c.ref.nullable {
				continue
			}
			for _, side := range []ref{x, c.ref} {
				if side.mayBeDetached() {
					c.ref.unlessDetached = append(slices.Clip(c.ref.unlessDetached), side)
				}
			}
		}
		// A subquery that has a limit of its own needs no tie that takes a look at the rows.
		if c.ref.unlessDetached == nil || a.values[e.Args[1]] == nil {
			a.tie(x, c.ref)
		}
	}
}
