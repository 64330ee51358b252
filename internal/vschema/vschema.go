// Package vschema writes the VSchema by which Vitess places rows, and keeps constraints, as the router does.
package vschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Home is the usual name of the unsharded keyspace, which takes the home database's part.
const Home = "home"

// A Table is one of the sharded keyspace's.
type Table struct {
	Name string
	// Column is the one to shard by. A Reference table has none.
	Column    string
	Reference bool
	// Unique has the columns of each unique index that holds across shards.
	Unique [][]string
}

type keyspace struct {
	Sharded  bool              `json:"sharded"`
	Vindexes map[string]vindex `json:"vindexes"`
	Tables   map[string]table  `json:"tables"`
}

type vindex struct {
	Type   string            `json:"type"`
	Params map[string]string `json:"params,omitempty"`
	Owner  string            `json:"owner,omitempty"`
}

type table struct {
	Type           string         `json:"type,omitempty"`
	Source         string         `json:"source,omitempty"`
	ColumnVindexes []columnVindex `json:"column_vindexes,omitempty"`
}

type columnVindex struct {
	Column  string   `json:"column,omitempty"`
	Columns []string `json:"columns,omitempty"`
	Name    string   `json:"name"`
}

// Marshal returns the VSchema of some tables. The sources of reference tables, and the lookup tables, are in the keyspace home.
func Marshal(tables []Table, home string) ([]byte, error) {
	if len(tables) == 0 {
		return nil, errors.New("shard: a VSchema needs at least one table")
	}
	k := keyspace{
		Sharded:  true,
		Vindexes: map[string]vindex{"reverse_bits": {Type: "reverse_bits"}, "xxhash": {Type: "xxhash"}},
		// The lease table has a node -1, and reverse_bits takes no negative number.
		Tables: map[string]table{"gormflake_nodes": {ColumnVindexes: []columnVindex{{Column: "node", Name: "xxhash"}}}},
	}
	for _, t := range tables {
		if t.Reference {
			k.Tables[t.Name] = table{Type: "reference", Source: home + "." + t.Name}
			continue
		}
		if strings.TrimSpace(t.Name) == "" || strings.TrimSpace(t.Column) == "" {
			return nil, fmt.Errorf("shard: the table %q with the column %q: a VSchema needs both names", t.Name, t.Column)
		}
		vindexes := []columnVindex{{Column: t.Column, Name: "reverse_bits"}}
		for _, columns := range t.Unique {
			name := t.Name + "_" + strings.Join(columns, "_") + "_lookup"
			if _, taken := k.Vindexes[name]; !taken {
				k.Vindexes[name], vindexes = lookup(t.Name, home+"."+name, columns), append(vindexes, columnVindex{Columns: columns, Name: name})
			}
		}
		k.Tables[t.Name] = table{ColumnVindexes: vindexes}
	}
	return json.MarshalIndent(k, "", "  ")
}

func lookup(owner, table string, columns []string) vindex {
	kind := "consistent_lookup_unique"
	if len(columns) > 1 { // Vitess looks up by the first column alone. The lookup table's primary key keeps them all unique
		kind = "consistent_lookup"
	}
	return vindex{kind, map[string]string{"table": table, "from": strings.Join(columns, ","), "to": "keyspace_id", "ignore_nulls": "true"}, owner}
}
