package handover

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// This file keeps new snowflakes out of the reach of a counter that other writers may be using. The counter goes on from the
// highest ID that the table has been sent. If it gave such a writer an ID that the plugin is just inserting, that writer's upsert
// would overwrite the plugin's row, and neither would notice. So no snowflake may come shortly above an earlier one:
//
//   - Each statement has its IDs from a tick of its own, which is millions above the last.
//   - The highest ID of a batch is sent first, and takes the counter past the others.

// A spacer gives each statement on one table a tick of its own.
type spacer struct {
	mu   sync.Mutex
	last sqltype.ID
}

// spacers has a *spacer for each spaced. Handles can share a generator, and a table can be named in several ways.
var spacers sync.Map

type spaced struct {
	generator weak.Pointer[snowflake.Generator]
	table     string // without its database, in lower case
}

func spacerOf(g *snowflake.Generator, table string) *spacer {
	key := spaced{weak.Make(g), strings.ToLower(table)}
	stored, known := spacers.LoadOrStore(key, new(spacer))
	if !known {
		runtime.AddCleanup(g, func(key spaced) { spacers.Delete(key) }, key)
	}
	return stored.(*spacer)
}

// NeedsSpace reports whether a statement's snowflakes have to stay out of a counter's reach. SQLite has one writer at a time, so
// only the plugin can come second to an ID. It then takes another, unless a hook has seen the first.
func (a Assigner) NeedsSpace(stmt *gorm.Statement) bool {
	return a.Mode == BesideCounter && !stmt.DryRun && (!statement.Dialect(stmt).HasOneWriter() || statement.HasBeforeHook(stmt))
}

// InOwnTick has fill take its IDs from a later tick of the generator than the table's last. Fill returns the highest of them.
func (a Assigner) InOwnTick(g *snowflake.Generator, fill func() (sqltype.ID, error)) error {
	s := spacerOf(g, a.counter.Table)
	s.mu.Lock()
	defer s.mu.Unlock()
	SkipTick(g, s.last)
	highest, err := fill()
	s.last = max(s.last, highest)
	return err
}

// SkipTick makes the next ID one of a later tick. In Sonyflake's layout the IDs of one tick are far apart already.
func SkipTick(g *snowflake.Generator, last sqltype.ID) {
	if !g.Layout().SequenceAboveNode {
		g.SkipTick(last)
	}
}

// KeepsRowOrder reports whether a batch beside a MySQL counter could end otherwise if its last row were sent first. Its first
// row then gets the highest ID instead, or each row a tick of its own.
func (a Assigner) KeepsRowOrder(stmt *gorm.Statement, upserts bool) bool {
	_, returning := stmt.Clauses["RETURNING"]
	mayUpsert := upserts || statement.HasBeforeHook(stmt) // a hook can add the clause
	return !statement.Dialect(stmt).HasOneWriter() && (a.counter.RowsDepend || a.counter.Unique && mayUpsert || returning)
}

// PutHighestFirst sends the row with the highest new key ahead of the other new rows. It returns how to put the statement back.
func PutHighestFirst(stmt *gorm.Statement, plan *model.Plan, filled map[uintptr]bool) (restore func()) {
	key := plan.Key()
	rows, _ := model.RowsOf(stmt.ReflectValue, plan.Schema) // checked when they were filled
	order := make([]int, rows.Len())
	first, highest, highestID := -1, -1, sqltype.ID(0)
	for i, row := range rows.All {
		order[i] = i
		if id, _ := key.Get(row); filled[row.Identity()] && id > highestID {
			highest, highestID = i, id
			if first < 0 {
				first = i
			}
		}
	}
	if highest > first {
		order = slices.Insert(slices.Delete(order, highest, highest+1), first, highest)
	}
	return statement.Reorder(stmt, rows, order)
}
