// Package statement has what the plugin's parts all ask of GORM's statements, or do to them.
package statement

import (
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
)

// Dialect returns that of the statement's database.
func Dialect(stmt *gorm.Statement) db.Dialect { return db.Dialect(stmt.Dialector.Name()) }

// HasBeforeHook reports whether a hook of the model runs before the statement's INSERT.
func HasBeforeHook(stmt *gorm.Statement) bool {
	return stmt.Schema != nil && !stmt.SkipHooks && (stmt.Schema.BeforeCreate || stmt.Schema.BeforeSave)
}

// Omits reports whether Omit leaves a column out.
func Omits(stmt *gorm.Statement, f *model.Field) bool {
	if len(stmt.Omits) == 0 {
		return false
	}
	columns, _ := stmt.SelectAndOmitColumns(true, false)
	selected, named := columns[f.DBName]
	return named && !selected
}

// InTransaction reports whether the statement runs in one.
func InTransaction(stmt *gorm.Statement) bool {
	if routed, ok := stmt.ConnPool.(interface{ InTransaction() bool }); ok {
		return routed.InTransaction()
	}
	_, ok := stmt.ConnPool.(gorm.TxCommitter)
	return ok
}

// Rewind takes back the error and the SQL of an INSERT that is to be built and sent again.
func Rewind(db *gorm.DB) {
	stmt := db.Statement
	db.Error, db.RowsAffected, stmt.Vars = nil, 0, nil
	stmt.SQL.Reset()
	if stmt.Result != nil {
		*stmt.Result = *gorm.WithResult()
	}
}

// RestoreClause puts a clause back as it was, which may be absent.
func RestoreClause(stmt *gorm.Statement, name string, before clause.Clause) {
	stmt.Clauses[name] = before
	if before.Expression == nil {
		delete(stmt.Clauses, name)
	}
}

// Reorder has the statement send its rows in another order. It returns how to put the statement back.
func Reorder(stmt *gorm.Statement, rows model.Rows, order []int) (restore func()) {
	if slices.IsSorted(order) {
		return func() {}
	}
	value, dest := stmt.ReflectValue, stmt.Dest
	stmt.ReflectValue = rows.Pick(order)
	stmt.Dest = stmt.ReflectValue.Addr().Interface()
	return func() { stmt.ReflectValue, stmt.Dest = value, dest }
}

// Untranslated runs an INSERT, and returns its error as it was before GORM's TranslateError dropped the message.
func Untranslated(db *gorm.DB, insert func(*gorm.DB)) error {
	if !db.TranslateError {
		insert(db)
		return db.Error
	}
	shared, own := db.Config, *db.Config
	own.TranslateError = false
	db.Config = &own
	insert(db)
	refusal := db.Error
	db.Config, db.Error = shared, nil
	db.AddError(refusal)
	return refusal
}
