package model

import (
	"fmt"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

var mapType = reflect.TypeFor[map[string]any]()

// A Row is one struct, or one map of column values.
type Row struct{ reflect.Value }

// IsMap reports whether the row is a map.
func (r Row) IsMap() bool { return r.Kind() == reflect.Map }

// Map returns a row that is a map.
func (r Row) Map() map[string]any { return r.Interface().(map[string]any) }

// Identity is the same for two Rows exactly when they are one struct or map. It is 0 for a struct that
// was passed by value.
func (r Row) Identity() uintptr {
	switch {
	case r.IsMap():
		return r.Pointer()
	case r.CanAddr():
		return r.UnsafeAddr()
	}
	return 0
}

// Rows are the rows of one statement.
type Rows struct {
	value reflect.Value
	len   int
}

// RowsOf returns the rows in a statement's ReflectValue, after checking that they are rows of s, or
// maps if s is nil.
func RowsOf(value reflect.Value, s *schema.Schema) (Rows, error) {
	if !value.IsValid() {
		return Rows{}, gorm.ErrInvalidValue
	}
	rows, rowType := Rows{value, 1}, value.Type()
	if rows.IsBatch() {
		rows.len, rowType = value.Len(), rowType.Elem()
	}
	if t := indirect(rowType); rowType != mapType && s == nil {
		return Rows{}, fmt.Errorf("gormflake: %w: a %v is not a row", gorm.ErrInvalidData, rowType)
	} else if rowType != mapType && t != s.ModelType && (t.Kind() != reflect.Struct || !t.ConvertibleTo(s.ModelType)) {
		return Rows{}, fmt.Errorf("gormflake: %w: a %v is not a row of the model %s: pass the model's own type, or map[string]any", gorm.ErrInvalidData, rowType, s.Name)
	}
	if kind := rowType.Kind(); kind == reflect.Pointer || kind == reflect.Map {
		for i := range rows.len {
			if row := rows.At(i); !row.IsValid() || kind == reflect.Map && row.IsNil() {
				return Rows{}, fmt.Errorf("gormflake: %w: row %d is nil", gorm.ErrInvalidData, i)
			}
		}
	}
	return rows, nil
}

// Len returns the number of rows.
func (r Rows) Len() int { return r.len }

// IsBatch reports whether the rows came in a slice or an array.
func (r Rows) IsBatch() bool {
	return r.value.Kind() == reflect.Slice || r.value.Kind() == reflect.Array
}

// At returns one row.
func (r Rows) At(i int) Row {
	if !r.IsBatch() {
		return Row{r.value}
	}
	return Row{reflect.Indirect(r.value.Index(i))}
}

// All yields each row with its index.
func (r Rows) All(yield func(int, Row) bool) {
	for i := range r.len {
		if !yield(i, r.At(i)) {
			return
		}
	}
}

// Pick returns some of the rows as a new slice that GORM can create. It points at the same structs.
func (r Rows) Pick(indexes []int) reflect.Value {
	element := func(i int) reflect.Value {
		row := r.At(i)
		if row.CanAddr() && !row.IsMap() {
			return row.Addr()
		}
		return row.Value
	}
	picked := reflect.New(reflect.SliceOf(element(indexes[0]).Type())).Elem()
	picked.Grow(len(indexes))
	picked.SetLen(len(indexes))
	for i, index := range indexes {
		picked.Index(i).Set(element(index))
	}
	return picked
}
