// Package schema reads a database's catalogue: the columns and indexes of a table, and the foreign keys between tables.
package schema

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// A Table is a table as one database has it. A missing one has no columns.
type Table struct {
	Columns []Column
	Indexes []Index
}

// ReadTable describes "table" or "schema.table".
func ReadTable(ctx context.Context, q db.Querier, d db.Dialect, name string) (t Table, err error) {
	t.Columns, err = columns(ctx, q, d, name)
	if err != nil || t.Columns == nil {
		return t, err
	}
	if t.Indexes, err = Indexes(ctx, q, d, name); err != nil {
		return t, err
	}
	if primary := t.Primary(); primary != nil && primary.Name == rowID {
		c := t.Column(primary.Columns[0])
		c.Nullable, c.Counter = false, true
	}
	return t, nil
}

// ChangesItself reports whether a table has a trigger that could write other rows of it. MySQL allows none to.
func ChangesItself(ctx context.Context, q db.Querier, d db.Dialect, name string) (bool, error) {
	query := "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE"
	switch d {
	case db.MySQL:
		return false, nil
	case db.Postgres:
		query = "SELECT 1 FROM pg_trigger WHERE tgrelid = to_regclass($1) AND NOT tgisinternal"
	}
	rows, err := db.Texts(ctx, q, query, arguments(d, name)...)
	return len(rows) > 0, err
}

// HidesRows reports whether PostgreSQL's row security keeps some of a table's rows from this account.
func HidesRows(ctx context.Context, q db.Querier, d db.Dialect, name string) (bool, error) {
	if d != db.Postgres {
		return false, nil
	}
	rows, err := db.Texts(ctx, q, "SELECT row_security_active(to_regclass($1)::oid)", arguments(d, name)...)
	return err == nil && isTrue(rows[0][0]), err
}

// Column returns the column of this name, or nil.
func (t Table) Column(name string) *Column {
	if at := slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) }); at >= 0 {
		return &t.Columns[at]
	}
	return nil
}

// Primary returns the primary key, or nil.
func (t Table) Primary() *Index {
	if at := slices.IndexFunc(t.Indexes, func(index Index) bool { return index.Primary }); at >= 0 {
		return &t.Indexes[at]
	}
	return nil
}

// arguments returns those by which each dialect's queries here name a table.
func arguments(d db.Dialect, table string) []any {
	schema, name, qualified := strings.Cut(table, ".")
	if !qualified {
		schema, name = "", table
	}
	switch d {
	case db.MySQL:
		return []any{schema, name}
	case db.Postgres:
		return []any{d.QuoteTable(table)}
	}
	return []any{name}
}

const mysqlTable = "table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ?"

func isTrue(cell string) bool { return cell == "1" || cell == "true" }
