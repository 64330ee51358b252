package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"strings"

	"github.com/mattn/go-sqlite3"
)

// An idle database is SQLite in memory until it is muted. From then on it does nothing: every statement
// succeeds, and every query of the table has one row. Its placement record still answers, and its catalogue, also as MySQL's.
type idle struct {
	*sqlite3.SQLiteConn
	muted *bool
}

func openIdle(muted *bool) *sql.DB {
	db := sql.OpenDB(idle{get(new(sqlite3.SQLiteDriver).Open(":memory:")).(*sqlite3.SQLiteConn), muted})
	db.SetMaxOpenConns(1)
	return db
}

func (c idle) Connect(context.Context) (driver.Conn, error) { return c, nil }
func (idle) Driver() driver.Driver                          { return new(sqlite3.SQLiteDriver) }

func (c idle) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if *c.muted {
		return nothing{}, nil
	}
	return c.SQLiteConn.BeginTx(ctx, opts)
}

func (c idle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if *c.muted {
		return nothing{}, nil
	}
	return c.SQLiteConn.ExecContext(ctx, query, args)
}

func (c idle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch {
	case strings.HasPrefix(query, "SHOW FULL COLUMNS"):
		return &oneRow{columns: make([]string, 9), values: []driver.Value{"id", "bigint", nil, "NO", "PRI", nil, "", "select,insert", ""}}, nil
	case *c.muted && strings.HasPrefix(query, "SELECT * FROM `flakeds`"):
		return &oneRow{columns: columns, values: ada}, nil
	case *c.muted && !strings.Contains(query, "pragma_") && !strings.Contains(query, "sqlite_") && !strings.Contains(query, "gormflake_placement"):
		return &oneRow{columns: columns}, nil
	}
	return c.SQLiteConn.QueryContext(ctx, query, args)
}

type nothing struct{}

func (nothing) Commit() error                { return nil }
func (nothing) Rollback() error              { return nil }
func (nothing) LastInsertId() (int64, error) { return 1, nil }
func (nothing) RowsAffected() (int64, error) { return 1, nil }

var columns, ada = []string{"id", "name", "age"}, []driver.Value{int64(1), "Ada", int64(36)}

type oneRow struct {
	columns []string
	values  []driver.Value // nil once it has been read
}

func (r *oneRow) Columns() []string { return r.columns }
func (*oneRow) Close() error        { return nil }

func (r *oneRow) Next(values []driver.Value) error {
	if r.values == nil {
		return io.EOF
	}
	copy(values, r.values)
	r.values = nil
	return nil
}
