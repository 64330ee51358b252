package create

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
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

// needsSpace reports whether a statement's snowflakes have to stay out of a counter's reach. SQLite has one writer at a time, so
// only the plugin can come second to an ID. It then takes another, unless a hook has seen the first.
func (a assigner) needsSpace(stmt *gorm.Statement) bool {
	return a.mode == besideCounter && !stmt.DryRun && (db.Dialect(stmt.Dialector.Name()) == db.MySQL || hooksSeeKeys(stmt))
}

func (st *state) needsSpace(stmt *gorm.Statement) bool {
	return st.plan.SnowflakeKey() != nil && st.assigner.needsSpace(stmt)
}

// inOwnTick has fill take its IDs from a later tick than the table's last. Fill returns the highest of them.
func (c *Callbacks) inOwnTick(db *gorm.DB, a assigner, fill func() (sqltype.ID, error)) error {
	g, err := c.generator(db)
	if err != nil {
		return err
	}
	s := spacerOf(g, a.counter.Table)
	s.mu.Lock()
	defer s.mu.Unlock()
	c.skipTick(db, s.last)
	highest, err := fill()
	s.last = max(s.last, highest)
	return err
}

// skipTick makes the next ID one of a later tick. In Sonyflake's layout the IDs of one tick are far apart already.
func (c *Callbacks) skipTick(db *gorm.DB, last sqltype.ID) {
	if g, err := c.generator(db); err == nil && !c.Source.Layout().SequenceAboveNode { // the next ID meets the error
		g.SkipTick(last)
	}
}

// fillSpaced is fillField for a key that needs space.
func (c *Callbacks) fillSpaced(db *gorm.DB, st *state, key *model.Field, rows model.Rows) error {
	if !someUnset(key, rows) && st.shardKey == nil {
		return c.fillField(db, st, key, rows)
	}
	st.ordered = st.ordered || st.keepsRowOrder(db.Statement)
	return c.inOwnTick(db, st.assigner, func() (sqltype.ID, error) {
		err := c.fillField(db, st, key, rows)
		return st.highestKey(), err
	})
}

// highestKey returns the highest key that the plugin has filled for the statement.
func (st *state) highestKey() (highest sqltype.ID) {
	for _, done := range st.fills() {
		if done.field == st.plan.Key() {
			id, _ := done.field.Get(done.row)
			highest = max(highest, id)
		}
	}
	return highest
}

// someUnset reports whether some row is still to get a key.
func someUnset(key *model.Field, rows model.Rows) bool {
	for _, row := range rows.All {
		if key.Unset(row) {
			return true
		}
	}
	return false
}

// keepsRowOrder reports whether a batch beside a MySQL counter could end otherwise if its last row were sent first. Its first
// row then gets the highest ID instead, or each row a tick of its own.
func (st *state) keepsRowOrder(stmt *gorm.Statement) bool {
	_, returning := stmt.Clauses["RETURNING"]
	mayUpsert := conflictOf(stmt).tolerated() || hooksSeeKeys(stmt) // a hook can add the clause
	counter := st.assigner.counter
	return db.Dialect(stmt.Dialector.Name()) == db.MySQL && (counter.RowsDepend || counter.Unique && mayUpsert || returning)
}

// putHighestFirst sends the row with the highest new key ahead of the other new rows. It returns how to put the statement back.
func putHighestFirst(stmt *gorm.Statement, st *state) (restore func()) {
	key := st.plan.Key()
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // checked when they were filled
	filled := st.rowsFilled(key)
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
	return reorder(stmt, rows, order)
}

// reorder has the statement send its rows in another order. It returns how to put the statement back.
func reorder(stmt *gorm.Statement, rows model.Rows, order []int) (restore func()) {
	if slices.IsSorted(order) {
		return func() {}
	}
	value, dest := stmt.ReflectValue, stmt.Dest
	stmt.ReflectValue = rows.Pick(order)
	stmt.Dest = stmt.ReflectValue.Addr().Interface()
	return func() { stmt.ReflectValue, stmt.Dest = value, dest }
}
