package model

import (
	"context"
	"database/sql/driver"
	"fmt"
	"reflect"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/sqltype"
)

var (
	idType     = reflect.TypeFor[sqltype.ID]()
	nullIDType = reflect.TypeFor[sqltype.NullID]()
)

// A Field is a model's field that holds an ID.
type Field struct {
	*schema.Field
	// Source is nil for snowflakes.
	Source *Source
}

// newField returns a field, or why it cannot hold an ID.
func newField(f *schema.Field) (*Field, error) {
	t := indirect(f.FieldType)
	switch t.Kind() {
	case reflect.Int64, reflect.Uint64, reflect.Int, reflect.Uint:
		if t.Bits() == 64 {
			return &Field{Field: f}, nil
		}
	case reflect.String:
		return &Field{Field: f}, nil
	}
	if t == nullIDType {
		return &Field{Field: f}, nil
	}
	return nil, fmt.Errorf("a %v cannot hold a 64-bit ID: use sqltype.ID, int64, uint64 or string", f.FieldType)
}

// shardKeyField is newField for a key that is only read, which may also be a sql.NullInt64 or its like.
func shardKeyField(f *schema.Field) (*Field, error) {
	t := indirect(f.FieldType)
	if t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(0).Type.Kind() == reflect.Int64 && t.Implements(reflect.TypeFor[driver.Valuer]()) {
		return &Field{Field: f}, nil
	}
	return newField(f)
}

// IsID reports whether a field has one of package sqltype's types.
func IsID(f *schema.Field) bool {
	return f.IndirectFieldType == idType || f.IndirectFieldType == nullIDType
}

// IsText reports whether the field is a string.
func (f *Field) IsText() bool { return f.IndirectFieldType.Kind() == reflect.String }

// MapKey returns the key under which a map has the field, or should get it.
func (f *Field) MapKey(m map[string]any) string {
	if _, ok := m[f.DBName]; ok {
		return f.DBName
	}
	if _, ok := m[f.Name]; ok {
		return f.Name
	}
	for key := range m { // GORM also takes other spellings, such as "Id"
		if found := f.Schema.LookUpField(key); found != nil && found.DBName == f.DBName {
			return key
		}
	}
	return f.DBName
}

// In returns the field's value in a row, which is invalid if the row has none.
func (f *Field) In(row Row) reflect.Value {
	if row.IsMap() {
		m := row.Map()
		return reflect.ValueOf(m[f.MapKey(m)])
	}
	v := row.Value
	for _, i := range f.StructField.Index {
		if i >= 0 {
			v = v.Field(i)
			continue
		}
		v = v.Field(-i - 1).Elem() // GORM gives an embedded pointer a negative index
		if !v.IsValid() {
			break
		}
	}
	return v
}

// Unset reports whether a row has no ID in the field: a zero value, nil, or a pointer to zero.
func (f *Field) Unset(row Row) bool {
	v := f.In(row)
	if v.Kind() == reflect.Int64 {
		return v.Int() == 0
	}
	v = reflect.Indirect(v)
	if v.IsValid() && v.Type() == nullIDType {
		return !v.Field(1).Bool() || v.Field(0).Int() == 0
	}
	return !v.IsValid() || v.IsZero()
}

// Get returns the ID that a row has in the field. It is false for NULL, and for a value that is no ID.
func (f *Field) Get(row Row) (sqltype.ID, bool) { return AsID(f.In(row)) }

// AsID returns the integer that a database would receive for a value, if that is certain.
func AsID(v reflect.Value) (sqltype.ID, bool) {
	o := plan.OperandIn(v)
	return o.ID, o.Known
}

// Set writes an ID. A pointer field gets a new pointer, since the old one may be shared.
func (f *Field) Set(row Row, id sqltype.ID) {
	if v := f.In(row); v.Kind() == reflect.Int64 && v.CanSet() {
		v.SetInt(int64(id))
		return
	}
	f.write(row, func(v reflect.Value) {
		switch {
		case v.CanInt():
			v.SetInt(int64(id))
		case v.CanUint():
			v.SetUint(uint64(id))
		case v.Kind() == reflect.String:
			v.SetString(id.String())
		default:
			v.Set(reflect.ValueOf(sqltype.NullID{ID: id, Valid: true}))
		}
	})
}

// Assign writes a value of the field's own type, without its pointer.
func (f *Field) Assign(row Row, value reflect.Value) {
	f.write(row, func(v reflect.Value) { v.Set(value) })
}

func (f *Field) write(row Row, set func(reflect.Value)) {
	if row.IsMap() {
		v, m := reflect.New(f.IndirectFieldType).Elem(), row.Map()
		set(v)
		m[f.MapKey(m)] = v.Interface()
		return
	}
	v := f.ReflectValueOf(context.Background(), row.Value)
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(f.IndirectFieldType))
		v = v.Elem()
	}
	set(v)
}

// Clear takes the ID out of a row.
func (f *Field) Clear(row Row) {
	if row.IsMap() {
		m := row.Map()
		delete(m, f.MapKey(m))
	} else if v := f.In(row); v.IsValid() {
		v.SetZero()
	}
}

// Snapshot returns a copy of what a row has in a field, or nil if that is the field's zero value.
func (f *Field) Snapshot(row Row) any {
	v := f.In(row)
	if !v.IsValid() || !row.IsMap() && v.IsZero() {
		return nil
	}
	return v.Interface()
}

// Restore puts back what Snapshot returned.
func (f *Field) Restore(row Row, value any) {
	switch {
	case value == nil:
		f.Clear(row)
	case row.IsMap():
		row.Map()[f.MapKey(row.Map())] = value
	default:
		f.In(row).Set(reflect.ValueOf(value))
	}
}

// AnyUnset reports whether some row has no ID in the field.
func (f *Field) AnyUnset(rows Rows) bool {
	for _, row := range rows.All {
		if f.Unset(row) {
			return true
		}
	}
	return false
}
