package model

import (
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	dbschema "github.com/gormflake/gormflake/internal/schema"
)

// UniqueIndexes returns those that a model declares, apart from any with a generated column that is not tagged "unique". One with
// an expression or a prefix counts as partial.
func (r *Registry) UniqueIndexes(s *schema.Schema) (found []dbschema.Index) {
	own, err := r.Of(s)
	add := func(name string, partial bool, fields ...*schema.Field) {
		index := dbschema.Index{Name: name, Unique: true, Partial: partial}
		for _, f := range fields {
			index.Columns = append(index.Columns, f.DBName)
		}
		if err == nil && len(fields) > 0 && (!slices.ContainsFunc(fields, own.Fills) ||
			slices.ContainsFunc(index.Columns, func(name string) bool { return slices.Contains(own.Rules.Required, name) })) {
			found = append(found, index)
		}
	}
	add("PRIMARY", false, s.PrimaryFields...)
	for name, c := range s.ParseUniqueConstraints() {
		add(name, false, c.Field)
	}
	for _, index := range s.ParseIndexes() {
		var fields []*schema.Field
		for _, part := range index.Fields {
			fields = append(fields, part.Field)
		}
		if index.Class == "UNIQUE" {
			add(index.Name, slices.ContainsFunc(index.Fields, func(part schema.IndexOption) bool { return part.Expression != "" || part.Length > 0 }), fields...)
		}
	}
	slices.SortFunc(found, func(a, b dbschema.Index) int { return strings.Compare(a.Name, b.Name) })
	return found
}
