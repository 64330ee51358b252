package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// An Upsert is an INSERT that may meet stored rows. A plan reads it from the text, and a front from the clauses that it has yet to write.
type Upsert struct {
	Table   *placement.Table
	Dialect db.Dialect
	// Changed are the columns to which it gives another value than the stored row's or the new row's.
	Changed []string
	// Targets are the indexes on which it expects a conflict, if it says.
	Targets [][]string
	// Generated are the columns that have a new ID in every row.
	Generated []string
	// Claims are those of its plan.
	Claims []Claim
}

// upsert fills in the plan's Upsert, and checks it.
func (p *Plan) upsert(s *sqlparse.Insert) error {
	p.Upsert = Upsert{Table: p.Table, Dialect: p.Statement.Dialect, Targets: s.Targets, Claims: slices.Concat(p.Claims, p.local)}
	for _, a := range s.Updates {
		if !keepsValue(a, s) {
			p.Upsert.Changed = append(p.Upsert.Changed, a.Column)
		}
	}
	p.AnyIndex = s.Upsert && p.Upsert.MeetsByAnyIndex()
	return p.Upsert.Check()
}

// Check refuses an upsert that could move a row, or whose target could miss a stored row in another database.
func (u Upsert) Check() error {
	for _, column := range u.Changed {
		if u.Table.Key.Is(column) || u.Table.ID.Is(column) || traitsOf[u.Dialect].isRowID(column) {
			return WouldMove(u.Table, column)
		}
	}
	return u.CheckIndexes(u.Targets)
}

// MeetsByAnyIndex reports whether all of the table's unique indexes have to pass CheckIndexes.
func (u Upsert) MeetsByAnyIndex() bool {
	return len(u.Targets) == 0 || traitsOf[u.Dialect].upsertsByAnyIndex
}

// CheckIndexes refuses an upsert that can meet a row by one of some indexes, if that row could be in another database.
func (u Upsert) CheckIndexes(indexes [][]string) error {
	t := u.Table
	for _, columns := range indexes {
		// An index with the shard key or the row's own ID is met in the row's database. One with a new ID is met nowhere.
		// A claim is met in any database.
		isNew := slices.ContainsFunc(columns, func(name string) bool { return slices.Contains(u.Generated, name) })
		isClaimed := slices.ContainsFunc(u.Claims, func(c Claim) bool { return c.Skips && c.Index.IsOn(columns) })
		if !t.Confines(columns) && !isNew && !isClaimed {
			return fmt.Errorf("%w (%w): an upsert into %s can conflict on (%s), which lacks the shard key %s, so a stored row in another database would get a twin: "+
				"find the row in all databases first and update it by its ID, or use a plain Create or INSERT",
				ErrWrongShard, ErrNoShardKey, t.Name, strings.Join(columns, ", "), t.Key.Name)
		}
	}
	return nil
}
