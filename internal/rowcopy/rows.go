package rowcopy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"strconv"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/sqltype"
)

// InsertInto returns the start of a statement that takes the Values of rows, with commas between them.
func (t *Table) InsertInto() string {
	if t.Dialect == db.SQLite { // a table can ask for conflicts to be resolved by losing a row
		return t.insertInto("INSERT OR ABORT")
	}
	return t.insertInto("INSERT")
}

// Labels are two SQL expressions that the database computes for each row on the caller's behalf. Either may be left out.
type Labels struct {
	// Group gives an integer by which the caller sorts rows. The default is 0.
	Group string
	// ID gives an ID to report, or NULL, which is the default.
	ID string
}

func (l Labels) orDefaults() (group, id string) { return cmp.Or(l.Group, "0"), cmp.Or(l.ID, "NULL") }

func parseLabels(groupText, idText []byte) (group int, id sqltype.NullID, err error) {
	group, err = strconv.Atoi(string(groupText))
	if err == nil && len(idText) > 0 {
		id.Valid = true
		id.ID, err = sqltype.Parse(string(idText))
	}
	return group, id, err
}

// A Row is one row on its way. It is valid until the next is read.
type Row struct {
	// Group and ID are its labels.
	Group int
	ID    sqltype.NullID
	// Values has its literals, in parentheses.
	Values []byte

	table *Table
	key   []sql.RawBytes
}

// Key returns the row's key.
func (r *Row) Key() Key { return keyOf(r.table.Key, r.key) }

// An Identity is the same for two rows only if every Matching that names one names the other.
type Identity [sha256.Size]byte

// Identity returns the row's.
func (r *Row) Identity() Identity { return sha256.Sum256(r.Values) }

// ReadRows calls each for the rows that meet a condition.
func (t *Table) ReadRows(ctx context.Context, q db.Querier, labels Labels, condition string, each func(*Row) error) error {
	columns, read := t.stored(), t.stored()
	row := Row{table: t, key: make([]sql.RawBytes, len(t.Key))}
	keyAt := make([]int, len(t.Key))
	for i, c := range t.Key {
		keyAt[i] = indexOf(read, c.Name)
		if keyAt[i] < 0 { // it is generated
			keyAt[i], read = len(read), append(read, c)
		}
	}
	group, id := labels.orDefaults()
	query := fmt.Sprintf("SELECT %s, %s, %s FROM %s WHERE %s", group, id, selectList(t.Dialect, read), t.quoted(), condition)
	return db.EachRow(ctx, q, func(cells []sql.RawBytes) (err error) {
		if row.Group, row.ID, err = parseLabels(cells[0], cells[1]); err != nil {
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
	}, query)
}

// KeyAt returns the key of a row by its position among those that meet a condition, or nil if there are not so many. With
// Between, it cuts a table into chunks.
func (t *Table) KeyAt(ctx context.Context, q db.Querier, condition string, position int) (key Key, err error) {
	d, names := t.Dialect, Names(t.Key)
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s AND %s IS NOT NULL ORDER BY %[1]s LIMIT 1 OFFSET %[5]d",
		d.QuoteAll("", names), t.quoted(), condition, d.Quote(names[0]), position)
	// The rows that are passed over then need no literals.
	err = db.EachRow(ctx, q, func(cells []sql.RawBytes) error {
		key = keyOf(t.Key, cells)
		return nil
	}, "SELECT "+selectList(d, t.Key)+" FROM ("+query+") picked")
	return key, err
}

// IsClash reports whether a write has met a row that it cannot stand beside.
func IsClash(err error) bool {
	return db.IsDuplicate(err) || db.IsExcluded(err)
}

// KeysFrom returns the values of some columns, which may be none, in the rows that are given as what follows FROM.
func KeysFrom(ctx context.Context, q db.Querier, d db.Dialect, columns []Column, rows string) (keys []Key, err error) {
	err = db.EachRow(ctx, q, func(cells []sql.RawBytes) error {
		keys = append(keys, keyOf(columns, cells))
		return nil
	}, "SELECT "+cmp.Or(selectList(d, columns), "1")+" FROM "+rows)
	return keys, err
}
