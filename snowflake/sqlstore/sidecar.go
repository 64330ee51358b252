package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

const (
	sidecarSuffix = "-gormflake"

	// inSidecar stands in place of the layout in the lease table of a SQLite database whose leases are in a second
	// file. A process that comes through a server cannot see that file, and finds this instead.
	inSidecar = "no leases, which are in a second file"

	lockedPause = 20 * time.Millisecond
)

// twoWaysError refuses a SQLite database whose other processes have opened it in the other way.
func twoWaysError(how, quoted string) error {
	return fmt.Errorf("processes that open this SQLite database %s keep their leases elsewhere, so IDs would repeat. Give every process "+
		"one store with gormflake.WithStore. If the last such process ended over a lease period ago, run: DROP TABLE %s", how, quoted)
}

// claimSidecar notes in the database itself that its leases are in the second file, unless it has leases of its own.
// Only a database's first process has to write.
func (s *Store) claimSidecar(ctx context.Context, quoted string, q *statements) error {
	ctx, cancel := context.WithTimeout(ctx, detectTimeout)
	defer cancel()
	var locked error
	for {
		layout, err := s.storedLayout(ctx, quoted, q)
		switch {
		case err == nil && layout != inSidecar:
			return twoWaysError("through a server", quoted)
		case err == nil, db.IsDenied(err): // a process that cannot write stores no IDs
			return nil
		case db.IsLockTimeout(err):
			locked = err
		case locked == nil || ctx.Err() == nil:
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another connection is writing to this SQLite database, and the first process to lease from it has to write one row there, "+
				"which says that the leases are in %s. Start again once that write has ended. Later starts do not wait for writers: %w", s.sidecar, locked)
		case <-time.After(lockedPause):
		}
	}
}

// storedLayout returns the layout in the database's own lease table, which becomes inSidecar if there is none.
func (s *Store) storedLayout(ctx context.Context, quoted string, q *statements) (layout string, err error) {
	read := "SELECT layout FROM " + quoted + " WHERE node = -1"
	err = s.db.QueryRowContext(ctx, read).Scan(&layout)
	if layout == inSidecar || err != nil && !errors.Is(err, sql.ErrNoRows) && !db.IsMissingTable(err) {
		return layout, err
	}
	if _, err := s.db.ExecContext(ctx, q.create); err != nil {
		return "", err
	}
	if _, err := s.db.ExecContext(ctx, q.insert, 1, 1, inSidecar, 0, "", "", 0, 0, -1); err != nil && !db.IsDuplicate(err) {
		return "", err
	}
	err = s.db.QueryRowContext(ctx, read).Scan(&layout)
	return layout, err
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
