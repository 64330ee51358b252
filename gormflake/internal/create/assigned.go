package create

import (
	"maps"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/sqltype"
)

// This file reads back the keys that a database assigns during a handover. GORM counts on from the first of
// them, which goes wrong where some rows of a batch bring their own.

// countedSchema makes GORM leave a zero key out of the INSERT and read it back, as it does without the plugin.
func countedSchema(s *schema.Schema, key *model.Field, step int64) *schema.Schema {
	return model.WithFields(s, []*model.Field{key}, func(f *schema.Field) {
		f.HasDefaultValue, f.AutoIncrement, f.AutoIncrementIncrement = true, true, max(step, 1)
	})
}

// putUnsetLast sends the rows that have a key first. One that came between two others could move the counter, and
// the assigned keys would no longer follow each other. It returns how to put the statement back.
func putUnsetLast(stmt *gorm.Statement, st *state) (restore func()) {
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // checked when they were filled
	var set, unset []int
	for i, row := range rows.All {
		if st.plan.Key().Unset(row) {
			unset = append(unset, i)
		} else {
			set = append(set, i)
		}
	}
	return reorder(stmt, rows, slices.Concat(set, unset))
}

// keepingMapKeys wraps an INSERT of maps, into all of which GORM writes an ID, also where one had its own.
func keepingMapKeys(st *state, insert func(*gorm.DB)) func(*gorm.DB) {
	return func(tx *gorm.DB) {
		stmt, key := tx.Statement, st.plan.Key()
		rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema)
		if rows.Len() == 0 || !rows.At(0).IsMap() {
			insert(tx)
			return
		}
		written := insertID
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
		_ = next.Scan(rows.At(0).Map()[written])                      // it stays 0 if GORM wrote none
		countedBack := db.Dialect(stmt.Dialector.Name()) == db.SQLite // from the last row's ID
		for i, row := range rows.All {
			delete(row.Map(), written)
			maps.Copy(row.Map(), before[i])
			switch {
			case tx.Error != nil || tx.RowsAffected == 0 || next == 0:
			case key.Unset(row):
				row.Map()[key.MapKey(row.Map())] = next.Int64()
				next += sqltype.ID(max(st.assigner.step, 1))
			case countedBack:
				next++
			}
		}
	}
}
