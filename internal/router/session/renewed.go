package session

import (
	"context"
	"database/sql"
	"strconv"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/router/cluster"
)

// renewals numbers the comments for the whole process, since two routers can share a pool.
var renewals atomic.Int64

// Renewed is the way to a database that has refused a prepared statement because a table had changed. GORM, shardsql and pgx all
// keep statements by their text, on every connection. So it ends each text with a new comment, which has them all prepare it again.
type Renewed struct {
	Conn
	comment string
}

// renewed returns the way to a database as it has to be used.
func renewed(conn Conn, d *cluster.Database) Conn {
	if n := d.Renewal.Load(); n > 0 {
		return Renewed{conn, "\n/* " + strconv.FormatInt(n, 10) + " */"}
	}
	return conn
}

// ExecContext implements Conn.
func (r Renewed) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	return r.Conn.ExecContext(ctx, text+r.comment, args...)
}

// QueryContext implements Conn.
func (r Renewed) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	return r.Conn.QueryContext(ctx, text+r.comment, args...)
}

// QueryRowContext implements Conn.
func (r Renewed) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	return r.Conn.QueryRowContext(ctx, text+r.comment, args...)
}
