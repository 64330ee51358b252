package shard

import (
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/sqltype"
)

// A Map says which database owns each slot. Databases are numbered from 0. A Map never changes, so it
// is safe for concurrent use.
type Map struct {
	owners    [Slots]int
	databases int
	shift     int
}

// Modulo returns the map id % databases. Only a power of two up to 128 divides the slots that way; for
// any other number use Deal.
func Modulo(databases int) (*Map, error) {
	if databases < 1 || databases > Slots || Slots%databases != 0 {
		return nil, fmt.Errorf("shard: id %% %d does not follow the %d slots: the number of databases must be a power of two up to %[2]d (shard.Deal takes any number)", databases, Slots)
	}
	return Deal(databases)
}

// Deal gives the slots to the databases in turn, so that no two differ by more than one slot: slot s
// goes to database s % databases.
func Deal(databases int) (*Map, error) {
	if databases < 1 || databases > Slots {
		return nil, fmt.Errorf("shard: %d databases: a map has from 1 to %d", databases, Slots)
	}
	m := &Map{databases: databases}
	for slot := range m.owners {
		m.owners[slot] = slot % databases
	}
	return m, nil
}

// NewMap returns the map in which database owners[s] owns slot s. It takes 128 owners, numbered from 0
// with no gap.
func NewMap(owners []int) (*Map, error) {
	if len(owners) != Slots {
		return nil, fmt.Errorf("shard: a slot table has %d owners, not %d", Slots, len(owners))
	}
	for slot, owner := range owners {
		if owner < 0 || owner >= Slots {
			return nil, fmt.Errorf("shard: slot %d has owner %d: databases are numbered from 0 to %d", slot, owner, Slots-1)
		}
	}
	m := &Map{owners: [Slots]int(owners), databases: slices.Max(owners) + 1}
	for database := range m.databases {
		if !slices.Contains(owners, database) {
			return nil, fmt.Errorf("shard: database %d owns no slot: number the databases with no gap", database)
		}
	}
	return m, nil
}

// ByTimestamp returns a copy of the map that takes an ID's slot from its timestamp, (id >> shift) % 128.
// The shift is the number of bits below the time: 22 for Twitter's layout and 24 for Sonyflake's.
//
// It serves IDs that were made without the mix. It is even only where traffic has no period, and it
// cannot keep children with their parents, so only a Cluster takes it and the GORM plugin does not.
func (m *Map) ByTimestamp(shift int) (*Map, error) {
	if shift < 1 || shift > 56 {
		return nil, fmt.Errorf("shard: a shift of %d bits: it must be from 1 to 56, to leave 7 bits for the slot", shift)
	}
	shifted := *m
	shifted.shift = shift
	return &shifted, nil
}

// Shift returns the shift that ByTimestamp was given, or 0.
func (m *Map) Shift() int { return m.shift }

// Database returns the number of the database that holds id.
func (m *Map) Database(id sqltype.ID) int { return m.owners[Slot(id>>m.shift)] }

// Databases returns how many databases the map has.
func (m *Map) Databases() int { return m.databases }

// Owners returns a copy of the slot table, in the form that NewMap takes.
func (m *Map) Owners() []int { return slices.Clone(m.owners[:]) }
