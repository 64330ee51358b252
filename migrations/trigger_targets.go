package migrations

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// target returns the column that a trigger of this table writes, or nil.
func (v *survey) target(own *schema.Table, w sqlparse.Write) *schema.Column {
	t := own
	if w.Table != (sqlparse.TableName{}) {
		name := schema.Name{Schema: w.Table.Schema, Table: w.Table.Name}
		if name.Schema == "" || strings.EqualFold(name.Schema, own.Schema) {
			name.Schema = own.Schema
		}
		t = v.catalog.Find(name)
	}
	if t != nil && w.Column == "" {
		if visible := slices.DeleteFunc(slices.Clone(t.Columns), func(c *schema.Column) bool { return c.Invisible }); w.Position < len(visible) {
			return visible[w.Position]
		}
	}
	return t.Column(w.Column)
}

// triggerCopies returns the columns into which a trigger provably copies this one.
func (v *survey) triggerCopies(c *schema.Column) (edges []edge) {
	for _, trigger := range ownTriggers(c.Table) {
		for _, w := range sqlparse.Writes(bodyOf(trigger)) {
			if to := v.target(c.Table, w); to != nil && w.Copies(c.Name) {
				edges = append(edges, edge{to: nameOf(to), reason: "copied by the trigger " + readable(trigger.Name)})
			}
		}
	}
	return edges
}

// ownTriggers leaves out the triggers of a migration.
func ownTriggers(t *schema.Table) []schema.Program {
	return slices.DeleteFunc(slices.Clone(t.Triggers), func(trigger schema.Program) bool {
		return strings.HasPrefix(trigger.Name, "gormflake_")
	})
}
