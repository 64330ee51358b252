package shardsql

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"
	"slices"
)

// rows hands on another pool's rows as they come.
type rows struct {
	inner   *sql.Rows
	types   []*sql.ColumnType
	names   []string
	targets []any
	next    bool // HasNextResultSet has moved on to one
}

func (r *rows) Columns() []string {
	if r.names == nil {
		r.names, _ = r.inner.Columns() // Next reports what has closed them
	}
	return r.names
}

func (r *rows) Next(values []driver.Value) error {
	if r.next || !r.inner.Next() {
		return cmp.Or(r.inner.Err(), io.EOF)
	}
	r.targets = slices.Grow(r.targets[:0], len(values))
	for i := range values {
		r.targets = append(r.targets, (*any)(&values[i]))
	}
	return r.inner.Scan(r.targets...)
}

func (r *rows) Close() error { return r.inner.Close() }

// HasNextResultSet is called at the end of a set. The inner rows can tell only by moving on.
func (r *rows) HasNextResultSet() bool {
	r.next = r.next || r.inner.NextResultSet()
	return r.next || r.inner.Err() != nil // which NextResultSet then reports
}

func (r *rows) NextResultSet() error {
	if !r.HasNextResultSet() || !r.next {
		return cmp.Or(r.inner.Err(), io.EOF)
	}
	r.next, r.names, r.types = false, nil, nil
	return nil
}

// column reads the types only when they are asked for, which most callers never do.
func (r *rows) column(i int) *sql.ColumnType {
	if r.types == nil {
		r.types, _ = r.inner.ColumnTypes() // as above
	}
	if i >= len(r.types) {
		return new(sql.ColumnType)
	}
	return r.types[i]
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type               { return r.column(i).ScanType() }
func (r *rows) ColumnTypeNullable(i int) (bool, bool)               { return r.column(i).Nullable() }
func (r *rows) ColumnTypeLength(i int) (int64, bool)                { return r.column(i).Length() }
func (r *rows) ColumnTypeDatabaseTypeName(i int) string             { return r.column(i).DatabaseTypeName() }
func (r *rows) ColumnTypePrecisionScale(i int) (int64, int64, bool) { return r.column(i).DecimalSize() }
