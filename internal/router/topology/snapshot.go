package topology

import (
	"math"
	"math/bits"
	"slices"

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

// A Snapshot is the cluster at one moment. It never changes.
type Snapshot struct {
	// Shards are the databases that own slots, in the order in which locks are taken.
	Shards []*Database
	// Home has the tables that are not sharded. It may be one of the shards.
	Home   *Database
	Tables *Tables

	owners [shard.Slots]*Database
	slots  map[*Database]Slots
}

func newSnapshot(shards []*Database, home *Database, owners []int) *Snapshot {
	s := &Snapshot{Shards: shards, Home: home, slots: map[*Database]Slots{}}
	for slot, number := range owners {
		d := shards[number]
		s.owners[slot], s.slots[d] = d, s.slots[d].With(slot)
	}
	return s
}

// Databases returns the shards, and then the home database if it is none of them.
func (s *Snapshot) Databases() []*Database {
	if s.Home.Number != Home {
		return s.Shards
	}
	return append(slices.Clip(s.Shards), s.Home)
}

// Owner returns the database that holds an ID.
func (s *Snapshot) Owner(id sqltype.ID) *Database { return s.owners[shard.Slot(id)] }

// SlotsOf returns the slots that a database owns.
func (s *Snapshot) SlotsOf(d *Database) Slots { return s.slots[d] }

// SoleOwner returns the one database that has all of these slots, or nil. For no slot at all, any shard will do.
func (s *Snapshot) SoleOwner(slots Slots) *Database {
	var sole *Database
	for slot := range slots.All {
		if sole != nil && sole != s.owners[slot] {
			return nil
		}
		sole = s.owners[slot]
	}
	if sole == nil {
		return s.Shards[0]
	}
	return sole
}

// Owners returns the databases that have any of these slots, in the order of Shards.
func (s *Snapshot) Owners(slots Slots) []*Database {
	return slices.DeleteFunc(slices.Clone(s.Shards), func(d *Database) bool { return s.slots[d].And(slots) == Slots{} })
}
