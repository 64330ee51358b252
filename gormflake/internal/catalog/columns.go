package catalog

import (
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A Column is what the database says about one column.
type Column struct {
	Name     string
	Type     string
	Capacity int64 // see db.Dialect.Capacity
	Readable bool

	// These are known on MySQL and SQLite.
	Primary bool
	Counter bool // the database counts on from the highest value that the column has been given
	// Required is true on MySQL if the column is NOT NULL, and has neither a default nor a counter.
	Required bool
}

// Columns are a table's columns, by lower-case name.
type Columns map[string]Column

// Named returns a column, which has no Type if the table lacks it.
func (c Columns) Named(name string) Column { return c[strings.ToLower(name)] }

// soleKey returns the name of the primary key, or "" unless it is one column.
func (c Columns) soleKey() (key string) {
	for name, column := range c {
		if column.Primary && key != "" {
			return ""
		} else if column.Primary {
			key = name
		}
	}
	return key
}

// Columns returns the table's columns. It has none if the table does not exist.
func (t Table) Columns(ctx context.Context) (Columns, error) {
	var records []record
	var err error
	switch t.Dialect {
	case db.MySQL:
		records, err = t.records(ctx, "SHOW FULL COLUMNS FROM "+t.Quoted)
		if db.IsDenied(err) { // SHOW is denied to an account that may only insert
			records, err = t.records(ctx, `SELECT column_name AS field, column_type AS type, privileges, extra,
				column_key AS 'key', is_nullable AS 'null', column_default AS 'default'
				FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?`, t.Name)
		}
	case db.Postgres:
		records, err = t.records(ctx, `SELECT attname AS field, format_type(atttypid, atttypmod) AS type,
			CASE WHEN has_column_privilege(attrelid, attnum, 'SELECT') THEN 'select' END AS privileges
			FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped`, t.Quoted)
	case db.SQLite:
		records, err = t.records(ctx, "SELECT name AS field, type, 'select' AS privileges, CASE WHEN pk > 0 THEN 'PRI' END AS key FROM pragma_table_info(?)", t.Name)
	}
	if err != nil && !db.IsMissingTable(err) {
		return nil, err
	}
	if len(records) == 1 && records[0]["field"] == cluster.TombstoneColumn { // the table has moved
		records = nil
	}
	columns := make(Columns, len(records))
	for _, r := range records {
		columnType := strings.ToLower(r["type"])
		_, hasDefault := r["default"]
		columns[strings.ToLower(r["field"])] = Column{
			Name:     r["field"],
			Type:     columnType,
			Capacity: t.Dialect.Capacity(columnType),
			Readable: strings.Contains(r["privileges"], "select"),
			Primary:  r["key"] == "PRI",
			Counter:  strings.Contains(r["extra"], "auto_increment"),
			Required: r["null"] == "NO" && !hasDefault && r["extra"] == "",
		}
	}
	switch key := columns.soleKey(); {
	case t.Dialect == db.SQLite && columns[key].Type == "integer": // the rowid
		columns.markCounter(key)
	case t.Dialect == db.MySQL && key == "" && len(columns) > 0:
		return columns, t.findCounterOfView(ctx, columns, records)
	}
	return columns, nil
}

func (c Columns) markCounter(name string) {
	column := c.Named(name)
	column.Counter = true
	c[strings.ToLower(name)] = column
}
