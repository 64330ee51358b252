package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/snowflake"
)

// transact runs work in a transaction, so that none stays open where the session has autocommit off.
func (s *Store) transact(ctx context.Context, work func(*sql.Tx, *statements) error) error {
	return s.use(ctx, func(pool *sql.DB, q *statements) error {
		return db.Transact(ctx, pool, func(tx *sql.Tx) error { return work(tx, q) })
	})
}

// write commits one statement. It opens no transaction, since a process that was paused before its COMMIT
// would keep the row locked against the node's next holder. On SQLite, or MySQL with autocommit off, a pause still does.
func (s *Store) write(ctx context.Context, pool *sql.DB, query string, args []any) (result sql.Result, err error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	err = db.RetryConflicts(ctx, func() (err error) {
		result, err = conn.ExecContext(ctx, query, args...)
		return err
	})
	if s.dialect != db.MySQL {
		return result, err
	}
	// A MySQL session can be in a transaction unasked: with autocommit off, or a completion_type that chains.
	if _, commitErr := conn.ExecContext(ctx, "COMMIT"); commitErr != nil {
		db.Discard(conn)
		return nil, cmp.Or(err, commitErr)
	}
	return result, err
}

// use runs work on the database that has the table, creating the table first if it is missing.
func (s *Store) use(ctx context.Context, work func(*sql.DB, *statements) error) error {
	if db.Closed(s.db) {
		return fmt.Errorf("sqlstore: %w: the database has been closed", snowflake.ErrClosed)
	}
	q, err := s.statements(ctx)
	if err != nil {
		return fmt.Errorf("sqlstore: table %s: %w", s.table, err)
	}
	pool := s.db
	if s.sidecar != "" {
		pool = sql.OpenDB(sidecarConnector{s.db.Driver(), s.sidecar})
		defer pool.Close()
		if _, err := pool.ExecContext(ctx, "PRAGMA busy_timeout = 5000"); err != nil {
			return fmt.Errorf("sqlstore: opening %s: %w", s.sidecar, err)
		}
	}

	err = work(pool, q)
	if db.IsMissingTable(err) {
		// PostgreSQL can fail the loser of a race to create the table, so the retry has the last word.
		_, createErr := pool.ExecContext(ctx, q.create)
		err = work(pool, q)
		if createErr != nil && db.IsMissingTable(err) {
			return fmt.Errorf("sqlstore: the table %s is missing and cannot be created (sqlstore.DDL has the statement): %w", s.table, createErr)
		}
	}
	if err != nil {
		return fmt.Errorf("sqlstore: table %s: %w", s.table, err)
	}
	return nil
}
