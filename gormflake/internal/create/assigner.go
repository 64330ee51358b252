package create

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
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
	expires time.Time       // never, if it is zero
}

// A keyedTable is a table whose primary key the plugin can fill.
type keyedTable struct {
	mu       sync.Mutex
	assigner assigner
	known    bool

	spacer spacer
	logged sync.Once
}

func (t *keyedTable) get() (a assigner, current bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.assigner, t.known && (t.assigner.expires.IsZero() || time.Now().Before(t.assigner.expires))
}

func (t *keyedTable) set(a assigner) {
	if a.mode != byPlugin {
		a.expires = time.Now().Add(assignerLife)
	}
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

// assignerOf returns the assigner of a model's table, for a statement that does not insert into it.
func (c *Callbacks) assignerOf(db *gorm.DB, plan *model.Plan, ask bool) (assigner, catalog.Table, error) {
	tx := db.Session(&gorm.Session{NewDB: true}).Model(reflect.New(plan.Schema.ModelType).Interface())
	if own := db.Statement; own.TableExpr != nil && (own.Schema == nil || own.Schema == plan.Schema) {
		tx.Statement.Table, tx.Statement.TableExpr = own.Table, own.TableExpr
	}
	if err := tx.Statement.Parse(tx.Statement.Model); err != nil {
		return assigner{}, catalog.Table{}, err
	}
	table := catalog.TableOf(tx.Statement)
	if !c.mayHaveCounter(db, plan) || table.Quoted == "" {
		return assigner{}, table, nil
	}
	a, current := c.keyedTable(table).get()
	if !ask || current && a.mode != byDatabase {
		return a, table, nil
	}
	a, err := c.readAssigner(tx, table, plan)
	return a, table, err
}

// CheckKeysTellTime returns an error while the database assigns the IDs of a model's table.
func (c *Callbacks) CheckKeysTellTime(tx *gorm.DB, plan *model.Plan) error {
	if db.Dialect(tx.Dialector.Name()) != db.MySQL {
		return nil
	}
	a, table, err := c.assignerOf(tx, plan, !c.DryRun)
	if err != nil || a.mode != byDatabase {
		return err
	}
	return fmt.Errorf("%w yet: the IDs of %s still come from its AUTO_INCREMENT, and say nothing of when their rows were made. "+
		"Select by a time column until then; %s", catalog.ErrUnfit, table.Name, migrationAdvice(a.counter))
}

// readAssigner asks the database about the table, and remembers the outcome.
func (c *Callbacks) readAssigner(tx *gorm.DB, table catalog.Table, plan *model.Plan) (assigner, error) {
	ctx, keyed := tx.Statement.Context, c.keyedTable(table)
	// dbresolver's callback may come after the plugin's.
	if resolve := tx.Callback().Create().Get("gorm:db_resolver"); resolve != nil {
		resolve(tx)
		table.Pool = tx.Statement.ConnPool
	}
	facts := tableFacts{handover: c.Handover, canHandOver: plan.SnowflakeKey() != nil}
	if c.Router != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, catalog.AskTimeout)
		defer cancel()
		var placed bool
		table.Pool, placed = c.Router.SoleDatabase(tx.Statement, table)
		facts.canHandOver = facts.canHandOver && !placed && plan.Shard == nil && !plan.Broadcast
	}
	if table.Pool == nil {
		keyed.set(assigner{})
		return assigner{}, nil
	}
	if !table.LockForWrite(ctx) {
		return assigner{}, nil
	}
	columns, err := c.Tables.Columns(ctx, table, true)
	if err != nil {
		return assigner{}, fmt.Errorf("gormflake: checking the table %s: %w", table.Name, err)
	}
	if len(columns) == 0 { // the INSERT reports a missing table
		return assigner{}, nil
	}

	before, _ := keyed.get()
	var a assigner
	switch key := plan.Key().DBName; {
	case !columns.Named(key).Counter:
	case table.Dialect == db.SQLite:
		a.mode = besideCounter
	default:
		if facts.counter, err = table.Counter(ctx, key); err != nil {
			return assigner{}, fmt.Errorf("gormflake: reading the AUTO_INCREMENT of %s: %w", table.Name, err)
		}
		facts.before = before.mode
		a = assigner{mode: facts.mode(c.Source.Layout(), c.Source.Now()), counter: facts.counter}
	}
	switch {
	case a.mode == byDatabase:
		return c.stepBack(ctx, table, a.counter)
	case facts.canHandOver && table.Dialect == db.MySQL && (before.mode == byDatabase || c.Handover && before.mode == byPlugin):
		err = c.passHighest(ctx, table, plan)
	case a.mode == besideCounter && table.Dialect == db.MySQL:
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

// tableFacts are what decides who assigns the IDs of a MySQL table that has AUTO_INCREMENT.
type tableFacts struct {
	counter     catalog.Counter
	before      mode // which may have been learnt from a trigger that the account cannot see
	handover    bool // WithHandover was given
	canHandOver bool // the key is a snowflake, and nothing is placed by it
}

func (f tableFacts) mode(layout snowflake.Layout, now time.Time) mode {
	switch c := f.counter; {
	case !c.Guarded && (c.Fenced || f.before == behindFence):
		return behindFence
	case f.canHandOver && (c.Guarded || c.Migrating || f.handover || f.before == byDatabase || isOrdinary(c.Next, layout, now)):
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
	a, keyed := assigner{mode: byDatabase, counter: counter}, c.keyedTable(table)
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

// hooksSeeKeys reports whether the model has a hook that runs before the statement's INSERT.
func hooksSeeKeys(stmt *gorm.Statement) bool {
	return stmt.Schema != nil && !stmt.SkipHooks && (stmt.Schema.BeforeCreate || stmt.Schema.BeforeSave)
}

// refusesHook reports whether the statement must not leave its keys to the database, because a hook may count on having them.
func (c *Callbacks) refusesHook(stmt *gorm.Statement, st *state) bool {
	if c.Handover || !hooksSeeKeys(stmt) {
		return false
	}
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // fill reports rows of another type
	return rows.Len() > 0 && !rows.At(0).IsMap() && someUnset(st.plan.Key(), rows)
}

func (c *Callbacks) checkHook(stmt *gorm.Statement, st *state) error {
	if !st.assigned || !c.refusesHook(stmt, st) {
		return nil
	}
	return hookError(stmt.Table, st.plan.Schema.Name, st.assigner.counter)
}

func hookError(table, hooked string, counter catalog.Counter) error {
	return fmt.Errorf("%w yet: the IDs of %s still come from its AUTO_INCREMENT, so the BeforeCreate or BeforeSave hook of %s would see the ID zero. "+
		"If the hook does not need the ID, use gormflake.New(gormflake.WithHandover()) until the migration is finished; %s",
		catalog.ErrUnfit, table, hooked, migrationAdvice(counter))
}

func migrationAdvice(counter catalog.Counter) string {
	return fmt.Sprintf("on a live database, start with: gormflake migrate plan --dsn DSN --table %s; "+
		"or while nothing writes, run: gormflake migrate all --dsn DSN --table %[1]s", shell.Word(cmp.Or(counter.Table, "TABLE")))
}
