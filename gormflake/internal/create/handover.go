package create

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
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

// passHighest returns once the generator's IDs are above all that the table has, so that the plugin can take it over.
func (c *Callbacks) passHighest(ctx context.Context, table catalog.Table, plan *model.Plan) error {
	g, err := c.Source.Generator(ctx)
	if err != nil {
		return fmt.Errorf("gormflake: no ID for %s: %w", table.Name, err)
	}
	if err := c.Tables.Check(ctx, table, plan); err != nil {
		return err
	}
	text, err := table.Highest(ctx, plan.Key().DBName)
	if err != nil && !db.IsDenied(err) {
		return err
	}
	highest, _ := sqltype.Parse(text) // none in an empty table
	for deadline := time.Now().Add(takeoverWait); ; {
		id, err := g.Next()
		switch {
		case err != nil:
			return fmt.Errorf("gormflake: no ID for %s: %w", table.Name, err)
		case id > highest:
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

// withHandover sends an INSERT, and again from the other side if a trigger says so, or with other IDs if the counter has taken one.
// A refused statement has changed nothing, so this works inside a transaction, and the hooks around it run once.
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
	counter := st.assigner.counter
	switch {
	case st.assigned && isFenced(ctx, db.Error, table, key):
		return func() error {
			if err := c.passHighest(ctx, table, st.plan); err != nil {
				return err
			}
			counter.Guarded = false
			a := assigner{mode: behindFence, counter: counter, found: time.Now()}
			st.table.set(a)
			st.follow(a)
			return c.fill(db, st)
		}
	case st.filled(key) && raisedBy(ctx, db.Error, handover.GuardText, handover.IsGuard, table, key):
		return func() error {
			st.undoWhere(func(f fill) bool { return f.field == key })
			counter.Guarded = true
			a, err := c.stepBack(ctx, table, counter)
			if err != nil {
				return err
			}
			st.follow(a)
			return c.checkHook(db.Statement, st)
		}
	case errors.Is(db.Error, errTakenByCounter):
		return func() error {
			c.skipTick(db, st.highestKey())
			st.undoWhere(func(f fill) bool { return f.field == key })
			return c.fill(db, st)
		}
	}
	return nil
}

// isFenced reports whether an error proves that the database has stopped assigning the table's key.
func isFenced(ctx context.Context, refusal error, table catalog.Table, key *model.Field) bool {
	if !handover.LacksDefault(refusal, key.DBName) && db.MySQLNumber(refusal) != errViewLacksDefault {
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
