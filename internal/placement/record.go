package placement

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gormflake/gormflake/shard"
)

const (
	// Home is the index and the number of a home database that is no shard.
	Home = -1
	// HomeName is its name.
	HomeName = "home"
)

// The states of a database.
const (
	// Pending is the state of a new database. No row is written to a cluster until none of its databases has it.
	Pending = "pending"
	Active  = "active"
	// Filling is the state of a move's target until the mover or a process tells it of the cut-over.
	Filling = "filling"
)

// A Record is the entry that says which database this is, and which one has each slot.
type Record struct {
	ID string `json:"id"`
	// Generation counts the slot tables that the cluster has had.
	Generation int    `json:"generation"`
	State      string `json:"state"`
	// Database is its Index.
	Database int    `json:"database"`
	Layout   string `json:"layout"`
	// Owners has an Index for each slot.
	Owners []int `json:"owners"`

	// The rest is missing until the first move begins.

	// Names has the name for each Index that has ever been given out.
	Names []string `json:"names,omitempty"`
	// Home is the Index of the database that the first move was given as the home. Every later one has to be given the same.
	Home int `json:"home,omitempty"`
	// Next is set from just before a cut-over until it is published.
	Next *Move `json:"next,omitempty"`
}

// A Move takes all the slots of some databases to new ones.
type Move struct {
	// From is in the order in which they are retired. The move has happened once the last is.
	From   []int `json:"from"`
	To     []int `json:"to"`
	Owners []int `json:"owners"`
}

// SlotsOf returns the slots that a database owns.
func (r Record) SlotsOf(index int) (slots Slots) {
	for slot, owner := range r.Owners[:min(len(r.Owners), shard.Slots)] {
		if owner == index {
			slots = slots.With(slot)
		}
	}
	return slots
}

// Shards returns the databases that own slots, in ascending order.
func (r Record) Shards() []int { return slices.Compact(slices.Sorted(slices.Values(r.Owners))) }

// After returns the record as it is once a move has happened.
func (r Record) After(m *Move) Record {
	r.Generation, r.Owners, r.Next = r.Generation+1, m.Owners, nil
	return r
}

// Filling returns the record of a move's target.
func (r Record) Filling(m *Move, index int) Record {
	r = r.After(m)
	r.Database, r.State = index, Filling
	return r
}

// IsFilling reports whether the record is that of a target that has not been told of the cut-over.
func (r Record) IsFilling() bool { return r.State == Filling }

// Named returns the home database's record with its names written out. Until the first move they are the numbers, and a
// home that is the only database is HomeName.
func (r Record) Named() Record {
	if r.Names != nil {
		return r
	}
	for index := range slices.Max(r.Owners) + 1 {
		r.Names = append(r.Names, strconv.Itoa(index))
	}
	r.Home = r.Database
	if r.SlotsOf(r.Database) == EverySlot {
		r.Names[0] = HomeName
	}
	return r
}

// NameOf returns the name of a database, for a message.
func (r Record) NameOf(index int) string {
	if index == Home {
		return HomeName
	} else if index >= len(r.Names) {
		return strconv.Itoa(index)
	}
	return r.Names[index]
}

// CheckIsHome refuses the record of a shard that has been given as the home. Until a move, no record says which that is.
func (r Record) CheckIsHome() error {
	if r.Names == nil || r.Database == r.Home {
		return nil
	}
	return fmt.Errorf("the database that was given as the home is the shard or target %s. The home is %s: the one that applications connect to, which never changes", r.NameOf(r.Database), r.NameOf(r.Home))
}

// ErrNoRecord says that a database has no cluster entry.
var ErrNoRecord = errors.New("it has no placement record")

// Record returns the cluster entry, once it is known to be whole.
func (e Entries) Record() (Record, error) {
	if e[ClusterEntry] == "" {
		return Record{}, ErrNoRecord
	}
	r, err := Decode[Record](e[ClusterEntry])
	if err != nil {
		return r, err
	}
	known := len(r.Names)
	if r.Names == nil && len(r.Owners) > 0 {
		known = min(slices.Max(r.Owners)+1, shard.Slots)
	}
	unknown := func(index int) bool { return index < 0 || index >= known }
	damaged := func(owners []int) bool { return len(owners) != shard.Slots || slices.ContainsFunc(owners, unknown) }
	switch {
	case r.State != Pending && r.State != Active && r.State != Filling, r.Names == nil && r.Generation != 1:
		return r, fmt.Errorf("it is %s in generation %d, which this release cannot route: upgrade gormflake", r.State, r.Generation)
	case damaged(r.Owners), r.Database != Home && unknown(r.Database), r.Next != nil && (damaged(r.Next.Owners) || len(r.Next.From) == 0):
		return r, errors.New("its slot table is damaged")
	}
	return r, nil
}
