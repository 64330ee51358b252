// Package rowprint prints the rows of a query as they come, as a table or as JSON. No stored character that a terminal would act on,
// or would not show, is printed as it is.
package rowprint

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A kind says how a value has to be written.
type kind uint8

const (
	null kind = iota
	text
	binary
	// literal is a number or a boolean that JavaScript reads exactly, and exact is a number that it may round.
	literal
	exact
)

// A value is one cell of a row.
type value struct {
	kind kind
	text string
}

// kindOf returns the kind of a column's values, by the driver's name for its type.
func kindOf(typeName string) kind {
	switch name := strings.TrimPrefix(typeName, "UNSIGNED "); name {
	case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "BIT", "GEOMETRY", "VECTOR", "BYTEA":
		return binary
	case "BIGINT", "INT8", "DECIMAL", "NUMERIC":
		return exact
	}
	return text
}

// A column turns what a driver gives into values.
type column struct {
	typeName string
	kind     kind
	value    value
}

// Scan implements sql.Scanner.
func (c *column) Scan(cell any) error {
	c.value.kind = literal
	switch v := cell.(type) {
	case nil:
		c.value = value{}
	case []byte:
		c.value = value{c.kind, string(v)}
	case string:
		if c.value = (value{c.kind, v}); c.kind == binary { // PostgreSQL's bits are digits
			c.value.kind = text
		}
	case int64:
		if c.value.text = strconv.FormatInt(v, 10); c.kind == exact || max(v, -v) >= 1<<53 {
			c.value.kind = exact
		}
	case uint64:
		c.value = value{exact, strconv.FormatUint(v, 10)}
	case float32:
		c.value = floatValue(float64(v), 32)
	case float64:
		if c.value = floatValue(v, 64); c.typeName == "FLOAT4" {
			c.value = floatValue(v, 32)
		}
	case bool:
		c.value.text = strconv.FormatBool(v)
	case time.Time:
		c.value = value{text, formatTime(v, c.typeName)}
	default:
		return fmt.Errorf("a value of the type %s cannot be printed: cast it to text", c.typeName)
	}
	return nil
}

func floatValue(f float64, bits int) value {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return value{exact, strconv.FormatFloat(f, 'g', -1, bits)}
	case size < 1e-6 || size >= 1e21:
		return value{literal, strconv.FormatFloat(f, 'g', -1, bits)}
	}
	return value{literal, strconv.FormatFloat(f, 'f', -1, bits)}
}

func formatTime(t time.Time, typeName string) string {
	switch typeName {
	case "DATE":
		return t.Format(time.DateOnly)
	case "TIMESTAMPTZ":
		return t.UTC().Format("2006-01-02 15:04:05.999999Z07:00")
	}
	return t.Format("2006-01-02 15:04:05.999999")
}

func (v value) hex() string { return hex.EncodeToString([]byte(v.text)) }

// eachRow calls do with each row of the current result, which is valid until the next.
func eachRow(rows *sql.Rows, do func([]value) error) error {
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	columns, targets, row := make([]column, len(types)), make([]any, len(types)), make([]value, len(types))
	for i, t := range types {
		columns[i], targets[i] = column{typeName: t.DatabaseTypeName(), kind: kindOf(t.DatabaseTypeName())}, &columns[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, c := range columns {
			row[i] = c.value
		}
		if err := do(row); err != nil {
			return err
		}
	}
	return rows.Err()
}

func isHidden(r rune) bool { return !strconv.IsGraphic(r) }

// Escape writes the characters of a message that are not safe to print as Go does, such as \x1b.
func Escape(message string) string {
	var safe strings.Builder
	for len(message) > 0 {
		r, size := utf8.DecodeRuneInString(message)
		if one := message[:size]; isHidden(r) || r == utf8.RuneError {
			safe.WriteString(strings.Trim(strconv.Quote(one), `"`))
		} else {
			safe.WriteString(one)
		}
		message = message[size:]
	}
	return safe.String()
}
