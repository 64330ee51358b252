package placement

import (
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// Slots is a set of slots.
type Slots [2]uint64

// EverySlot has all 128.
var EverySlot = Slots{math.MaxUint64, math.MaxUint64}

// SlotOf returns the set that has only an ID's slot.
func SlotOf(id sqltype.ID) Slots { return Slots{}.With(shard.Slot(id)) }

// With returns the set with one more slot.
func (s Slots) With(slot int) Slots {
	s[slot>>6] |= 1 << (slot & 63)
	return s
}

// Len returns how many slots there are.
func (s Slots) Len() int { return bits.OnesCount64(s[0]) + bits.OnesCount64(s[1]) }

// Or returns the union of two sets.
func (s Slots) Or(other Slots) Slots { return Slots{s[0] | other[0], s[1] | other[1]} }

// And returns what two sets have in common.
func (s Slots) And(other Slots) Slots { return Slots{s[0] & other[0], s[1] & other[1]} }

// All yields the slots in order.
func (s Slots) All(yield func(int) bool) {
	for word, left := range s {
		for ; left != 0; left &= left - 1 {
			if !yield(word<<6 | bits.TrailingZeros64(left)) {
				return
			}
		}
	}
}

// Without returns the slots that the other set lacks.
func (s Slots) Without(other Slots) Slots { return Slots{s[0] &^ other[0], s[1] &^ other[1]} }

// Lowest returns the first slot, or -1.
func (s Slots) Lowest() int {
	for slot := range s.All {
		return slot
	}
	return -1
}

// Has reports whether a slot is in the set.
func (s Slots) Has(slot int) bool { return s[slot>>6]&(1<<(slot&63)) != 0 }

// List returns the slots as SQL has them after IN.
func (s Slots) List() string {
	list := []string{"-1"}
	for slot := range s.All {
		list = append(list, strconv.Itoa(slot))
	}
	return "(" + strings.Join(list, ",") + ")"
}
