package cluster

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// ErrNoTable says that a table to adopt is missing from a database.
var ErrNoTable = errors.New("the table does not exist there: AutoMigrate, or CREATE TABLE under AllShards, creates it in every database")

// adoptSharded records a table as sharded, once a scan of every database has found each row in its place. It returns the
// table with its floor, which is at least the one given.
func (k Keeper) adoptSharded(ctx context.Context, s *Snapshot, want placement.Table) (placement.Table, error) {
	var mu sync.Mutex
	adopted := want
	err := Each(s.Databases(), func(_ int, d *Database) error {
		if buried, err := k.HasTombstone(ctx, d, want.Name); buried || err != nil {
			return err
		}
		var found placement.Table
		err := k.At(d).Transact(ctx, func(tx *sql.Tx) (err error) {
			found, err = scan(ctx, tx, s, d, want)
			return err
		})
		if err != nil {
			if !s.IsShard(d) && errors.Is(err, ErrNoTable) {
				return nil
			}
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		adopted.Key, adopted.ID = found.Key, found.ID
		adopted.Floor, adopted.Strays = max(adopted.Floor, found.Floor), adopted.Strays || found.Strays
		return nil
	})
	if err == nil {
		err = k.RefuseForVitess(ctx, adding(want))
	}
	if err != nil {
		return want, err
	}
	adopted.Pending, adopted.Untyped, adopted.Adopted = false, false, true
	return adopted, Each(s.Databases(), func(_ int, d *Database) error {
		if err := k.At(d).complete(ctx, placement.TableEntry(want.Name), placement.Encode(adopted)); err != nil || !s.IsShard(d) {
			return err
		}
		// A cut-over reads the entries under its lock. It has either seen this one, or had been announced before it was written.
		return k.At(d).CheckSteady(ctx)
	})
}

// scan checks one database's rows, and raises the table's floor to the highest ID that is not in its key's slot.
func scan(ctx context.Context, tx db.Conn, s *Snapshot, d *Database, t placement.Table) (placement.Table, error) {
	// pgx keeps a statement by its text, and it then fails if the table has been made again with other types.
	table := d.Dialect.QuoteTable(t.Name) + " t /* " + rand.Text() + " */"
	err := readTypes(ctx, tx, d.Dialect, table, &t)
	if err == nil {
		err = checkRows(ctx, tx, s, d, table, &t)
	}
	if err == nil && len(s.Shards) > 1 && s.IsShard(d) {
		err = checkCounters(ctx, tx, d.Dialect, &t)
	}
	if db.IsMissingTable(err) {
		return t, ErrNoTable
	}
	if err != nil || !t.HasID() {
		return t, err
	}
	highest, err := highestStray(ctx, tx, d.Dialect, &t, table)
	t.Floor, t.Strays = max(t.Floor, highest.ID), t.Strays || highest.Valid
	return t, err
}

func checkCounters(ctx context.Context, tx db.Conn, d db.Dialect, t *placement.Table) error {
	columns, err := schema.HandleOf(tx, d, t.Name).Columns(ctx)
	for _, c := range columns {
		if err == nil && c.Counter && (d != db.SQLite || !strings.EqualFold(c.Name, t.Assigned)) {
			err = t.CheckCounters(c.Name)
		}
	}
	return err
}

// readTypes finds out which columns of an untyped table are text.
func readTypes(ctx context.Context, tx db.Conn, d db.Dialect, table string, t *placement.Table) error {
	for _, column := range []*placement.Column{&t.Key, &t.ID} {
		if !t.Untyped || column.Name == "" {
			continue
		}
		rows, err := tx.QueryContext(ctx, "SELECT t."+d.Quote(column.Name)+" FROM "+table+" WHERE 1 = 0")
		if err != nil {
			return err
		}
		types, err := rows.ColumnTypes()
		if err := errors.Join(err, rows.Close()); err != nil {
			return err
		}
		name := strings.ToUpper(types[0].DatabaseTypeName())
		column.Text = strings.Contains(name, "CHAR") || strings.Contains(name, "TEXT")
	}
	return nil
}

// Misplaced returns the SQL condition of a table's rows that do not belong in a database. That includes those with no key.
func (s *Snapshot) Misplaced(d *Database, t *placement.Table) string {
	return fmt.Sprintf("COALESCE(%s, -2) NOT IN %s", t.Slot(d.Dialect), s.SlotsOf(d).List())
}

func checkRows(ctx context.Context, tx db.Conn, s *Snapshot, d *Database, table string, t *placement.Table) error {
	var key sql.NullString
	err := tx.QueryRowContext(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s LIMIT 1", d.Dialect.Quote(t.Key.Name), table, s.Misplaced(d, t))).Scan(&key)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return err
	case key.Valid:
		return fmt.Errorf("%w: it has a row with %s = %s, which belongs in another database", ErrMismatch, t.Key.Name, key.String)
	}
	return fmt.Errorf("%w: it has a row whose %s is NULL", ErrMismatch, t.Key.Name)
}
