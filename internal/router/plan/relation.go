package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlparse"
)

// query reads a query inside another statement.
func (a *analysis) query(q *sqlparse.Query, outer *scope) relation {
	length := len(q.With) + q.OrderBy.End - q.OrderBy.Start
	for _, s := range q.Selects {
		length += s.End - s.Start
	}
	if !a.budget.spend(length) {
		return relation{}
	}
	outer = a.withs(q.With, outer)
	if q.Into {
		a.refuse(a.plan.NoKey("it has an INTO"))
	}
	s := q.Selects[0]
	if len(q.Selects) == 1 && s.Nested == nil {
		r, sc := a.rows(s, q, outer)
		return limited(a.combined(r, s, q, sc), q)
	}
	var r relation
	for _, s := range q.Selects {
		if s.Nested != nil {
			r = a.query(s.Nested, outer)
		} else {
			a.rows(s, new(sqlparse.Query), outer)
		}
	}
	if q.Operator != "" {
		a.operator = cmp.Or(a.operator, strings.ToUpper(q.Operator))
		return relation{why: "it has a " + strings.ToUpper(q.Operator)}
	}
	return limited(r, q)
}

func limited(r relation, q *sqlparse.Query) relation {
	r.sorted = r.sorted || q.Order != nil
	if q.Paging != nil {
		return r.narrowed(nil, "a subquery has a LIMIT, which each database would apply to its own rows")
	}
	return r
}

// rows reads a SELECT as far as its WHERE clause, and the subqueries in the rest.
func (a *analysis) rows(s *sqlparse.Select, q *sqlparse.Query, outer *scope) (relation, *scope) {
	sc := &scope{outer: outer}
	a.from(s.From, sc)
	a.where(s.Where, sc)
	for _, e := range computed(s, q) {
		a.visit(e, sc, e == s.Having)
	}
	r, starred := sc.joined(), map[*source]bool{}
	for _, item := range s.Items {
		if item.Expr.Kind == sqlparse.Star {
			r.addStar(sc, item.Expr.Table, starred)
			continue
		}
		c := column{item.Alias, sc.own(item.Expr)}
		if item.Expr.Kind == sqlparse.Column {
			c.name = cmp.Or(c.name, item.Expr.Name)
		} else if aggregateOf(item.Expr).isExtreme() {
			c.ref = sc.own(item.Expr.Args[0])
			c.ref.nullable = c.ref.nullable || s.Group == nil || item.Expr.Filtered
		}
		if r.starred { // the star may have a column of the same name, which SQLite would prefer
			c.name = ""
		}
		r.columns = append(r.columns, c)
	}
	a.budget.spend(len(r.columns))
	if slices.ContainsFunc(append(computed(s, q), s.Where), a.plan.countsRows) {
		r = r.narrowed(nil, rowNumberObstacle)
	}
	return r, sc
}

// joined returns the rows that the scope's sources make, with no columns yet.
func (sc *scope) joined() relation {
	r := relation{why: "none of its rows belongs to one database"}
	for _, s := range sc.sources {
		r.why, r.sorted = cmp.Or(s.why, r.why), r.sorted || s.sorted
		if !s.optional {
			r.carriers = append(r.carriers, s.carriers...)
		}
	}
	return r
}

// addStar passes over the sources that an earlier star has had, since their columns would say nothing new.
func (r *relation) addStar(sc *scope, table string, done map[*source]bool) {
	for _, s := range sc.sources {
		if table != "" && s.Alias != table || done[s] {
			continue
		}
		done[s] = true
		for _, c := range s.columns {
			c.ref.nullable = c.ref.nullable || s.optional
			if r.starred || table == "" && sc.merges && s.optional {
				c.name = ""
			}
			r.columns = append(r.columns, c)
		}
		r.starred = true
	}
}

// computed returns the expressions that are worked out after the WHERE clause.
func computed(s *sqlparse.Select, q *sqlparse.Query) []*sqlparse.Expr {
	list := slices.Concat(s.DistinctOn, []*sqlparse.Expr{s.Having})
	for _, item := range s.Items {
		list = append(list, item.Expr)
	}
	for _, term := range slices.Concat(s.Group, q.Order) {
		list = append(list, term.Expr)
	}
	for _, window := range s.Windows {
		list = append(list, window)
	}
	return list
}

const (
	groupObstacle  = "a subquery groups or adds up rows of several databases"
	windowObstacle = "a window is not partitioned by the shard key, so it spans databases"
)

// combined applies a subquery's groups, windows and DISTINCT to its rows.
func (a *analysis) combined(r relation, s *sqlparse.Select, q *sqlparse.Query, sc *scope) relation {
	if s.Group != nil || slices.ContainsFunc(computed(s, q), mayAggregate) {
		r = r.narrowed(r.within(groupKeys(s, sc)), groupObstacle)
	}
	r = r.windowed(s, q, sc)
	if isDistinct(s) {
		r = r.narrowed(r.within(r.distinctKeys(s, sc)), "a subquery has a DISTINCT without the shard key")
	}
	return r
}

func isDistinct(s *sqlparse.Select) bool {
	return slices.ContainsFunc(s.Options, func(option string) bool { return option == "distinct" || option == "distinctrow" || option == "unique" })
}

// groupKeys returns what the terms of GROUP BY are. An alias is left out, since a column of that name would count instead.
func groupKeys(s *sqlparse.Select, sc *scope) (keys []ref) {
	for _, term := range s.Group {
		if !s.Rollup {
			keys = append(keys, sc.own(cmp.Or(itemAt(s, term.Expr), term.Expr)))
		}
	}
	return keys
}

// itemAt returns the item that a position stands for, or nil.
func itemAt(s *sqlparse.Select, position *sqlparse.Expr) *sqlparse.Expr {
	n, err := strconv.Atoi(position.Name)
	if position.Kind != sqlparse.Number || err != nil || n < 1 || n > len(s.Items) || slices.ContainsFunc(s.Items[:n], isStar) {
		return nil
	}
	return s.Items[n-1].Expr
}

func isStar(item sqlparse.Item) bool { return item.Expr.Kind == sqlparse.Star }

func (r relation) distinctKeys(s *sqlparse.Select, sc *scope) (keys []ref) {
	for _, e := range s.DistinctOn {
		// A bare name is that of an item, if one has it.
		if !slices.ContainsFunc(s.Items, func(item sqlparse.Item) bool { return e.Table == "" && item.Alias == e.Name }) {
			keys = append(keys, sc.own(e))
		}
	}
	for _, c := range r.columns {
		if s.DistinctOn == nil {
			keys = append(keys, c.ref)
		}
	}
	return keys
}

// maxWindowChain is how many named windows, one built on another, are followed to find a partition.
const maxWindowChain = 16

func (r relation) windowed(s *sqlparse.Select, q *sqlparse.Query, sc *scope) relation {
	isNamed := map[*sqlparse.Expr]bool{}
	for _, w := range s.Windows {
		isNamed[w] = true
	}
	kept, seen := r, map[*sqlparse.Expr]bool{}
	for _, e := range computed(s, q) {
		e.Has(func(w *sqlparse.Expr) bool {
			if w.Kind != sqlparse.Window || isNamed[w] {
				return false
			}
			for i := 0; i < maxWindowChain && w.Partition == nil && s.Windows[w.Name] != nil; i++ {
				w = s.Windows[w.Name]
			}
			if !seen[w] {
				var keys []ref
				for _, part := range w.Partition {
					keys = append(keys, sc.own(part))
				}
				seen[w], kept.carriers = true, kept.within(keys)
			}
			return false
		})
	}
	if len(seen) == 0 {
		return r
	}
	return r.narrowed(kept.carriers, windowObstacle)
}

// within returns the carriers that stay ones when the rows that agree in some values are put together.
func (r relation) within(keys []ref) (kept []carrier) {
	for _, c := range r.carriers {
		for _, key := range keys {
			if !key.locates() || key.nullable || key.sealed || !c.node.reaches(key.node) {
				continue
			}
			next := carrier{c.node, withKeys(c.unlessDetached, key.unlessDetached...)}
			if key.mayBeDetached() {
				next.unlessDetached = withKeys(next.unlessDetached, key)
			}
			kept = append(kept, next)
		}
	}
	slices.SortStableFunc(kept, func(a, b carrier) int { return len(a.unlessDetached) - len(b.unlessDetached) })
	return slices.CompactFunc(kept, func(a, b carrier) bool { return a.node == b.node })
}

// withKeys returns a list of shard keys with some more, each node's once. It leaves the old list as it is.
func withKeys(keys []ref, more ...ref) []ref {
	for _, key := range more {
		if !slices.ContainsFunc(keys, func(known ref) bool { return known.node == key.node }) {
			keys = append(slices.Clip(keys), key)
		}
	}
	return keys
}

// narrowed returns the relation with fewer carriers. A column that is in the slot of none of those is sealed.
func (r relation) narrowed(carriers []carrier, why string) relation {
	if carriers == nil && r.carriers != nil {
		r.why = why
	}
	r.carriers, r.columns = carriers, slices.Clone(r.columns)
	for i := range r.columns {
		value := &r.columns[i].ref
		at := slices.IndexFunc(carriers, func(c carrier) bool { return c.node.reaches(value.node) })
		value.sealed = value.sealed || at < 0
		if value.sealed {
			continue
		}
		// A condition on the key itself is not met by its NULL group.
		for _, key := range carriers[at].unlessDetached {
			if key.node != value.node || value.byID {
				value.unlessDetached = withKeys(value.unlessDetached, key)
			}
		}
	}
	return r
}
