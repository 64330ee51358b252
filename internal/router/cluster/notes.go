package cluster

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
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
func (a Access) Notes(ctx context.Context, prefix string) ([]Note, error) {
	return a.notesWhere(ctx, "name LIKE '"+prefix+"%'")
}

// NotesNamed returns a note for each of some names, in one statement. One that is missing has only its name.
func (a Access) NotesNamed(ctx context.Context, names ...string) (map[string]Note, error) {
	found, err := a.notesWhere(ctx, "name IN ('"+strings.Join(names, "', '")+"')")
	notes := map[string]Note{}
	for _, name := range names {
		notes[name] = Note{Name: name}
	}
	for _, note := range found {
		notes[note.Name] = note
	}
	return notes, err
}

func (a Access) notesWhere(ctx context.Context, condition string) (notes []Note, err error) {
	query := fmt.Sprintf("%sSELECT name, body, written, %s FROM %s WHERE %s AND format = %d ORDER BY name%s",
		db.Background, a.Dialect.UnixMicros(), NotesTable, condition, notesFormat, db.NoLimit)
	rows, err := a.Glance(ctx, query)
	for _, row := range rows {
		written, _ := strconv.ParseInt(row[2], 10, 64) // both are integers
		now, _ := strconv.ParseInt(row[3], 10, 64)
		notes = append(notes, Note{row[0], row[1], time.UnixMicro(written), time.Duration(now-written) * time.Microsecond})
	}
	if notes != nil {
		a.hadNotes.Store(true)
	}
	if db.IsMissingTable(err) {
		return nil, nil
	}
	return notes, err
}

// PutNote writes a note if it is still as it was read, and reports whether it was. One that was missing is given by its name alone.
func (a Access) PutNote(ctx context.Context, old Note, body string) (written bool, err error) {
	if !old.Written.IsZero() {
		update := fmt.Sprintf("UPDATE %s SET body = ?, written = %s WHERE name = ? AND written = ? AND body = ?", NotesTable, a.Dialect.UnixMicros())
		return a.writeNotes(ctx, update, body, old.Name, old.Written.UnixMicro(), old.Body)
	}
	var unlessThere string
	if a.Dialect == db.Postgres { // which fails until a restore has added the primary key
		unlessThere = " ON CONFLICT (name) DO NOTHING"
	}
	if written, err = a.insertNote(ctx, old.Name, body, unlessThere); db.IsDuplicate(err) {
		return false, nil
	}
	return written, err
}

// SetNote writes a note, whatever it was.
func (a Access) SetNote(ctx context.Context, name, body string) error {
	update := fmt.Sprintf("UPDATE %s SET body = ?, written = %s WHERE name = ?", NotesTable, a.Dialect.UnixMicros())
	if written, err := a.writeNotes(ctx, update, body, name); written || err != nil && !db.IsMissingTable(err) {
		return err
	}
	upsert := " ON CONFLICT (name) DO UPDATE SET body = excluded.body, written = excluded.written"
	if a.Dialect == db.MySQL {
		upsert = " ON DUPLICATE KEY UPDATE body = VALUES(body), written = VALUES(written)"
	}
	_, err := a.insertNote(ctx, name, body, upsert)
	return err
}

func (a Access) insertNote(ctx context.Context, name, body, upsert string) (written bool, err error) {
	if err := a.checkLoaded(ctx); err != nil {
		return false, err
	}
	insert := fmt.Sprintf("INSERT INTO %s (name, format, body, written) VALUES (?, %d, ?, %s)%s", NotesTable, notesFormat, a.Dialect.UnixMicros(), upsert)
	if written, err = a.writeNotes(ctx, insert, name, body); db.IsMissingTable(err) && !a.hadNotes.Load() {
		if err = a.MakeNotes(ctx); err == nil {
			written, err = a.writeNotes(ctx, insert, name, body)
		}
	}
	a.hadNotes.CompareAndSwap(false, written)
	return written, err
}

// checkLoaded keeps a process from creating the table or adding a note while a restore is about to load its own. A restore into an empty
// database loads the record after the notes. One over a live database has the old record for as long, but takes away notes that were there.
func (a Access) checkLoaded(ctx context.Context) error {
	if a.cluster == nil || a.Dialect == db.SQLite {
		return nil
	}
	query := db.Background + "SELECT 1 FROM " + placement.TableName
	if a.hadNotes.Load() {
		query += ", " + NotesTable
	}
	if rows, err := a.Glance(ctx, query+" LIMIT 1"); len(rows) == 0 {
		return cmp.Or(err, errors.New("it has lost the rows of "+placement.TableName+" or "+NotesTable+", and may be in the middle of a restore"))
	}
	return nil
}

// DeleteNotes removes those whose names start with a prefix, and that have at least an age.
func (a Access) DeleteNotes(ctx context.Context, prefix string, age time.Duration) error {
	statement := "DELETE FROM " + NotesTable + " WHERE name LIKE '" + prefix + "%'"
	if age > 0 {
		statement += fmt.Sprintf(" AND written <= %s - %d", a.Dialect.UnixMicros(), age.Microseconds())
	}
	if _, err := a.writeNotes(ctx, statement); !db.IsMissingTable(err) {
		return err
	}
	return nil
}

// writeNotes reports whether a statement has changed a row. It commits by itself where it can, so that a paused process holds no lock.
func (a Access) writeNotes(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	if a.Dialect == db.MySQL { // whose driver would prepare a statement that has arguments
		for _, arg := range args {
			literal := fmt.Sprint(arg)
			if text, is := arg.(string); is {
				literal = fmt.Sprintf("_utf8mb4 X'%x'", text)
			}
			statement = strings.Replace(statement, "?", literal, 1)
		}
		args = nil
	}
	if a.held == nil && a.idle == nil {
		if a.idle, err = db.Spare(ctx, a.Pool); err != nil {
			return false, err
		}
		defer a.idle.Close()
	}
	if settings := a.Settings(); a.held == nil && settings != nil && !settings.NoAutocommit {
		a.held = a.idle
	}
	result, err := Ask(ctx, a, func(q db.Querier) (sql.Result, error) {
		return q.ExecContext(ctx, db.Background+sqlparse.Bind(a.Dialect, statement), args...)
	})
	if db.IsConflict(err) { // with another writer of the row
		return false, nil
	} else if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// MakeNotes gives the database its table of notes, unless it has one.
func (a Access) MakeNotes(ctx context.Context) error {
	create := "CREATE TABLE IF NOT EXISTS " + NotesTable + " (name VARCHAR(191) NOT NULL PRIMARY KEY, format INT NOT NULL, body TEXT NOT NULL, written BIGINT NOT NULL"
	if a.Dialect == db.MySQL {
		create += ", seal FLOAT) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
	} else {
		create += ")"
	}
	return a.MakeTable(ctx, NotesTable, create)
}
