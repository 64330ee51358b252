// Package sqlstore keeps snowflake leases in a table of MySQL, MariaDB, PostgreSQL or SQLite.
//
// The table, gormflake_nodes, is created when it is first missed. An account that may not create it
// needs SELECT, INSERT and UPDATE on a table made from [DDL].
//
// For a SQLite file the table is in a second file beside it, named after it with "-gormflake" added.
// SQLite has one writer at a time, so a renewal in the database itself would wait behind a long
// transaction, and in WAL mode would fail a transaction that had read but not yet written. A process that
// reaches the database through a server has the table in the database itself. The way that is used first is noted
// there, and the other is refused.
//
// On PostgreSQL a new table goes in the last schema of the search path that the role may create it in, which is
// usually public, so that roles with schemas of their own lease from the same one. A second table whose
// users write to the same tables is refused.
//
// In a sharded keyspace of Vitess the table is the one that the routers had before a handover. In a new cluster it is where a
// routing rule says, or else in the unsharded keyspace "home". One that the shards already have stays in use, and a second is refused.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/snowflake"
)

const detectTimeout = 10 * time.Second

// A Store is a snowflake.Store in a SQL table. It holds no connection between calls and needs no closing.
type Store struct {
	db      *sql.DB
	sidecar string // the file that holds the table of a SQLite database
	dialect db.Dialect
	table   string
	fresh   bool
	located atomic.Pointer[statements] // set by the first call that finds the table's place
}

var _ snowflake.Store = (*Store)(nil)

// New returns a store in db, whose dialect it finds out. It writes nothing.
func New(pool *sql.DB, opts ...Option) (*Store, error) {
	if pool == nil {
		return nil, errors.New("sqlstore: the database is nil")
	}
	c, err := configure(opts)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), detectTimeout)
	defer cancel()
	d, err := db.Detect(ctx, pool)
	if err != nil {
		return nil, fmt.Errorf("sqlstore: %w", err)
	}
	s := &Store{db: pool, dialect: d, table: c.table, fresh: c.fresh}
	if d == db.SQLite {
		place, err := db.LocateSQLite(ctx, pool)
		if err != nil {
			return nil, fmt.Errorf("sqlstore: %w", err)
		}
		if place.File != "" {
			s.sidecar = place.File + sidecarSuffix
		}
	}
	return s, nil
}

// Now implements snowflake.Store.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	var micros, ignored int64
	err := s.transact(ctx, func(tx *sql.Tx, q *statements) error {
		return tx.QueryRowContext(ctx, q.now).Scan(&micros, &ignored)
	})
	return time.UnixMicro(micros), err
}

// Get implements snowflake.Store.
func (s *Store) Get(ctx context.Context, node int64) (snowflake.Record, error) {
	records, err := s.query(ctx, func(q *statements) string { return q.get }, node)
	if len(records) == 0 {
		return snowflake.Record{Node: node}, err
	}
	return records[0], err
}

// List implements snowflake.Store.
func (s *Store) List(ctx context.Context) ([]snowflake.Record, error) {
	return s.query(ctx, func(q *statements) string { return q.list })
}

// Swap implements snowflake.Store.
func (s *Store) Swap(ctx context.Context, old, next snowflake.Record) (bool, error) {
	args := []any{next.Version, next.Format, next.Layout, next.Until, next.Holder, next.Host, next.Process, next.Since.UnixMilli(), next.Node}
	if old.Version != 0 {
		args = append(args, old.Version, old.Holder)
	}
	var written int64
	err := s.use(ctx, func(pool *sql.DB, q *statements) error {
		query := q.update
		if old.Version == 0 {
			query = q.insert
		}
		result, err := s.write(ctx, pool, query, args)
		if err == nil {
			written, err = result.RowsAffected()
		}
		return err
	})
	if db.IsDuplicate(err) {
		return false, nil
	}
	return err == nil && written == 1, err
}

// FreshNodes reports whether the store has WithFreshNodes.
func (s *Store) FreshNodes() bool { return s.fresh }

// Warnings returns the server's settings under which it can forget a lease. snowflake.Lease logs them.
func (s *Store) Warnings(ctx context.Context) (warnings []string) {
	q, err := s.statements(ctx)
	if err != nil {
		return nil // every other call reports it
	}
	var setting string
	if q.risk != "" && s.db.QueryRowContext(ctx, q.risk).Scan(&setting) == nil && setting != "" {
		warnings = append(warnings, setting+", so a crash forgets recent commits")
	}
	return warnings
}

func (s *Store) query(ctx context.Context, pick func(*statements) string, args ...any) (records []snowflake.Record, err error) {
	err = s.transact(ctx, func(tx *sql.Tx, q *statements) error {
		records = nil
		return db.ScanRows(ctx, tx, func(rows *sql.Rows) error {
			var r snowflake.Record
			var since int64
			if err := rows.Scan(&r.Version, &r.Format, &r.Layout, &r.Until, &r.Holder, &r.Host, &r.Process, &since, &r.Node); err != nil {
				return err
			}
			if r.Layout == inSidecar {
				return twoWaysError("directly", s.dialect.QuoteTable(s.table))
			}
			r.Since = time.UnixMilli(since).UTC()
			records = append(records, r)
			return nil
		}, pick(q), args...)
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}
