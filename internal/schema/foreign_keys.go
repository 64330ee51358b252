package schema

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// A ForeignKey is a constraint between two tables. A table of another schema has that before its name.
type ForeignKey struct {
	Name          string   `json:"name"`
	Child         string   `json:"child"`
	Columns       []string `json:"-"`
	Parent        string   `json:"-"`
	ParentColumns []string `json:"-"`
	// OnDelete and OnUpdate are "CASCADE", "SET NULL", "SET DEFAULT", or something that changes no row.
	OnDelete string `json:"-"`
	OnUpdate string `json:"-"`
	// Outside is true if one of the tables is in another schema.
	Outside bool `json:"-"`
	// Definition is what it takes to add it again.
	Definition string `json:"definition"`
}

// ID is what an operator calls it.
func (k ForeignKey) ID() string { return k.Child + "." + k.Name }

// In reports whether a list has the key.
func (k ForeignKey) In(keys []ForeignKey) bool {
	return slices.ContainsFunc(keys, func(other ForeignKey) bool { return other.ID() == k.ID() })
}

// Acts reports whether a rule of a foreign key changes rows.
func Acts(rule string) bool { return rule == "CASCADE" || strings.HasPrefix(rule, "SET ") }

// Acts reports whether a change to a parent can change its children.
func (k ForeignKey) Acts() bool { return Acts(k.OnDelete) || Acts(k.OnUpdate) }

// ActsLike reports whether two keys of one table have the same effect on its rows.
func (k ForeignKey) ActsLike(other ForeignKey) bool {
	same := func(a, b string) bool { return a == b || !Acts(a) && !Acts(b) }
	return strings.EqualFold(k.Parent, other.Parent) && slices.EqualFunc(k.Columns, other.Columns, strings.EqualFold) && same(k.OnDelete, other.OnDelete) && same(k.OnUpdate, other.OnUpdate)
}

// ForeignKeys returns those of all the database's tables, and those of other schemas that refer to them. MySQL's have no Definition.
func ForeignKeys(ctx context.Context, q db.Querier, d db.Dialect) ([]ForeignKey, error) {
	return readers[d].foreignKeys(ctx, q)
}

// withPart adds a pair of columns to the last key, or starts the next one with it.
func withPart(keys []ForeignKey, key ForeignKey, column, parentColumn string) []ForeignKey {
	if len(keys) == 0 || keys[len(keys)-1].ID() != key.ID() {
		keys = append(keys, key)
	}
	last := &keys[len(keys)-1]
	last.Columns, last.ParentColumns = append(last.Columns, column), append(last.ParentColumns, parentColumn)
	return keys
}

// A QualifiedKey is a MySQL foreign key whose tables are named with their databases. A migration's journal has it in this form.
type QualifiedKey struct {
	Name          string   `json:"name"`
	Child         Name     `json:"child"`
	Columns       []string `json:"columns"`
	Parent        Name     `json:"parent"`
	ParentColumns []string `json:"parent_columns"`
}

// ID is unique among a server's foreign keys.
func (k QualifiedKey) ID() string { return k.Child.SQL() + "." + db.MySQL.Quote(k.Name) }
