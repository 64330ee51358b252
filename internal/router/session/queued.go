package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// queued is the way of a write outside a transaction through a full pool. The record can change during its wait for a connection,
// and no commit follows that could check it. So it takes the connection first, and returns ErrAgain if its table has changed.
type queued struct {
	*sql.DB
	cluster  *cluster.Cluster
	database *cluster.Database
	used     *placement.Tables
}

func (q queued) await(ctx context.Context, text string) (*sql.Conn, error) {
	conn, err := q.database.ConnectAndLook(ctx)
	if err != nil {
		return nil, err
	}
	now := q.cluster.Snapshot().Tables
	if now != q.used && slices.ContainsFunc(cluster.NamesInWrite(q.database.Dialect, text), func(name string) bool { return now.Outdates(q.used, name) }) {
		_ = conn.Close()
		return nil, ErrAgain
	}
	return conn, nil
}

// ExecContext implements Conn.
func (q queued) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	conn, err := q.await(ctx, text)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if result, err := conn.ExecContext(ctx, text, args...); !isUnsent(err) {
		return result, err
	}
	return q.DB.ExecContext(ctx, text, args...)
}

// QueryContext implements Conn.
func (q queued) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	conn, err := q.await(ctx, text)
	if err != nil {
		return nil, err
	}
	defer func() { go conn.Close() }() // that waits until the rows are closed
	if rows, err := conn.QueryContext(ctx, text, args...); !isUnsent(err) {
		return rows, err
	}
	return q.DB.QueryContext(ctx, text, args...)
}

// isUnsent reports whether the connection was bad, and has been closed. Only the pool itself then tries others, down to a new one.
func isUnsent(err error) bool {
	return errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrConnDone)
}
