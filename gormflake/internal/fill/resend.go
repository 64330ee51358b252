package fill

import (
	"errors"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/gormflake/internal/upsert"
)

// maxFlips is how often one INSERT changes sides. It meets both triggers only if a step was killed.
const maxFlips = 4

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
		statement.Rewind(db)
		statement.RestoreClause(stmt, "ON CONFLICT", conflict)
		statement.RestoreClause(stmt, "RETURNING", returning)
		if db.AddError(change()) != nil {
			return
		}
	}
	send()
}

// changeOfSides returns what has to be done before a failed INSERT is sent again, or nil if its error stands.
func (c *Callbacks) changeOfSides(db *gorm.DB, st *state) func() error {
	ctx, table, key := db.Statement.Context, catalog.TableOf(db.Statement), st.plan.Key()
	undoKeys := func() { st.undoWhere(func(f fill) bool { return f.field == key }) }
	switch {
	case st.assigned() && handover.IsFenced(ctx, db.Error, table, key):
		return func() (err error) {
			if st.assigner, err = c.Assigners.TakeOver(db.Statement, st.plan, st.assigner); err != nil {
				return err
			}
			return c.fill(db, st)
		}
	case st.filled(key) && handover.IsGuarded(ctx, db.Error, table, key):
		return func() (err error) {
			undoKeys()
			st.assigner, err = c.Assigners.StepBack(db.Statement, st.plan, st.assigner)
			return err
		}
	case errors.Is(db.Error, upsert.ErrTakenByCounter):
		return func() error {
			c.skipTick(db, st.highestKey())
			undoKeys()
			return c.fill(db, st)
		}
	}
	return nil
}
