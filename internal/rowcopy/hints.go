package rowcopy

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A key that is not unique can name very many rows, all of which are copied again when one changes. Hints are further columns
// that a log notes beside such a key, to narrow those rows down.
const (
	// maxHints is how many texts are noted, and how many other values.
	maxHints = 6
	// hintLength is how many characters of a text are noted.
	hintLength = 100
)

// A hint is a column as the log has it.
type hint struct {
	Column
	isText bool
}

// hintOf accepts the types whose values any session logs alike, and can be compared.
func hintOf(d db.Dialect, c Column) (h hint, ok bool) {
	logged := schema.Column{Name: c.Name, Type: c.Type, Charset: c.Charset, Collation: c.Collation}
	kind := c.Kind()
	switch {
	case c.Generated:
		return h, false
	case d == db.Postgres:
		name := plainType(c)
		h.isText = name == "text" || name == "character varying"
		ok = h.isText || slices.Contains([]string{"smallint", "integer", "bigint", "boolean", "uuid", "date", "timestamp with time zone", "timestamp without time zone"}, name)
	case kind == "date" || kind == "datetime": // as text, since the server refuses to compare with some dates that it stores
		logged.Charset, h.isText, ok = "ascii", true, true
	case strings.HasSuffix(kind, "char") || strings.HasSuffix(kind, "text"):
		h.isText, ok = true, true
	default:
		ok = c.IsInteger()
	}
	if h.isText {
		logged.Type = "text"
	}
	h.Column = NewColumns(d, []*schema.Column{&logged})[0]
	return h, ok
}

// AddHints has the log note some more columns of a table, but none of those that are excepted. It is called once all tables have
// been added, so that the columns of their keys are the same with hints as without.
func (l *Log) AddHints(number int, except []string) {
	t := l.tables[number]
	for _, c := range t.Columns {
		excepted := slices.ContainsFunc(slices.Concat(except, Names(t.Key)), func(name string) bool { return strings.EqualFold(name, c.Name) })
		if h, ok := hintOf(l.Dialect, c); ok && !excepted {
			t.hints = append(t.hints, h)
		}
	}
	texts := slices.DeleteFunc(slices.Clone(t.hints), func(h hint) bool { return !h.isText })
	t.hints = slices.DeleteFunc(t.hints, func(h hint) bool { return h.isText })
	t.hints = append(t.hints[:min(len(t.hints), maxHints)], texts[:min(len(texts), maxHints)]...)
	for _, h := range t.hints {
		l.places[number] = append(l.places[number], l.place(h.Column, l.places[number]))
	}
}

// logged returns the columns of a key in the log.
func (t *Table) logged() []Column {
	columns := slices.Clone(t.Key)
	for _, h := range t.hints {
		columns = append(columns, h.Column)
	}
	return columns
}

// loggedValues returns the SQL for each of those in a row, which is "" or a name with its dot.
func (t *Table) loggedValues(row string) (values []string) {
	for _, c := range t.Key {
		values = append(values, row+t.Dialect.Quote(c.Name))
	}
	for _, h := range t.hints {
		value := row + t.Dialect.Quote(h.Name)
		if h.isText && t.Dialect == db.Postgres {
			value = fmt.Sprintf("pg_catalog.left(%s::pg_catalog.text, %d)", value, hintLength)
		} else if h.isText {
			value = fmt.Sprintf("LEFT(%s, %d)", value, hintLength)
		}
		values = append(values, value)
	}
	return values
}

// LoggedValues returns the list of what a trigger logs of a row, which is a name with its dot.
func (t *Table) LoggedValues(row string) string { return strings.Join(t.loggedValues(row), ", ") }

// LoggedNames returns the columns from which those values come.
func (t *Table) LoggedNames() []string { return Names(t.logged()) }

// matchingHints is Matching for keys with hints. It names each column's values by themselves, which may take in more rows, but
// costs the server one look-up for each row instead of one comparison for each row and key.
func (t *Table) matchingHints(keys []Key) string {
	terms := t.loggedValues("")
	for i, value := range terms {
		var listed []string
		for _, key := range keys {
			listed = append(listed, key[i])
		}
		listed = slices.Compact(slices.Sorted(slices.Values(listed)))
		terms[i] = value + " IN (" + strings.Join(listed, ",") + ")"
		if slices.Contains(listed, "NULL") {
			terms[i] = "(" + terms[i] + " OR " + value + " IS NULL)"
		}
	}
	return strings.Join(terms, " AND ")
}

// MatchingCommonest returns the condition by which a change to a row would be found, for a row with the key that most rows have.
func (t *Table) MatchingCommonest(ctx context.Context, q db.Querier) (string, error) {
	key := t.Dialect.QuoteAll("", Names(t.Key))
	keys, err := KeysFrom(ctx, q, t.Dialect, t.Key, fmt.Sprintf("(SELECT %s FROM %s GROUP BY %[1]s ORDER BY COUNT(*) DESC LIMIT 1) commonest", key, t.quoted()))
	if err == nil && keys != nil {
		keys, err = t.loggedKeys(ctx, q, t.equalTo(keys[0])+" LIMIT 1")
	}
	if err != nil || keys == nil {
		return "1 = 0", err
	}
	return t.Matching(keys), nil
}

// loggedKeys returns what a log would have of the rows that meet a condition.
func (t *Table) loggedKeys(ctx context.Context, q db.Querier, condition string) (keys []Key, err error) {
	columns, read := t.logged(), t.loggedValues("")
	for i, c := range columns {
		read[i] = fmt.Sprintf(c.read, read[i])
	}
	err = db.EachRow(ctx, q, func(cells []sql.RawBytes) error {
		keys = append(keys, keyOf(columns, cells))
		return nil
	}, fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(read, ", "), t.quoted(), condition))
	return keys, err
}
