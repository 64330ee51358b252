package create

import (
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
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
