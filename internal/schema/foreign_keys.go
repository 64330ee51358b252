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
	switch d {
	case db.MySQL:
		return mysqlForeignKeys(ctx, q)
	case db.Postgres:
		return postgresForeignKeys(ctx, q)
	}
	return sqliteForeignKeys(ctx, q)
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

func mysqlForeignKeys(ctx context.Context, q db.Querier) (keys []ForeignKey, err error) {
	parts, err := db.Texts(ctx, q, `SELECT constraint_name, IF(table_schema = DATABASE(), table_name, CONCAT(table_schema, '.', table_name)),
			IF(referenced_table_schema = DATABASE(), referenced_table_name, CONCAT(referenced_table_schema, '.', referenced_table_name)),
			table_schema <> referenced_table_schema, column_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL AND DATABASE() IN (table_schema, referenced_table_schema)
		ORDER BY table_schema, table_name, constraint_name, ordinal_position`+db.NoLimit)
	if err != nil {
		return nil, err
	}
	for _, row := range parts {
		keys = withPart(keys, ForeignKey{Name: row[0], Child: row[1], Parent: row[2], Outside: row[3] == "1"}, row[4], row[5])
	}
	rules, err := db.Texts(ctx, q, "SELECT table_name, constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"+db.NoLimit)
	for _, row := range rules {
		if at := slices.IndexFunc(keys, func(k ForeignKey) bool { return k.Child == row[0] && k.Name == row[1] }); at >= 0 {
			keys[at].OnDelete, keys[at].OnUpdate = row[2], row[3]
		}
	}
	return keys, err
}

func postgresForeignKeys(ctx context.Context, q db.Querier) (keys []ForeignKey, err error) {
	const here = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
	name := func(c string) string {
		return "CASE WHEN " + c + ".relnamespace = " + here + " THEN " + c + ".relname::text ELSE " + c + ".relnamespace::regnamespace || '.' || " + c + ".relname END"
	}
	parts, err := db.Texts(ctx, q, `SELECT conname, `+name("c")+`, `+name("p")+`, confdeltype::text, confupdtype::text, c.relnamespace <> p.relnamespace, pg_get_constraintdef(k.oid), ca.attname, pa.attname
		FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid JOIN pg_class p ON p.oid = confrelid CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY part(own, other, position)
		JOIN pg_attribute ca ON ca.attrelid = c.oid AND ca.attnum = own JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = other
		WHERE contype = 'f' AND conparentid = 0 AND `+here+` IN (c.relnamespace, p.relnamespace) ORDER BY 2, 1, position`)
	rules := map[string]string{"c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
	for _, row := range parts {
		key := ForeignKey{Name: row[0], Child: row[1], Parent: row[2], OnDelete: rules[row[3]], OnUpdate: rules[row[4]], Outside: row[5] == "true", Definition: row[6]}
		keys = withPart(keys, key, row[7], row[8])
	}
	return keys, err
}
