package topology

import (
	"math"
	"math/bits"
	"slices"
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

// A Snapshot is the cluster at one moment. It never changes.
type Snapshot struct {
	// Shards are the databases that own slots, in the order in which locks are taken.
	Shards []*Database
	// Home has the tables that are not sharded. It may be one of the shards.
	Home   *Database
	Tables *Tables

	record Record // with its names
	owners [shard.Slots]*Database
	slots  map[*Database]Slots
}

// newSnapshot returns the shards of a record, with no tables yet.
func newSnapshot(r Record, shards []*Database, home *Database) *Snapshot {
	s := &Snapshot{Shards: slices.SortedFunc(slices.Values(shards), Compare), Home: home, record: r, slots: map[*Database]Slots{}}
	var paths [][]string
	for _, d := range s.Shards {
		s.slots[d], paths = r.SlotsOf(d.Index), append(paths, d.schemas)
		for slot := range s.slots[d].All {
			s.owners[slot] = d
		}
	}
	s.Tables = NewTables(paths)
	for _, schema := range home.schemas {
		s.Tables.searched[schema] = true
	}
	return s
}

// Generation counts the slot tables that the cluster has had.
func (s *Snapshot) Generation() int { return s.record.Generation }

// IsShard reports whether a database owns slots.
func (s *Snapshot) IsShard(d *Database) bool { return s.slots[d] != Slots{} }

// IsOneDatabase reports whether the home database is the only shard.
func (s *Snapshot) IsOneDatabase() bool { return s.slots[s.Home] == EverySlot }

// shard returns the shard with an index, or nil.
func (s *Snapshot) shard(index int) *Database {
	if at := slices.IndexFunc(s.Shards, func(d *Database) bool { return d.Index == index }); at >= 0 {
		return s.Shards[at]
	}
	return nil
}

// Databases returns the shards, and then the home database if it is none of them.
func (s *Snapshot) Databases() []*Database {
	if s.IsShard(s.Home) {
		return s.Shards
	}
	return append(slices.Clip(s.Shards), s.Home)
}

// Copies returns the databases that have a copy of a broadcast table.
func (s *Snapshot) Copies() []*Database {
	return slices.DeleteFunc(slices.Clone(s.Shards), func(d *Database) bool { return d == s.Home })
}

// Holders returns the databases that have a table.
func (s *Snapshot) Holders(t *Table) []*Database {
	if t.Broadcast {
		return s.Databases()
	}
	return s.Shards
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
