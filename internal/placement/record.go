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
	// Filling is the state of a move's target until the move is published.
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

	// The rest is for movedFormat only.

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

// IsFilling reports whether the record is that of a target whose move has not been published.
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
	if r.Format() == FirstFormat || r.Database == r.Home {
		return nil
	}
	return fmt.Errorf("the database that was given as the home is the shard or target %s. The home is %s: the one that applications connect to, which never changes", r.NameOf(r.Database), r.NameOf(r.Home))
}

// Format returns the oldest format that can hold the record.
func (r Record) Format() int {
	if r.Names != nil {
		return MovedFormat
	}
	return FirstFormat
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
	if r.Names == nil {
		known = shard.Slots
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

// CheckMember checks a database's own record against one that names it as an owner. The two may be of different generations.
func (r Record) CheckMember(own Record, index int) error {
	switch {
	case own.ID != r.ID:
		return errors.New("it belongs to another cluster")
	case own.Database == Home:
		return errors.New("it is recorded as the home database, which is no shard")
	case own.Database != index && own.Database < len(r.Names):
		return fmt.Errorf("it is recorded as database %s", r.Names[own.Database])
	case own.Database != index, own.IsFilling() && (own.Generation != r.Generation || !slices.Equal(own.Owners, r.Owners)):
		return errors.New("it is the target of another move")
	case own.Generation <= r.Generation && own.SlotsOf(index) != r.SlotsOf(index):
		return errors.New("it was set up with another slot table")
	}
	return nil
}

// Check compares the record of a database in a list with what the list makes of it.
func (r Record) Check(want Record, number int, id string) error {
	switch {
	case slices.Max(r.Owners) != slices.Max(want.Owners):
		return fmt.Errorf("it is one of %d databases, and %d were given: gormflake reshard moves rows to another number", slices.Max(r.Owners)+1, slices.Max(want.Owners)+1)
	case !slices.Equal(r.Owners, want.Owners):
		return errors.New("it was set up with another slot table")
	case r.ID != id:
		return errors.New("it belongs to another cluster than database 0")
	case r.Database == Home && number != Home:
		return errors.New("it is recorded as the home database, which is no shard")
	case r.Database != number && number != Home || r.Database < Home || r.Database > slices.Max(r.Owners):
		return fmt.Errorf("it is recorded as database %d: list each database once, in the order that they were first given", r.Database)
	}
	return r.CheckLayout(want.Layout)
}

// CheckLayout refuses a process whose IDs have another layout.
func (r Record) CheckLayout(layout string) error {
	if r.Layout != layout {
		return fmt.Errorf("its IDs have the layout %s, and this process has %s", r.Layout, layout)
	}
	return nil
}
