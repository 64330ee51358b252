package fill

import (
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/upsert"
)

// This file tells the router what the plugin knows of a statement.

// DescribeUpsert returns the columns on which an upsert expects a conflict, if it says, and those that the plugin has just filled
// in every row. ByKey is true of GORM's way to save rows: Save of rows that have their IDs, and any association. There a conflict
// on another key is an accident, as it is for a plain INSERT.
func DescribeUpsert(stmt *gorm.Statement, c upsert.Conflict) (target, generated []string, byKey bool) {
	st, target := stateOf(stmt), c.Target()
	if st == nil {
		return target, nil, false
	}
	if c.UpdateAll && len(target) == 0 && c.OnConstraint == "" {
		target = st.plan.Schema.PrimaryFieldDBNames
	}
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // the router has checked them
	for _, f := range st.plan.Auto {
		if len(st.Rows(f)) == rows.Len() && f != st.plan.Shard {
			generated = append(generated, f.DBName)
		}
	}
	return target, generated, st.parent != nil || c.Updates() && c.TargetsKey(st.plan.Schema) && !st.filled(st.plan.Key())
}

// NewRows returns the identities of the statement's rows whose primary key the plugin has just filled.
func NewRows(stmt *gorm.Statement) map[uintptr]bool {
	if st := stateOf(stmt); st != nil && st.plan.Key() != nil {
		return st.Rows(st.plan.Key())
	}
	return nil
}
