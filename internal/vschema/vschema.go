// Package vschema writes the VSchemas and the routing rules by which Vitess places rows, and keeps constraints, as the router does.
package vschema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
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
	// Vindex is the type of Column's vindex. It is reverse_bits if empty.
	Vindex string
	// Routed is true of a Reference table for which a routing rule has the home keyspace answer. It then has no source.
	Routed bool
	// Unique has the columns of each unique index that holds across shards. Only the first of them may be NULL, or Vitess misses rows.
	Unique [][]string
	// Lookups has the lookup table for each of Unique. If it is nil, they are named TABLE_COLUMNS_lookup.
	Lookups []string
}

type keyspace struct {
	Sharded  bool              `json:"sharded"`
	Vindexes map[string]vindex `json:"vindexes,omitempty"`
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

var plainName = regexp.MustCompile(`^[A-Za-z_]\w{0,63}$`)

// IsPlain reports whether a name needs no quotes, unless it is a reserved word. Vitess puts the keyspace, the table and the columns
// of a lookup into its SQL as they are.
func IsPlain(name string) bool { return plainName.MatchString(name) }

// CanName reports whether a routing rule or a source can name a table.
func CanName(table string) bool {
	return strings.TrimSpace(table) != "" && !strings.ContainsAny(table, ".`")
}

// Marshal returns the VSchema of the sharded keyspace. The sources of reference tables, the lookup tables and the leases are in the keyspace home.
func Marshal(tables []Table, home string) ([]byte, error) {
	if len(tables) == 0 {
		return nil, errors.New("shard: a VSchema needs at least one table")
	}
	if !IsPlain(home) {
		return nil, fmt.Errorf("shard: the home keyspace cannot be called %q: use letters, digits and underscores", home)
	}
	k := keyspace{Sharded: true, Vindexes: map[string]vindex{}, Tables: map[string]table{}}
	for _, t := range tables {
		switch {
		case strings.TrimSpace(t.Name) == "" || !t.Reference && strings.TrimSpace(t.Column) == "":
			return nil, fmt.Errorf("shard: the table %q with the column %q: a VSchema needs both names", t.Name, t.Column)
		case !CanName(t.Name):
			return nil, fmt.Errorf("shard: the table %q: Vitess takes no name with a schema, a dot or a backtick", t.Name)
		case t.Reference && t.Routed:
			k.Tables[t.Name] = table{Type: "reference"}
		case t.Reference:
			k.Tables[t.Name] = table{Type: "reference", Source: home + "." + t.Name}
		default:
			if err := k.addSharded(t, home); err != nil {
				return nil, err
			}
		}
	}
	return json.MarshalIndent(k, "", "  ")
}

func (k keyspace) addSharded(t Table, home string) error {
	primary := cmp.Or(t.Vindex, "reverse_bits")
	k.Vindexes[primary] = vindex{Type: primary}
	vindexes := []columnVindex{{Column: t.Column, Name: primary}}
	for i, columns := range t.Unique {
		if slices.ContainsFunc(vindexes, func(earlier columnVindex) bool { return slices.Equal(earlier.Columns, columns) }) {
			continue
		}
		name := t.Name + "_" + strings.Join(columns, "_") + "_lookup"
		if t.Lookups != nil {
			name = t.Lookups[i]
		}
		_, taken := k.Vindexes[name]
		if taken || !IsPlain(name) || slices.ContainsFunc(columns, func(c string) bool { return !IsPlain(c) }) {
			return fmt.Errorf("shard: the unique index of %q on %q cannot have the lookup table %q: Vitess needs a name that no other has, "+
				"and only letters, digits and underscores, up to 64. Rename the table or a column", t.Name, columns, name)
		}
		k.Vindexes[name], vindexes = lookup(t.Name, home+"."+name, columns), append(vindexes, columnVindex{Columns: columns, Name: name})
	}
	k.Tables[t.Name] = table{ColumnVindexes: vindexes}
	return nil
}

func lookup(owner, table string, columns []string) vindex {
	kind := "consistent_lookup_unique"
	if len(columns) > 1 { // Vitess looks up by the first column alone. The lookup table's primary key keeps them all unique
		kind = "consistent_lookup"
	}
	return vindex{kind, map[string]string{"table": table, "from": strings.Join(columns, ","), "to": "keyspace_id", "ignore_nulls": "true"}, owner}
}

// MarshalHome returns the VSchema of the unsharded keyspace.
func MarshalHome(tables []string) ([]byte, error) {
	k := keyspace{Tables: map[string]table{}}
	for _, name := range tables {
		k.Tables[name] = table{}
	}
	return json.MarshalIndent(k, "", "  ")
}

// MarshalRules returns the routing rules by which a connection to the sharded keyspace finds some tables in the keyspace home.
func MarshalRules(tables []string, sharded, home string) ([]byte, error) {
	type rule struct {
		From string   `json:"from_table"`
		To   []string `json:"to_tables"`
	}
	var rules []rule
	for _, name := range tables {
		if !CanName(name) {
			return nil, fmt.Errorf("no routing rule can name the table %q, which has a dot or a backtick: rename it", name)
		}
		rules = append(rules, rule{sharded + "." + name, []string{home + "." + name}})
	}
	return json.MarshalIndent(map[string][]rule{"rules": rules}, "", "  ")
}
