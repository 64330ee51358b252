package migrations

import (
	"slices"

	"github.com/gormflake/gormflake/internal/schema"
)

// parentsOf returns the tables that a table refers to, each before those that refer to it, if the account may
// hold them.
func (v *survey) parentsOf(t *schema.Table) []schema.Name {
	var ordered []schema.Name
	seen := map[schema.Name]bool{t.Name: true}
	var visit func(schema.Name)
	visit = func(name schema.Name) {
		for _, parent := range v.parents[name] {
			if !seen[parent] {
				seen[parent] = true
				visit(parent)
				if slices.Contains(v.parents[t.Name], parent) && v.grants.Allow("LOCK TABLES", schema.Name{Schema: parent.Schema}) {
					ordered = append(ordered, parent)
				}
			}
		}
	}
	if v.grants.Allow("RELOAD", schema.Name{}) {
		visit(t.Name)
	}
	return ordered
}
