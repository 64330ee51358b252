package model

import (
	"reflect"
	"slices"

	"github.com/gormflake/gormflake/sqltype"
)

// A Column is one int64 field in every struct of a slice.
type Column struct {
	Rows
	Field *Field
}

// BlankIn returns the field's column, if the rows are a slice of structs or of pointers to them, and it is a plain int64 that is zero in all.
func (f *Field) BlankIn(rows Rows) (Column, bool) {
	slice := rows.value
	behindPointer := slices.ContainsFunc(f.StructField.Index, func(i int) bool { return i < 0 }) // as GORM marks an embedded one
	if slice.Kind() != reflect.Slice || rows.len == 0 || indirect(slice.Type().Elem()).Kind() != reflect.Struct || f.FieldType.Kind() != reflect.Int64 || behindPointer {
		return Column{}, false
	}
	// The application's slice variable may come to hold other rows.
	c := Column{Rows{slice.Slice(0, rows.len), rows.len}, f}
	for i := range rows.len {
		if c.cell(i).Int() != 0 {
			return Column{}, false
		}
	}
	return c, true
}

func (c Column) cell(i int) reflect.Value {
	v := reflect.Indirect(c.value.Index(i))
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
