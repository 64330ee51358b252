package rowcopy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// maxRows bounds what Read returns, since all of it may have to be held.
const maxRows = 100_000

// Open describes a broadcast table, with its primary key. It returns nil if the home database has none of that name.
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
	t := &Table{Dialect: d, Name: name, Columns: NewColumns(d, found.Columns)}
	if primary := found.Primary(); primary != nil {
		t.Key = t.Named(primary.Columns...)
	}
	if t.Key == nil {
		return nil, fmt.Errorf("%w: the broadcast table %s needs a primary key of whole columns, by which to match its copies' rows", db.ErrCannotEnforce, name)
	}
	return t, nil
}

// IntegerKey returns the name of the primary key if that is one integer, and otherwise "".
func (t *Table) IntegerKey() string {
	if c := t.Key[0]; len(t.Key) == 1 && c.IsInteger() {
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

// Rows are those of a scope in one database, in the order of their keys.
type Rows struct {
	scope Scope
	rows  [][]string // each has a literal for each column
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
	list := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		literal := c.Literal(t.Dialect)
		if c.typed {
			literal = fmt.Sprintf("IF(%[1]s IS NULL, 'NULL', "+readJSON+")", t.Dialect.Quote(c.Name))
		}
		list[i] = fmt.Sprint(literal, " AS gormflake_", i)
	}
	query := "SELECT " + strings.Join(list, ", ") + " FROM " + t.quoted()
	if scope.Keys != nil {
		query += " WHERE " + t.Dialect.Quote(t.Key[0].Name) + " IN (" + strings.ReplaceAll(strings.Trim(fmt.Sprint(scope.Keys), "[]"), " ", ",") + ")"
	}
	query += fmt.Sprintf(" ORDER BY %s LIMIT %d", t.Dialect.QuoteAll("", Names(t.Key)), maxRows+1)
	if scope.Latest && t.Dialect == db.MySQL {
		query += " LOCK IN SHARE MODE"
	}
	found, err := db.Texts(ctx, q, query)
	if len(found) > maxRows {
		err = t.tooLarge()
	}
	for _, row := range found {
		for i, c := range t.Columns {
			if c.typed && row[i] != "NULL" {
				row[i] = jsonLiteral(row[i])
			}
		}
	}
	return Rows{scope, found}, err
}

// CheckSize refuses a table that has more rows than Read can return. It is for a transaction that has inserted some.
func (t *Table) CheckSize(ctx context.Context, tx db.Querier) error {
	query := "SELECT COUNT(*) FROM " + t.quoted()
	count, err := db.Values[int](ctx, tx, query)
	// MySQL counts in the transaction's snapshot, which may be old. Seeing past that locks every row, so small tables are spared it.
	if err == nil && t.Dialect == db.MySQL && count[0] > maxRows/2 {
		count, err = db.Values[int](ctx, tx, query+" LOCK IN SHARE MODE")
	}
	if err == nil && count[0] > maxRows {
		return t.tooLarge()
	}
	return err
}

func (t *Table) tooLarge() error {
	return fmt.Errorf("%w: more than %d rows are too many for the broadcast table %s. Delete some by their keys, or use a sharded or a home table", db.ErrCannotEnforce, maxRows, t.Name)
}

// A Difference is one row that a copy lacks, has in excess, or has with other values.
type Difference struct {
	// Key is the SQL condition that finds it.
	Key        string
	want, have []string
}

// IsExtra reports whether the home database has no such row.
func (d Difference) IsExtra() bool { return d.want == nil }

// Equal reports whether two looks have seen the same.
func (d Difference) Equal(other Difference) bool {
	return slices.Equal(d.want, other.want) && slices.Equal(d.have, other.have)
}

// Compare returns how a copy differs from some of the home's rows.
func (t *Table) Compare(ctx context.Context, shard db.Querier, original Rows) (differences []Difference, err error) {
	copied, err := t.Read(ctx, shard, original.scope)
	if err != nil {
		return nil, err
	}
	unmatched := make(map[string][]string, len(copied.rows))
	for _, r := range copied.rows {
		unmatched[t.condition(r)] = r
	}
	for _, want := range original.rows {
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

func (t *Table) condition(r []string) string {
	key := make(Key, len(t.Key))
	for i, c := range t.Key {
		key[i] = r[indexOf(t.Columns, c.Name)]
	}
	return t.equalTo(key)
}
