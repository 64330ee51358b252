package placement

import (
	"slices"
	"strconv"
	"strings"
)

const (
	// VersionEntry rises with every change of the tables and the unique indexes. It is missing until the first.
	VersionEntry = "version"
	// JoinedEntry is in the home database once another process than the one that has set the cluster up has started on it.
	JoinedEntry = "joined"
)

// Version returns 0 for a record that has none.
func (e Entries) Version() int64 {
	version, _ := strconv.ParseInt(e[VersionEntry], 10, 64) // the next change replaces one that is damaged
	return version
}

// ChangesTo returns what gives a record the version, the broadcast tables, the unique indexes and the handover of a newer one.
// An entry to delete is "".
func (e Entries) ChangesTo(newer Entries) Entries {
	changes := Entries{}
	for _, record := range []Entries{e, newer} {
		for name := range record {
			if e[name] != newer[name] && (name == VersionEntry || name == VitessEntry || strings.HasPrefix(name, broadcastPrefix) || strings.HasPrefix(name, uniquePrefix)) {
				changes[name] = newer[name]
			}
		}
	}
	return changes
}

// isNews reports whether a sharded table's entry says more than is known.
func (ts *Tables) isNews(t Table) bool {
	known, _ := ts.Named(t.Name)
	return known == nil || known.Pending || !known.isPlacedLike(&t) || t.Strays && !known.Covers(t.Floor)
}

func (t *Table) isPlacedLike(other *Table) bool {
	return t.Broadcast == other.Broadcast && strings.EqualFold(t.Key.Name, other.Key.Name) && strings.EqualFold(t.ID.Name, other.ID.Name)
}

// HasTablesOf reports whether LoadTables would change nothing.
func (ts *Tables) HasTablesOf(record Entries) bool {
	listed, err := record.Tables()
	return err == nil && !slices.ContainsFunc(listed, ts.isNews)
}

// LoadTables takes over the sharded tables of a record. It lowers no floor.
func (ts *Tables) LoadTables(record Entries) error {
	listed, err := record.Tables()
	for _, t := range listed {
		if ts.isNews(t) {
			if known, _ := ts.Named(t.Name); known != nil && !known.Pending && known.isPlacedLike(&t) {
				t.Floor = max(t.Floor, known.Floor)
			}
			ts.Put(t)
		}
	}
	return err
}

// Outdates reports whether a write of a table that went by older tables may have gone wrong by these.
func (ts *Tables) Outdates(older *Tables, name string) bool {
	now, _ := ts.Named(name)
	then, _ := older.Named(name)
	if now == nil || then == nil {
		return now != nil && !now.Pending
	}
	isNew := func(u *Unique) bool {
		return !slices.ContainsFunc(older.Unique(then), func(old *Unique) bool { return old.Claims == u.Claims })
	}
	return !now.isPlacedLike(then) || now.Strays && now.Floor > then.Floor || slices.ContainsFunc(ts.Unique(now), isNew)
}
