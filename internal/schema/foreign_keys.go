package schema

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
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

// Exists reports whether the child has the key now, on MySQL or PostgreSQL.
func (k ForeignKey) Exists(ctx context.Context, q db.Querier, d db.Dialect) (bool, error) {
	if d == db.MySQL {
		definition, err := Handle{Conn: q, Quoted: d.Quote(k.Child)}.ShowCreate(ctx)
		return err == nil && definition.Constraint(k.Name) != nil, err
	}
	row, err := db.LastRow(ctx, q, "SELECT 1 FROM pg_constraint WHERE conrelid = to_regclass($1) AND conname = $2", d.Quote(k.Child), k.Name)
	return row != nil, err
}

// ParentsFirst returns some tables, each after those that it refers to, directly or through others.
func ParentsFirst[Table comparable](tables []Table, parents map[Table][]Table) (ordered []Table) {
	seen := map[Table]bool{}
	var visit func(Table)
	visit = func(table Table) {
		if seen[table] {
			return
		}
		seen[table] = true
		for _, parent := range parents[table] {
			visit(parent)
		}
		if slices.Contains(tables, table) {
			ordered = append(ordered, table)
		}
	}
	for _, table := range tables {
		visit(table)
	}
	return ordered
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

// Rules returns what follows ON DELETE and ON UPDATE in the definition of a MySQL key, or "" where it does not say.
func Rules(definition sqlparse.Run) (onDelete, onUpdate string) {
	rule := func(event string) string {
		at := definition.Index(event)
		if at < 0 {
			return ""
		}
		words := definition.At(at + 1).Value
		if words == "set" || words == "no" {
			words += " " + definition.At(at+2).Value
		}
		return strings.ToUpper(words)
	}
	return rule("delete"), rule("update")
}
