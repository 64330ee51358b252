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

// transact runs work in a transaction, creating the table first if it is missing. The transaction is
// explicit so that a write is committed even where the session has autocommit off.
func (s *Store) transact(ctx context.Context, work func(*sql.Tx) error) error {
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

	err := dialect.Transact(ctx, db, work)
	if dialect.IsMissingTable(err) {
		// PostgreSQL can fail the loser of a race to create the table, so the retry has the last word.
		_, createErr := db.ExecContext(ctx, s.sql.create)
		if err = dialect.Transact(ctx, db, work); createErr != nil && dialect.IsMissingTable(err) {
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
