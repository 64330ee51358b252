package engine

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// Rows travel as SQL literals, and never through a driver's types, which round, convert zones and decode text. A source
// gives each value as bytes that say it exactly, and a target gets those in an INSERT.

// A Column is a column, with the way in which its values travel.
type Column struct {
	schema.Column

	// read and hash are SQL with %[1]s for the column. The first gives a value's bytes, and the second stands for it in a checksum.
	read, hash string
	// quoted is true if those bytes go between quotes, after the prefix. Otherwise they are a literal already.
	quoted bool
	prefix string
}

func (c Column) appendLiteral(out, value []byte) []byte {
	switch {
	case value == nil:
		return append(out, "NULL"...)
	case !c.quoted:
		return append(out, value...)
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

// A Key is the literals of one row's key.
type Key []string

func selectList(d db.Dialect, columns []Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = fmt.Sprintf(c.read, d.Quote(c.Name))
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

// scan calls each with the cells of every row, which are valid until it returns.
func (l Link) scan(ctx context.Context, query string, each func([]sql.RawBytes) error) error {
	return db.EachRow(ctx, l.Conn, each, query)
}

// qualified keeps ORDER BY from taking a name for that of a column in the select list.
func (t *Table) qualified(d db.Dialect) string {
	return quoteAll(d, d.Quote(t.Name)+".", names(t.Key))
}

// Matching returns the condition that a row has one of some keys.
func (t *Table) Matching(d db.Dialect, keys []Key) string {
	terms := make([]string, len(keys))
	if len(t.Key) == 1 && !slices.ContainsFunc(keys, func(key Key) bool { return key[0] == "NULL" }) {
		for i, key := range keys {
			terms[i] = key[0]
		}
		return d.Quote(t.Key[0].Name) + " IN (" + strings.Join(terms, ",") + ")"
	}
	for i, key := range keys {
		terms[i] = t.equalTo(d, key)
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

func (t *Table) equalTo(d db.Dialect, key Key) string {
	terms := make([]string, len(key))
	for i, value := range key {
		terms[i] = d.Quote(t.Key[i].Name) + " = " + value
		if value == "NULL" {
			terms[i] = d.Quote(t.Key[i].Name) + " IS NULL"
		}
	}
	return strings.Join(terms, " AND ")
}

// Between returns the condition that a row's key is above one key and not above another. Either may be nil, for no bound.
// Rows whose key is NULL come first.
func (t *Table) Between(d db.Dialect, after, upTo Key) string {
	switch {
	case after == nil && upTo == nil:
		return "1 = 1"
	case after == nil && t.Key[0].Nullable:
		return "(" + t.compared(d, "<", "<=", upTo) + " OR " + d.Quote(t.Key[0].Name) + " IS NULL)"
	case after == nil:
		return t.compared(d, "<", "<=", upTo)
	case upTo == nil:
		return t.compared(d, ">", ">", after)
	}
	return t.compared(d, ">", ">", after) + " AND " + t.compared(d, "<", "<=", upTo)
}

// compared writes a comparison of keys in the form for which the database uses its index.
func (t *Table) compared(d db.Dialect, strict, last string, key Key) string {
	if d != db.MySQL {
		return "(" + quoteAll(d, "", names(t.Key)) + ") " + last + " (" + strings.Join(key, ", ") + ")"
	}
	terms := make([]string, len(key))
	for i, value := range key {
		operator := strict
		if i == len(key)-1 {
			operator = last
		}
		terms[i] = strings.TrimPrefix(t.equalTo(d, key[:i])+" AND ", " AND ") + d.Quote(t.Key[i].Name) + " " + operator + " " + value
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}
