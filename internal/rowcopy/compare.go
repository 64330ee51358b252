// Package rowcopy makes a shard's copy of a broadcast table equal to the home database's.
//
// It never repeats a statement, whose NOW() or counter would give each database another value. It reads the rows that the home
// has, as literals, writes those that differ, and reads them back.
package rowcopy

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// MaxRows bounds a table, since all of it may have to be held.
const MaxRows = 100_000

// A Table is a broadcast table, with the columns that it has at home.
type Table struct {
	name    string
	dialect db.Dialect
	columns []schema.Column
	key     []int // the primary key's places among those
}

// Open describes a table. It returns nil if the home database has none of that name.
func Open(ctx context.Context, home db.Querier, d db.Dialect, name string) (*Table, error) {
	// In a transaction, MariaDB's catalogue leaves out a table that DDL has locked. A query waits for that, and holds off any more.
	if d == db.MySQL {
		if _, err := home.ExecContext(ctx, "SELECT 1 FROM "+d.QuoteTable(name)+" WHERE 1 = 0"); err != nil && !db.IsMissingTable(err) {
			return nil, err
		}
	}
	found, err := schema.ReadTable(ctx, home, d, name)
	if err != nil || found.Columns == nil {
		return nil, err
	}
	if hides, err := schema.HidesRows(ctx, home, d, name); err != nil {
		return nil, err
	} else if hides {
		return nil, fmt.Errorf("%w: row security hides rows of the broadcast table %s, which could then not be copied", db.ErrCannotEnforce, name)
	}
	t := &Table{name: name, dialect: d, columns: found.Columns}
	if primary := found.Primary(); primary != nil {
		for _, column := range primary.Columns {
			t.key = append(t.key, slices.IndexFunc(t.columns, func(c schema.Column) bool { return c.Name == column }))
		}
	}
	if t.key == nil || slices.Contains(t.key, -1) {
		return nil, fmt.Errorf("%w: the broadcast table %s needs a primary key of whole columns, by which to match its copies' rows", db.ErrCannotEnforce, name)
	}
	return t, nil
}

// IntegerKey returns the name of the primary key if that is one integer, and otherwise "".
func (t *Table) IntegerKey() string {
	if c := t.columns[t.key[0]]; len(t.key) == 1 && c.IsInteger() {
		return c.Name
	}
	return ""
}

// A Scope says which rows to read, and how.
type Scope struct {
	// Keys are values of the integer key. Nil stands for all rows.
	Keys []int64
	// Latest asks for the rows as they are now, in a transaction whose snapshot may be older.
	Latest bool
}

// A row has a literal for each column.
type row []string

// Rows are those of a scope in one database, in the order of their keys.
type Rows struct {
	scope Scope
	rows  []row
}

// Len returns how many there are.
func (r Rows) Len() int { return len(r.rows) }

// Keys returns the set of their keys, in the form of Difference.Key.
func (t *Table) Keys(r Rows) map[string]bool {
	keys := make(map[string]bool, len(r.rows))
	for _, row := range r.rows {
		keys[t.condition(row)] = true
	}
	return keys
}

// Read returns the rows of a scope.
func (t *Table) Read(ctx context.Context, q db.Querier, scope Scope) (Rows, error) {
	var list, order []string
	for i, c := range t.columns {
		list = append(list, c.Literal(t.dialect)+" AS gormflake_"+strconv.Itoa(i))
	}
	for _, at := range t.key {
		order = append(order, t.dialect.Quote(t.columns[at].Name))
	}
	query := "SELECT " + strings.Join(list, ", ") + " FROM " + t.dialect.QuoteTable(t.name)
	if scope.Keys != nil {
		query += " WHERE " + order[0] + " IN (" + strings.ReplaceAll(strings.Trim(fmt.Sprint(scope.Keys), "[]"), " ", ",") + ")"
	}
	query += fmt.Sprintf(" ORDER BY %s LIMIT %d", strings.Join(order, ", "), MaxRows+1)
	if scope.Latest && t.dialect == db.MySQL {
		query += " LOCK IN SHARE MODE"
	}
	found, err := db.Texts(ctx, q, query)
	if len(found) > MaxRows {
		err = fmt.Errorf("%w: %s has more than %d rows, which is too many for a broadcast table", db.ErrCannotEnforce, t.name, MaxRows)
	}
	read := Rows{scope: scope}
	for _, cells := range found {
		read.rows = append(read.rows, cells)
	}
	return read, err
}

// A Difference is one row that a copy lacks, has in excess, or has with other values.
type Difference struct {
	// Key is the SQL condition that finds it.
	Key        string
	want, have row
}

// IsExtra reports whether the home database has no such row.
func (d Difference) IsExtra() bool { return d.want == nil }

// Equal reports whether two looks have seen the same.
func (d Difference) Equal(other Difference) bool {
	return slices.Equal(d.want, other.want) && slices.Equal(d.have, other.have)
}

// Compare returns how a copy differs from some of the home's rows.
func (t *Table) Compare(ctx context.Context, shard db.Querier, truth Rows) (differences []Difference, err error) {
	copied, err := t.Read(ctx, shard, truth.scope)
	if err != nil {
		return nil, err
	}
	unmatched := make(map[string]row, len(copied.rows))
	for _, r := range copied.rows {
		unmatched[t.condition(r)] = r
	}
	for _, want := range truth.rows {
		key := t.condition(want)
		if have := unmatched[key]; !slices.Equal(want, have) {
			differences = append(differences, Difference{key, want, have})
		}
		delete(unmatched, key)
	}
	for _, have := range copied.rows {
		if key := t.condition(have); unmatched[key] != nil {
			differences = append(differences, Difference{Key: key, have: have})
		}
	}
	return differences, nil
}

func (t *Table) condition(r row) string {
	terms := make([]string, len(t.key))
	for i, at := range t.key {
		terms[i] = schema.Equals(t.dialect, t.columns[at].Name, r[at])
	}
	return strings.Join(terms, " AND ")
}
