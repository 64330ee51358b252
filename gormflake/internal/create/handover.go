package create

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/sqltype"
)

const (
	// maxFlips is how often one INSERT changes sides. It meets both triggers only if a step was killed.
	maxFlips = 4

	// takeoverWait is how long the generator may need to pass a table's highest ID.
	takeoverWait = 10 * time.Second

	// errViewLacksDefault is what MySQL says in place of 1364 for an INSERT through a view.
	errViewLacksDefault = 1423
)

// assigners remembers who assigns the IDs of each table that is in handover: all MySQL tables under WithHandover,
// and otherwise those on which a key has collided with the counter. It only guesses: the migration's triggers
// refuse an INSERT from the wrong side, which is then sent again from the other.
type assigners struct {
	tables sync.Map // quoted table name to assigner
	inUse  atomic.Bool
}

type assigner struct {
	database bool
	step     int64 // of the database's counter
}

func (a *assigners) of(quoted string) (assigner, bool) {
	stored, ok := a.tables.Load(quoted)
	found, _ := stored.(assigner)
	return found, ok
}

func (a *assigners) set(quoted string, who assigner) (before assigner) {
	a.inUse.Store(true)
	stored, _ := a.tables.Swap(quoted, who)
	before, _ = stored.(assigner)
	return before
}

// mayBeHandedOver reports whether a model's own table is in handover, or can be at any moment.
func (c *Callbacks) mayBeHandedOver(db *gorm.DB, plan *model.Plan) bool {
	if c.Handover || !c.assigners.inUse.Load() {
		return c.Handover
	}
	_, known := c.assigners.of(dialect.Dialect(db.Dialector.Name()).QuoteTable(plan.Schema.Table))
	return known
}

// chooseAssigner decides whether the statement starts by leaving its key to the database.
func (c *Callbacks) chooseAssigner(db *gorm.DB, st *state) error {
	key := st.plan.SnowflakeKey()
	if key == nil || !c.Handover && !c.assigners.inUse.Load() {
		return nil
	}
	table := catalog.TableOf(db.Statement)
	who, known := c.assigners.of(table.Quoted)
	st.assigned, st.step = who.database, who.step
	// The plugin cannot send a statement that omits its key, so no guard would tell that one of a rollback.
	settled := known && (who.database || !omitted(db.Statement, key))
	if settled || !c.Handover || db.DryRun || table.Dialect != dialect.MySQL {
		return nil
	}
	// dbresolver's callback may come after the plugin's.
	if resolve := db.Callback().Create().Get("gorm:db_resolver"); resolve != nil {
		resolve(db)
		table.Pool = db.Statement.ConnPool
	}
	ctx := db.Statement.Context
	columns, err := c.Tables.Columns(ctx, table, true)
	switch {
	case err != nil:
		return err
	case len(columns) == 0: // the INSERT reports a missing table
		st.assigned = true
		return nil
	case columns.Named(key.DBName).Counter:
		_, err := c.stepBack(ctx, table, st)
		return err
	}
	return c.takeOver(ctx, table, st.plan)
}

// stepBack makes the database the table's assigner, and reports whether that is a change.
func (c *Callbacks) stepBack(ctx context.Context, table catalog.Table, st *state) (changed bool, err error) {
	st.assigned, st.step = true, 1
	if table.Dialect == dialect.MySQL {
		err = table.Query(ctx, "SELECT @@auto_increment_increment", nil, func(rows *sql.Rows) error { return rows.Scan(&st.step) })
	}
	if err != nil {
		return false, fmt.Errorf("gormflake: leaving the IDs of %s to the database: %w", table.Name, err)
	}
	return !c.assigners.set(table.Quoted, assigner{true, st.step}).database, nil
}

// takeOver makes the plugin the table's assigner, once its IDs are above all that the table has.
func (c *Callbacks) takeOver(ctx context.Context, table catalog.Table, plan *model.Plan) error {
	g, err := c.Source.Generator(ctx)
	if err != nil {
		return fmt.Errorf("gormflake: no ID for %s: %w", table.Name, err)
	}
	if err := c.Tables.Check(ctx, table, plan); err != nil {
		return err
	}
	text, err := table.Highest(ctx, plan.Key().DBName)
	if err != nil && !dialect.IsDenied(err) {
		return err
	}
	highest, _ := sqltype.Parse(text) // none in an empty table
	for deadline := time.Now().Add(takeoverWait); ; {
		id, err := g.Next()
		switch {
		case err != nil:
			return fmt.Errorf("gormflake: no ID for %s: %w", table.Name, err)
		case id > highest:
			c.assigners.set(table.Quoted, assigner{})
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("%w: %s already holds %d, which the generator has not passed after %v", catalog.ErrUnfit, table.Name, highest, takeoverWait)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// withHandover sends an INSERT, and again from the other side if a trigger or a collision says so. A refused
// statement has changed nothing, so this works inside a transaction, and the hooks around it run once.
func (c *Callbacks) withHandover(db *gorm.DB, st *state, send func()) {
	stmt := db.Statement
	conflict, returning := stmt.Clauses["ON CONFLICT"], stmt.Clauses["RETURNING"] // GORM adds to both
	for range maxFlips {
		send()
		if db.Error == nil {
			return
		}
		change := c.changeOfSides(db, st)
		if change == nil {
			return
		}
		Rewind(db)
		restoreClause(stmt, "ON CONFLICT", conflict)
		restoreClause(stmt, "RETURNING", returning)
		if db.AddError(change()) != nil {
			return
		}
	}
	send()
}

func restoreClause(stmt *gorm.Statement, name string, before clause.Clause) {
	stmt.Clauses[name] = before
	if before.Expression == nil {
		delete(stmt.Clauses, name)
	}
}

// changeOfSides returns what has to be done before a failed INSERT is sent again, or nil if its error stands.
func (c *Callbacks) changeOfSides(db *gorm.DB, st *state) func() error {
	ctx, table, key := db.Statement.Context, catalog.TableOf(db.Statement), st.plan.Key()
	_, known := c.assigners.of(table.Quoted)
	collided := errors.Is(db.Error, errCollision)
	switch {
	case st.assigned && isFenced(ctx, db.Error, table, key):
		return func() error {
			st.assigned = false
			if err := c.takeOver(ctx, table, st.plan); err != nil {
				return err
			}
			return c.fill(db, st)
		}
	case collided, (known || c.Handover) && st.filled(key) && raisedBy(ctx, db.Error, handover.GuardText, handover.IsGuard, table, key):
		return func() error {
			st.undoWhere(func(f fill) bool { return f.field == key })
			changed, err := c.stepBack(ctx, table, st)
			if changed && collided {
				slog.Warn("gormflake: a new ID collided with one from the table's counter, so another writer still uses that. "+
					"The table is now in handover, as under WithHandover: the database assigns its IDs", "table", table.Name, "advice", counterAdvice(ctx, table, key))
			}
			return err
		}
	}
	return nil
}

// isFenced reports whether an error proves that the database has stopped assigning the table's key.
func isFenced(ctx context.Context, refusal error, table catalog.Table, key *model.Field) bool {
	if !handover.LacksDefault(refusal, key.DBName) && dialect.MySQLNumber(refusal) != errViewLacksDefault {
		return errors.Is(refusal, catalog.ErrNoCounter) || raisedBy(ctx, refusal, handover.FenceText, handover.IsFence, table, key)
	}
	columns, err := table.Columns(ctx)
	return err == nil && len(columns) > 0 && !columns.Named(key.DBName).Counter
}

// raisedBy reports whether an error is that of a trigger on the table, or on the one under it if it is a view.
func raisedBy(ctx context.Context, refusal error, text string, is func(error, string) bool, table catalog.Table, key *model.Field) bool {
	if !strings.Contains(refusal.Error(), text) {
		return false
	}
	if is(refusal, table.Name) {
		return true
	}
	owner, err := table.Owner(ctx, key.DBName)
	return err == nil && (owner == "" || is(refusal, owner))
}
