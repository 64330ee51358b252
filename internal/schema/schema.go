// Package schema is the module's one model of a database's tables, columns, keys, triggers and routines, and the only code that
// reads them from a catalogue. Each server has a reader in the file of its name.
//
// A reader may run inside an application's transaction. PostgreSQL aborts a transaction at its first error, so its queries do
// not fail for a table that is missing or closed to the account.
package schema

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A reader asks one kind of server.
type reader interface {
	// columns and indexes give none for a missing table.
	columns(ctx context.Context, h Handle) ([]*Column, error)
	indexes(ctx context.Context, h Handle) ([]Index, error)
	changesItself(ctx context.Context, h Handle) (bool, error)
	definition(ctx context.Context, h Handle) ([][]string, error)
	fingerprint(ctx context.Context, h Handle) ([][]string, error)

	tables(ctx context.Context, q db.Querier) ([]*Table, error)
	foreignKeys(ctx context.Context, q db.Querier) ([]ForeignKey, error)
	programs(ctx context.Context, q db.Querier) ([]Program, error)
	lookup(l Lookup) (query string, args []any)
	tableOf(ctx context.Context, q db.Querier, name string) ([][]string, error)
}

var readers = map[db.Dialect]reader{db.MySQL: mysql{}, db.Postgres: postgres{}, db.SQLite: sqlite{}}

// A Handle is a table as a statement names it, and a connection on which to ask about it.
type Handle struct {
	Conn    db.Querier
	Dialect db.Dialect
	Name    string
	Quoted  string // with its schema, if the statement has one
}

// HandleOf returns the handle of "table" or "schema.table".
func HandleOf(q db.Querier, d db.Dialect, table string) Handle {
	h := Handle{q, d, table, d.QuoteTable(table)}
	if _, bare, qualified := strings.Cut(table, "."); qualified {
		h.Name = bare
	}
	return h
}

// Columns returns those that a statement on the table meets, or none if it is missing. Unlike ReadTable it also knows MySQL's
// temporary tables, and the counter under a view. It does not give their character sets.
func (h Handle) Columns(ctx context.Context) ([]*Column, error) {
	if !h.Dialect.Known() {
		return nil, nil
	} else if h.Dialect == db.MySQL {
		return showColumns(ctx, h)
	}
	return readers[h.Dialect].columns(ctx, h)
}

// UniqueKeys returns the primary key and the unique indexes that a statement on the table meets, in the server's own order.
// Those of a MySQL view are the ones of the table under it.
func (h Handle) UniqueKeys(ctx context.Context) ([]Index, error) {
	if !h.Dialect.Known() {
		return nil, fmt.Errorf("the unique indexes of a %s table cannot be read", h.Dialect)
	}
	read := readers[h.Dialect].indexes
	if h.Dialect == db.MySQL {
		read = showIndexes
	}
	indexes, err := read(ctx, h)
	return slices.DeleteFunc(indexes, func(index Index) bool { return !index.Unique || index.exclusion }), err
}

// A Name is a MySQL table's, with its database. A migration's journal has it in this form.
type Name struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// SQL returns the name quoted.
func (n Name) SQL() string { return db.MySQL.Quote(n.Schema) + "." + db.MySQL.Quote(n.Table) }

// On returns the table's handle on a connection.
func (n Name) On(q db.Querier) Handle { return Handle{q, db.MySQL, n.Table, n.SQL()} }

// A Table is a table as one database has it. A missing one has no columns.
type Table struct {
	Name
	Columns []*Column
	Indexes []Index

	// Tables and a Catalog say how it is stored.
	Storage

	// A Catalog also gives its triggers, and its column with AUTO_INCREMENT or nil. Definition is nil until ReadDefinition.
	Triggers   []Program
	Counter    *Column
	Definition *sqlparse.CreateTable
}

// Storage is how a server keeps a table.
type Storage struct {
	// Bytes is an estimate, which MySQL may lack and SQLite does not give. A Catalog has none.
	Bytes int64

	// These are MySQL's. A table of the MERGE engine has no rows of its own.
	Engine                   string
	InnoDB, Merge, Versioned bool

	// These are PostgreSQL's. Inherited is true of both sides of an inheritance, and of a partitioning whose partition is a foreign
	// table or in another schema. PartitionOf is the parent of any other partition.
	Inherited, HasRule, HasReplicaTrigger bool
	PartitionOf                           string

	// Virtual is SQLite's.
	Virtual bool
}

// Tables lists the base tables of the connection's schema by name, without their columns and indexes.
func Tables(ctx context.Context, q db.Querier, d db.Dialect) ([]*Table, error) {
	return readers[d].tables(ctx, q)
}

// ReadTable gives the columns and indexes of "table" or "schema.table".
func ReadTable(ctx context.Context, q db.Querier, d db.Dialect, name string) (t Table, err error) {
	t.Columns, err = readers[d].columns(ctx, HandleOf(q, d, name))
	if err != nil || t.Columns == nil {
		return t, err
	}
	t.Indexes, err = Indexes(ctx, q, d, name)
	return t, err
}

// ChangesItself reports whether a table has a trigger that could write other rows of it.
func ChangesItself(ctx context.Context, q db.Querier, d db.Dialect, name string) (bool, error) {
	return readers[d].changesItself(ctx, HandleOf(q, d, name))
}

// Column returns the column of this name, or nil. The table may be nil.
func (t *Table) Column(name string) *Column {
	if t == nil {
		return nil
	}
	return columnNamed(t.Columns, name)
}

func columnNamed(columns []*Column, name string) *Column {
	if at := slices.IndexFunc(columns, func(c *Column) bool { return strings.EqualFold(c.Name, name) }); at >= 0 {
		return columns[at]
	}
	return nil
}

// ColumnsOf returns the columns of one of the table's indexes, with nil for an expression.
func (t *Table) ColumnsOf(index Index) []*Column {
	columns := make([]*Column, len(index.Parts))
	for i, part := range index.Parts {
		columns[i] = t.Column(part.Column)
	}
	return columns
}

// Primary returns the primary key, or nil.
func (t *Table) Primary() *Index {
	if at := slices.IndexFunc(t.Indexes, func(index Index) bool { return index.Primary }); at >= 0 {
		return &t.Indexes[at]
	}
	return nil
}

// Trigger returns one of the table's triggers by name, or nil.
func (t *Table) Trigger(name string) *Program {
	if at := slices.IndexFunc(t.Triggers, func(p Program) bool { return p.Name == name }); at >= 0 {
		return &t.Triggers[at]
	}
	return nil
}

// HasTrigger reports whether the table has a trigger of this name.
func (t *Table) HasTrigger(name string) bool { return t.Trigger(name) != nil }

func isTrue(cell string) bool { return cell == "1" || cell == "true" }

// number reads a cell that has a number, or else NULL.
func number(cell string) int64 {
	n, _ := strconv.ParseInt(cell, 10, 64)
	return n
}
