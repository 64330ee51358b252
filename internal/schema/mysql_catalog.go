package schema

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// A Catalog is what has been read of a MySQL server, a whole database at a time. It holds no connection: only Load reads more.
type Catalog struct {
	tables     map[Name]*Table
	loaded     map[string][]*Table
	foldsNames bool
	// ForeignKeys are those of every database that the account can see.
	ForeignKeys []QualifiedKey
}

// ReadCatalog starts a catalog. With foldsNames it ignores the case of the names of tables and databases, as a server
// with lower_case_table_names does.
func ReadCatalog(ctx context.Context, conn db.Querier, foldsNames bool) (*Catalog, error) {
	c := &Catalog{tables: map[Name]*Table{}, loaded: map[string][]*Table{}, foldsNames: foldsNames}
	err := db.EachText(ctx, conn, func(row []string) {
		k := QualifiedKey{Name: row[0], Child: Name{row[1], row[2]}, Parent: Name{row[4], row[5]}}
		if last := len(c.ForeignKeys) - 1; last < 0 || c.ForeignKeys[last].ID() != k.ID() {
			c.ForeignKeys = append(c.ForeignKeys, k)
		}
		last := &c.ForeignKeys[len(c.ForeignKeys)-1]
		last.Columns, last.ParentColumns = append(last.Columns, row[3]), append(last.ParentColumns, row[6])
	}, mysqlKeyParts(""))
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
	tables, err := mysqlTables(ctx, conn, "0", "?", database)
	if err == nil {
		err = c.fill(ctx, conn, database, tables)
	}
	if err != nil {
		return fmt.Errorf("reading the tables of %s: %w", database, err)
	}
	c.loaded[c.fold(database)] = tables
	return nil
}

// fill gives a database's tables their columns, their B-tree indexes and their triggers.
func (c *Catalog) fill(ctx context.Context, conn db.Querier, database string, tables []*Table) error {
	for _, t := range tables {
		c.tables[Name{c.fold(t.Schema), c.fold(t.Table)}] = t
	}
	table := func(name string) *Table { return cmp.Or(c.Table(Name{database, name}), new(Table)) } // what a view has is dropped
	err := eachColumn(ctx, conn, func(name string, column *Column) {
		t := table(name)
		column.Table, t.Columns = t, append(t.Columns, column)
		// MySQL's generated invisible key belongs to the server.
		if column.Counter && (column.Name != "my_row_id" || !column.Invisible) {
			t.Counter = column
		}
	}, mysqlColumns("table_schema = ?"), database)
	if err != nil {
		return err
	}
	err = db.EachText(ctx, conn, func(row []string) {
		t := table(row[0])
		t.Indexes = addMySQLPart(t.Indexes, row)
	}, mysqlIndexes+"table_schema = ? AND index_type = 'BTREE' ORDER BY seq_in_index", database)
	if err != nil {
		return err
	}
	triggers, err := readMySQLPrograms(ctx, conn, Trigger, "event_object_schema = ?", database)
	for _, trigger := range triggers {
		t := table(trigger.Table)
		t.Triggers = append(t.Triggers, trigger)
	}
	return err
}

// ReadDefinition sets a MySQL table's Definition, unless it has one.
func (t *Table) ReadDefinition(ctx context.Context, conn db.Querier) (err error) {
	if t.Definition == nil {
		t.Definition, err = t.On(conn).ShowCreate(ctx)
	}
	return err
}
