package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/snowflake"
)

const sidecarSuffix = "-gormflake"

// transact runs work in a transaction, so that none stays open where the session has autocommit off.
func (s *Store) transact(ctx context.Context, work func(*sql.Tx) error) error {
	return s.use(ctx, func(db *sql.DB) error { return dialect.Transact(ctx, db, work) })
}

// write commits one statement. Where it can, it does so in one round trip: a process that was paused before
// its COMMIT would keep the row locked against the node's next holder.
func (s *Store) write(ctx context.Context, db *sql.DB, query string, args []any) (result sql.Result, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	autocommit := true
	if s.mysql {
		err = conn.QueryRowContext(ctx, "SELECT @@autocommit = 1").Scan(&autocommit)
	}
	for again := err == nil && autocommit; again; again = dialect.IsConflict(err) {
		result, err = conn.ExecContext(ctx, query, args...)
	}
	if _ = conn.Close(); err != nil || autocommit { // Close fails only on a connection that has failed already
		return result, err
	}
	err = dialect.Transact(ctx, db, func(tx *sql.Tx) (err error) {
		result, err = tx.ExecContext(ctx, query, args...)
		return err
	})
	return result, err
}

// use runs work on the database that has the table, creating the table first if it is missing.
func (s *Store) use(ctx context.Context, work func(*sql.DB) error) error {
	if dialect.Closed(s.db) {
		return fmt.Errorf("sqlstore: %w: the database has been closed", snowflake.ErrClosed)
	}
	db := s.db
	if s.sidecar != "" {
		db = sql.OpenDB(sidecarConnector{s.db.Driver(), s.sidecar})
		defer db.Close()
		if _, err := db.ExecContext(ctx, "PRAGMA busy_timeout = 5000"); err != nil {
			return fmt.Errorf("sqlstore: opening %s: %w", s.sidecar, err)
		}
	}

	err := work(db)
	if dialect.IsMissingTable(err) {
		// PostgreSQL can fail the loser of a race to create the table, so the retry has the last word.
		_, createErr := db.ExecContext(ctx, s.sql.create)
		if err = work(db); createErr != nil && dialect.IsMissingTable(err) {
			return fmt.Errorf("sqlstore: the table %s is missing and cannot be created (sqlstore.DDL has the statement): %w", s.sql.table, createErr)
		}
	}
	if err != nil {
		return fmt.Errorf("sqlstore: table %s: %w", s.sql.table, err)
	}
	return nil
}

// sidecarConnector opens a second SQLite file with the application's own driver.
type sidecarConnector struct {
	driver driver.Driver
	path   string
}

func (c sidecarConnector) Driver() driver.Driver { return c.driver }

func (c sidecarConnector) Connect(context.Context) (driver.Conn, error) {
	// As a URI, a ? in the path is not taken for the start of the options.
	path := "/" + strings.TrimPrefix(filepath.ToSlash(c.path), "/")
	return c.driver.Open((&url.URL{Scheme: "file", Path: path}).String())
}
