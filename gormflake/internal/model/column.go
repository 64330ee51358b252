package model

import (
	"reflect"
	"slices"

	"github.com/gormflake/gormflake/sqltype"
)

// A Column is one int64 field in every struct of a slice, or in one struct.
type Column struct {
	Rows
	Field *Field
}

// BlankIn returns the field's column, if it is a plain int64 that is zero in all rows. Those have to be one struct that can be written, or
// a slice of structs or of pointers to them.
func (f *Field) BlankIn(rows Rows) (Column, bool) {
	c := Column{rows, f}
	switch v := rows.value; {
	case f.FieldType.Kind() != reflect.Int64, slices.ContainsFunc(f.StructField.Index, func(i int) bool { return i < 0 }): // as GORM marks an embedded pointer
		return Column{}, false
	case v.Kind() == reflect.Slice && rows.len > 0 && indirect(v.Type().Elem()).Kind() == reflect.Struct:
		c.value = v.Slice(0, rows.len) // the application's slice variable may come to hold other rows
	case v.Kind() != reflect.Struct || !v.CanAddr():
		return Column{}, false
	}
	for i := range rows.len {
		if c.cell(i).Int() != 0 {
			return Column{}, false
		}
	}
	return c, true
}

func (c Column) cell(i int) reflect.Value {
	v := c.At(i).Value
	for _, field := range c.Field.StructField.Index {
		v = v.Field(field)
	}
	return v
}

// Set writes one ID to each row. It reports whether some row is in the slice twice.
func (c Column) Set(ids []sqltype.ID) (repeats bool) {
	for i, id := range ids {
		if cell := c.cell(i); cell.Int() == 0 {
			cell.SetInt(int64(id))
		} else {
			repeats = true
		}
	}
	return repeats
}
