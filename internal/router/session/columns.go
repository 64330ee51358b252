package session

import (
	"database/sql"
	"reflect"
)

// ColumnTypes gives a driver.Rows that embeds it the columns of another database's rows.
type ColumnTypes []*sql.ColumnType

// Columns implements driver.Rows.
func (c ColumnTypes) Columns() []string {
	names := make([]string, len(c))
	for i, column := range c {
		names[i] = column.Name()
	}
	return names
}

// ColumnTypeScanType implements driver.RowsColumnTypeScanType.
func (c ColumnTypes) ColumnTypeScanType(i int) reflect.Type { return c[i].ScanType() }

// ColumnTypeDatabaseTypeName implements driver.RowsColumnTypeDatabaseTypeName.
func (c ColumnTypes) ColumnTypeDatabaseTypeName(i int) string { return c[i].DatabaseTypeName() }

// ColumnTypeNullable implements driver.RowsColumnTypeNullable.
func (c ColumnTypes) ColumnTypeNullable(i int) (nullable, ok bool) { return c[i].Nullable() }

// ColumnTypeLength implements driver.RowsColumnTypeLength.
func (c ColumnTypes) ColumnTypeLength(i int) (length int64, ok bool) { return c[i].Length() }

// ColumnTypePrecisionScale implements driver.RowsColumnTypePrecisionScale.
func (c ColumnTypes) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return c[i].DecimalSize()
}
