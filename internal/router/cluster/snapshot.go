package cluster

import (
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Snapshot is the cluster at one moment. It never changes.
type Snapshot struct {
	// Shards are the databases that own slots, in the order in which locks are taken.
	Shards []*Database
	// Home has the tables that are not sharded. It may be one of the shards.
	Home   *Database
	Tables *placement.Tables

	record  placement.Record // with its names
	version int64
	owners  [shard.Slots]*Database
	slots   map[*Database]placement.Slots
}

// newSnapshot returns the shards of a record, with no tables yet.
func newSnapshot(r placement.Record, shards []*Database, home *Database) *Snapshot {
	s := &Snapshot{Shards: slices.SortedFunc(slices.Values(shards), Compare), Home: home, record: r, slots: map[*Database]placement.Slots{}}
	var paths [][]string
	for _, d := range s.Shards {
		if s.slots[d] = r.SlotsOf(d.Index); !d.unchecked {
			paths = append(paths, d.schemas)
		}
		for slot := range s.slots[d].All {
			s.owners[slot] = d
		}
	}
	s.Tables = placement.NewTables(paths)
	s.Tables.SetShards(len(shards))
	s.Tables.AddSearched(home.schemas)
	return s
}

// with returns a snapshot with other shards, and what was known of the tables, and what the new shards have recorded of them.
func (s *Snapshot) with(r placement.Record, shards []*Database, known *placement.Tables, recorded []placement.Table) *Snapshot {
	next := newSnapshot(r, shards, s.Home)
	next.Tables.Inherit(known, recorded)
	next.version = s.version
	return next
}

// Generation counts the slot tables that the cluster has had.
func (s *Snapshot) Generation() int { return s.record.Generation }

// ID returns the cluster's, which no move changes.
func (s *Snapshot) ID() string { return s.record.ID }

// HasRetired reports whether an index is that of a database which has left the cluster. A move's targets always get higher ones
// than any shard has.
func (s *Snapshot) HasRetired(index int) bool {
	return index != s.Home.Index && s.shard(index) == nil && index >= 0 && index < slices.Max(s.record.Owners)
}

// IsShard reports whether a database owns slots.
func (s *Snapshot) IsShard(d *Database) bool { return s.slots[d] != placement.Slots{} }

// IsOneDatabase reports whether the home database is the only shard.
func (s *Snapshot) IsOneDatabase() bool { return s.slots[s.Home] == placement.EverySlot }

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

// Checked returns the shards that are no stand-ins.
func (s *Snapshot) Checked() []*Database {
	return slices.DeleteFunc(slices.Clone(s.Shards), (*Database).IsUnchecked)
}

// otherShard returns one that is checked and is not the home database, or nil.
func (s *Snapshot) otherShard() *Database {
	if at := slices.IndexFunc(s.Shards, func(d *Database) bool { return d != s.Home && !d.unchecked }); at >= 0 {
		return s.Shards[at]
	}
	return nil
}

// Copies returns the databases that have a copy of a broadcast table.
func (s *Snapshot) Copies() []*Database {
	return slices.DeleteFunc(slices.Clone(s.Shards), func(d *Database) bool { return d == s.Home })
}

// Holders returns the databases that have a table.
func (s *Snapshot) Holders(t *placement.Table) []*Database {
	if t.Broadcast {
		return s.Databases()
	}
	return s.Shards
}

// Owner returns the database that holds an ID.
func (s *Snapshot) Owner(id sqltype.ID) *Database { return s.owners[shard.Slot(id)] }

// SlotsOf returns the slots that a database owns.
func (s *Snapshot) SlotsOf(d *Database) placement.Slots { return s.slots[d] }

// SoleOwner returns the one database that has all of these slots, or nil. For no slot at all, any shard will do.
func (s *Snapshot) SoleOwner(slots placement.Slots) *Database {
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
func (s *Snapshot) Owners(slots placement.Slots) []*Database {
	return slices.DeleteFunc(slices.Clone(s.Shards), func(d *Database) bool { return s.slots[d].And(slots) == placement.Slots{} })
}
