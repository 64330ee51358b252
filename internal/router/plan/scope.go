package plan

import (
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A statement can be sent to a database if that has every row which matters to it. The planner shows that with a graph. Each
// mention of a sharded table is a node. A condition such as orders.user_id = users.id ties one node to another: only the orders
// in the slot of their user matter. One such as users.id = ? limits a node to some slots.
//
// A node that is tied to no other is an anchor. If the anchors are all limited to one database, the statement goes there as it
// is. If there is only one, and each row of the answer comes from one of its rows, every database can answer for its own.

// A node is one mention of a sharded table.
type node struct {
	table *placement.Table
	// number is its place among the analysis's nodes.
	number int
	// reach has the node, and those whose rows matter only in the slot of this one's, through any number of others.
	reach  nodeSet
	limits []*Condition
	// hasKey is true if no row whose shard key is NULL matters.
	hasKey bool
}

func (n *node) limit(c *Condition) {
	if c != nil {
		n.limits = append(n.limits, c)
	}
}

func (n *node) reaches(other *node) bool { return n.reach.has(other) }

// A nodeSet has a bit for each node of an analysis.
type nodeSet [maxMentions/64 + 1]uint64

func (s *nodeSet) has(n *node) bool { return n != nil && s[n.number/64]&(1<<(n.number%64)) != 0 }

func (s *nodeSet) add(n *node) {
	if n != nil {
		s[n.number/64] |= 1 << (n.number % 64)
	}
}

func (s *nodeSet) addAll(other nodeSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

func only(n *node) (s nodeSet) {
	s.add(n)
	return s
}

// A ref is a value that is a node's shard key or ID. Any other value has the zero ref.
type ref struct {
	node *node
	byID bool
	// nullable is true if the value can be NULL for want of a row, as after a LEFT JOIN.
	nullable bool
	// sealed is true if the value has come through a LIMIT or the like, so that a condition on it says nothing of which rows matter.
	sealed bool
	// unlessDetached has keys that seal it if one of their rows has NULL there. Rows of any slot would be in that one's group.
	unlessDetached []ref
}

// locates reports whether the value is always in the slot of its row.
func (r ref) locates() bool { return r.node != nil && (!r.byID || !r.node.table.Strays) }

// mayBeDetached reports whether the value can be the NULL key of a child, which is then placed by its own ID.
func (r ref) mayBeDetached() bool { return !r.byID && r.node.table.HasID() && !r.node.hasKey }

func (r ref) isText() bool {
	if r.byID {
		return r.node.table.ID.Text
	}
	return r.node.table.Key.Text
}

// A column is one of a relation's. Its name may be "".
type column struct {
	name string
	ref  ref
}

// A carrier is a node of which each row of a relation has exactly one slot's rows in it.
type carrier struct {
	node           *node
	unlessDetached []ref
}

// A relation is what is known of the rows of a table or a query.
type relation struct {
	// columns are those that are known, in their order. A star has others too.
	columns []column
	starred bool

	carriers []carrier
	// why says what has taken the last carrier away.
	why string
	// sorted is true if a subquery gives the rows an order, which a query around it may rely on.
	sorted bool
}

// A source is an entry of a FROM clause.
type source struct {
	*sqlparse.Source
	relation
	// optional is true on the side of an outer join that may have no row.
	optional bool
	// byName has the first column of each name, and nodes those on which a condition over the source has an effect.
	byName map[string]ref
	nodes  nodeSet
}

func (s *source) index() {
	s.byName = map[string]ref{}
	for _, c := range slices.Backward(s.columns) {
		if s.byName[c.name] = c.ref; !c.ref.sealed {
			s.nodes.add(c.ref.node)
		}
	}
	for _, c := range s.carriers {
		s.nodes.add(c.node)
	}
}

// named returns the source's column of a name.
func (s *source) named(name string) (r ref, found bool) {
	r, found = s.byName[name]
	r.nullable = r.nullable || s.optional
	return r, found
}

// A scope has the names that one SELECT, or one WITH, can use.
type scope struct {
	outer   *scope
	sources []*source
	// merges is true if USING or NATURAL makes one column of several.
	merges bool
	with   *with
}

// A with is an entry of a WITH clause.
type with struct {
	sqlparse.With
	// busy is true while its query is being read.
	busy bool
}

// resolve returns what an expression is, and the source of this scope that has it. That is nil for an outer scope's.
func (sc *scope) resolve(e *sqlparse.Expr) (ref, *source) {
	if e == nil || e.Kind != sqlparse.Column {
		return ref{}, nil
	}
	if e.Table == "" {
		return sc.resolveBare(e.Name)
	}
	for in := sc; in != nil; in = in.outer {
		for _, s := range in.sources {
			if s.Alias != e.Table {
				continue
			}
			r, _ := s.named(e.Name)
			if in != sc {
				return r, nil
			}
			return r, s
		}
	}
	return ref{}, nil
}

// resolveBare looks in this scope only, since any of its tables may have a column of that name. If two have, the database refuses
// the statement, unless the join has merged them.
func (sc *scope) resolveBare(name string) (ref, *source) {
	for i, s := range sc.sources {
		if r, found := s.named(name); found && (!sc.merges || i == 0 && !s.optional) {
			return r, s
		}
	}
	return ref{}, nil
}

// own is resolve for a value of this scope's own rows.
func (sc *scope) own(e *sqlparse.Expr) ref {
	if r, s := sc.resolve(e); s != nil {
		return r
	}
	return ref{}
}
