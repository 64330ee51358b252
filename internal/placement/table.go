package placement

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// A Column is a column that says where a row is.
type Column struct {
	Name string `json:"name"`
	Text bool   `json:"text,omitempty"` // it holds IDs in decimal
}

// Is reports whether there is such a column, and it has this name.
func (c Column) Is(name string) bool { return c.Name != "" && strings.EqualFold(c.Name, name) }

// Number returns the SQL for the column's value as an integer.
func (c Column) Number(d db.Dialect) string {
	switch {
	case !c.Text:
		return d.Quote(c.Name)
	case d == db.MySQL:
		return "CAST(" + d.Quote(c.Name) + " AS SIGNED)"
	}
	return "CAST(" + d.Quote(c.Name) + " AS BIGINT)"
}

// malformed returns the SQL condition that a text column has something other than a decimal ID, or "" for a number column.
// It is NULL for NULL.
func (c Column) malformed(d db.Dialect) string {
	switch name := d.Quote(c.Name); {
	case !c.Text:
		return ""
	case d == db.Postgres: // where a cast of other text fails
		return fmt.Sprintf("CASE WHEN %s !~ '^(0|-{0,1}[1-9][0-9]{0,18})$' THEN TRUE ELSE ABS(CAST(%[1]s AS NUMERIC)) > %d END", name, int64(math.MaxInt64))
	case d == db.MySQL:
		return fmt.Sprintf("CAST(%s AS CHAR) <> CAST(%s AS CHAR)", c.Number(d), name)
	default:
		return fmt.Sprintf("CAST(%s AS TEXT) <> %s", c.Number(d), name)
	}
}

// A Table is a sharded or a broadcast table, and its entry in the record.
type Table struct {
	// Name may be schema.table.
	Name string `json:"name"`
	// Key is the column whose slot places a row.
	Key Column `json:"key,omitzero"`
	// ID is a child's own key, which is generated in Key's slot. Other tables have none.
	ID Column `json:"id,omitzero"`
	// Floor is the highest ID that may be in another slot than its Key.
	Floor sqltype.ID `json:"floor,omitempty"`
	// Strays is true if such IDs were found when the table was adopted.
	Strays bool `json:"strays,omitempty"`
	// Broadcast is true of a table that the home database has, and every shard a copy of. It has no keys.
	Broadcast bool `json:"broadcast,omitempty"`
	// Unfinished is true of a broadcast table until it has been copied again, once every process knows of it.
	Unfinished bool `json:"unfinished,omitempty"`

	// Rules are what a declaration says about unique indexes.
	Rules UniqueRules `json:"-"`
	// Assigned is a primary key that a model gives its values. SQLite would count it otherwise, just for being an INTEGER.
	Assigned string `json:"-"`
	// Pending is true of a table that has been declared, and is on no record yet because some shard lacks it.
	Pending bool `json:"-"`
	// New is true if this process has just created it, so that no other can have taken it for a table of the home database.
	New bool `json:"-"`
	// Untyped is true if the declaration does not know whether the columns are text.
	Untyped bool `json:"-"`
	// Adopted is true if it was on no record when this process started.
	Adopted bool `json:"-"`
}

// HasID reports whether the table is a child with an ID of its own.
func (t *Table) HasID() bool { return t.ID.Name != "" }

// Locates reports whether a column's slot is always its row's.
func (t *Table) Locates(column string) bool { return t.Key.Is(column) || t.ID.Is(column) && !t.Strays }

// CheckCounters refuses a counter in any of these columns of a sharded table but its keys, for which the router demands values.
func (t *Table) CheckCounters(columns ...string) error {
	for _, column := range columns {
		if !t.Broadcast && !t.Key.Is(column) && !t.ID.Is(column) {
			return fmt.Errorf("%w: %s is sharded, and each database would count %s by itself, so its numbers would repeat. "+
				"Take the counter off, and let the application fill the column, for example from package keygen", ErrCannotEnforce, t.Name, column)
		}
	}
	return nil
}

func slotOf(number string) string { return fmt.Sprintf("(%s & %d)", number, shard.Slots-1) }

// Slot returns the SQL for a row's slot. A child that has been detached from its parent goes by its own ID.
func (t *Table) Slot(d db.Dialect) string {
	if !t.HasID() {
		return slotOf(t.Key.Number(d))
	}
	return slotOf("COALESCE(" + t.Key.Number(d) + ", " + t.ID.Number(d) + ")")
}

// IfMalformed returns SQL that is then for a row whose key or ID is text but no decimal ID, and otherwise for any other.
func (t *Table) IfMalformed(d db.Dialect, then, otherwise string) string {
	for _, c := range []Column{t.Key, t.ID} {
		if malformed := c.malformed(d); malformed != "" {
			otherwise = fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", malformed, then, otherwise)
		}
	}
	return otherwise
}

// IDSlot returns the SQL for the slot of a child's own ID.
func (t *Table) IDSlot(d db.Dialect) string { return slotOf(t.ID.Number(d)) }

// VindexColumn returns the column by which Vitess should place the table. A child's own ID is in its
// parent's slot, and Vitess refuses to update the column, which GORM's Save would do to the parent's key.
func (t *Table) VindexColumn() string {
	if !t.HasID() || t.Strays {
		return t.Key.Name
	}
	return t.ID.Name
}

// SplitName returns the parts of "table" or "schema.table", in lower case.
func SplitName(name string) (schema, table string) {
	name = strings.ToLower(name)
	if schema, table, qualified := strings.Cut(name, "."); qualified {
		return schema, table
	}
	return "", name
}

// StrayID returns the SQL for a row's ID if that is a stray, and otherwise NULL.
func (t *Table) StrayID(d db.Dialect) string {
	stray := fmt.Sprintf("CASE WHEN %s <> %s THEN %s END", t.IDSlot(d), t.Slot(d), t.ID.Number(d))
	if d == db.Postgres { // elsewhere a cast makes the best of any text
		return t.IfMalformed(d, "NULL", stray)
	}
	return stray
}

// Covers reports whether the record allows for a stray.
func (t *Table) Covers(stray sqltype.ID) bool { return t.Strays && stray <= t.Floor }

// Entry returns the name of the table's entry.
func (t *Table) Entry() string {
	if t.Broadcast {
		return broadcastPrefix + strings.ToLower(t.Name)
	}
	return TableEntry(t.Name)
}

// HighestCounted returns the highest ID that is taken for a counter's and not for a snowflake. It covers the layout's first
// hour, which is more than any counter reaches: 15 trillion in the default layout.
func HighestCounted(layout snowflake.Layout, now time.Time) sqltype.ID {
	_, last := layout.Range(layout.Epoch, layout.Epoch.Add(min(time.Hour, now.Sub(layout.Epoch)/2)))
	return last
}
