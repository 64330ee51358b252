package handover

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
	trigger "github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/sqltype"
)

// This file follows a migration's triggers, which refuse an INSERT from the wrong side.

const (
	// takeoverWait is how long the generator may need to pass a table's highest ID.
	takeoverWait = 10 * time.Second

	// errViewLacksDefault is what MySQL says in place of 1364 for an INSERT through a view.
	errViewLacksDefault = 1423
)

// TakeOver makes the plugin the assigner of a table whose fence has refused an INSERT.
func (as *Assigners) TakeOver(stmt *gorm.Statement, plan *model.Plan, before Assigner) (Assigner, error) {
	table := catalog.TableOf(stmt)
	a := Assigner{Mode: BehindFence, counter: before.counter, found: time.Now()}
	a.counter.Guarded = false
	err := as.passHighest(stmt.Context, table, plan)
	if err == nil {
		as.keyedTable(table).assigner.Store(&a)
	}
	return a, err
}

// StepBack makes the database the assigner of a table whose guard has refused an INSERT. The statement's keys have to be unset again.
func (as *Assigners) StepBack(stmt *gorm.Statement, plan *model.Plan, before Assigner) (Assigner, error) {
	before.counter.Guarded = true
	a, err := as.leaveToDatabase(stmt.Context, catalog.TableOf(stmt), before.counter)
	if err != nil {
		return a, err
	}
	return a, as.checkHook(stmt, plan, a)
}

// passHighest returns once the generator's IDs are above all that the table has, so that the plugin can take it over.
func (as *Assigners) passHighest(ctx context.Context, table catalog.Table, plan *model.Plan) error {
	g, err := as.Source.Generator(ctx)
	if err != nil {
		return fmt.Errorf("gormflake: no ID for %s: %w", table.Name, err)
	}
	if err := as.Tables.Check(ctx, table, plan); err != nil {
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

// IsGuarded reports whether an error says that the database assigns the table's key again, after a rollback.
func IsGuarded(ctx context.Context, refusal error, table catalog.Table, key *model.Field) bool {
	return db.MySQLNumber(refusal) == trigger.GuardNumber && raisedOn(ctx, refusal, trigger.GuardText, table, key)
}

// IsFenced reports whether an error proves that the database has stopped assigning the table's key.
func IsFenced(ctx context.Context, refusal error, table catalog.Table, key *model.Field) bool {
	number := db.MySQLNumber(refusal)
	// MySQL's own message for a missing value names no table, so it may be about one that a trigger writes.
	if number == errViewLacksDefault || number == trigger.FenceNumber && endsIn(refusal, "Field '"+key.DBName+"' doesn't have a default value") {
		columns, err := table.Columns(ctx)
		return err == nil && len(columns) > 0 && !columns.Named(key.DBName).Counter
	}
	return errors.Is(refusal, catalog.ErrNoCounter) || number == trigger.FenceNumber && raisedOn(ctx, refusal, trigger.FenceText, table, key)
}

// raisedOn reports whether an error has a trigger's text, and names the table, or the one under it if it is a view.
func raisedOn(ctx context.Context, refusal error, text string, table catalog.Table, key *model.Field) bool {
	if !strings.Contains(refusal.Error(), text) {
		return false
	}
	if endsIn(refusal, text+table.Name) {
		return true
	}
	owner, err := table.Owner(ctx, key.DBName)
	return err == nil && (owner.Name == "" || endsIn(refusal, text+owner.Name))
}

func endsIn(err error, text string) bool {
	return strings.HasSuffix(strings.ToLower(err.Error()), strings.ToLower(text))
}
