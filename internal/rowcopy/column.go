package rowcopy

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A Column is a column, with the way in which its values travel.
type Column struct {
	schema.Column
	// Fragile is true if it can have a value that does not arrive exactly, which only a checksum shows.
	Fragile bool

	// read and hash are SQL with %[1]s for the column. The first gives a value's bytes, and the second stands for it in a checksum.
	read, hash string
	// quoted is true if those bytes go between quotes, after the prefix. Otherwise they are a literal already.
	quoted bool
	prefix string
	// typed is true of MySQL's JSON, whose bytes start with the types of its values.
	typed bool
}

// NewColumns chooses how the values of some columns are read and hashed.
func NewColumns(d db.Dialect, described []*schema.Column) []Column {
	columns := make([]Column, len(described))
	for i := range columns {
		c := &columns[i]
		c.Column = *described[i]
		switch d {
		case db.MySQL:
			c.chooseForMySQL()
		case db.Postgres:
			c.read, c.hash = "format('%%L', %[1]s)", "%[1]s"
		default:
			c.read, c.hash = schema.SQLiteLiteral, schema.SQLiteLiteral
		}
	}
	return columns
}

// chooseForMySQL goes by the type. As plain text a FLOAT is rounded, an ENUM whose labels are numbers is taken for its
// positions, the year 0 becomes 2000, and text is converted twice.
func (c *Column) chooseForMySQL() {
	const asBytes = "CAST(%[1]s AS BINARY)"
	kind := c.Kind()
	c.read, c.quoted = asBytes, true
	c.Fragile = slices.Contains([]string{"json", "enum", "set"}, kind) || c.Generated
	switch kind {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "decimal":
		c.read, c.quoted = "%[1]s", false
		if strings.Contains(c.Type, "zerofill") {
			c.read = asBytes
		}
	case "year", "bit":
		c.read, c.quoted = "CAST(%[1]s AS UNSIGNED)", false
	case "enum", "set": // the labels count too, since the server shows those that it cannot spell as question marks
		c.read, c.quoted, c.hash = "CAST(%[1]s AS UNSIGNED)", false, "IFNULL(CONCAT(%[1]s + 0, ':', CRC32(%[1]s)), 'N')"
	case "float", "double":
		c.read = "CAST(CAST(%[1]s AS DOUBLE) AS BINARY)"
		c.hash = "IFNULL(CAST(%[1]s * 1e0 AS BINARY), 'N')" // the same, on servers that are too old for that cast
	case "date", "time", "datetime", "timestamp":
	case "json": // the comparison fails for a document with a value that JSON text cannot say, such as a date
		c.prefix, c.hash = "_utf8mb4", "IFNULL(CONCAT(CRC32(%[1]s), %[1]s = CAST(CAST(%[1]s AS CHAR) AS JSON)), 'N')"
		c.read, c.typed = readJSON, true
	default:
		c.prefix, c.hash = "_"+cmp.Or(c.Charset, "binary"), "IFNULL(CRC32("+asBytes+"), 'N')"
		if strings.HasSuffix(kind, "char") || strings.HasSuffix(kind, "text") || strings.HasSuffix(kind, "blob") {
			c.hash = "IFNULL(CRC32(%[1]s), 'N')"
		}
	}
	c.hash = cmp.Or(c.hash, "IFNULL("+c.read+", 'N')")
	if c.Virtual { // it is not stored, so it cannot be damaged
		c.hash = ""
	}
}

func (c Column) appendLiteral(out, value []byte) []byte {
	switch {
	case value == nil:
		return append(out, "NULL"...)
	case !c.quoted:
		return append(out, value...)
	case c.typed:
		var expression string
		if expression, value = jsonExpression(value, db.MySQLString); expression != "" {
			return append(out, expression...)
		}
	}
	out = append(append(out, c.prefix...), '\'')
	for _, b := range value {
		if b == '\'' || b == '\\' {
			out = append(out, '\\')
		}
		out = append(out, b)
	}
	return append(out, '\'')
}

func selectList(d db.Dialect, columns []Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = fmt.Sprintf(c.read, d.Quote(c.Name))
	}
	return strings.Join(list, ", ")
}

// literals returns the select list in which the database itself writes each value's literal, whatever the connection's settings.
func literals(d db.Dialect, columns []schema.Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = c.Literal(d) + " AS gormflake_" + strconv.Itoa(i)
	}
	return strings.Join(list, ", ")
}

func keyOf(columns []Column, values []sql.RawBytes) Key {
	key := make(Key, len(columns))
	for i, c := range columns {
		key[i] = string(c.appendLiteral(nil, values[i]))
	}
	return key
}

// Names returns those of some columns.
func Names(columns []Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

func indexOf(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
}
