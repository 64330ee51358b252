package db

import (
	"context"
	"database/sql"
)

// A Conn is the way to one database: a pool, a connection or a transaction. GORM's ConnPool is the same.
type Conn interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// HasOneWriter reports whether a writer locks the whole database. A transaction that has read cannot then wait for that lock.
func (d Dialect) HasOneWriter() bool { return d == SQLite }

// AbortsOnError reports whether any error aborts a transaction, which can then only roll back.
func (d Dialect) AbortsOnError() bool { return d == Postgres }

// RollsBackDDL reports whether DDL is part of its transaction. MySQL commits it at once.
func (d Dialect) RollsBackDDL() bool { return d != MySQL }

// ForUpdate returns the end of a query that locks the rows that it reads.
func (d Dialect) ForUpdate() string {
	if d.HasOneWriter() {
		return ""
	}
	return " FOR UPDATE"
}
