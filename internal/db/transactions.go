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

// RollsBackSettings reports whether a rollback to a savepoint takes back the settings that were made since.
func (d Dialect) RollsBackSettings() bool { return d == Postgres }

// HasRolledBack reports whether an error has ended its transaction, savepoints and all.
func (d Dialect) HasRolledBack(err error) bool { return d == MySQL && IsConflict(err) }

// CanSeeLatest reports whether a transaction has a way to read what has been committed since it began. On MySQL a locking read does.
func (d Dialect) CanSeeLatest(ctx context.Context, tx Querier) (bool, error) {
	if d != Postgres {
		return true, nil
	}
	level, err := Texts(ctx, tx, "SHOW transaction_isolation")
	return err == nil && level[0][0] == "read committed", err
}
