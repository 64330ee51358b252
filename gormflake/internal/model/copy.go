package model

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"gorm.io/gorm/schema"
)

// WithFields returns a copy of a schema in which some fields are changed, for building one INSERT.
// GORM's cached schema is shared by every goroutine, so changing it would be a data race.
func WithFields(s *schema.Schema, fields []*Field, change func(*schema.Field)) *schema.Schema {
	s.Relationships.Mux.RLock()
	defer s.Relationships.Mux.RUnlock()
	return withFields(s, fields, change)
}

func withFields(s *schema.Schema, fields []*Field, change func(*schema.Field)) *schema.Schema {
	// Reflection copies the unexported fields too. An INSERT needs no relationships, nor their lock.
	c := new(schema.Schema)
	reflect.ValueOf(c).Elem().Set(reflect.ValueOf(s).Elem())
	c.Relationships = schema.Relationships{}
	c.FieldsByName, c.FieldsByDBName = maps.Clone(s.FieldsByName), maps.Clone(s.FieldsByDBName)

	for _, f := range fields {
		original := s.FieldsByDBName[f.DBName]
		changed := *original
		change(&changed)
		c.FieldsByDBName[f.DBName] = &changed
		if c.FieldsByName[f.Name] == original {
			c.FieldsByName[f.Name] = &changed
		}
		if c.PrioritizedPrimaryField == original {
			c.PrioritizedPrimaryField = &changed
		}
		c.FieldsWithDefaultDBValue = slices.DeleteFunc(slices.Clone(c.FieldsWithDefaultDBValue), func(d *schema.Field) bool { return d.DBName == f.DBName })
		if changed.HasDefaultValue && changed.DefaultValueInterface == nil {
			c.FieldsWithDefaultDBValue = append(c.FieldsWithDefaultDBValue, &changed)
		}
	}
	return c
}

// sendAsInteger makes the copy of a sqltype.ID field hand GORM the int64 that its Value method would
// return, which spares database/sql a conversion for each row. It leaves a field of an embedded struct alone.
func sendAsInteger(f *schema.Field) {
	if index := f.StructField.Index; len(index) == 1 && index[0] >= 0 && f.FieldType == idType && f.Serializer == nil {
		f.ValueOf = func(_ context.Context, row reflect.Value) (any, bool) {
			id := reflect.Indirect(row).Field(index[0]).Int()
			return id, id == 0
		}
	}
}
