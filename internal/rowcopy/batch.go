package rowcopy

import (
	"bytes"
	"context"
	"slices"
	"unsafe"

	"github.com/gormflake/gormflake/internal/db"
)

// A Batch gathers rows of one table, which have all been read in one way, into one statement.
type Batch struct {
	// data is an INSERT, or else the input of the statement in copy.
	data []byte
	copy string
}

// Size returns how many bytes it has.
func (b *Batch) Size() int { return len(b.data) }

// Add adds a row.
func (b *Batch) Add(r *Row) {
	t := r.table
	if r.line != nil {
		if b.copy == "" {
			b.copy = t.copyInto()
		}
		b.data = append(b.data, r.line...)
		return
	}
	start := ","
	if len(b.data) == 0 && t.Dialect == db.SQLite { // a table can ask for conflicts to be resolved by losing a row
		start = t.insertInto("INSERT OR ABORT")
	} else if len(b.data) == 0 {
		start = t.insertInto("INSERT")
	}
	b.data = append(slices.Grow(b.data, len(start)+r.Size()), start...)
	separator := byte('(')
	for i, value := range r.values() {
		b.data, separator = r.columns[i].appendLiteral(append(b.data, separator), value), ','
	}
	b.data = append(b.data, ')')
}

// Insert writes the rows. No more may be added afterwards, since the driver is given the batch's own bytes as a string.
func (b *Batch) Insert(ctx context.Context, conn Conn) error {
	if b.copy != "" {
		return runCopy(ctx, conn, b.copy, nil, bytes.NewReader(b.data))
	}
	_, err := conn.ExecContext(ctx, unsafe.String(unsafe.SliceData(b.data), len(b.data))) //nolint:gosec // a large row is not held once more
	return err
}

// InsertSize returns the size of the statement that writes a row from ReadRows by itself, or a few bytes more.
func (r *Row) InsertSize() int {
	if !slices.ContainsFunc(r.columns, func(c Column) bool { return c.typed }) {
		return len(r.table.insertInto("INSERT")) + r.Size()
	}
	var b Batch
	b.Add(r)
	return b.Size()
}

// Insert writes a row by itself, with as few copies of it as can be.
func (r *Row) Insert(ctx context.Context, conn Conn) error {
	var b Batch
	if r.line != nil {
		b = Batch{r.line, r.table.copyInto()}
	} else {
		b.Add(r)
	}
	return b.Insert(ctx, conn)
}

func (t *Table) copyInto() string {
	return "COPY " + t.quoted() + " (" + t.Dialect.QuoteAll("", Names(t.stored())) + ") FROM STDIN"
}
