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
	for flips := 0; ; flips++ {
		send()
		if db.Error == nil || flips == maxFlips {
			return
		}
		ctx, table, key := stmt.Context, catalog.TableOf(stmt), st.plan.Key()
		fenced := st.assigned() && handover.IsFenced(ctx, db.Error, table, key)
		guarded := !fenced && st.filled(key) && handover.IsGuarded(ctx, db.Error, table, key)
		if !fenced && !guarded && !errors.Is(db.Error, upsert.ErrTakenByCounter) {
			return
		}
		statement.Rewind(db)
		statement.RestoreClause(stmt, "ON CONFLICT", conflict)
		statement.RestoreClause(stmt, "RETURNING", returning)
		var err error
		switch {
		case fenced:
			st.assigner, err = c.Assigners.TakeOver(stmt, st.plan, st.assigner)
		case guarded:
			st.undoKeys()
			st.assigner, err = c.Assigners.StepBack(stmt, st.plan, st.assigner)
		default:
			c.skipTick(db, st.highestKey())
			st.undoKeys()
		}
		if err == nil && !guarded {
			err = c.fill(db, st)
		}
		if db.AddError(err) != nil {
			return
		}
	}
}

// undoKeys takes back the primary keys that the plugin has filled.
func (st *state) undoKeys() { st.undoWhere(func(f fill) bool { return f.field == st.plan.Key() }) }
