// Package upsert sees to an INSERT that may meet stored rows. It keeps a repeated ID from overwriting one, and gives each struct the
// IDs of the row that it has met.
package upsert

import (
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// A Conflict is what an INSERT does about a row that is already there.
type Conflict struct {
	clause.OnConflict
	hasClause bool
	modifier  string // as in INSERT IGNORE
}

// ConflictOf returns what a statement does.
func ConflictOf(stmt *gorm.Statement) Conflict {
	var c Conflict
	var on clause.Clause
	on, c.hasClause = stmt.Clauses["ON CONFLICT"]
	c.OnConflict, _ = on.Expression.(clause.OnConflict)
	if insert, ok := stmt.Clauses["INSERT"].Expression.(clause.Insert); ok {
		c.modifier = strings.ToUpper(insert.Modifier)
	}
	return c
}

// Tolerated reports whether the INSERT can succeed without making a row.
func (c Conflict) Tolerated() bool { return c.hasClause || c.ignores() }

// ignores reports whether the INSERT skips every row that it cannot write, for whatever reason.
func (c Conflict) ignores() bool { return strings.Contains(c.modifier, "IGNORE") }

// Updates reports whether the INSERT changes a row that it meets.
func (c Conflict) Updates() bool { return !c.DoNothing && (c.UpdateAll || len(c.DoUpdates) > 0) }

// skips reports whether the INSERT passes over a row that meets a stored one.
func (c Conflict) skips() bool { return c.ignores() || c.hasClause && !c.Updates() }

// Replaces is true of SQLite's INSERT OR REPLACE.
func (c Conflict) Replaces() bool { return strings.Contains(c.modifier, "REPLACE") }

// KeepsEarlierRows is true of SQLite's INSERT OR FAIL.
func (c Conflict) KeepsEarlierRows() bool { return strings.Contains(c.modifier, "FAIL") }

// Target returns the columns on which the INSERT expects to conflict, if it says.
func (c Conflict) Target() []string {
	names := make([]string, len(c.Columns))
	for i, column := range c.Columns {
		names[i] = column.Name
	}
	return names
}

// TargetsKey reports whether only a conflict on the primary key is tolerated, in the dialects that
// heed the target.
func (c Conflict) TargetsKey(s *schema.Schema) bool {
	if c.ignores() || c.OnConstraint != "" {
		return false
	}
	return len(c.Columns) == 0 && c.UpdateAll || sameSet(c.Target(), s.PrimaryFieldDBNames)
}

func sameSet(a, b []string) bool {
	return len(a) > 0 && len(a) == len(b) && !slices.ContainsFunc(a, func(name string) bool { return !slices.Contains(b, name) })
}
