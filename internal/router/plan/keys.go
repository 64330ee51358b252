package plan

import (
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// A Condition is something that every matching row satisfies. It has All, or Any, or a key that is equal to one of
// some values. The parts of a WHERE clause that say nothing of the kind are left out.
type Condition struct {
	All, Any []*Condition

	Table *placement.Table
	// ByID is true for a child's own ID, and false for the shard key.
	ByID   bool
	Values []Value
	// Array is true if the one value is an argument that holds the others.
	Array bool
	// items are the entries of a list in the text, one for each value. A database can do without those of others.
	items []*sqlparse.Expr
	// parts is the size of those in All or Any together.
	parts int
}

// size returns how many conditions and values it takes to work it out.
func (c *Condition) size() int {
	if c == nil {
		return 0
	}
	return 1 + c.parts + len(c.Values)
}

// conditions finds what a clause requires of the keys of some nodes, which are all in one slot.
type conditions struct {
	analysis *analysis
	scope    *scope
	nodes    nodeSet
}

// key returns a condition without values for a column that is one of those keys, or nil.
func (k conditions) key(column *sqlparse.Expr) *Condition {
	if r := k.scope.own(column); !r.sealed && r.unlessDetached == nil && k.nodes.has(r.node) {
		return &Condition{Table: r.node.table, ByID: r.byID}
	}
	return nil
}

func (k conditions) of(e *sqlparse.Expr) *Condition {
	switch {
	case e == nil:
	case e.Kind == sqlparse.And:
		var parts []*Condition
		for _, arg := range e.Args {
			if part := k.of(arg); part != nil {
				parts = append(parts, part)
			}
		}
		return all(parts)
	case e.Kind == sqlparse.Or:
		c := new(Condition)
		for _, arg := range e.Args {
			part := k.of(arg)
			if part == nil {
				return nil
			}
			c.Any, c.parts = append(c.Any, part), c.parts+part.size()
		}
		return c
	case e.Kind == sqlparse.Equal:
		if c := k.comparison(e.Args[0], e.Args[1:]); c != nil {
			return c
		}
		return k.comparison(e.Args[1], e.Args[:1])
	case e.Kind == sqlparse.In:
		return k.list(e.Args[0], e.Args[1:])
	case e.Kind == sqlparse.InQuery && !e.Negated:
		return k.comparison(e.Args[0], e.Args[1:])
	case e.Kind == sqlparse.EqualAny:
		return k.equalAny(e.Args[0], e.Args[1])
	}
	return nil
}

// all returns the condition that all of some hold, of which any may be nil.
func all(parts []*Condition) *Condition {
	parts = slices.DeleteFunc(parts, func(c *Condition) bool { return c == nil })
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	c := &Condition{All: parts}
	for _, part := range parts {
		c.parts += part.size()
	}
	return c
}

// comparison returns the condition that a column, or a row of columns, equals one of some values or rows.
func (k conditions) comparison(left *sqlparse.Expr, values []*sqlparse.Expr) *Condition {
	if left.Kind == sqlparse.Row {
		var parts []*Condition
		for i, column := range left.Args {
			if k.key(column) == nil {
				continue
			}
			cells := make([]*sqlparse.Expr, len(values))
			for n, row := range values {
				if row.Kind != sqlparse.Row || len(row.Args) != len(left.Args) {
					return nil
				}
				cells[n] = row.Args[i]
			}
			parts = append(parts, k.comparison(column, cells))
		}
		return all(parts)
	}
	c := k.key(left)
	if c == nil {
		return nil
	}
	if len(values) == 1 && values[0].Kind == sqlparse.Subquery && k.scope.own(left).locates() {
		return k.analysis.values[values[0]]
	}
	c.Values = make([]Value, len(values))
	for i, e := range values {
		c.Values[i] = k.analysis.plan.valueOf(e)
		if c.Values[i] == (Value{}) {
			return nil
		}
	}
	return c
}

func (k conditions) list(left *sqlparse.Expr, items []*sqlparse.Expr) *Condition {
	c := k.comparison(left, items)
	switch {
	case c == nil || len(items) < 2:
	case c.All != nil:
		c.All[0].items = items
	default:
		c.items = items
	}
	return c
}

func (k conditions) equalAny(left, right *sqlparse.Expr) *Condition {
	if right.Kind == sqlparse.Integer {
		right = right.Args[0]
	}
	if right.Kind == sqlparse.Array {
		return k.list(left, right.Args)
	}
	c := k.key(left)
	if c == nil {
		return nil
	}
	if right.Kind == sqlparse.Argument {
		c.Values, c.Array = []Value{k.analysis.plan.valueOf(right)}, true
		return c
	}
	a, ok := parseArray(right.Name)
	if right.Kind != sqlparse.Text || !ok {
		return nil
	}
	for i := range a.elements.Len() {
		c.Values = append(c.Values, Value{constant: a.at(i)})
	}
	return c
}

// operands yields a key's values.
func (c *Condition) operands(args []any) func(yield func(int, Operand) bool) {
	return func(yield func(int, Operand) bool) {
		if !c.Array {
			for i, v := range c.Values {
				if !yield(i, v.In(args)) {
					return
				}
			}
			return
		}
		a, ok := arrayOf(args[c.Values[0].argument])
		if !ok {
			yield(0, Operand{})
			return
		}
		for i := range a.elements.Len() {
			if !yield(i, a.at(i)) {
				return
			}
		}
	}
}

// slotsOf returns the slots of the rows whose key can equal an operand.
func (c *Condition) slotsOf(o Operand) placement.Slots {
	switch {
	case o.Null:
		return placement.Slots{}
	case !o.Known, c.isOld(o):
		return placement.EverySlot
	}
	return placement.SlotOf(o.ID)
}

// isOld reports whether an operand is a child's ID that says nothing of where its row is.
func (c *Condition) isOld(o Operand) bool { return c.ByID && o.Known && o.ID <= c.Table.Floor }

// OldIDs returns such IDs of the first table that the condition has any of, in order and each once.
func (c *Condition) OldIDs(args []any) (t *placement.Table, ids []sqltype.ID) {
	for leaf := range c.leaves {
		for _, o := range leaf.operands(args) {
			if leaf.isOld(o) && (t == nil || t == leaf.Table) {
				t, ids = leaf.Table, append(ids, o.ID)
			}
		}
	}
	slices.Sort(ids)
	return t, slices.Compact(ids)
}

// Slots returns the slots that can hold rows which meet the condition. It is false if no key says so.
func (c *Condition) Slots(args []any) (slots placement.Slots, known bool) {
	return c.SlotsGiven(args, nil, nil)
}

// SlotsGiven is Slots once the rows of some old IDs of a table have been found.
func (c *Condition) SlotsGiven(args []any, t *placement.Table, found map[sqltype.ID]placement.Slots) (slots placement.Slots, known bool) {
	switch {
	case c == nil:
		return placement.EverySlot, false
	case c.All != nil:
		slots = placement.EverySlot
		for _, part := range c.All {
			some, ok := part.SlotsGiven(args, t, found)
			slots, known = slots.And(some), known || ok
		}
		return slots, known
	case c.Any != nil:
		known = true
		for _, part := range c.Any {
			some, ok := part.SlotsGiven(args, t, found)
			slots, known = slots.Or(some), known && ok
		}
		return slots, known
	}
	for _, o := range c.operands(args) {
		if !o.Known && !o.Null {
			return placement.EverySlot, false
		}
		if c.Table == t && c.isOld(o) && found[o.ID].Len() > 0 {
			slots = slots.Or(found[o.ID])
		} else {
			slots = slots.Or(c.slotsOf(o))
		}
	}
	return slots, true
}

// Together returns the slots that all of the statement's tables need, given those of its main one. They have to be in one database.
func (p *Plan) Together(main placement.Slots, args []any) placement.Slots {
	for _, other := range p.Others {
		slots, _ := other.Slots(args)
		main = main.Or(slots)
	}
	return main
}

// leaves yields the conditions on one key each.
func (c *Condition) leaves(yield func(*Condition) bool) { c.walk(yield) }

func (c *Condition) walk(yield func(*Condition) bool) bool {
	if c == nil {
		return true
	}
	for _, parts := range [][]*Condition{c.All, c.Any} {
		for _, part := range parts {
			if !part.walk(yield) {
				return false
			}
		}
	}
	return c.Table == nil || yield(c)
}

// Unkeyed returns the refusal of a statement for which Keys.Slots has found no key.
func (p *Plan) Unkeyed(args []any) error {
	columns := p.Table.Key.Name
	if p.Table.HasID() {
		columns += " or " + p.Table.ID.Name
	}
	for c := range p.Keys.leaves {
		for _, o := range c.operands(args) {
			if o.Text {
				return p.NeedsAll("a value of " + columns + " must be a decimal ID, and the statement has other text there")
			}
		}
	}
	why := "the statement does not limit " + columns + " to some values by = or IN"
	if q, reads := p.Statement.Body.(*sqlparse.Query); reads && q.Operator != "" && p.Merge.Obstacle != "" {
		return p.CannotMerge(p.Merge.Obstacle)
	} else if p.Merge.Obstacle != "" {
		return p.unmergeable(ErrNoShardKey, why+", and it cannot visit all databases, because "+p.Merge.Obstacle)
	}
	return p.NeedsAll(why)
}
