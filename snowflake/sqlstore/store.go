// Package sqlstore keeps snowflake leases in a table of MySQL, MariaDB, PostgreSQL or SQLite.
//
// The table, gormflake_nodes, is created when it is first missed. An account that may not create it
// needs SELECT, INSERT and UPDATE on a table made from [DDL].
//
// For a SQLite file the table is in a second file beside it, named after it with "-gormflake" added.
// SQLite has one writer at a time, so a renewal in the database itself would wait behind a long
// transaction, and in WAL mode would fail a transaction that had read but not yet written.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/snowflake"
)

const detectTimeout = 10 * time.Second

// A Store is a snowflake.Store in a SQL table. It holds no connection between calls and needs no closing.
type Store struct {
	db      *sql.DB
	sidecar string // the file that holds the table of a SQLite database
	sql     statements
	mysql   bool
	fresh   bool
}

var _ snowflake.Store = (*Store)(nil)

// New returns a store in db, whose dialect it finds out. It writes nothing.
func New(db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlstore: the database is nil")
	}
	c, err := configure(opts)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), detectTimeout)
	defer cancel()
	d, err := dialect.Detect(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("sqlstore: %w", err)
	}
	s := &Store{db: db, sql: statementsFor(d, c.table), mysql: d == dialect.MySQL, fresh: c.fresh}
	if d == dialect.SQLite {
		path, err := dialect.SQLiteFile(ctx, db)
		if err != nil {
			return nil, fmt.Errorf("sqlstore: %w", err)
		}
		if path != "" {
			s.sidecar = path + sidecarSuffix
		}
	}
	return s, nil
}

// Now implements snowflake.Store.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	var micros, ignored int64
	err := s.transact(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, s.sql.now).Scan(&micros, &ignored)
	})
	return time.UnixMicro(micros), err
}

// Get implements snowflake.Store.
func (s *Store) Get(ctx context.Context, node int64) (snowflake.Record, error) {
	records, err := s.query(ctx, s.sql.get, node)
	if len(records) == 0 {
		return snowflake.Record{Node: node}, err
	}
	return records[0], err
}

// List implements snowflake.Store.
func (s *Store) List(ctx context.Context) ([]snowflake.Record, error) {
	return s.query(ctx, s.sql.list)
}

// Swap implements snowflake.Store.
func (s *Store) Swap(ctx context.Context, old, next snowflake.Record) (bool, error) {
	query := s.sql.insert
	args := []any{next.Version, next.Format, next.Layout, next.Until, next.Holder, next.Host, next.Process, next.Since.UnixMilli(), next.Node}
	if old.Version != 0 {
		query, args = s.sql.update, append(args, old.Version, old.Holder)
	}
	var written int64
	err := s.use(ctx, func(db *sql.DB) error {
		result, err := s.write(ctx, db, query, args)
		if err == nil {
			written, err = result.RowsAffected()
		}
		return err
	})
	if dialect.IsDuplicate(err) {
		return false, nil
	}
	return err == nil && written == 1, err
}

// FreshNodes reports whether the store has WithFreshNodes.
func (s *Store) FreshNodes() bool { return s.fresh }

// Warnings returns the server's settings under which it can forget a lease. snowflake.Lease logs them.
func (s *Store) Warnings(ctx context.Context) []string {
	var warning string
	if s.sql.risk == "" || s.db.QueryRowContext(ctx, s.sql.risk).Scan(&warning) != nil || warning == "" {
		return nil // a server that does not tell gets none
	}
	return []string{warning + ", so a crash forgets recent commits"}
}

func (s *Store) query(ctx context.Context, query string, args ...any) (records []snowflake.Record, err error) {
	err = s.transact(ctx, func(tx *sql.Tx) error {
		records = nil
		rows, err := tx.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var r snowflake.Record
			var since int64
			if err := rows.Scan(&r.Version, &r.Format, &r.Layout, &r.Until, &r.Holder, &r.Host, &r.Process, &since, &r.Node); err != nil {
				return err
			}
			r.Since = time.UnixMilli(since).UTC()
			records = append(records, r)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}
