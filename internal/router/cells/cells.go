// Package cells gets the values of a merge's keys out of each database in a form that is exact, and back into one.
//
// Numbers and times are compared here. Only a database has the collation of a text: it gives a weight for each, or is sent them to rank.
package cells

import (
	"database/sql"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/plan"
)

// A Form says how a key's values are compared.
type Form uint8

// The forms.
const (
	// Number is for a value that the driver gives exactly, as a number, a decimal's text, a time or a boolean.
	Number Form = iota
	// Coded is for one that is a number in its second column.
	Coded
	Bytes
	// Ranked is for one that a database has to put in order.
	Ranked
	// Weighted is for text that has its weight in its second column.
	Weighted
	// Dynamic is SQLite's, where each value has a type of its own. Its text is ranked.
	Dynamic
	Unsortable
)

// A Type is what is known of a key's values.
type Type struct {
	Form Form
	// Name is the driver's.
	Name string
	// Columns are templates, with {} for the expression, of the columns that a database gives. The first is the value itself.
	Columns []string
}

// A Cell is one value, as those columns.
type Cell []any

// IsKnown reports whether a key's type follows from the statement, so that no database need be asked for it.
func IsKnown(d db.Dialect, k plan.Key) bool {
	return d == db.SQLite || (k.Integer || k.Digits) && (!k.Computed || k.Integer)
}

// roundedDouble is the name of MySQL's doubles that are given out with a fixed number of digits.
const roundedDouble = "DOUBLE(M,D)"

// NameOf returns the driver's name for a column's type.
func NameOf(column *sql.ColumnType) string {
	const floating = 31 // MySQL's scale for those that are not rounded
	if _, scale, ok := column.DecimalSize(); ok && scale < floating && column.DatabaseTypeName() == "DOUBLE" {
		return roundedDouble
	}
	return column.DatabaseTypeName()
}

// TypeOf returns a key's type, given the driver's name for it unless IsKnown.
func TypeOf(d db.Dialect, k plan.Key, name string) Type {
	switch {
	case d == db.SQLite: // the sign keeps the driver from taking text for a time
		return Type{Form: Dynamic, Columns: []string{"+({})"}}
	case IsKnown(d, k) && k.Digits:
		return Type{Form: Bytes, Columns: []string{"{}"}}
	case IsKnown(d, k):
		return Type{Form: Number, Name: "BIGINT", Columns: []string{"{}"}}
	case d == db.MySQL:
		t := mysqlType(k, name)
		if k.Computed && !k.Added {
			t.Columns = append(t.Columns, mysqlSpelling)
		}
		return t
	}
	t := Type{Form: Ranked, Name: name, Columns: []string{"{}"}}
	switch name {
	case "INT2", "INT4", "INT8", "NUMERIC", "FLOAT4", "FLOAT8", "BOOL", "DATE", "TIMESTAMP", "TIMESTAMPTZ":
		t.Form = Number
	case "UUID", "BYTEA":
		t.Form = Bytes
	default:
		if !hasExactText(name) {
			return Type{Unsortable, name, t.Columns}
		}
	}
	if t.Form == Ranked || k.Computed {
		t.Columns = append(t.Columns, "CASE WHEN num_nulls({}) = 0 THEN concat({}) END", "format_type(pg_typeof({}), -1)", "pg_collation_for(({})::text)")
	}
	return t
}

func mysqlType(k plan.Key, name string) Type {
	coded := func(template string) Type { return Type{Coded, name, []string{"{}", template}} }
	switch {
	case strings.HasSuffix(name, "INT") && name != "POINT", slices.Contains([]string{"DECIMAL", "DOUBLE", "YEAR", "NULL"}, name):
		return Type{Number, name, []string{"{}"}}
	case name == "FLOAT", name == roundedDouble: // which are rounded on their way
		return coded("({}) + 0e0")
	case name == "TIMESTAMP": // whose local time repeats an hour in autumn
		return coded("COALESCE(UNIX_TIMESTAMP({}), 0)") // MariaDB has none for the zero date
	case slices.Contains([]string{"DATE", "DATETIME", "TIME", "BIT"}, name), (name == "ENUM" || name == "SET") && !k.Extreme:
		return coded("({}) + 0")
	case strings.HasSuffix(name, "BINARY"), strings.HasSuffix(name, "BLOB"):
		return Type{Bytes, name, []string{"{}"}}
	case strings.HasSuffix(name, "CHAR"), strings.HasSuffix(name, "TEXT"), name == "ENUM", name == "SET":
		text := "HEX({})"
		if !k.Whole && !k.Computed { // the servers sort by no more than this, except under MySQL's collations that do not pad
			text = "HEX(IF(COLLATION({}) LIKE '%0900%', {}, LEFT({}, 1024)))"
		}
		return Type{Ranked, name, []string{"{}", text, "CONCAT_WS(' ', CHARSET({}), COLLATION({}), COERCIBILITY({}))"}}
	}
	return Type{Unsortable, name, []string{"{}"}}
}

// RepeatedAt is the column that MarkingRepeats adds.
const RepeatedAt = 2

// MarkingRepeats returns MySQL's TIMESTAMP with a column that is 1 if the clocks go back within an hour of the value.
func (t Type) MarkingRepeats() Type {
	t.Columns = slices.Insert(t.Columns, RepeatedAt, "TIMESTAMPDIFF(MINUTE, FROM_UNIXTIME(UNIX_TIMESTAMP({}) - 3600.0), FROM_UNIXTIME(UNIX_TIMESTAMP({}) + 3600.0)) < 120")
	return t
}

// Fits reports whether a key was selected with the columns that its values turn out to need.
func (t Type) Fits(other Type) bool {
	return t.Form == other.Form && slices.Equal(t.Columns, other.Columns)
}

// text returns a column that a driver gives as a string or as bytes.
func text(value any) string {
	if b, ok := value.([]byte); ok {
		return string(b)
	}
	s, _ := value.(string)
	return s
}

// Text returns the text that a database has to rank. It is false for a value that is compared here.
func (t Type) Text(c Cell) (string, bool) {
	if t.Form == Ranked && c[0] != nil {
		return text(c[1]), true
	}
	s, isText := c[0].(string)
	return s, isText && t.Form == Dynamic
}
