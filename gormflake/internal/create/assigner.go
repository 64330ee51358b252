package create

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/snowflake"
)

// This file decides who gives a table its IDs. One snowflake moves a table's counter to just where the generator is, so
// the plugin and a writer that leaves its key to the database would then pick the same IDs.

// assignerLife is how long the plugin goes by what it has read of a table that has a counter.
const assignerLife = 10 * time.Second

// A mode is a way in which a table gets its IDs.
type mode int

const (
	// byPlugin is for a table that has no counter to mind.
	byPlugin mode = iota
	// behindFence is for a counter that a migration's fence keeps every writer from using.
	behindFence
	// besideCounter is for a counter that others may use, and that the plugin's IDs have to stay clear of.
	besideCounter
	// byDatabase leaves the IDs to the counter.
	byDatabase
)

// An assigner is what the plugin believes of one table. A migration's triggers correct it: they refuse an INSERT from the
// wrong side, which is then sent again from the other.
type assigner struct {
	mode    mode
	counter catalog.Counter // on MySQL
	step    int64           // of the counter, under byDatabase
	found   time.Time
}

func (a assigner) isCurrent() bool { return a.mode == byPlugin || time.Since(a.found) < assignerLife }

// A keyedTable is a table whose primary key the plugin can fill.
type keyedTable struct {
	mu       sync.Mutex
	assigner assigner
	known    bool

	// tellsTime is what a reader has last found, if that is not byDatabase. It has taken nothing over, as a writer must.
	tellsTime atomic.Pointer[assigner]
	logged    sync.Once
}

func (t *keyedTable) get() (a assigner, current bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.assigner, t.known && t.assigner.isCurrent()
}

func (t *keyedTable) set(a assigner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.assigner, t.known = a, true
}

func (c *Callbacks) keyedTable(table catalog.Table) *keyedTable {
	stored, ok := c.keyed.Load(table.Quoted)
	if !ok {
		stored, _ = c.keyed.LoadOrStore(table.Quoted, new(keyedTable))
	}
	return stored.(*keyedTable)
}

// mayHaveCounter reports whether the statement's key has to be looked into. PostgreSQL's sequences pay no heed to the IDs
// that others insert.
func (c *Callbacks) mayHaveCounter(tx *gorm.DB, plan *model.Plan) bool {
	d := db.Dialect(tx.Dialector.Name())
	return plan.Key() != nil && (d == db.MySQL || d == db.SQLite) && (c.Tables.Asks || c.Handover)
}

// chooseAssigner decides whether the statement starts by leaving its key to the database, or has a counter to stay clear of.
func (c *Callbacks) chooseAssigner(db *gorm.DB, st *state) error {
	if !c.mayHaveCounter(db, st.plan) {
		return nil
	}
	table := catalog.TableOf(db.Statement)
	st.table = c.keyedTable(table)
	a, current := st.table.get()
	switch {
	case db.DryRun:
		st.follow(a)
		return nil
	case a.mode == byDatabase && c.refusesHook(db.Statement, st):
		current = false // only the database's present word refuses a write
	case a.mode == behindFence && omitted(db.Statement, st.plan.Key()):
		// The plugin cannot send a statement that omits its key, so no guard would tell that one of a rollback.
		st.table.set(assigner{})
		current = false
	}
	if !current {
		var err error
		if a, err = c.readAssigner(db, table, st.plan); err != nil {
			return err
		}
	}
	st.follow(a)
	return c.checkHook(db.Statement, st)
}

// follow has the statement get its keys in the assigner's way.
func (st *state) follow(a assigner) {
	if a.mode == byDatabase && st.placedBy != nil { // the table has been sharded since
		a.mode = besideCounter
	}
	st.assigner = a
	st.assigned = a.mode == byDatabase && st.plan.SnowflakeKey() != nil
}

// statementOn returns a statement of its own on the table that a model has in another statement, and that table.
func statementOn(outer *gorm.DB, plan *model.Plan) (*gorm.DB, catalog.Table, error) {
	tx := outer.Session(&gorm.Session{NewDB: true}).Model(reflect.New(plan.Schema.ModelType).Interface())
	own := outer.Statement
	// A derived table has no name, and is taken for the model's.
	if own.TableExpr != nil && (own.Schema == nil || own.Schema == plan.Schema) && catalog.TableOf(own).Quoted != "" {
		tx.Statement.Table, tx.Statement.TableExpr = own.Table, own.TableExpr
	}
	err := tx.Statement.Parse(tx.Statement.Model)
	return tx, catalog.TableOf(tx.Statement), err
}

// assignerOf returns the assigner of a model's table, for a statement that is about to save a row there as an association.
func (c *Callbacks) assignerOf(outer *gorm.DB, plan *model.Plan) (assigner, catalog.Table, error) {
	tx, table, err := statementOn(outer, plan)
	if err != nil || !c.mayHaveCounter(tx, plan) {
		return assigner{}, table, err
	}
	a, current := c.keyedTable(table).get()
	if !tx.DryRun && (!current || a.mode == byDatabase) {
		a, err = c.readAssigner(tx, table, plan)
	}
	return a, table, err
}

// readAssigner asks the database about the table, and has the process's writes go by the outcome.
func (c *Callbacks) readAssigner(tx *gorm.DB, table catalog.Table, plan *model.Plan) (assigner, error) {
	ctx, cancel := c.askContext(tx)
	defer cancel()
	keyed := c.keyedTable(table)
	before, _ := keyed.get()
	a, exists, err := c.judge(ctx, tx, &table, plan)
	switch {
	case err != nil || !exists: // the INSERT reports a missing table
		return assigner{}, err
	case a.mode == byDatabase:
		return c.stepBack(ctx, table, a.counter)
	case table.Dialect != db.MySQL:
	case plan.SnowflakeKey() != nil && table.Pool != nil && (before.mode == byDatabase || c.Handover && before.mode == byPlugin):
		err = c.passHighest(ctx, table, plan)
	case a.mode == besideCounter:
		effect := "To stay clear of it, this process sends the table at most one INSERT in each tick of the generator"
		if plan.SnowflakeKey() == nil {
			effect = "It gives the same IDs as the key's source, so no writer may leave an ID to it"
		}
		keyed.logged.Do(func() {
			slog.Warn("gormflake: the table still has AUTO_INCREMENT. "+effect, "table", table.Name, "advice", migrationAdvice(a.counter))
		})
	}
	if err == nil {
		keyed.set(a)
	}
	return a, err
}

// askContext bounds a question that may need another connection than the statement's.
func (c *Callbacks) askContext(tx *gorm.DB) (context.Context, context.CancelFunc) {
	if c.Router == nil {
		return context.WithCancel(tx.Statement.Context)
	}
	return context.WithTimeout(tx.Statement.Context, catalog.AskTimeout)
}

// judge asks the database who should assign the table's IDs. It gives the table the pool that leads to its database, or nil if
// several have its rows.
func (c *Callbacks) judge(ctx context.Context, tx *gorm.DB, table *catalog.Table, plan *model.Plan) (a assigner, exists bool, err error) {
	// dbresolver's callback may come after the plugin's.
	if resolve := tx.Callback().Create().Get("gorm:db_resolver"); resolve != nil {
		resolve(tx)
		table.Pool = tx.Statement.ConnPool
	}
	before, _ := c.keyedTable(*table).get()
	facts := tableFacts{wasFenced: before.mode == behindFence, handover: c.Handover, canHandOver: plan.SnowflakeKey() != nil}
	if c.Router != nil {
		var placed bool
		table.Pool, placed = c.Router.SoleDatabase(tx.Statement, *table)
		facts.canHandOver = facts.canHandOver && !placed && plan.Shard == nil && !plan.Broadcast
	}
	if table.Pool == nil || !table.LockForWrite(ctx) {
		return a, table.Pool == nil, nil
	}
	columns, err := c.Tables.Columns(ctx, *table, true)
	key := plan.Key().DBName
	switch a.found = time.Now(); {
	case err != nil || !columns.Named(key).Counter:
	case table.Dialect == db.SQLite:
		a.mode, a.counter.Table = besideCounter, table.Name
	default:
		facts.counter, err = table.Counter(ctx, key)
		a.mode, a.counter = facts.mode(c.Source.Layout(), c.Source.Now()), facts.counter
	}
	if err != nil {
		return assigner{}, false, fmt.Errorf("gormflake: checking the table %s: %w", table.Name, err)
	}
	return a, len(columns) > 0, nil
}

// tableFacts are what decides who assigns the IDs of a MySQL table that has AUTO_INCREMENT.
type tableFacts struct {
	counter     catalog.Counter
	wasFenced   bool // as an INSERT has shown, if the account cannot see triggers
	handover    bool // WithHandover was given
	canHandOver bool // the key is a snowflake, and nothing is placed by it
}

func (f tableFacts) mode(layout snowflake.Layout, now time.Time) mode {
	switch c := f.counter; {
	case !c.Guarded && (c.Fenced || f.wasFenced):
		return behindFence
	case f.canHandOver && (c.Guarded || c.Migrating || f.handover || isOrdinary(c.Next, layout, now)):
		return byDatabase
	}
	return besideCounter
}

// isOrdinary reports whether a counter has issued IDs and has never seen a snowflake. The IDs of a layout's first hour, which
// in the default layout reach 15 trillion, count as ordinary.
func isOrdinary(next uint64, layout snowflake.Layout, now time.Time) bool {
	_, highest := layout.Range(layout.Epoch, layout.Epoch.Add(min(time.Hour, now.Sub(layout.Epoch)/2)))
	return next > 1 && next <= uint64(highest)
}

// stepBack makes the database the table's assigner.
func (c *Callbacks) stepBack(ctx context.Context, table catalog.Table, counter catalog.Counter) (assigner, error) {
	a, keyed := assigner{mode: byDatabase, counter: counter, found: time.Now()}, c.keyedTable(table)
	err := table.Query(ctx, "SELECT @@auto_increment_increment", nil, func(rows *sql.Rows) error { return rows.Scan(&a.step) })
	if err != nil {
		return assigner{}, fmt.Errorf("gormflake: leaving the IDs of %s to the database: %w", table.Name, err)
	}
	keyed.set(a)
	if !c.Handover {
		keyed.logged.Do(func() {
			slog.Warn("gormflake: the table's AUTO_INCREMENT goes on assigning its IDs until you run gormflake migrate switch",
				"table", table.Name, "advice", migrationAdvice(counter))
		})
	}
	return a, nil
}

func migrationAdvice(counter catalog.Counter) string {
	return fmt.Sprintf("on a live database, start with: gormflake migrate plan --dsn DSN --table %s; "+
		"or while nothing writes, run: gormflake migrate all --dsn DSN --table %[1]s", shell.Word(cmp.Or(counter.Table, "TABLE")))
}
