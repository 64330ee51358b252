package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

func (p *Plan) analyse() *analysis {
	return &analysis{plan: p, budget: p.newBudget(), seen: map[int]bool{}, values: map[*sqlparse.Expr]*Condition{}}
}

// query plans a SELECT.
func (p *Plan) query(q *sqlparse.Query) error {
	a, s := p.analyse(), q.Selects[0]
	if len(q.Selects) > 1 {
		return p.union(q)
	} else if s.Nested != nil {
		p.Merge.Obstacle = a.query(q, nil).narrowed(nil, "it is a query in parentheses").why
		return a.conclude()
	}
	if q.Into {
		a.refuse(p.NoKey("it has an INTO"))
	}
	p.relation, p.scope = a.rows(s, q, a.withs(q.With, nil))
	p.where, p.whereAt = s.Where, s.FromEnd
	if err := a.conclude(); err != nil {
		return err
	}
	p.relation = a.anchored(p.relation)
	p.Merge = p.MergeWith(nil)
	return nil
}

// An anchor is some nodes that are tied to each other, and to no other.
type anchor struct {
	first *node
	nodes nodeSet
	limit *Condition
}

func (a *analysis) anchors() (anchors []anchor) {
	var placed nodeSet
	for _, n := range a.nodes {
		if placed.has(n) || slices.ContainsFunc(a.nodes, func(other *node) bool { return other.reaches(n) && !n.reaches(other) }) {
			continue
		}
		found := anchor{first: n}
		var limits []*Condition
		for _, other := range a.nodes {
			if other.reaches(n) {
				found.nodes.add(other)
				limits = append(limits, other.limits...)
			}
		}
		found.limit = all(limits)
		placed.addAll(found.nodes)
		anchors = append(anchors, found)
	}
	return anchors
}

// anchored keeps the carriers that every other node is tied to.
func (a *analysis) anchored(r relation) relation {
	kept := slices.DeleteFunc(slices.Clone(r.carriers), func(c carrier) bool {
		return slices.ContainsFunc(a.nodes, func(n *node) bool { return !c.node.reaches(n) })
	})
	if len(kept) == 0 && len(r.carriers) > 0 {
		r.why = "the table that its other tables are tied to is on the optional side of a join, or in a subquery"
	}
	r.carriers = kept
	return r
}

// conclude gives the plan its anchors' limits, or refuses a statement that no arguments could route.
func (a *analysis) conclude() error {
	if a.mentions > maxMentions {
		return a.plan.NoKey(fmt.Sprintf("it uses tables more than %d times", maxMentions))
	} else if a.budget < 0 {
		return a.plan.NoKey("its subqueries are too long for how deeply they are nested, or for how often a WITH's are used")
	}
	apart := a.limit()
	return cmp.Or(a.obstacle, a.checkTables(), apart)
}

// limit gives the plan its anchors' limits. It refuses a statement with several anchors of which one has none.
func (a *analysis) limit() error {
	p, anchors := a.plan, a.anchors()
	for i, anchor := range anchors {
		if i == 0 && p.Rows == nil {
			p.Keys, p.anchor = anchor.limit, anchor.nodes
		} else {
			p.Others = append(p.Others, anchor.limit)
		}
	}
	if p.Others == nil {
		p.Lookups = a.findLookups(p.anchor)
		return nil
	}
	first, other := p.Table, anchors[len(anchors)-1].first.table
	if p.Rows == nil {
		first = anchors[0].first.table
	}
	p.apart = a.explain(first, other)
	if slices.ContainsFunc(anchors, func(anchor anchor) bool { return anchor.limit == nil }) {
		return p.apart
	}
	return nil
}

// checkTables makes sure that no table has been passed over.
func (a *analysis) checkTables() error {
	p := a.plan
	for _, name := range p.Statement.Tables {
		switch {
		case a.seen[name.At], p.broadcast(name) != nil:
		case p.sharded(name) == nil:
			return p.Apart(fmt.Sprintf("it also uses %s, which is in the home database", name.Name), "if it is small, "+p.Advice.Broadcast)
		default:
			return p.NoKey("it uses " + name.Name + " in a way that the router does not follow, such as a sample, new names for its columns, or a WITH of that name")
		}
	}
	return nil
}

func (a *analysis) explain(first, other *placement.Table) error {
	p := a.plan
	if t := a.oldIDs; t != nil {
		return p.Apart(fmt.Sprintf("it joins by %s.%s, and some of those IDs are from before a migration, so they do not lead to their rows' database", t.Name, t.ID.Name),
			"give the other table "+t.Key.Name+" too, and shard and join by that")
	}
	if a.operator != "" {
		return p.cannotUnite("the tables in its " + a.operator + " are not all limited to the same database")
	}
	return p.Apart(fmt.Sprintf("its rows of %s are not tied to those of %s by their shard keys, so they may be in different databases", other.Name, first.Name),
		"join them by their shard keys as well")
}
