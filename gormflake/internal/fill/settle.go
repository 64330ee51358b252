package fill

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/plan"
)

// settle wraps GORM's commit. IDs are taken back only where their rows surely were not written. Where
// the outcome is unknown they stay, so that a retry cannot write a row twice.
func (c *Callbacks) settle(commit func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		stmt := db.Statement
		st := stateOf(stmt)
		if st == nil {
			commit(db)
			return
		}
		// database/sql does not commit once the context has ended.
		cannotCommit, wasInTransaction := db.Error != nil || stmt.Context.Err() != nil, statement.InTransaction(stmt)
		commit(db)
		ownTransaction := wasInTransaction && !statement.InTransaction(stmt)

		st.end(stmt)
		if len(st.early) > 0 {
			st.undo(st.early) // parents that were never saved
		}
		if st.plan.HasAssociations {
			st.saved = append(st.saved, saved{st.plan.Schema, stmt.ReflectValue})
		}
		switch {
		case db.DryRun && st.parent == nil:
			st.undoAll()
		case db.Error == nil:
		case ownTransaction && (cannotCommit || rejected(db.Error)):
			st.undoAll()
		default:
			st.undoUnwritten(st.plan.Schema)
		}
		if st.parent != nil {
			st.parent.absorb(&st.ledger)
		} else if statement.InTransaction(stmt) {
			c.batches.settle(db, st)
		}
	}
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// rejected reports whether the database itself said no, also after GORM's TranslateError.
func rejected(err error) bool {
	var partial interface{ PartlyWritten() }
	if errors.As(err, &partial) {
		return false
	}
	return db.IsRejection(err) || isAny(err, gorm.ErrDuplicatedKey, gorm.ErrForeignKeyViolated, gorm.ErrCheckConstraintViolated, gorm.ErrInvalidField)
}

// neverSent reports whether a statement failed before it left the process.
func neverSent(err error) bool {
	if isAny(err, context.Canceled, context.DeadlineExceeded) {
		return false
	}
	return isAny(err, plan.ErrNoShardKey, plan.ErrWrongShard, plan.ErrCannotEnforce, catalog.ErrUnfit, driver.ErrBadConn, sql.ErrTxDone, sql.ErrConnDone, gorm.ErrInvalidData, gorm.ErrEmptySlice) ||
		strings.HasPrefix(err.Error(), "sql: converting argument") || err.Error() == "sql: database is closed"
}
