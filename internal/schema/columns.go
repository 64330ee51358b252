package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// A Column is one of a table's. The placement record has those of a unique index in this form.
type Column struct {
	Name string `json:"name"`
	// Type is as the database spells it. That of a PostgreSQL domain is the type beneath it.
	Type string `json:"type"`
	// Charset is MySQL's. Collation is "" where it is the type's own, and on SQLite, which tells it only of an index.
	Charset   string `json:"charset,omitempty"`
	Collation string `json:"collation,omitempty"`
	Nullable  bool   `json:"nullable,omitempty"`
	// Defaulted is true if it has a default other than NULL.
	Defaulted bool `json:"defaulted,omitempty"`

	// Generated is true if the database computes it from the other columns, and Virtual if it then stores nothing.
	Generated bool `json:"-"`
	Virtual   bool `json:"-"`
	Counter   bool `json:"-"`
	// Stamped is true of MySQL's ON UPDATE CURRENT_TIMESTAMP.
	Stamped bool `json:"-"`
}

// Each of these gives the fields of a Column, in their order.
var columnQueries = map[db.Dialect]string{
	db.MySQL: `SELECT column_name, column_type, character_set_name, collation_name, is_nullable = 'YES',
			column_default IS NOT NULL AND NOT (column_default = 'NULL' AND VERSION() LIKE '%MariaDB%'),
			generation_expression <> '', extra LIKE '%VIRTUAL%', extra LIKE '%auto_increment%', extra LIKE '%on update%'
		FROM information_schema.columns WHERE ` + mysqlTable + ` ORDER BY ordinal_position`,
	db.Postgres: `WITH RECURSIVE under(number, type, modifier) AS (
			SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
			UNION ALL SELECT number, typbasetype, typtypmod FROM under JOIN pg_type ON oid = type AND typtype = 'd')
		SELECT attname, format_type(type, modifier), '', CASE WHEN attcollation <> base.typcollation THEN attcollation::regcollation::text END, NOT attnotnull,
			adbin IS NOT NULL OR own.typdefaultbin IS NOT NULL, attgenerated <> '', false,
			attidentity <> '' OR COALESCE(pg_get_expr(adbin, adrelid) LIKE '%nextval(%', false), false
		FROM under JOIN pg_type base ON base.oid = type AND base.typtype <> 'd' JOIN pg_attribute ON attrelid = to_regclass($1) AND attnum = number
		JOIN pg_type own ON own.oid = atttypid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum ORDER BY attnum`,
	db.SQLite: `SELECT name, type, '', '', NOT "notnull", upper(dflt_value) <> 'NULL', hidden <> 0, 0, 0, 0 FROM pragma_table_xinfo(?)`,
}

func columns(ctx context.Context, q db.Querier, d db.Dialect, table string) (found []Column, err error) {
	rows, err := db.Texts(ctx, q, columnQueries[d]+db.NoLimit, arguments(d, table)...)
	for _, row := range rows {
		found = append(found, Column{
			Name: row[0], Type: row[1], Charset: row[2], Collation: row[3], Nullable: isTrue(row[4]), Defaulted: isTrue(row[5]),
			Generated: isTrue(row[6]), Virtual: isTrue(row[7]), Counter: isTrue(row[8]), Stamped: isTrue(row[9]),
		})
	}
	return found, err
}

// Kind returns the first word of the type, in lower case.
func (c Column) Kind() string {
	kind, _, _ := strings.Cut(strings.ReplaceAll(c.Type, "(", " "), " ")
	return strings.ToLower(kind)
}

// IsInteger reports whether the type is one of whole numbers.
func (c Column) IsInteger() bool {
	return c.Kind() == "integer" || strings.HasSuffix(c.Kind(), "int") && !strings.HasSuffix(c.Kind(), "point")
}

// Declared returns the type of a column that holds and compares the same values.
func (c Column) Declared() string {
	declared := c.Type
	if c.Charset != "" {
		declared += " CHARACTER SET " + c.Charset
	}
	if c.Collation != "" {
		declared += " COLLATE " + c.Collation
	}
	return declared
}

// SQLiteLiteral is Literal on SQLite, with %[1]s for the column. The function quote would end a text at its first zero byte.
const SQLiteLiteral = "CASE typeof(%[1]s) WHEN 'text' THEN 'CAST(' || quote(CAST(%[1]s AS BLOB)) || ' AS TEXT)' " +
	"ELSE CASE quote(%[1]s) WHEN 'Inf' THEN '9e999' WHEN '-Inf' THEN '-9e999' ELSE quote(%[1]s) END END"

// Literal returns the SQL that gives the column's value as an SQL literal, or as the word NULL. A value can then go to another
// database without passing through a driver's types, which round it, convert its zone or decode its text.
func (c Column) Literal(d db.Dialect) string {
	format := SQLiteLiteral
	switch {
	case d == db.MySQL:
		format = "IF(%[1]s IS NULL, 'NULL', " + c.mysqlLiteral() + ")"
	case d == db.Postgres && c.Kind() == "timestamp" && strings.HasSuffix(c.Type, " with time zone"):
		format = `CASE WHEN isfinite(%[1]s) THEN quote_literal(to_char(%[1]s AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US"+00" BC')) ELSE format('%%L', %[1]s) END`
	case d == db.Postgres:
		format = "format('%%L', %[1]s)"
	}
	return fmt.Sprintf(format, d.Quote(c.Name))
}

func (c Column) mysqlLiteral() string {
	const quoted = "QUOTE(CAST(%[1]s AS CHAR))"
	switch kind := c.Kind(); {
	case c.IsInteger(), kind == "decimal":
		return "CAST(%[1]s AS CHAR)"
	case kind == "float", kind == "double":
		return "CAST(CAST(%[1]s AS DOUBLE) AS CHAR)"
	case kind == "bit", kind == "year":
		return "CAST(%[1]s + 0 AS CHAR)"
	case kind == "date", kind == "time", kind == "datetime":
		return quoted
	case kind == "timestamp":
		return "IF(UNIX_TIMESTAMP(%[1]s) > 0, CONCAT('FROM_UNIXTIME(', UNIX_TIMESTAMP(%[1]s), ')'), " + quoted + ")"
	case c.Charset != "", kind == "json":
		if kind == "json" || kind == "enum" || kind == "set" {
			return "CONCAT('_utf8mb4 X''', HEX(CONVERT(%[1]s USING utf8mb4)), '''')"
		}
		return "CONCAT('_" + c.Charset + " X''', HEX(%[1]s), '''')"
	}
	return "CONCAT('X''', HEX(%[1]s), '''')"
}

// Equals returns the condition that a column has the value of such a literal.
func Equals(d db.Dialect, column, literal string) string {
	if literal == "NULL" {
		return d.Quote(column) + " IS NULL"
	}
	return d.Quote(column) + " = " + literal
}

// HasName reports whether a list of column names has one, in any case.
func HasName(names []string, wanted string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) })
}
