package fill

import (
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/upsert"
)

// This file tells the router what the plugin knows of a statement.

// An Upsert is what the router needs to know of an INSERT that may meet stored rows.
type Upsert struct {
	clause.OnConflict
	// Target are the columns that it expects to conflict, if it says.
	Target []string
	// Generated are the columns that the plugin has just filled in every row.
	Generated []string
	// ByKey is true of GORM's way to save rows: Save of rows that have their IDs, and any association.
	// There a conflict on another key is an accident, as it is for a plain INSERT.
	ByKey bool
}

// UpsertOf describes a statement, if it is an upsert.
func UpsertOf(stmt *gorm.Statement) (Upsert, bool) {
	c := upsert.ConflictOf(stmt)
	u := Upsert{OnConflict: c.OnConflict, Target: c.Target()}
	if !c.Tolerated() && !c.Replaces() {
		return u, false
	}
	st := stateOf(stmt)
	if st == nil {
		return u, true
	}
	if c.UpdateAll && len(u.Target) == 0 && c.OnConstraint == "" {
		u.Target = st.plan.Schema.PrimaryFieldDBNames
	}
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // the router has checked them
	for _, f := range st.plan.Auto {
		if len(st.Rows(f)) == rows.Len() && f != st.plan.Shard {
			u.Generated = append(u.Generated, f.DBName)
		}
	}
	u.ByKey = st.parent != nil || c.Updates() && c.TargetsKey(st.plan.Schema) && !st.filled(st.plan.Key())
	return u, true
}

// NewRows returns the identities of the statement's rows whose primary key the plugin has just filled.
func NewRows(stmt *gorm.Statement) map[uintptr]bool {
	if st := stateOf(stmt); st != nil && st.plan.Key() != nil {
		return st.Rows(st.plan.Key())
	}
	return nil
}
