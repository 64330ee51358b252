package route

import (
	"math"
	"math/bits"
	"reflect"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/sqlshape"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A set holds numbers below 128: slots, or databases.
type set [2]uint64

var everySlot = set{math.MaxUint64, math.MaxUint64}

func (s set) with(n int) set {
	s[n>>6] |= 1 << (n & 63)
	return s
}

func (s set) or(other set) set  { return set{s[0] | other[0], s[1] | other[1]} }
func (s set) and(other set) set { return set{s[0] & other[0], s[1] & other[1]} }
func (s set) len() int          { return bits.OnesCount64(s[0]) + bits.OnesCount64(s[1]) }

func (s set) all(yield func(int) bool) {
	for word, left := range s {
		for ; left != 0; left &= left - 1 {
			if !yield(word<<6 | bits.TrailingZeros64(left)) {
				return
			}
		}
	}
}

func (r *Router) ownersOf(slots set) (databases set) {
	for slot := range slots.all {
		databases = databases.with(r.owners[slot])
	}
	return databases
}

// An operand is a value as routing sees it.
type operand struct {
	id          sqltype.ID
	known, null bool
}

func operandOf(value any) operand {
	switch v := value.(type) {
	case sqltype.ID:
		return operand{id: v, known: true}
	case int64:
		return operand{id: sqltype.ID(v), known: true}
	}
	v := reflect.ValueOf(value)
	id, ok := model.AsID(v)
	return operand{id: id, known: ok, null: !ok && model.IsNull(v)}
}

func (q *query) operand(v sqlshape.Value) operand {
	switch v.Kind {
	case sqlshape.Argument:
		return operandOf(q.args[v.Argument])
	case sqlshape.Literal:
		return operand{id: v.Literal, known: true}
	}
	return operand{null: v.Kind == sqlshape.Null}
}

// tableOf returns the table of which a column is the shard key or the routed ID, or nil.
func (q *query) tableOf(c sqlshape.Column) *table {
	for _, source := range q.shape.Sources {
		t := q.tables.sharded[source.Table]
		if (c.Table == "" || c.Table == source.Alias) && c.Name != "" && (c.Name == t.key || c.Name == t.id) {
			return t
		}
	}
	return nil
}

// slotsOfValue returns the slots of the rows whose column can equal a value.
func (q *query) slotsOfValue(t *table, column string, v sqlshape.Value) (slots set, known bool) {
	switch o := q.operand(v); {
	case o.null:
		return set{}, true
	case !o.known:
		return everySlot, false
	case column != t.key && o.id <= t.Floor:
		return everySlot, true
	default:
		return set{}.with(shard.Slot(o.id)), true
	}
}

// slotsOf returns the slots that can hold rows which meet a condition. It is false if no key says so.
func (q *query) slotsOf(c *sqlshape.Condition) (slots set, known bool) {
	switch {
	case c == nil:
		return everySlot, false
	case c.All != nil:
		slots = everySlot
		for _, part := range c.All {
			some, ok := q.slotsOf(part)
			slots, known = slots.and(some), known || ok
		}
		return slots, known
	case c.Any != nil:
		known = true
		for _, part := range c.Any {
			some, ok := q.slotsOf(part)
			slots, known = slots.or(some), known && ok
		}
		return slots, known
	}
	t := q.tableOf(c.Column)
	if t == nil {
		return everySlot, false
	}
	for _, v := range c.Values {
		some, ok := q.slotsOfValue(t, c.Column.Name, v)
		if !ok {
			return everySlot, false
		}
		slots = slots.or(some)
	}
	return slots, true
}
