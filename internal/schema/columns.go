package schema

import (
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
	// Primary is true of a part of the primary key, on MySQL and SQLite.
	Primary bool `json:"-"`
	// Readable is false if the account may not select it.
	Readable bool `json:"-"`

	// These are MySQL's. Expression is that of a generated column. Only a Catalog sets Table.
	Invisible  bool   `json:"-"`
	Expression string `json:"-"`
	Table      *Table `json:"-"`

	defaultsToZero bool
	length, octets int
}

// columnOf reads the row by which PostgreSQL's and SQLite's readers give a column.
func columnOf(row []string) *Column {
	return &Column{
		Name: row[0], Type: row[1], Collation: row[2], Nullable: isTrue(row[3]), Defaulted: isTrue(row[4]),
		Generated: isTrue(row[5]), Counter: isTrue(row[6]), Primary: isTrue(row[7]), Readable: isTrue(row[8]),
	}
}

// AsStored returns SQL that makes of a value what the column would store, so that the two can be compared: a time or a
// number is rounded, bytes are padded, and a text is cut as a lax server cuts it. It has the value once.
func (c Column) AsStored(d db.Dialect, value string) string {
	switch d {
	case db.Postgres:
		return "CAST(" + value + " AS " + c.Type + ")"
	case db.MySQL:
		return c.mysqlStored(value)
	}
	return value // SQLite converts it in the comparison
}

func (c Column) mysqlStored(value string) string {
	parts := typeSyntax.FindStringSubmatch(c.Type)
	sized, kind, length, scale := parts[0], parts[1], parts[3], parts[4]
	if scale != "" && (kind == "float" || kind == "double") {
		value = "ROUND(" + value + ", " + scale + ")"
	}
	switch kind {
	case "varchar", "varbinary":
		return "LEFT(" + value + ", " + length + ")"
	case "char":
		return "RTRIM(LEFT(" + value + ", " + length + "))"
	case "binary", "date", "time", "datetime", "timestamp", "decimal":
		return "CAST(" + value + " AS " + strings.Replace(sized, "timestamp", "datetime", 1) + ")"
	case "float":
		return "CAST(" + value + " AS FLOAT)"
	}
	return value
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
