// Package db tells SQL databases and their errors apart without importing a driver.
package db

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
)

// A Dialect is a family of databases. The values are also GORM's names for them.
type Dialect string

// The supported dialects. MariaDB and Vitess speak MySQL.
const (
	MySQL    Dialect = "mysql"
	Postgres Dialect = "postgres"
	SQLite   Dialect = "sqlite"
)

// Detect asks a database what it is.
func Detect(ctx context.Context, db *sql.DB) (Dialect, error) {
	var version string
	err := db.QueryRowContext(ctx, "SELECT version()").Scan(&version)
	switch {
	case err == nil && strings.Contains(version, "PostgreSQL"):
		return Postgres, nil
	case err == nil && version != "" && version[0] >= '0' && version[0] <= '9':
		return MySQL, nil
	case err == nil:
		return "", fmt.Errorf("the database %q is not MySQL, MariaDB, PostgreSQL or SQLite", version)
	case strings.Contains(err.Error(), "no such function"):
		return SQLite, nil
	}
	return "", fmt.Errorf("asking the database for its version: %w", err)
}

// Quote returns one identifier, quoted.
func (d Dialect) Quote(name string) string {
	quote := "`"
	if d == Postgres {
		quote = `"`
	}
	return quote + strings.ReplaceAll(name, quote, quote+quote) + quote
}

// QuoteTable quotes "table" or "schema.table".
func (d Dialect) QuoteTable(name string) string {
	if schema, table, ok := strings.Cut(name, "."); ok {
		return d.Quote(schema) + "." + d.Quote(table)
	}
	return d.Quote(name)
}

// Closed reports, without I/O, whether db has been closed.
func Closed(db *sql.DB) bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return !errors.Is(db.PingContext(ctx), context.Canceled)
}

// Discard closes a connection, if there is one, so that its settings, locks and transaction do not go back to the pool.
func Discard(conn *sql.Conn) {
	if conn != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // that error is how it is asked for
	}
}

// Known reports whether d is one of the supported dialects.
func (d Dialect) Known() bool { return d == MySQL || d == Postgres || d == SQLite }

// UnixMicros returns the SQL for the server's time, whatever the session's time zone.
func (d Dialect) UnixMicros() string {
	return map[Dialect]string{
		MySQL:    "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))",
		Postgres: "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)",
		SQLite:   "CAST(ROUND((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000",
	}[d]
}

// IsVitess reports whether a MySQL server's version and version_comment are vtgate's. Its version is a flag that operators
// set, and its comment is not.
func IsVitess(version, comment string) bool {
	return strings.Contains(version, "Vitess") || strings.HasPrefix(comment, "Version: ") && strings.Contains(comment, "(Git revision ")
}
