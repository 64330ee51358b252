// Package schema reads a MySQL or MariaDB server's tables for a migration, a whole database at a time.
package schema

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/mysql/sqltext"
)

// Row returns the last row of a query, or nil.
func Row(ctx context.Context, q db.Querier, query string, args ...any) (last []string, err error) {
	err = db.EachText(ctx, q, func(row []string) { last = row }, query, args...)
	return last, err
}

// A Name is a table's name.
type Name struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// SQL returns the name quoted.
func (n Name) SQL() string { return sqltext.Quote(n.Schema) + "." + sqltext.Quote(n.Table) }

// A Table is a base table.
type Table struct {
	Name
	InnoDB   bool
	Merge    bool // of the MERGE engine, which has no rows of its own
	Columns  []*Column
	Counter  *Column // the one with AUTO_INCREMENT, or nil
	Indexes  []*Index
	Triggers []Trigger
	// Definition is nil until ReadDefinition.
	Definition *sqltext.Definition
}

// Column returns a column by name, or nil.
func (t *Table) Column(name string) *Column {
	if t != nil {
		for _, c := range t.Columns {
			if strings.EqualFold(c.Name, name) {
				return c
			}
		}
	}
	return nil
}

// Trigger returns one of the table's triggers by name, or nil.
func (t *Table) Trigger(name string) *Trigger {
	for i := range t.Triggers {
		if t.Triggers[i].Name == name {
			return &t.Triggers[i]
		}
	}
	return nil
}

// HasTrigger reports whether the table has a trigger of this name.
func (t *Table) HasTrigger(name string) bool { return t.Trigger(name) != nil }

// PrimaryKey returns the table's primary key, or nil.
func (t *Table) PrimaryKey() *Index {
	for _, index := range t.Indexes {
		if index.Name == "PRIMARY" {
			return index
		}
	}
	return nil
}

// An Index is a B-tree index.
type Index struct {
	Name    string
	Unique  bool
	Columns []*Column // nil for an expression
	Prefix  []int     // 0 for the whole column
}

// A Trigger is a trigger's name and body.
type Trigger struct{ Name, Body string }

// A ForeignKey is a constraint.
type ForeignKey struct {
	Name          string   `json:"name"`
	Child         Name     `json:"child"`
	Columns       []string `json:"columns"`
	Parent        Name     `json:"parent"`
	ParentColumns []string `json:"parent_columns"`
}

// ID is unique among a server's foreign keys.
func (k ForeignKey) ID() string { return k.Child.SQL() + "." + sqltext.Quote(k.Name) }

// A Catalog is what has been read of a server. It holds no connection: only Load reads more.
type Catalog struct {
	tables     map[Name]*Table
	loaded     map[string][]*Table
	foldsNames bool
	// ForeignKeys are those of every database that the account can see.
	ForeignKeys []ForeignKey
}

// Read starts a catalog. With foldsNames it ignores the case of the names of tables and databases, as a server
// with lower_case_table_names does.
func Read(ctx context.Context, conn db.Querier, foldsNames bool) (*Catalog, error) {
	c := &Catalog{tables: map[Name]*Table{}, loaded: map[string][]*Table{}, foldsNames: foldsNames}
	err := db.EachText(ctx, conn, func(row []string) {
		k := ForeignKey{Child: Name{row[0], row[1]}, Name: row[2], Parent: Name{row[4], row[5]}}
		if last := len(c.ForeignKeys) - 1; last < 0 || c.ForeignKeys[last].ID() != k.ID() {
			c.ForeignKeys = append(c.ForeignKeys, k)
		}
		last := &c.ForeignKeys[len(c.ForeignKeys)-1]
		last.Columns, last.ParentColumns = append(last.Columns, row[3]), append(last.ParentColumns, row[6])
	}, `SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL
		ORDER BY CAST(table_schema AS BINARY), CAST(table_name AS BINARY), constraint_name, ordinal_position`)
	if err != nil {
		return nil, fmt.Errorf("reading the foreign keys: %w", err)
	}
	return c, nil
}

// Table returns a table of a database that has been loaded, or nil if the account sees none of that name.
func (c *Catalog) Table(name Name) *Table {
	return c.tables[Name{c.fold(name.Schema), c.fold(name.Table)}]
}

// Tables returns the tables of a database that has been loaded, sorted by name.
func (c *Catalog) Tables(database string) []*Table { return c.loaded[c.fold(database)] }

func (c *Catalog) fold(name string) string {
	if c.foldsNames {
		return strings.ToLower(name)
	}
	return name
}

// Find is Table for a name whose case has been lost.
func (c *Catalog) Find(name Name) *Table {
	if t := c.Table(name); t != nil {
		return t
	}
	for _, database := range slices.Sorted(maps.Keys(c.loaded)) {
		for _, t := range c.loaded[database] {
			if strings.EqualFold(t.Table, name.Table) && strings.EqualFold(database, name.Schema) {
				return t
			}
		}
	}
	return nil
}

// Load reads a database's tables, unless it has done so already.
func (c *Catalog) Load(ctx context.Context, conn db.Querier, database string) error {
	if _, ok := c.loaded[c.fold(database)]; ok {
		return nil
	}
	var tables []*Table
	table := func(name string) *Table { return c.Table(Name{database, name}) }
	for _, read := range []struct {
		query string
		add   func(row []string)
	}{
		{"SELECT table_schema, table_name, engine FROM information_schema.tables WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY table_name", func(row []string) {
			t := &Table{Name: Name{row[0], row[1]}, InnoDB: row[2] == "InnoDB", Merge: strings.EqualFold(row[2], "MRG_MyISAM")}
			tables = append(tables, t)
			c.tables[Name{c.fold(t.Schema), c.fold(t.Table)}] = t
		}},
		{`SELECT table_name, column_name, column_type, extra, generation_expression, character_maximum_length, character_octet_length, is_nullable
			FROM information_schema.columns WHERE table_schema = ? ORDER BY ordinal_position`, func(row []string) { table(row[0]).addColumn(row[1:]) }},
		{`SELECT table_name, index_name, non_unique, column_name, sub_part FROM information_schema.statistics
			WHERE table_schema = ? AND index_type = 'BTREE' ORDER BY seq_in_index`, func(row []string) { table(row[0]).addIndexPart(row[1:]) }},
		{`SELECT event_object_table, trigger_name, action_statement FROM information_schema.triggers
			WHERE event_object_schema = ? ORDER BY action_order`, func(row []string) {
			if t := table(row[0]); t != nil {
				t.Triggers = append(t.Triggers, Trigger{row[1], row[2]})
			}
		}},
	} {
		if err := db.EachText(ctx, conn, read.add, read.query, database); err != nil {
			return fmt.Errorf("reading the tables of %s: %w", database, err)
		}
	}
	c.loaded[c.fold(database)] = tables
	return nil
}

func (t *Table) addColumn(row []string) {
	if t == nil { // a view
		return
	}
	extra := strings.ToLower(row[2])
	c := &Column{
		Table: t, Name: row[0], Type: strings.ToLower(row[1]), Expression: row[3], Nullable: row[6] == "YES",
		Virtual: strings.Contains(extra, "virtual"), Invisible: strings.Contains(extra, "invisible"),
	}
	c.length, _ = strconv.Atoi(row[4])
	c.octets, _ = strconv.Atoi(row[5])
	t.Columns = append(t.Columns, c)
	// MySQL's generated invisible key belongs to the server.
	if strings.Contains(extra, "auto_increment") && (c.Name != "my_row_id" || !c.Invisible) {
		t.Counter = c
	}
}

func (t *Table) addIndexPart(row []string) {
	if t == nil {
		return
	}
	at := slices.IndexFunc(t.Indexes, func(index *Index) bool { return index.Name == row[0] })
	if at < 0 {
		at, t.Indexes = len(t.Indexes), append(t.Indexes, &Index{Name: row[0], Unique: row[1] == "0"})
	}
	prefix, _ := strconv.Atoi(row[3])
	index := t.Indexes[at]
	index.Columns, index.Prefix = append(index.Columns, t.Column(row[2])), append(index.Prefix, prefix)
}

// ReadDefinition sets the table's Definition, unless it has one.
func (t *Table) ReadDefinition(ctx context.Context, conn db.Querier) (err error) {
	if t.Definition == nil {
		t.Definition, err = ShowCreate(ctx, conn, t.Name)
	}
	return err
}

// ShowCreate reads a table's definition anew.
func ShowCreate(ctx context.Context, conn db.Querier, name Name) (*sqltext.Definition, error) {
	row, err := Row(ctx, conn, "SHOW CREATE TABLE "+name.SQL())
	if err != nil {
		return nil, fmt.Errorf("reading the definition of %s: %w", name.SQL(), err)
	}
	return sqltext.ParseDefinition(row[1]), nil
}
