package handover

import (
	"maps"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/sqltype"
)

// InsertID is the key under which GORM reports the ID of a map that has no model.
const InsertID = "@id"

// This file reads back the keys that a database assigns during a handover. GORM counts on from the first of
// them, which goes wrong where some rows of a batch bring their own.

// CountedSchema makes GORM leave a zero key out of the INSERT and read it back, as it does without the plugin.
func (a Assigner) CountedSchema(s *schema.Schema, key *model.Field) *schema.Schema {
	counted := model.WithFields(s, []*model.Field{key}, func(f *schema.Field) {
		f.HasDefaultValue, f.AutoIncrement, f.AutoIncrementIncrement = true, true, max(a.step, 1)
	})
	counted.PrioritizedPrimaryField = counted.FieldsByDBName[key.DBName] // a composite key may have none
	return counted
}

// PutUnsetLast sends the rows that have a key first. One that came between two others could move the counter, and
// the assigned keys would no longer follow each other. It returns how to put the statement back.
func PutUnsetLast(stmt *gorm.Statement, plan *model.Plan) (restore func()) {
	rows, _ := model.RowsOf(stmt.ReflectValue, plan.Schema) // checked when they were filled
	var set, unset []int
	for i, row := range rows.All {
		if plan.Key().Unset(row) {
			unset = append(unset, i)
			if row.CanAddr() { // GORM would send a pointer to zero as it is
				plan.Key().Clear(row)
			}
		} else {
			set = append(set, i)
		}
	}
	return statement.Reorder(stmt, rows, slices.Concat(set, unset))
}

// ReturnKey adds the key to a RETURNING of the application's, which is all that GORM then reads back.
func ReturnKey(stmt *gorm.Statement, key *model.Field) {
	own, _ := stmt.Clauses["RETURNING"].Expression.(clause.Returning)
	if len(own.Columns) > 0 && !slices.ContainsFunc(own.Columns, func(c clause.Column) bool { return c.Name == key.DBName || c.Name == "*" }) {
		stmt.AddClause(clause.Returning{Columns: []clause.Column{{Name: key.DBName}}}) // GORM joins the two lists
	}
}

// KeepingMapKeys wraps an INSERT of maps, into all of which GORM writes an ID, also where one had its own.
func (a Assigner) KeepingMapKeys(plan *model.Plan, insert func(*gorm.DB)) func(*gorm.DB) {
	return func(tx *gorm.DB) {
		stmt, key := tx.Statement, plan.Key()
		rows, _ := model.RowsOf(stmt.ReflectValue, plan.Schema)
		if rows.Len() == 0 || !rows.At(0).IsMap() {
			insert(tx)
			return
		}
		written := InsertID
		if stmt.Schema != nil {
			written = key.DBName
		}
		before := make([]map[string]any, rows.Len())
		for i, row := range rows.All {
			before[i] = maps.Clone(row.Map())
			if key.Unset(row) {
				key.Clear(row)
			}
		}
		insert(tx)

		var next sqltype.ID
		_ = next.Scan(rows.At(0).Map()[written]) // it stays 0 if GORM wrote none
		for i, row := range rows.All {
			delete(row.Map(), written)
			maps.Copy(row.Map(), before[i])
			if tx.Error == nil && tx.RowsAffected > 0 && next != 0 && key.Unset(row) {
				row.Map()[key.MapKey(row.Map())] = next.Int64()
				next += sqltype.ID(max(a.step, 1))
			}
		}
	}
}
