package cluster

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// NotesTable has what processes keep writing. That stays out of the placement record, whose rows transactions lock when they read them.
const NotesTable = "gormflake_notes"

const notesFormat = 1

// A Note is a row of NotesTable.
type Note struct {
	Name, Body string
	// Written and Age are by its database's clock.
	Written time.Time
	Age     time.Duration
}

// Notes returns those whose names start with a prefix, in one statement. A database without the table has none.
func (a Access) Notes(ctx context.Context, prefix string) (notes []Note, err error) {
	query := fmt.Sprintf("%sSELECT name, body, written, %s FROM %s WHERE name LIKE '%s%%' AND format = %d ORDER BY name%s",
		db.Background, a.Dialect.UnixMicros(), NotesTable, prefix, notesFormat, db.NoLimit)
	rows, err := a.Glance(ctx, query)
	for _, row := range rows {
		written, _ := strconv.ParseInt(row[2], 10, 64) // both are integers
		now, _ := strconv.ParseInt(row[3], 10, 64)
		notes = append(notes, Note{row[0], row[1], time.UnixMicro(written), time.Duration(now-written) * time.Microsecond})
	}
	if db.IsMissingTable(err) {
		return nil, nil
	}
	return notes, err
}

// PutNote writes a note if it is still as it was read, and reports whether it was. One that was missing is given by its name alone.
func (a Access) PutNote(ctx context.Context, old Note, body string) (written bool, err error) {
	now := a.Dialect.UnixMicros()
	if old.Written.IsZero() {
		insert := fmt.Sprintf("%sINSERT INTO %s (name, format, body, written) VALUES (?, %d, ?, %s)", db.Background, NotesTable, notesFormat, now)
		if err = a.Exec(ctx, insert, old.Name, body); db.IsMissingTable(err) {
			if err = a.MakeNotes(ctx); err == nil {
				err = a.Exec(ctx, insert, old.Name, body)
			}
		}
		if db.IsDuplicate(err) {
			return false, nil
		}
		return err == nil, err
	}
	update := sqlparse.Bind(a.Dialect, db.Background+"UPDATE "+NotesTable+" SET body = ?, written = "+now+" WHERE name = ? AND written = ? AND body = ?")
	result, err := Ask(ctx, a, func(q db.Querier) (sql.Result, error) {
		return q.ExecContext(ctx, update, body, old.Name, old.Written.UnixMicro(), old.Body)
	})
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed > 0, err
}

// MakeNotes gives the database its table of notes, unless it has one.
func (a Access) MakeNotes(ctx context.Context) error {
	create := "CREATE TABLE IF NOT EXISTS " + NotesTable + " (name VARCHAR(191) NOT NULL PRIMARY KEY, format INT NOT NULL, body TEXT NOT NULL, written BIGINT NOT NULL)"
	if a.Dialect == db.MySQL {
		create += " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
	}
	return a.MakeTable(ctx, NotesTable, create)
}
