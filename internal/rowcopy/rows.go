package rowcopy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/sqltype"
)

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

	table *Table
	// cells end with the values of columns, which are the stored ones. Before those come any generated columns of the key.
	cells   []sql.RawBytes
	columns []Column
	// loggedAt says where among the cells the key and the hints are.
	loggedAt []int
	// line has the stored values as COPY has sent them, and is nil for a row that has come otherwise.
	line []byte
}

// newRow returns one to read into, and the columns to read.
func (t *Table) newRow() (row *Row, read []Column) {
	row = &Row{table: t, columns: t.stored()}
	read = append(slices.DeleteFunc(slices.Clone(t.Key), func(c Column) bool { return !c.Generated }), row.columns...)
	for _, name := range t.LoggedNames() {
		row.loggedAt = append(row.loggedAt, indexOf(read, name))
	}
	return row, read
}

// hugeRow is the size above which garbage is collected before and after a row is used. The collector would wait until the copies
// of earlier rows took as much again as this one's.
const hugeRow = 8 << 20

// visit takes the two labels and then the cells, and calls each with the row.
func (r *Row) visit(cells []sql.RawBytes, each func(*Row) error) (err error) {
	r.cells = cells[2:]
	if r.Group, r.ID, err = parseLabels(cells[0], cells[1]); err != nil {
		return err
	}
	size := 0
	for _, cell := range cells {
		size += len(cell)
	}
	if size > hugeRow {
		debug.FreeOSMemory()
		defer debug.FreeOSMemory()
	}
	return each(r)
}

func (r *Row) values() []sql.RawBytes { return r.cells[len(r.cells)-len(r.columns):] }

// Size returns how many bytes the row adds to a batch, or a few more. The types of values in JSON can add to that.
func (r *Row) Size() (size int) {
	if r.line != nil {
		return len(r.line)
	}
	for i, value := range r.values() {
		size += len(value) + len(r.columns[i].prefix) + len("(NULL)")
		if r.columns[i].quoted {
			size += bytes.Count(value, []byte{'\''}) + bytes.Count(value, []byte{'\\'})
		}
	}
	return size
}

// Key returns the row's key. That of a row from CopyRows is only fit to be shown.
func (r *Row) Key() Key {
	values := make([]sql.RawBytes, len(r.table.Key))
	for i := range values {
		values[i] = r.cells[r.loggedAt[i]]
	}
	return keyOf(r.table.Key, values)
}

// An Identity is the same for two rows only if every Matching that names one names the other.
type Identity [sha256.Size]byte

// Identity returns the row's.
func (r *Row) Identity() (identity Identity) {
	hash := sha256.New()
	for _, at := range r.loggedAt {
		fmt.Fprint(hash, r.cells[at] == nil, len(r.cells[at]), ":")
		hash.Write(r.cells[at])
	}
	return Identity(hash.Sum(identity[:0]))
}

// ReadRows calls each for the rows that meet a condition.
func (t *Table) ReadRows(ctx context.Context, q db.Querier, labels Labels, condition string, each func(*Row) error) error {
	row, read := t.newRow()
	group, id := labels.orDefaults()
	return db.EachRow(ctx, q, func(cells []sql.RawBytes) error { return row.visit(cells, each) },
		fmt.Sprintf("SELECT %s, %s, %s FROM %s WHERE %s", group, id, selectList(t.Dialect, read), t.quoted(), condition))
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
