package cluster

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

const (
	postgresTable = `SELECT concat_ws(' ', 'column', attname, format_type(atttypid, atttypmod), CASE WHEN attnotnull THEN 'NOT NULL' END, pg_get_expr(adbin, adrelid))
		FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
		UNION ALL SELECT concat_ws(' ', pg_get_indexdef(indexrelid, 0, true), CASE WHEN NOT indisvalid THEN 'INVALID' END) FROM pg_index WHERE indrelid = to_regclass($1)
		UNION ALL SELECT concat_ws(' ', 'constraint', conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid = to_regclass($1)
		UNION ALL SELECT 'trigger ' || tgname FROM pg_trigger WHERE tgrelid = to_regclass($1) AND NOT tgisinternal
		UNION ALL SELECT 'policy ' || polname FROM pg_policy WHERE polrelid = to_regclass($1)
		UNION ALL SELECT 'row level security' FROM pg_class WHERE oid = to_regclass($1) AND relrowsecurity`
	postgresTypes = `SELECT concat_ws(' ', 'type', typname, enumlabel, attname) FROM pg_type t LEFT JOIN pg_enum ON enumtypid = t.oid
		LEFT JOIN pg_class c ON c.oid = typrelid LEFT JOIN pg_attribute ON attrelid = c.oid
		WHERE typnamespace >= 2200 AND pg_type_is_visible(t.oid) AND (typtype IN ('e', 'd', 'r') OR relkind = 'c')
		UNION ALL SELECT 'function ' || proname FROM pg_proc WHERE pg_function_is_visible(oid) AND prorettype = 'trigger'::regtype
		UNION ALL SELECT 'collation ' || collname FROM pg_collation WHERE oid >= 16384 AND pg_collation_is_visible(oid)
		UNION ALL SELECT 'extension ' || extname FROM pg_extension`
	sqliteTable = `SELECT 'column ' || name || ' ' || type || CASE WHEN "notnull" THEN ' NOT NULL' ELSE '' END || COALESCE(' DEFAULT ' || dflt_value, '')
		FROM pragma_table_xinfo(?1) UNION ALL SELECT COALESCE(sql, name) FROM sqlite_master WHERE lower(tbl_name) = ?1 AND type <> 'table'`
	mysqlTriggers = "SELECT CONCAT('trigger ', trigger_name) FROM information_schema.triggers WHERE event_object_schema = DATABASE() AND event_object_table = ?"
)

var (
	counterOption  = regexp.MustCompile(`(?m)^(\) ENGINE=\w+) AUTO_INCREMENT=\d+`)
	impliedCharset = regexp.MustCompile(` CHARACTER SET \w+( COLLATE )`)
)

// PlainDefinition returns MySQL's SHOW CREATE TABLE without what differs between equal tables: the counter, and a character
// set that a collation implies, which is shown only if it was once written.
func PlainDefinition(shown string) string {
	return impliedCharset.ReplaceAllString(counterOption.ReplaceAllString(shown, "$1"), "$1")
}

// Definition returns one line for each column, index, constraint and trigger of a table, in sorted order. Shards that
// have the same table have the same lines, and a missing table has none. With "" for the table, the lines are
// PostgreSQL's types and trigger functions. Held is the session's transaction or connection there, or nil.
func (d *Database) Definition(ctx context.Context, held db.Querier, table string) ([]string, error) {
	var rows [][]string
	quoted := d.Dialect.QuoteTable(table)
	_, bare := placement.SplitName(table)
	err := d.within(ctx, held, func(q db.Querier) (err error) {
		switch {
		case d.Dialect == db.SQLite:
			rows, err = db.Texts(ctx, q, sqliteTable, bare)
		case d.Dialect == db.MySQL:
			rows, err = mysqlDefinition(ctx, q, quoted)
		case table == "":
			rows, err = db.Texts(ctx, q, postgresTypes)
		default:
			rows, err = db.Texts(ctx, q, postgresTable, quoted)
		}
		return err
	})
	if err != nil && !db.IsMissingTable(err) {
		return nil, err
	}
	return slices.Sorted(slices.Values(slices.Concat(rows...))), nil
}

// Fingerprint returns a text that is the same for two databases only if GORM could tell no difference between their tables. It is ""
// for a missing one, and takes one statement.
func (d *Database) Fingerprint(ctx context.Context, table string) (string, error) {
	quoted := d.Dialect.QuoteTable(table)
	query, args := "SHOW CREATE TABLE "+quoted, []any(nil)
	switch _, bare := placement.SplitName(table); d.Dialect {
	case db.SQLite:
		query, args = "SELECT sql FROM sqlite_master WHERE lower(tbl_name) = ? ORDER BY name", []any{bare}
	case db.Postgres:
		query, args = postgresTable+` UNION ALL SELECT concat_ws(' ', attname, attidentity::text, col_description(attrelid, attnum))
			FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY 1`, []any{quoted}
	}
	rows, err := db.Texts(ctx, d.Pool, query, args...)
	if db.IsMissingTable(err) {
		return "", nil
	}
	return PlainDefinition(strings.Join(slices.Concat(rows...), "\n")), err
}

func mysqlDefinition(ctx context.Context, q db.Querier, quoted string) ([][]string, error) {
	shown, err := db.Texts(ctx, q, "SHOW CREATE TABLE "+quoted)
	if err != nil {
		return nil, err
	}
	rows, err := db.Texts(ctx, q, mysqlTriggers, shown[0][0])
	for line := range strings.Lines(PlainDefinition(shown[0][1])) {
		rows = append(rows, []string{strings.Trim(line, " ,\n")})
	}
	return rows, err
}

// TableOf returns the table that an index or a trigger of this database belongs to, or "".
func (d *Database) TableOf(ctx context.Context, held db.Querier, name string) (table string, err error) {
	query := map[db.Dialect]string{
		db.MySQL:    "SELECT event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND LOWER(trigger_name) = ?",
		db.Postgres: "SELECT t.relname::text FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid WHERE lower(i.relname) = $1 AND pg_table_is_visible(i.oid)",
		db.SQLite:   "SELECT tbl_name FROM sqlite_master WHERE lower(name) = ?",
	}[d.Dialect]
	err = d.within(ctx, held, func(q db.Querier) error {
		rows, err := db.Texts(ctx, q, query, name)
		if len(rows) > 0 {
			table = rows[0][0]
		}
		return err
	})
	return table, d.Blame(err)
}

// HasShared reports whether a PostgreSQL database has a type, trigger function, collation or extension of this name.
func (d *Database) HasShared(ctx context.Context, held db.Querier, name string) (bool, error) {
	lines, err := d.Definition(ctx, held, "")
	return slices.ContainsFunc(lines, func(line string) bool {
		_, rest, _ := strings.Cut(strings.ToLower(line), " ")
		return rest == name || strings.HasPrefix(rest, name+" ")
	}), d.Blame(err)
}
