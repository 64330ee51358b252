// Package handover decides who gives a table its IDs while the table has a counter, and follows a migration from one side to the other.
//
// One snowflake moves a table's counter to just where the generator is, so the plugin and a writer that leaves its key to the
// database would then pick the same IDs. The plugin therefore either leaves the IDs to the counter, or keeps out of its reach.
package handover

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
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/snowflake"
)

// Assigners knows who assigns the IDs of each table of one database.
type Assigners struct {
	Source *source.Source
	Tables *catalog.Cache
	// SoleDatabase is nil without shards. It returns the way to the catalogue of the database that has all of a table's rows, or nil if
	// several have some. Placed is true if the table is sharded or broadcast.
	SoleDatabase func(stmt *gorm.Statement, table catalog.Table) (pool gorm.ConnPool, placed bool)
	Expected     bool // WithHandover was given
	DryRun       bool // the database was opened so, and is sent no SQL

	keyed sync.Map // quoted table name to *keyedTable
}

// assignerLife is how long the plugin goes by what it has read of a table that has a counter.
const assignerLife = 10 * time.Second

// A Mode is a way in which a table gets its IDs.
type Mode int

const (
	// ByPlugin is for a table that has no counter to mind.
	ByPlugin Mode = iota
	// BehindFence is for a counter that a migration's fence keeps every writer from using.
	BehindFence
	// BesideCounter is for a counter that others may use, and that the plugin's IDs have to stay clear of.
	BesideCounter
	// ByDatabase leaves the IDs to the counter.
	ByDatabase
)

// An Assigner is what the plugin believes of one table. A migration's triggers correct it: they refuse an INSERT from the
// wrong side, which is then sent again from the other.
type Assigner struct {
	Mode    Mode
	counter catalog.Counter // on MySQL
	step    int64           // of the counter, under ByDatabase
	found   time.Time
}

func (a Assigner) isCurrent() bool { return a.Mode == ByPlugin || time.Since(a.found) < assignerLife }

// A keyedTable is a table whose primary key the plugin can fill.
type keyedTable struct {
	assigner atomic.Pointer[Assigner]
	// tellsTime is what a reader has last found, if that is not ByDatabase. It has taken nothing over, as a writer must.
	tellsTime atomic.Pointer[Assigner]
	logged    sync.Once
}

// get returns the assigner by which writes go, and whether it was read lately enough.
func (t *keyedTable) get() (a Assigner, current bool) {
	if known := t.assigner.Load(); known != nil {
		return *known, known.isCurrent()
	}
	return a, false
}

func (as *Assigners) keyedTable(table catalog.Table) *keyedTable {
	stored, ok := as.keyed.Load(table.Quoted)
	if !ok {
		stored, _ = as.keyed.LoadOrStore(table.Quoted, new(keyedTable))
	}
	return stored.(*keyedTable)
}

// mayHaveCounter reports whether the statement's key has to be looked into.
func (as *Assigners) mayHaveCounter(tx *gorm.DB, plan *model.Plan) bool {
	return plan.Key() != nil && statement.Dialect(tx.Statement).CountsFromHighest() && (as.Tables.Asks || as.Expected)
}

// ForInsert returns the assigner by which a Create starts, or refuses it. Placed is true if the router places its rows.
func (as *Assigners) ForInsert(tx *gorm.DB, plan *model.Plan, placed bool) (Assigner, error) {
	if !as.mayHaveCounter(tx, plan) {
		return Assigner{}, nil
	}
	stmt, table := tx.Statement, catalog.TableOf(tx.Statement)
	keyed := as.keyedTable(table)
	a, current := keyed.get()
	switch {
	case a.Mode == ByDatabase && as.refusesHook(stmt, plan):
		current = false // the table is read again before a write is refused
	case a.Mode == BehindFence && !tx.DryRun && statement.Omits(stmt, plan.Key()):
		// The plugin cannot send a statement that omits its key, so no guard would tell that one of a rollback.
		keyed.assigner.Store(&Assigner{})
		current = false
	}
	if !current && !tx.DryRun {
		var err error
		if a, err = as.readAssigner(tx, table, plan); err != nil {
			return Assigner{}, err
		}
	}
	if a.Mode == ByDatabase && (placed || plan.SnowflakeKey() == nil) { // it was read for another model of the table
		a.Mode = BesideCounter
	}
	return a, as.checkHook(stmt, plan, a)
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

// ForParent returns the assigner of a model's table, for a statement whose rows need the key of a new row there before their hooks run.
func (as *Assigners) ForParent(outer *gorm.DB, plan *model.Plan) (Assigner, error) {
	tx, table, err := statementOn(outer, plan)
	if err != nil || !as.mayHaveCounter(tx, plan) {
		return Assigner{}, err
	}
	a, current := as.keyedTable(table).get()
	if !tx.DryRun && (!current || a.Mode == ByDatabase) {
		a, err = as.readAssigner(tx, table, plan)
	}
	if stmt := outer.Statement; a.Mode == ByDatabase && !as.Expected && statement.HasBeforeHook(stmt) {
		return a, hookError(table.Name, stmt.Schema.Name, a)
	}
	return a, err
}

// readAssigner asks the database about the table, and has the process's writes go by the outcome.
func (as *Assigners) readAssigner(tx *gorm.DB, table catalog.Table, plan *model.Plan) (Assigner, error) {
	ctx, cancel := as.askContext(tx)
	defer cancel()
	keyed := as.keyedTable(table)
	before, _ := keyed.get()
	a, exists, err := as.judge(ctx, tx, &table, plan)
	switch {
	case err != nil || !exists: // the INSERT reports a missing table
		return Assigner{}, err
	case a.Mode == ByDatabase:
		return as.leaveToDatabase(ctx, table, a.counter)
	case table.Dialect != db.MySQL:
	case plan.SnowflakeKey() != nil && table.Conn != nil && (before.Mode == ByDatabase || as.Expected && before.Mode == ByPlugin):
		err = as.passHighest(ctx, table, plan)
	case a.Mode == BesideCounter:
		effect := "To stay clear of it, this process sends the table at most one INSERT in each tick of the generator"
		if plan.SnowflakeKey() == nil {
			effect = "It gives the same IDs as the key's source, so no writer may leave an ID to it"
		}
		keyed.logged.Do(func() {
			slog.Warn("gormflake: the table still has AUTO_INCREMENT. "+effect, "table", table.Name, "advice", a.Advice())
		})
	}
	if err == nil {
		keyed.assigner.Store(&a)
	}
	return a, err
}

// askContext bounds a question that may need another connection than the statement's.
func (as *Assigners) askContext(tx *gorm.DB) (context.Context, context.CancelFunc) {
	if as.SoleDatabase == nil {
		return context.WithCancel(tx.Statement.Context)
	}
	return context.WithTimeout(tx.Statement.Context, catalog.AskTimeout)
}

// judge asks the database who should assign the table's IDs. It gives the table the pool that leads to its database, or nil if
// several have its rows.
func (as *Assigners) judge(ctx context.Context, tx *gorm.DB, table *catalog.Table, plan *model.Plan) (a Assigner, exists bool, err error) {
	// dbresolver's callback may come after the plugin's.
	if resolve := tx.Callback().Create().Get("gorm:db_resolver"); resolve != nil {
		resolve(tx)
		table.Conn = tx.Statement.ConnPool
	}
	before, _ := as.keyedTable(*table).get()
	facts := tableFacts{wasFenced: before.Mode == BehindFence, handover: as.Expected, canHandOver: plan.SnowflakeKey() != nil}
	if as.SoleDatabase != nil {
		var placed bool
		table.Conn, placed = as.SoleDatabase(tx.Statement, *table)
		facts.canHandOver = facts.canHandOver && !placed && plan.Shard == nil && !plan.Broadcast
	}
	if table.Conn == nil || !table.LockForWrite(ctx) {
		return a, table.Conn == nil, nil
	}
	columns, err := as.Tables.Columns(ctx, *table)
	key := plan.Key().DBName
	switch a.found = time.Now(); {
	case err != nil || !columns.Named(key).Counter:
	case table.Dialect == db.SQLite:
		a.Mode, a.counter.Table = BesideCounter, table.Name
	default:
		facts.counter, err = table.Counter(ctx, key)
		a.Mode, a.counter = facts.mode(as.Source.Layout(), as.Source.Now()), facts.counter
	}
	if err != nil {
		return Assigner{}, false, fmt.Errorf("gormflake: checking the table %s: %w", table.Name, err)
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

func (f tableFacts) mode(layout snowflake.Layout, now time.Time) Mode {
	switch c := f.counter; {
	case !c.Guarded && (c.Fenced || f.wasFenced):
		return BehindFence
	case f.canHandOver && (c.Guarded || c.Migrating || f.handover || isOrdinary(c.Next, layout, now)):
		return ByDatabase
	}
	return BesideCounter
}

// isOrdinary reports whether a counter has issued IDs and has never seen a snowflake.
func isOrdinary(next uint64, layout snowflake.Layout, now time.Time) bool {
	return next > 1 && next <= uint64(placement.HighestCounted(layout, now))
}

// leaveToDatabase makes the database the table's assigner.
func (as *Assigners) leaveToDatabase(ctx context.Context, table catalog.Table, counter catalog.Counter) (Assigner, error) {
	a, keyed := Assigner{Mode: ByDatabase, counter: counter, found: time.Now()}, as.keyedTable(table)
	err := db.ScanRows(ctx, table.Conn, func(rows *sql.Rows) error { return rows.Scan(&a.step) }, "SELECT @@auto_increment_increment")
	if err != nil {
		return Assigner{}, fmt.Errorf("gormflake: leaving the IDs of %s to the database: %w", table.Name, err)
	}
	keyed.assigner.Store(&a)
	if !as.Expected {
		keyed.logged.Do(func() {
			slog.Warn("gormflake: the table's AUTO_INCREMENT goes on assigning its IDs until you run gormflake migrate switch",
				"table", table.Name, "advice", a.Advice())
		})
	}
	return a, nil
}

// Advice says how to be rid of a MySQL table's counter.
func (a Assigner) Advice() string {
	return fmt.Sprintf("on a live database, gormflake status --dsn DSN names the next step, and gormflake migrate plan --dsn DSN --table %s shows them all; "+
		"or while nothing writes, run: gormflake migrate all --dsn DSN --table %[1]s", shell.Word(cmp.Or(a.counter.Table, "TABLE")))
}
