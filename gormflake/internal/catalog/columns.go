package catalog

import (
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// A Column is what the database says about one column.
type Column struct {
	Type          string
	Readable      bool
	AutoIncrement bool // MySQL only
}

// Columns returns the table's columns by lower-case name. It has none if the table does not exist.
func (t Table) Columns(ctx context.Context) (map[string]Column, error) {
	var records []record
	var err error
	switch t.Dialect {
	case dialect.MySQL:
		records, err = t.records(ctx, "SHOW FULL COLUMNS FROM "+t.Quoted)
		if dialect.IsDenied(err) { // SHOW is denied to an account that may only insert
			records, err = t.records(ctx, `SELECT column_name AS field, column_type AS type, privileges, extra
				FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?`, t.Name)
		}
	case dialect.Postgres:
		records, err = t.records(ctx, `SELECT attname AS field, format_type(atttypid, atttypmod) AS type,
			CASE WHEN has_column_privilege(attrelid, attnum, 'SELECT') THEN 'select' END AS privileges
			FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped`, t.Quoted)
	case dialect.SQLite:
		records, err = t.records(ctx, "SELECT name AS field, type, 'select' AS privileges FROM pragma_table_info(?)", t.Name)
	}
	if err != nil && !dialect.IsMissingTable(err) {
		return nil, err
	}
	columns := make(map[string]Column, len(records))
	for _, r := range records {
		columns[strings.ToLower(r["field"])] = Column{
			Type:          strings.ToLower(r["type"]),
			Readable:      strings.Contains(r["privileges"], "select"),
			AutoIncrement: strings.Contains(r["extra"], "auto_increment"),
		}
	}
	return columns, nil
}
