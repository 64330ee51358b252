package migrations_test

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/must"
)

// tappedPool returns a pool that calls before ahead of each query that returns rows.
func (s *site) tappedPool(before func(query string)) *sql.DB {
	db := sql.OpenDB(tap{must.Get(mysql.MySQLDriver{}.OpenConnector(s.With("interpolateParams=true").DSN))(s), before})
	s.Cleanup(func() { _ = db.Close() })
	return db
}

type tap struct {
	driver.Connector
	before func(query string)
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
	before func(query string)
}

func (c tappedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c.before(query)
	return c.mysqlConn.QueryContext(ctx, query, args)
}
