// Package rowcopy reads, copies and compares rows exactly. Rows travel as SQL literals, and never through a driver's types,
// which round, convert zones and decode text.
//
// There are two ways, for two kinds of connection:
//
//   - Read, Compare and Copy hold a small table in memory, and make a copy equal to it. They work on an application's
//     connection, whatever its settings, and so does a Walk. They never repeat a statement, whose NOW() would give each
//     database another value.
//   - ReadRows, CopyRows, Sum and Log stream a table of any size, in chunks. They need the pinned settings of package admin, under which
//     a value's bytes mean the same on every server.
package rowcopy

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A Table is what is needed to copy one.
type Table struct {
	Dialect db.Dialect
	Name    string
	Columns []Column
	// Key has the columns by which rows are found and put in order.
	Key []Column
	// NativeHashes lets Sum use PostgreSQL's own hash functions. See NativeHashQuery.
	NativeHashes bool

	hints []hint
}

// A Key is the literals of one row's key.
type Key []string

// Named returns some of the table's columns, or nil if it lacks one. A name that is spelled exactly comes before one in another case.
func (t *Table) Named(names ...string) (columns []Column) {
	for _, name := range names {
		at := indexOf(t.Columns, name)
		if at < 0 {
			at = slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
		}
		if at < 0 {
			return nil
		}
		columns = append(columns, t.Columns[at])
	}
	return columns
}

// IsFragile reports whether some column is.
func (t *Table) IsFragile() bool {
	return slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Fragile })
}

// HasLongValues reports whether some column is of a type that is meant for values of many megabytes.
func (t *Table) HasLongValues() bool {
	long := []string{"mediumtext", "longtext", "mediumblob", "longblob", "json", "geometry"}
	if t.Dialect == db.Postgres {
		long = []string{"text", "bytea", "json", "jsonb", "xml"}
	}
	return slices.ContainsFunc(t.Columns, func(c Column) bool { return slices.Contains(long, strings.TrimSuffix(c.Kind(), "[]")) })
}

func (t *Table) quoted() string { return t.Dialect.QuoteTable(t.Name) }

// stored returns the columns that can be written.
func (t *Table) stored() []Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return c.Generated })
}

// insertInto returns the start of a statement that takes the values of rows, with commas between them.
func (t *Table) insertInto(verb string) string {
	start := verb + " INTO " + t.quoted() + " (" + t.Dialect.QuoteAll("", Names(t.stored())) + ") "
	if t.Dialect == db.Postgres {
		start += "OVERRIDING SYSTEM VALUE "
	}
	return start + "VALUES "
}

// Matching returns the condition that a row has one of some keys, which are a log's if the table has hints.
func (t *Table) Matching(keys []Key) string {
	if t.hints != nil {
		return t.matchingHints(keys)
	}
	terms := make([]string, len(keys))
	if len(t.Key) == 1 && !slices.ContainsFunc(keys, func(key Key) bool { return key[0] == "NULL" }) {
		for i, key := range keys {
			terms[i] = key[0]
		}
		return t.Dialect.Quote(t.Key[0].Name) + " IN (" + strings.Join(terms, ",") + ")"
	}
	for i, key := range keys {
		terms[i] = t.equalTo(key)
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

func (t *Table) equalTo(key Key) string {
	terms := make([]string, len(key))
	for i, value := range key {
		terms[i] = schema.Equals(t.Dialect, t.Key[i].Name, value)
	}
	return strings.Join(terms, " AND ")
}

// Between returns the condition that a row's key is above one key and not above another. Either may be nil, for no bound.
// Rows whose key is NULL come first.
func (t *Table) Between(after, upTo Key) string {
	switch {
	case after == nil && upTo == nil:
		return "1 = 1"
	case after == nil && t.Key[0].Nullable:
		return "(" + t.compared("<", "<=", upTo) + " OR " + t.Dialect.Quote(t.Key[0].Name) + " IS NULL)"
	case after == nil:
		return t.compared("<", "<=", upTo)
	case upTo == nil:
		return t.compared(">", ">", after)
	}
	return t.compared(">", ">", after) + " AND " + t.compared("<", "<=", upTo)
}

// compared writes a comparison of keys in the form for which the database uses its index.
func (t *Table) compared(strict, last string, key Key) string {
	if t.Dialect != db.MySQL {
		return "(" + t.Dialect.QuoteAll("", Names(t.Key)) + ") " + last + " (" + strings.Join(key, ", ") + ")"
	}
	terms := make([]string, len(key))
	for i, value := range key {
		operator := strict
		if i == len(key)-1 {
			operator = last
		}
		terms[i] = strings.TrimPrefix(t.equalTo(key[:i])+" AND ", " AND ") + t.Dialect.Quote(t.Key[i].Name) + " " + operator + " " + value
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}
