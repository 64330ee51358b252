package handover

import (
	"fmt"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
)

// This file refuses what would be wrong in silence while the database assigns a table's IDs.

const hiddenSwitch = ". If switch has been run, grant this account TRIGGER, so that it can see that, or run finish"

// refusesHook reports whether the statement must not leave its keys to the database, because a hook may count on having them.
func (as *Assigners) refusesHook(stmt *gorm.Statement, plan *model.Plan) bool {
	if as.Expected || !statement.HasBeforeHook(stmt) {
		return false
	}
	rows, _ := model.RowsOf(stmt.ReflectValue, plan.Schema) // fill reports rows of another type
	return rows.Len() > 0 && !rows.At(0).IsMap() && plan.Key().AnyUnset(rows)
}

func (as *Assigners) checkHook(stmt *gorm.Statement, plan *model.Plan, a Assigner) error {
	if a.Mode != ByDatabase || stmt.DryRun || !as.refusesHook(stmt, plan) {
		return nil
	}
	return hookError(stmt.Table, plan.Schema.Name, a)
}

func hookError(table, hooked string, a Assigner) error {
	return fmt.Errorf("%w yet: the IDs of %s still come from its AUTO_INCREMENT, so the BeforeCreate or BeforeSave hook of %s would see the ID zero. "+
		"If the hook does not need the ID, use gormflake.New(gormflake.WithHandover()) until the migration is finished; %s"+hiddenSwitch,
		catalog.ErrUnfit, table, hooked, a.Advice())
}

// CheckKeysTellTime returns an error while the database assigns the IDs of a model's table.
func (as *Assigners) CheckKeysTellTime(outer *gorm.DB, plan *model.Plan) error {
	tx, table, err := statementOn(outer, plan)
	if err != nil || table.Dialect != db.MySQL || !as.mayHaveCounter(tx, plan) {
		return err
	}
	keyed := as.keyedTable(table)
	a, current := keyed.get()
	read := keyed.tellsTime.Load()
	switch {
	case current && (a.Mode != ByDatabase || a.counter.Guarded):
	case as.DryRun || mayWaitForItself(outer):
	case read != nil && read.isCurrent():
		return nil
	default:
		ctx, cancel := as.askContext(tx)
		defer cancel()
		var exists bool
		if a, exists, err = as.judge(ctx, tx, &table, plan); exists && a.Mode != ByDatabase {
			keyed.tellsTime.Store(&a)
		}
	}
	if err != nil || a.Mode != ByDatabase {
		return err
	}
	return fmt.Errorf("%w yet: the IDs of %s still come from its AUTO_INCREMENT, and say nothing of when their rows were made. "+
		"Select by a time column until then; %s"+hiddenSwitch, catalog.ErrUnfit, plan.Schema.Table, a.Advice())
}

// mayWaitForItself reports whether a handle is only part of a statement, as a subquery or a group of conditions is, and its pool has no
// connection free. That statement may be holding the last one.
func mayWaitForItself(part *gorm.DB) bool {
	pool, err := part.DB()
	if err != nil || statement.InTransaction(part.Statement) || !part.DryRun && part.Statement.Dest != nil {
		return false
	}
	return db.IsFull(pool)
}
