package upsert

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
)

// This file is about a new ID that the table has already, because two generators share a node, a store has lost its
// records, or the table's counter gave it to another writer. A plain INSERT then fails by itself. An upsert would overwrite
// the stored row, or pass over the new one and give its children to the stored one.

// ErrTakenByCounter marks the error of an INSERT that wrote nothing, and can be sent again with other IDs.
var ErrTakenByCounter = errors.New("gormflake: another writer got a new ID from the table's counter first")

// refusingRepeats wraps an INSERT so that it fails if an ID that was just generated is already stored.
func (in *Insert) refusingRepeats(insert func(*gorm.DB)) func(*gorm.DB) {
	return func(tx *gorm.DB) {
		stmt, conflict := tx.Statement, in.Conflict
		table, columns := catalog.TableOf(stmt), in.newColumns(stmt)
		if len(columns) == 0 {
			insert(tx)
			return
		}
		first := columns[0] // the primary key, if that is new

		// A row that is passed over or replaced raises no error, so its ID is looked up. Where the server counts
		// exactly the new rows, that can wait until one is missing.
		guarded := in.guardsRepeats(table)
		unguarded := conflict.Replaces() || conflict.skips() && (!guarded || table.Dialect.HasDoNothing())
		_, returning := stmt.Clauses["RETURNING"] // GORM then miscounts skipped rows
		if unguarded && (table.Dialect == db.SQLite || len(first.given) > 0 || returning) && in.stored(tx, table, first) > 0 {
			in.reportRepeat(tx, true)
		}
		if tx.Error != nil {
			return
		}
		if guarded {
			defer in.guardRepeats(stmt, table, columns)()
		}

		refusal := statement.Untranslated(tx, insert)
		switch {
		case refusal == nil:
			skipped := unguarded || table.Dialect.HasDoNothing() && ConflictOf(stmt).DoNothing // GORM's UpdateAll with nothing to update
			if skipped && tx.RowsAffected < int64(len(first.values)) && in.stored(tx, table, first) > tx.RowsAffected && !table.Redirects(stmt.Context) {
				in.reportRepeat(tx, tx.RowsAffected == 0)
			}
		case guarded && isRepeatError(table.Dialect, refusal):
			in.reportRepeat(tx, true)
		case in.Assigner.Mode == handover.BesideCounter && db.IsDuplicate(refusal) && !in.HasTwice && in.isCause(tx, table, first, refusal):
			in.reportRepeat(tx, !conflict.KeepsEarlierRows())
		}
	}
}

// A newColumn is a field that the plugin has filled in some of a statement's rows.
type newColumn struct {
	*model.Field
	values []any
	given  []any // what the other rows brought
}

// newColumns returns what the plugin has filled in the statement's rows, the primary key first.
func (in *Insert) newColumns(stmt *gorm.Statement) (columns []newColumn) {
	rows, _ := model.RowsOf(stmt.ReflectValue, in.Plan.Schema) // checked when they were filled
	for _, f := range in.Plan.Auto {
		column, filled := newColumn{Field: f}, in.Fills.Rows(f)
		for _, row := range rows.All {
			value := f.Snapshot(row)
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
func (in *Insert) stored(tx *gorm.DB, table catalog.Table, n newColumn) (count int64) {
	ctx := tx.Statement.Context
	columns, _ := in.Tables.ColumnsForWrite(ctx, table) // the INSERT meets the same failure
	if !n.PrimaryKey || !columns.Named(n.DBName).Readable || !table.LockForWrite(ctx) {
		return 0
	}
	query := &gorm.Statement{DB: tx, Context: ctx}
	fmt.Fprintf(&query.SQL, "SELECT COUNT(*) FROM %s WHERE %s IN ", table.Quoted, table.Dialect.Quote(n.DBName))
	query.AddVar(query, n.values)
	err := db.ScanRows(ctx, table.Conn, func(rows *sql.Rows) error { return rows.Scan(&count) }, query.SQL.String(), query.Vars...)
	if err != nil {
		tx.AddError(fmt.Errorf("gormflake: looking for the new IDs in %s: %w", table.Name, err))
	}
	return count
}

// isCause reports whether a duplicate was one of the new keys. MySQL names the value, which a transaction may not see yet.
func (in *Insert) isCause(tx *gorm.DB, table catalog.Table, n newColumn, duplicate error) bool {
	if table.Dialect != db.MySQL {
		return in.stored(tx, table, n) > 0
	}
	return n.Source == nil && slices.ContainsFunc(asIDs(n.values), func(id int64) bool { return strings.Contains(duplicate.Error(), fmt.Sprint(id)) })
}

// reportRepeat makes a repeated ID the statement's error. Untouched is true if the server has undone the statement.
func (in *Insert) reportRepeat(db *gorm.DB, untouched bool) {
	stmt := db.Statement
	table := catalog.TableOf(stmt)
	db.Error, db.RowsAffected = in.repeatError(table), 0
	rows, _ := model.RowsOf(stmt.ReflectValue, in.Plan.Schema)
	// A hook may have computed something from the ID.
	if untouched && in.Assigner.Mode == handover.BesideCounter && !statement.HasBeforeHook(stmt) && (rows.Len() == 1 || table.Transactional(stmt.Context)) {
		db.Error = errors.Join(db.Error, ErrTakenByCounter)
	}
}

func (in *Insert) repeatError(table catalog.Table) error {
	cause := "Two processes may share a node, or the store of the IDs may have lost its records"
	if in.Assigner.Mode == handover.BesideCounter {
		cause = "A writer may have got it from the table's counter"
		if table.Dialect == db.MySQL {
			cause += "; " + in.Assigner.Advice()
		}
	}
	return fmt.Errorf("gormflake: %w: a new ID was already taken in %s, and the stored row is unchanged. %s", gorm.ErrDuplicatedKey, table.Name, cause)
}
