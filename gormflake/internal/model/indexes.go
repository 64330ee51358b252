package model

import (
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	dbschema "github.com/gormflake/gormflake/internal/schema"
)

// UniqueIndexes returns those that a model declares, apart from any with a column whose values the plugin generates.
func (r *Registry) UniqueIndexes(s *schema.Schema) (found []dbschema.Index) {
	own, err := r.Of(s)
	add := func(name string, fields ...*schema.Field) {
		index := dbschema.Index{Name: name, Unique: true}
		for _, f := range fields {
			index.Columns = append(index.Columns, f.DBName)
		}
		if err == nil && len(fields) > 0 && !slices.ContainsFunc(fields, own.Fills) {
			found = append(found, index)
		}
	}
	add("PRIMARY", s.PrimaryFields...)
	for name, c := range s.ParseUniqueConstraints() {
		add(name, c.Field)
	}
	for _, index := range s.ParseIndexes() {
		var fields []*schema.Field
		for _, part := range index.Fields {
			fields = append(fields, part.Field)
		}
		if index.Class == "UNIQUE" {
			add(index.Name, fields...)
		}
	}
	slices.SortFunc(found, func(a, b dbschema.Index) int { return strings.Compare(a.Name, b.Name) })
	return found
}
