package placement

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// The tables by which a unique index holds across databases. Package router/unique says how they are used.
const (
	// ClaimsPrefix starts the name of an index's table in the home database. That has the index's columns, and the next four.
	ClaimsPrefix = "gormflake_unique_"
	// SlotColumn is the slot that may have the value, and TokenColumn the statement that has last said so.
	SlotColumn  = "gormflake_slot"
	TokenColumn = "gormflake_token"
	// MarkColumn is the row of MarksTable that a writer of the value locks.
	MarkColumn = "gormflake_mark"
	// TurnColumn counts up on MySQL, so that an upsert's count of rows tells a stored claim from a new one.
	TurnColumn = "gormflake_turn"

	// MarksTable is in each shard.
	MarksTable = "gormflake_marks"
)

// A Unique is a unique index that holds across databases, and its entry in the home database's record. It never changes.
type Unique struct {
	Table string `json:"table"`
	Index string `json:"index"`
	// Claims is the name of its table. It is "" for an index that is on no record, since one database has every slot.
	Claims  string          `json:"claims"`
	Columns []schema.Column `json:"columns"`
	// Nulls are the columns that have to be NULL for a row to be in a partial index.
	Nulls []schema.Column `json:"nulls,omitempty"`
	// Ready is true once every row has its claim. Until then every shard is asked for a value.
	Ready bool `json:"ready"`
}

// String names it for a message, as in users (tenant, email).
func (u *Unique) String() string { return u.Table + " (" + strings.Join(u.Names(), ", ") + ")" }

// Names returns those of its columns.
func (u *Unique) Names() (names []string) {
	for _, c := range u.Columns {
		names = append(names, c.Name)
	}
	return names
}

// Parts returns its Columns, and then its Nulls.
func (u *Unique) Parts() []schema.Column { return slices.Concat(u.Columns, u.Nulls) }

// IsOn reports whether it has just these columns, in any order.
func (u *Unique) IsOn(columns []string) bool {
	return len(columns) == len(u.Columns) && !slices.ContainsFunc(u.Columns, func(c schema.Column) bool { return !schema.HasName(columns, c.Name) })
}

// Replaces reports whether another index has the same name or the same columns, and so is a form of this one.
func (u *Unique) Replaces(other *Unique) bool { return u.Index == other.Index || u.IsOn(other.Names()) }

// Entry is the same for two indexes that compare the same values in the same way.
func (u *Unique) Entry() string {
	definition := Encode(Unique{Table: strings.ToLower(u.Table), Columns: u.Columns, Nulls: u.Nulls})
	return fmt.Sprintf("%s%.8x", uniquePrefix, sha256.Sum256([]byte(definition)))
}

// Matches reports whether a table still has the index, as it was recorded.
func (u *Unique) Matches(d db.Dialect, found schema.Table) bool {
	return slices.ContainsFunc(found.Indexes, func(index schema.Index) bool {
		now, _ := NewUnique(d, u.Table, found, index)
		return index.Unique && now != nil && now.Entry() == u.Entry()
	})
}

// Confines reports whether rows that agree in some columns are in one database.
func (t *Table) Confines(columns []string) bool {
	return slices.ContainsFunc(columns, func(name string) bool { return t.Key.Is(name) || t.ID.Is(name) })
}

var notInName = regexp.MustCompile(`[^a-z0-9_]`)

// An UnfitIndexError says why an index cannot hold across databases, in words that follow its name.
type UnfitIndexError struct{ Table, Index, Why string }

// UnfitRemedy says what to do about such an index.
const UnfitRemedy = `Change or drop it. Or let it hold within each database only: tag one of its fields gormflake:"unique=shard", or name it in the UniquePerShard of its shardsql.Table`

func (e UnfitIndexError) Error() string {
	return fmt.Sprintf("%v: the unique index %s of %s %s. %s", ErrCannotEnforce, e.Index, e.Table, e.Why, UnfitRemedy)
}

// Unwrap makes it a kind of ErrCannotEnforce.
func (UnfitIndexError) Unwrap() error { return ErrCannotEnforce }

// CheckVindex refuses an index by which Vitess would miss rows. One that has a NULL gets no entry in the lookup table, and a
// query is routed by the first column alone.
func (u *Unique) CheckVindex() error {
	if u.Nulls != nil {
		return UnfitIndexError{u.Table, u.Index, "leaves rows out, which no vindex can"}
	}
	for _, c := range u.Columns[1:] {
		if c.Nullable {
			return UnfitIndexError{u.Table, u.Index, "allows NULL in " + c.Name + ", and Vitess would miss such rows in a query by " + u.Columns[0].Name}
		}
	}
	return nil
}

// NewUnique returns an index as it would be recorded, or why it cannot hold across databases.
func NewUnique(d db.Dialect, table string, found schema.Table, index schema.Index) (u *Unique, why string) {
	nulls, plain := index.NullColumns(d)
	switch {
	case !plain:
		return nil, "leaves rows out by another condition than that some columns are NULL"
	case index.NullsCollide:
		return nil, "is NULLS NOT DISTINCT"
	}
	// The name is new each time, so that a process which knows an earlier form of the index finds that one's table gone.
	label := notInName.ReplaceAllString(strings.ToLower(index.Name), "")
	u = &Unique{Table: table, Index: index.Name, Claims: ClaimsPrefix + label[:min(len(label), 32)] + "_" + strings.ToLower(rand.Text()[:6])}
	for i, name := range slices.Concat(index.Columns, nulls) {
		c := found.Column(name)
		switch {
		case c == nil:
			return nil, "has an expression or a prefix: index whole columns, in a collation that ignores what should be ignored"
		case c.Generated || c.Stamped || c.Counter && d != db.SQLite: // which counts any INTEGER key, but only if it is given no value
			return nil, "has the column " + name + ", whose value only the database knows"
		case i >= len(index.Columns):
			u.Nulls = append(u.Nulls, *c)
			continue
		case d == db.Postgres && index.Collations[i] != "":
			return nil, "compares " + name + " in another collation than the column's"
		case d == db.MySQL && inexactKinds.MatchString(c.Kind()):
			return nil, "has the column " + name + " of the type " + c.Type + ": use a VARCHAR, VARBINARY or DECIMAL"
		case d == db.SQLite:
			c.Collation = d.Quote(index.Collations[i])
		}
		u.Columns = append(u.Columns, *c)
	}
	return u, ""
}

// inexactKinds are MySQL's types whose values cannot be looked up as they were written, or be a clustered key.
var inexactKinds = regexp.MustCompile(`^(float|double|json|.*text|.*blob)$`)

// CreateClaims returns the statement that makes the index's table. With asPrimary, MySQL's key does not have the index's name, which
// an application may look for in the error.
func (u *Unique) CreateClaims(d db.Dialect, asPrimary bool) string {
	var columns []string
	for _, c := range u.Columns {
		column := d.Quote(c.Name) + " " + c.Declared() + " NOT NULL"
		if d == db.MySQL && c.Kind() == "timestamp" { // one with no default may set itself
			column += " DEFAULT '2000-01-01'"
		}
		columns = append(columns, column)
	}
	key := "PRIMARY KEY"
	if d == db.SQLite { // where that can be the rowid
		key = "UNIQUE"
	} else if d == db.MySQL && !asPrimary && u.Index != "PRIMARY" {
		key = "UNIQUE KEY " + d.Quote(u.Index)
	}
	return fmt.Sprintf("CREATE TABLE %s (%s, %s SMALLINT NOT NULL, %s BIGINT NOT NULL, %s BIGINT NOT NULL, %s BIGINT NOT NULL DEFAULT 0, %s (%s))%s",
		u.Claims, strings.Join(columns, ", "), SlotColumn, TokenColumn, MarkColumn, TurnColumn, key, d.QuoteAll("", u.Names()), transactional(d))
}

// CreateMarks returns the statement that makes a shard's table of marks.
func CreateMarks(d db.Dialect) string {
	return "CREATE TABLE IF NOT EXISTS " + MarksTable + " (mark BIGINT NOT NULL PRIMARY KEY)" + transactional(d)
}

func transactional(d db.Dialect) string {
	if d == db.MySQL {
		return " ENGINE=InnoDB"
	}
	return ""
}
