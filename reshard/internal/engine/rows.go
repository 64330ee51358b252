package engine

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/sqltype"
)

// NoSlot is the slot of a row that has no valid key.
const NoSlot = -1

// slotSQL gives a row's slot, or NoSlot.
func (t *Table) slotSQL(d db.Dialect) string {
	return t.Placement.IfMalformed(d, "-1", "COALESCE("+t.Placement.Slot(d)+", -1)")
}

func (t *Table) straySQL(d db.Dialect) string {
	if !t.Placement.HasID() {
		return "NULL"
	}
	return t.Placement.StrayID(d)
}

// InSlots returns the condition that a row is in one of some slots.
func (t *Table) InSlots(d db.Dialect, slots placement.Slots) string {
	return t.Placement.Slot(d) + " IN " + slots.List()
}

func (t *Table) stored() []Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return c.Generated })
}

// InsertInto returns the start of a statement that takes the values of rows, with commas between them.
func (t *Table) InsertInto(d db.Dialect) string {
	start := "INSERT INTO " + d.Quote(t.Name) + " (" + quoteAll(d, "", names(t.stored())) + ") "
	switch d {
	case db.Postgres:
		start += "OVERRIDING SYSTEM VALUE "
	case db.SQLite: // a table can ask for conflicts to be resolved by losing a row
		start = strings.Replace(start, "INSERT", "INSERT OR ABORT", 1)
	}
	return start + "VALUES "
}

// A Row is one row on its way. It is valid until the next is read.
type Row struct {
	Slot int
	// Stray is its ID, if that is not in its slot.
	Stray sqltype.NullID
	// Values has its literals, in parentheses.
	Values []byte

	table *Table
	key   []sql.RawBytes
}

// Key returns the row's key.
func (r *Row) Key() Key { return keyOf(r.table.Key, r.key) }

// ReadRows calls each for the rows that meet a condition.
func (l Link) ReadRows(ctx context.Context, t *Table, condition string, each func(*Row) error) error {
	d, columns := l.Dialect, t.stored()
	row := Row{table: t, key: make([]sql.RawBytes, len(t.Key))}
	read := slices.Clone(columns)
	keyAt := make([]int, len(t.Key))
	for i, c := range t.Key {
		keyAt[i] = slices.Index(read, c)
		if keyAt[i] < 0 { // a generated shard key
			keyAt[i], read = len(read), append(read, c)
		}
	}
	query := fmt.Sprintf("SELECT %s, %s, %s FROM %s WHERE %s", t.slotSQL(d), t.straySQL(d), selectList(d, read), d.Quote(t.Name), condition)
	return l.scan(ctx, query, func(cells []sql.RawBytes) (err error) {
		if row.Slot, row.Stray, err = parsePlace(cells[0], cells[1]); err != nil {
			return err
		}
		cells, row.Values = cells[2:], row.Values[:0]
		for i, c := range columns {
			row.Values = c.appendLiteral(append(row.Values, ','), cells[i])
		}
		row.Values[0] = '('
		row.Values = append(row.Values, ')')
		for i, at := range keyAt {
			row.key[i] = cells[at]
		}
		return each(&row)
	})
}

func parsePlace(slotText, strayText []byte) (slot int, stray sqltype.NullID, err error) {
	slot, err = strconv.Atoi(string(slotText))
	if err == nil && len(strayText) > 0 {
		stray.Valid = true
		stray.ID, err = sqltype.Parse(string(strayText))
	}
	return slot, stray, err
}

// KeyAt returns the key of a row by its position among those that meet a condition, or nil if there are not so many.
func (l Link) KeyAt(ctx context.Context, t *Table, condition string, position int) (key Key, err error) {
	d := l.Dialect
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s AND %s IS NOT NULL ORDER BY %s LIMIT 1 OFFSET %d",
		quoteAll(d, "", names(t.Key)), d.Quote(t.Name), condition, d.Quote(t.Key[0].Name), t.qualified(d), position)
	// The rows that are passed over then need no literals.
	err = l.scan(ctx, "SELECT "+selectList(d, t.Key)+" FROM ("+query+") picked", func(cells []sql.RawBytes) error {
		key = keyOf(t.Key, cells)
		return nil
	})
	return key, err
}

// Missing returns the tables that have no row with the key that is given for them.
func (l Link) Missing(ctx context.Context, keys map[*Table]Key) (missing []*Table, err error) {
	var tables []*Table
	tests := []string{"1"}
	for t, key := range keys {
		tables = append(tables, t)
		tests = append(tests, fmt.Sprintf("(SELECT 1 FROM %s WHERE %s LIMIT 1)", l.Dialect.Quote(t.Name), t.equalTo(l.Dialect, key)))
	}
	err = l.scan(ctx, "SELECT "+strings.Join(tests, ", "), func(cells []sql.RawBytes) error {
		for i, t := range tables {
			if cells[i+1] == nil {
				missing = append(missing, t)
			}
		}
		return nil
	})
	return missing, err
}

// IsClash reports whether a write has met a row that it cannot stand beside.
func IsClash(err error) bool {
	return db.IsDuplicate(err) || db.IsExcluded(err)
}
