package placement

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The record has one row for each of its entries. These are their names, or how those begin.
const (
	// TableName is the table that holds the record.
	TableName = "gormflake_placement"

	// ClusterEntry holds a Record, and StoreEntry the identity of the lease store.
	ClusterEntry = "cluster"
	StoreEntry   = "lease_store"
	// ChangePrefix is for DDL that is on its way through the shards.
	ChangePrefix = "change:"

	tablePrefix     = "table:"
	broadcastPrefix = "broadcast:"
	uniquePrefix    = "unique:"

	// Format is that of every entry but one: see FormatOf. An entry of format 1 has the same body, and is never about a move.
	Format = 2
)

// Entries are the bodies of a database's entries, by name.
type Entries map[string]string

// Encode returns the body of an entry.
func Encode[T Record | Table | Unique | UniqueRules | Effect | Vitess](entry T) string {
	body, _ := json.Marshal(entry) // plain structs cannot fail
	return string(body)
}

// Decode reads the body of an entry.
func Decode[T Record | Table | Unique | UniqueRules | Effect | Vitess | []DroppedKey](body string) (entry T, err error) {
	if err = json.Unmarshal([]byte(body), &entry); err != nil {
		err = fmt.Errorf("its placement record is damaged: %w", err)
	}
	return entry, err
}

// TableEntry returns the name of a sharded table's entry.
func TableEntry(name string) string { return tablePrefix + strings.ToLower(name) }

// decodeAll reads the entries of one kind, in the order of their names.
func decodeAll[T Table | Unique](e Entries, prefix string) (all []T, err error) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if strings.HasPrefix(name, prefix) {
			entry, err := Decode[T](e[name])
			if err != nil {
				return nil, err
			}
			all = append(all, entry)
		}
	}
	return all, nil
}

// Tables returns the sharded tables.
func (e Entries) Tables() ([]Table, error) { return decodeAll[Table](e, tablePrefix) }

// MergeTables returns the tables that any of the records lists, each with the highest floor that one gives it.
func MergeTables(records []Entries) ([]Table, error) {
	merged := map[string]Table{}
	for _, record := range records {
		listed, err := record.Tables()
		if err != nil {
			return nil, err
		}
		for _, t := range listed {
			name := TableEntry(t.Name)
			t.Floor, t.Strays = max(t.Floor, merged[name].Floor), t.Strays || merged[name].Strays
			merged[name] = t
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b Table) int { return strings.Compare(a.Name, b.Name) }), nil
}

// All returns the tables of every kind, for databases that look for a bare name in these schemas.
func (e Entries) All(paths [][]string) (*Tables, error) {
	listed, err := e.Tables()
	if err != nil {
		return nil, err
	}
	tables := NewTables(paths, listed...)
	return tables, tables.Load(e)
}

// Constraints returns the broadcast tables and the unique indexes, by their tables' entries, that a home database has on record.
func (e Entries) Constraints() (broadcast []Table, unique map[string][]*Unique, err error) {
	if broadcast, err = decodeAll[Table](e, broadcastPrefix); err != nil {
		return nil, nil, err
	}
	indexes, err := decodeAll[Unique](e, uniquePrefix) // in the order in which their claims are taken
	unique = map[string][]*Unique{}
	for _, u := range indexes {
		unique[TableEntry(u.Table)] = append(unique[TableEntry(u.Table)], &u)
	}
	return broadcast, unique, err
}

// Settled reports whether the database belongs to a cluster for good.
func (e Entries) Settled() bool {
	record, err := Decode[Record](e[ClusterEntry])
	return e[ClusterEntry] != "" && (err != nil || record.State != Pending)
}

// An Effect is what a change has done to a definition, as hashes of its lines. It is the body of the change's entry,
// and is empty for as long as the outcome is not known.
type Effect struct {
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// Empty reports whether there is nothing to see.
func (e Effect) Empty() bool { return len(e.Added)+len(e.Removed) == 0 }
