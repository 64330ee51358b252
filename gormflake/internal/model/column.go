package model

import (
	"reflect"

	"github.com/gormflake/gormflake/sqltype"
)

// A Column is one int64 field in every struct of a slice.
type Column struct {
	Rows
	Field *Field
}

// BlankIn returns the field's column, if the rows are a slice of structs and it is a plain int64 that is zero in all.
func (f *Field) BlankIn(rows Rows) (Column, bool) {
	slice := rows.value
	index, own := ownIndex(f.Field)
	if slice.Kind() != reflect.Slice || rows.len == 0 || slice.Type().Elem().Kind() != reflect.Struct ||
		f.FieldType.Kind() != reflect.Int64 || !own {
		return Column{}, false
	}
	for i := range rows.len {
		if slice.Index(i).Field(index).Int() != 0 {
			return Column{}, false
		}
	}
	// The application's slice variable may come to hold other rows.
	return Column{Rows{slice.Slice(0, rows.len), rows.len}, f}, true
}

// Set writes one ID to each row.
func (c Column) Set(ids []sqltype.ID) {
	index := c.Field.StructField.Index[0]
	for i, id := range ids {
		c.value.Index(i).Field(index).SetInt(int64(id))
	}
}
