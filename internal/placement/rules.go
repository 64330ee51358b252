package placement

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// UniqueRules are what programs have declared about a table's columns, and its entry in the home database's record. They decide
// which of its unique indexes need claims. The first of the fields that names a column of an index counts.
type UniqueRules struct {
	// Required are the columns whose indexes have to exist, and to hold across databases.
	Required []string `json:"required,omitempty"`
	// PerShard names the columns, or the indexes, for which that has been given up.
	PerShard []string `json:"per_shard,omitempty"`
	// Generated are the columns whose values come from a generator, and so never repeat.
	Generated []string `json:"generated,omitempty"`
	// Chosen has a sole primary key whose values the application chooses. Any other of 64 bits is taken for a generated one.
	Chosen []string `json:"chosen,omitempty"`
}

// RulesEntry returns the name of the entry that has a table's rules.
func RulesEntry(table string) string { return "unique_rules:" + strings.ToLower(table) }

// Rules returns those of a table.
func (e Entries) Rules(table string) (UniqueRules, error) {
	if e[RulesEntry(table)] == "" {
		return UniqueRules{}, nil
	}
	return Decode[UniqueRules](e[RulesEntry(table)])
}

// With adds a later declaration. What that does not mention stays.
func (r UniqueRules) With(later UniqueRules) UniqueRules {
	merge := func(old, added, removed []string) (names []string) {
		for _, name := range slices.Concat(old, added) {
			if !schema.HasName(names, name) && (schema.HasName(added, name) || !schema.HasName(removed, name)) {
				names = append(names, name)
			}
		}
		return names
	}
	return UniqueRules{
		merge(r.Required, later.Required, later.PerShard), merge(r.PerShard, later.PerShard, later.Required),
		merge(r.Generated, later.Generated, nil), merge(r.Chosen, later.Chosen, nil),
	}
}

// Includes reports whether a declaration would change nothing.
func (r UniqueRules) Includes(later UniqueRules) bool { return Encode(r.With(later)) == Encode(r) }

func shareName(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return schema.HasName(b, name) })
}

// GivesUp reports whether an index is meant to hold within each database only.
func (r UniqueRules) GivesUp(index schema.Index) bool {
	return !shareName(r.Required, index.Uses()) && shareName(r.PerShard, append(index.Uses(), index.Name))
}

// NeedsClaims reports whether an index of a table has to hold across databases, and does not do so by itself.
func (r UniqueRules) NeedsClaims(d db.Dialect, t *Table, found schema.Table, index schema.Index) bool {
	switch {
	case !index.Unique || t.Broadcast || t.Confines(index.Columns):
		return false
	case shareName(r.Required, index.Uses()):
		return true
	case r.GivesUp(index) || shareName(r.Generated, index.Columns):
		return false
	}
	return !slices.ContainsFunc(found.Indexes, func(key schema.Index) bool {
		c := found.Column(key.Columns[0])
		return key.Primary && len(key.Columns) == 1 && c != nil && (c.Kind() == "bigint" || d == db.SQLite && c.IsInteger()) &&
			schema.HasName(index.Columns, c.Name) && !schema.HasName(r.Chosen, c.Name)
	})
}

// A Review is what this process knows of a table's unique indexes, beyond the record of those that have claims.
type Review struct {
	// Declared are its own rules, and Stored those that it last saw on record.
	Declared, Stored UniqueRules
	// Met is true if the record had all that the rules and the table's indexes call for.
	Met bool
	// Local are the indexes that need claims once there are several shards. They name no table of claims.
	Local []*Unique
}
