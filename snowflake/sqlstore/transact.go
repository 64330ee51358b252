package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/snowflake"
)

// transact runs work in a transaction, so that none stays open where the session has autocommit off.
func (s *Store) transact(ctx context.Context, work func(*sql.Tx, *statements) error) error {
	return s.use(ctx, func(db *sql.DB, q *statements) error {
		return dialect.Transact(ctx, db, func(tx *sql.Tx) error { return work(tx, q) })
	})
}

// write commits one statement. It opens no transaction, since a process that was paused before its COMMIT
// would keep the row locked against the node's next holder.
func (s *Store) write(ctx context.Context, db *sql.DB, query string, args []any) (result sql.Result, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	err = dialect.RetryConflicts(ctx, func() (err error) {
		result, err = conn.ExecContext(ctx, query, args...)
		return err
	})
	if s.dialect != dialect.MySQL {
		return result, err
	}
	// A MySQL session can be in a transaction unasked: with autocommit off, or a completion_type that chains.
	if _, commitErr := conn.ExecContext(ctx, "COMMIT"); commitErr != nil {
		dialect.Discard(conn)
		return nil, cmp.Or(err, commitErr)
	}
	return result, err
}

// use runs work on the database that has the table, creating the table first if it is missing.
func (s *Store) use(ctx context.Context, work func(*sql.DB, *statements) error) error {
	if dialect.Closed(s.db) {
		return fmt.Errorf("sqlstore: %w: the database has been closed", snowflake.ErrClosed)
	}
	q, err := s.statements(ctx)
	if err != nil {
		return fmt.Errorf("sqlstore: table %s: %w", s.table, err)
	}
	db := s.db
	if s.sidecar != "" {
		db = sql.OpenDB(sidecarConnector{s.db.Driver(), s.sidecar})
		defer db.Close()
		if _, err := db.ExecContext(ctx, "PRAGMA busy_timeout = 5000"); err != nil {
			return fmt.Errorf("sqlstore: opening %s: %w", s.sidecar, err)
		}
	}

	err = work(db, q)
	if dialect.IsMissingTable(err) {
		// PostgreSQL can fail the loser of a race to create the table, so the retry has the last word.
		_, createErr := db.ExecContext(ctx, q.create)
		err = work(db, q)
		if createErr != nil && dialect.IsMissingTable(err) {
			return fmt.Errorf("sqlstore: the table %s is missing and cannot be created (sqlstore.DDL has the statement): %w", s.table, createErr)
		}
	}
	if err != nil {
		return fmt.Errorf("sqlstore: table %s: %w", s.table, err)
	}
	return nil
}
