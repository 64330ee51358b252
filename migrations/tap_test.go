package migrations_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strconv"
	"sync"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

// meteredPool returns a pool that tells how many rows the server read for a query, once the next one is sent.
func (s *site) meteredPool(report func(query string, rows int)) *sql.DB {
	previous, readBefore := "", 0
	return s.poolWith(func(conn mysqlConn, query string) {
		read := s.rowsRead(conn)
		report(previous, read-readBefore)
		previous, readBefore = query, read
	})
}

func (s *site) rowsRead(conn mysqlConn) (total int) {
	rows := must.Get(conn.QueryContext(s.Context(), "SHOW SESSION STATUS LIKE 'Handler_read%'", nil))(s)
	defer rows.Close()
	for row := make([]driver.Value, 2); rows.Next(row) == nil; {
		total += must.Get(strconv.Atoi(string(row[1].([]byte))))(s)
	}
	return total
}

func (s *site) poolWith(before func(conn mysqlConn, query string)) *sql.DB {
	db := sql.OpenDB(tap{must.Get(mysql.MySQLDriver{}.OpenConnector(s.With("interpolateParams=true").DSN))(s), before})
	s.Cleanup(func() { _ = db.Close() })
	return db
}

type tap struct {
	driver.Connector
	before func(conn mysqlConn, query string)
}

func (t tap) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := t.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return tappedConn{conn.(mysqlConn), t.before}, nil
}

type mysqlConn interface {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
}

type tappedConn struct {
	mysqlConn
	before func(conn mysqlConn, query string)
}

func (c tappedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c.announce(query)
	return c.mysqlConn.QueryContext(ctx, query, args)
}

func (c tappedConn) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	c.announce(statement)
	return c.mysqlConn.ExecContext(ctx, statement, args)
}

func (c tappedConn) announce(statement string) {
	if statement == admin.Heartbeat {
		return
	}
	// A failed assertion ends its goroutine, and this one holds the connection's lock.
	var called sync.WaitGroup
	called.Go(func() { c.before(c.mysqlConn, statement) })
	called.Wait()
}
