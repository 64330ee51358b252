package create

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
)

// This file is about a new ID that the table has already, because two generators share a node, a store has lost its
// records, or the table's counter gave it to another writer. A plain INSERT then fails by itself. An upsert would overwrite
// the stored row, or pass over the new one and give its children to the stored one.

// errTakenByCounter marks the error of an INSERT that wrote nothing, and can be sent again with other IDs.
var errTakenByCounter = errors.New("gormflake: another writer got a new ID from the table's counter first")

// refusingRepeats wraps an INSERT so that it fails if an ID that was just generated is already stored.
func (c *Callbacks) refusingRepeats(st *state, conflict conflict, insert func(*gorm.DB)) func(*gorm.DB) {
	return func(tx *gorm.DB) {
		stmt := tx.Statement
		table, columns := catalog.TableOf(stmt), newColumns(stmt, st)
		if len(columns) == 0 {
			insert(tx)
			return
		}
		first := columns[0] // the primary key, if that is new

		// A row that is passed over or replaced raises no error, so its ID is looked up. Where the server counts
		// exactly the new rows, that can wait until one is missing.
		guarded := c.guardsRepeats(stmt, table, conflict)
		unguarded := conflict.replaces() || conflict.skips() && (!guarded || table.Dialect != db.MySQL)
		_, returning := stmt.Clauses["RETURNING"] // GORM then miscounts skipped rows
		if unguarded && (table.Dialect == db.SQLite || len(first.given) > 0 || returning) && c.stored(tx, table, first) > 0 {
			c.reportRepeat(tx, st, true)
		}
		if tx.Error != nil {
			return
		}
		if guarded {
			defer c.guardRepeats(stmt, table, columns)()
		}

		refusal := untranslated(tx, insert)
		switch {
		case refusal == nil:
			skipped := unguarded || table.Dialect != db.MySQL && conflictOf(stmt).DoNothing // GORM's UpdateAll with nothing to update
			if skipped && tx.RowsAffected < int64(len(first.values)) && c.stored(tx, table, first) > tx.RowsAffected && !table.Redirects(stmt.Context) {
				c.reportRepeat(tx, st, tx.RowsAffected == 0)
			}
		case guarded && isRepeatError(table.Dialect, refusal):
			c.reportRepeat(tx, st, true)
		case st.assigner.mode == besideCounter && db.IsDuplicate(refusal) && !st.repeats && c.isCause(tx, table, first, refusal):
			c.reportRepeat(tx, st, !conflict.keepsEarlierRows())
		}
	}
}

// untranslated runs an INSERT, and returns its error as it was before GORM's TranslateError dropped the message.
func untranslated(db *gorm.DB, insert func(*gorm.DB)) error {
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

// A newColumn is a field that the plugin has filled in some of a statement's rows.
type newColumn struct {
	*model.Field
	values []any
	given  []any // what the other rows brought
}

// newColumns returns what the plugin has filled in the statement's rows, the primary key first.
func newColumns(stmt *gorm.Statement, st *state) (columns []newColumn) {
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // checked when they were filled
	for _, f := range st.plan.Auto {
		column, filled := newColumn{Field: f}, st.rowsFilled(f)
		for _, row := range rows.All {
			value := valueIn(f, row)
			if filled[row.Identity()] {
				column.values = append(column.values, value)
			} else {
				column.given = append(column.given, value)
			}
		}
		if len(column.values) > 0 {
			columns = append(columns, column)
		}
	}
	return columns
}

// stored counts the table's rows that have one of the new keys. A column outside the primary key may have no index, and is
// not looked up. A failure becomes the statement's error.
func (c *Callbacks) stored(tx *gorm.DB, table catalog.Table, n newColumn) (count int64) {
	ctx := tx.Statement.Context
	columns, _ := c.Tables.ColumnsForWrite(ctx, table) // the INSERT meets the same failure
	if !n.PrimaryKey || !columns.Named(n.DBName).Readable || !table.LockForWrite(ctx) {
		return 0
	}
	query := &gorm.Statement{DB: tx, Context: ctx}
	fmt.Fprintf(&query.SQL, "SELECT COUNT(*) FROM %s WHERE %s IN ", table.Quoted, table.Dialect.Quote(n.DBName))
	query.AddVar(query, n.values)
	err := table.Query(ctx, query.SQL.String(), query.Vars, func(rows *sql.Rows) error { return rows.Scan(&count) })
	if err != nil {
		tx.AddError(fmt.Errorf("gormflake: looking for the new IDs in %s: %w", table.Name, err))
	}
	return count
}

// isCause reports whether a duplicate was one of the new keys. MySQL names the value, which a transaction may not see yet.
func (c *Callbacks) isCause(tx *gorm.DB, table catalog.Table, n newColumn, duplicate error) bool {
	if table.Dialect != db.MySQL {
		return c.stored(tx, table, n) > 0
	}
	return n.Source == nil && slices.ContainsFunc(n.ids(), func(id int64) bool { return strings.Contains(duplicate.Error(), fmt.Sprint(id)) })
}

// reportRepeat makes a repeated ID the statement's error. Untouched is true if the server has undone the statement.
func (c *Callbacks) reportRepeat(db *gorm.DB, st *state, untouched bool) {
	stmt := db.Statement
	table := catalog.TableOf(stmt)
	db.Error, db.RowsAffected = repeatError(st, table), 0
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema)
	// A hook may have computed something from the ID.
	if untouched && st.assigner.mode == besideCounter && !hooksSeeKeys(stmt) && (rows.Len() == 1 || table.Transactional(stmt.Context)) {
		db.Error = errors.Join(db.Error, errTakenByCounter)
	}
}

func repeatError(st *state, table catalog.Table) error {
	cause := "Two processes may share a node, or the store of the IDs may have lost its records"
	if st.assigner.mode == besideCounter {
		cause = "A writer may have got it from the table's counter"
		if table.Dialect == db.MySQL {
			cause += "; " + migrationAdvice(st.assigner.counter)
		}
	}
	return fmt.Errorf("gormflake: %w: a new ID was already taken in %s, and the stored row is unchanged. %s", gorm.ErrDuplicatedKey, table.Name, cause)
}
