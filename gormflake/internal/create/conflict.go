package create

import (
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
)

// A conflict is what an INSERT does about a row that is already there.
type conflict struct {
	clause.OnConflict
	hasClause bool
	modifier  string // as in INSERT IGNORE
}

func conflictOf(stmt *gorm.Statement) conflict {
	var c conflict
	var on clause.Clause
	on, c.hasClause = stmt.Clauses["ON CONFLICT"]
	c.OnConflict, _ = on.Expression.(clause.OnConflict)
	if insert, ok := stmt.Clauses["INSERT"].Expression.(clause.Insert); ok {
		c.modifier = strings.ToUpper(insert.Modifier)
	}
	return c
}

// tolerated reports whether the INSERT can succeed without making a row.
func (c conflict) tolerated() bool { return c.hasClause || c.ignores() }

// ignores reports whether the INSERT skips every row that it cannot write, for whatever reason.
func (c conflict) ignores() bool { return strings.Contains(c.modifier, "IGNORE") }

func (c conflict) updates() bool { return !c.DoNothing && (c.UpdateAll || len(c.DoUpdates) > 0) }

// skips reports whether the INSERT passes over a row that meets a stored one.
func (c conflict) skips() bool { return c.ignores() || c.hasClause && !c.updates() }

// replaces is true of SQLite's INSERT OR REPLACE.
func (c conflict) replaces() bool { return strings.Contains(c.modifier, "REPLACE") }

// keepsEarlierRows is true of SQLite's INSERT OR FAIL.
func (c conflict) keepsEarlierRows() bool { return strings.Contains(c.modifier, "FAIL") }

func (c conflict) target() []string {
	names := make([]string, len(c.Columns))
	for i, column := range c.Columns {
		names[i] = column.Name
	}
	return names
}

// targetsKey reports whether only a conflict on the primary key is tolerated, in the dialects that
// heed the target.
func (c conflict) targetsKey(s *schema.Schema) bool {
	if c.ignores() || c.OnConstraint != "" {
		return false
	}
	return len(c.Columns) == 0 && c.UpdateAll || sameSet(c.target(), s.PrimaryFieldDBNames)
}

func sameSet(a, b []string) bool {
	return len(a) > 0 && len(a) == len(b) && !slices.ContainsFunc(a, func(name string) bool { return !slices.Contains(b, name) })
}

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
	c := conflictOf(stmt)
	u := Upsert{OnConflict: c.OnConflict, Target: c.target()}
	if !c.tolerated() && !c.replaces() {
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
		filled := 0
		for _, is := range st.rowsFilled(f) {
			if is {
				filled++
			}
		}
		if filled == rows.Len() && f != st.plan.Shard {
			u.Generated = append(u.Generated, f.DBName)
		}
	}
	u.ByKey = st.parent != nil || c.updates() && c.targetsKey(st.plan.Schema) && !st.filled(st.plan.Key())
	return u, true
}

// NewRows returns the identities of the statement's rows whose primary key the plugin has just filled.
func NewRows(stmt *gorm.Statement) map[uintptr]bool {
	if st := stateOf(stmt); st != nil && st.plan.Key() != nil {
		return st.rowsFilled(st.plan.Key())
	}
	return nil
}
