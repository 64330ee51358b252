package committest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// A trap stands between an application and its drivers.
type trap struct {
	run atomic.Pointer[run]
	// down names a database that cannot be reached.
	down atomic.Pointer[string]
	// leak describes a connection that has gone back to its pool in another state than it had when it was new.
	leak atomic.Pointer[string]
}

func (t *trap) isDown(name string) bool {
	down := t.down.Load()
	return down != nil && *down == name
}

func (t *trap) open(name string, d testdb.Database) *sql.DB {
	return sql.OpenDB(connector{t, name, d})
}

type connector struct {
	trap     *trap
	name     string
	database testdb.Database
}

func (c connector) Driver() driver.Driver {
	if c.database.Server.IsMySQL() {
		return &mysql.MySQLDriver{}
	}
	return stdlib.GetDefaultDriver()
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	if c.trap.isDown(c.name) {
		return nil, errors.New("the database is down")
	}
	plain, err := c.Driver().(driver.DriverContext).OpenConnector(c.database.DSN)
	if err != nil {
		return nil, err
	}
	conn, err := plain.Connect(ctx)
	if err != nil {
		return nil, err
	}
	trapped := &trapConn{fullConn: conn.(fullConn), connector: c}
	trapped.first = trapped.state()
	return trapped, nil
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
}

type trapConn struct {
	fullConn
	connector
	lost  bool
	first string // state
}

func (c *trapConn) isGone() bool { return c.lost || c.trap.isDown(c.name) }

func (c *trapConn) pass(ctx context.Context, statement string, send func(context.Context) error) error {
	if c.isGone() {
		return driver.ErrBadConn
	}
	if r := c.trap.run.Load(); r != nil {
		return r.pass(ctx, c, statement, send)
	}
	return send(ctx)
}

func (c *trapConn) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	var result driver.Result = driver.ResultNoRows
	err := c.pass(ctx, statement, func(ctx context.Context) (err error) {
		result, err = c.fullConn.ExecContext(ctx, statement, args)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

func (c *trapConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if c.isGone() {
		return nil, driver.ErrBadConn
	}
	return c.fullConn.QueryContext(ctx, query, args)
}

// The steps that a driver sends by itself.
const (
	driverBegin    = "driver's BEGIN"
	driverCommit   = "driver's COMMIT"
	driverRollback = "driver's ROLLBACK"
)

func (c *trapConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	tx := &trapTx{conn: c}
	return tx, c.pass(ctx, driverBegin, func(ctx context.Context) (err error) {
		tx.real, err = c.fullConn.BeginTx(ctx, opts)
		return err
	})
}

type trapTx struct {
	conn *trapConn
	real driver.Tx
}

func (t *trapTx) Commit() error {
	return t.conn.pass(context.Background(), driverCommit, func(context.Context) error { return t.real.Commit() })
}

func (t *trapTx) Rollback() error {
	return t.conn.pass(context.Background(), driverRollback, func(context.Context) error { return t.real.Rollback() })
}

func (c *trapConn) Close() error {
	if c.lost {
		return nil
	}
	return c.fullConn.Close()
}

// IsValid is called whenever the connection goes back to its pool.
func (c *trapConn) IsValid() bool {
	if c.isGone() {
		return false
	}
	if state := c.state(); state != "" && c.first != "" && state != c.first {
		leak := fmt.Sprintf("a connection to %s has gone back to its pool with %s, and was opened with %s", c.name, state, c.first)
		c.trap.leak.Store(&leak)
	}
	validator, can := c.fullConn.(driver.Validator)
	return !can || validator.IsValid()
}

// state returns what a commit changes in a session for a while, or "" if the connection is broken.
func (c *trapConn) state() string {
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	var transaction string
	query := "SELECT CONCAT_WS(' ', @@wait_timeout, @@innodb_lock_wait_timeout, @@autocommit)"
	if conn, isPostgres := c.fullConn.(*stdlib.Conn); isPostgres {
		query = "SELECT concat_ws(' ', current_setting('idle_in_transaction_session_timeout'), current_setting('lock_timeout'), current_setting('synchronous_commit'))"
		transaction = "status " + string(conn.Conn().PgConn().TxStatus())
	} else if _, err := c.fullConn.ExecContext(ctx, "XA END 'none'", nil); db.MySQLNumber(err) == 0 {
		return ""
	} else {
		transaction = fmt.Sprint("XA ", !strings.Contains(err.Error(), "NON-EXISTING"))
	}
	rows, err := c.fullConn.QueryContext(ctx, query, nil)
	if err != nil {
		return ""
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	if rows.Next(row) != nil {
		return ""
	}
	return fmt.Sprintf("%s and the settings %s", transaction, row[0])
}
