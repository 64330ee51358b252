package gormflake_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/mattn/go-sqlite3"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
)

func handleOn(t *testing.T, server testdb.Server, pool *sql.DB, opts ...gormflake.Option) *gorm.DB {
	t.Helper()
	db := must.Get(gorm.Open(gormtest.Dialector(server, pool), &gorm.Config{Logger: logger.Discard}))(t)
	must.OK(t, db.Use(gormflake.New(opts...)))
	return db
}

func holders(t *testing.T, store snowflake.Store) int {
	t.Helper()
	return len(must.Get(snowflake.Holders(t.Context(), store))(t))
}

func TestHandlesOnOnePoolShareANode(t *testing.T) {
	database := testdb.MariaDB.New(t)
	pool, store := database.Open(t), newStore(t, database)
	var handles []*gorm.DB
	for range 1100 {
		handles = append(handles, handleOn(t, testdb.MariaDB, pool, leasePeriod(time.Minute)))
	}
	must.Equal(t, holders(t, store), 1)

	apart := handleOn(t, testdb.MariaDB, pool, gormflake.WithLeaseOptions(snowflake.WithNodeRange(1000, 1023)), leasePeriod(time.Minute))
	must.Equal(t, holders(t, store), 2)
	for _, db := range append(handles[1:], apart, apart) {
		must.OK(t, gormflake.Close(db))
	}
	must.OK(t, handles[0].AutoMigrate(&Note{}))
	createNote(t, handles[0])
	must.OK(t, gormflake.Close(handles[0]))
	must.Equal(t, holders(t, store), 0)
}

func TestDroppedHandleHandsItsNodeBack(t *testing.T) {
	store := new(memstore.Store)
	drop := func() *gorm.DB {
		return handleOn(t, testdb.Memory, testdb.Memory.New(t).Open(t), gormflake.WithStore(store))
	}
	lent := must.Get(gormflake.Generator(drop()))(t)
	defer lent.Close()
	drop()
	must.Eventually(t, "the node of the dropped handle", func() bool {
		runtime.GC()
		return holders(t, store) == 1
	})
	must.Get(lent.Next())(t)
}

// A connection to a SQLite server names a file that this machine does not have.
type remoteSQLite struct{ *sqlite3.SQLiteConn }

func (c remoteSQLite) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if query == "PRAGMA database_list" {
		query = "SELECT 0, 'main', '/on/the/server/app.db'"
	}
	return c.SQLiteConn.QueryContext(ctx, query, args)
}

type remoteConnector string

func (remoteConnector) Driver() driver.Driver { return new(sqlite3.SQLiteDriver) }

func (dsn remoteConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := dsn.Driver().Open(string(dsn))
	if err != nil {
		return nil, err
	}
	return remoteSQLite{conn.(*sqlite3.SQLiteConn)}, nil
}

func TestSQLiteOnAServerTakesALease(t *testing.T) {
	database := testdb.SQLite.New(t)
	var nodes []int64
	for range 2 {
		pool := sql.OpenDB(remoteConnector(database.DSN))
		defer pool.Close()
		nodes = append(nodes, stats(t, handleOn(t, testdb.SQLite, pool)).Node)
	}
	slices.Sort(nodes)
	must.Equal(t, testdb.Column[int64](t, database.Open(t), "SELECT node FROM gormflake_nodes WHERE node >= 0 ORDER BY node"), nodes)

	inMemory := testdb.Database{Server: testdb.SQLite, DSN: "file:/" + database.Schema + "?vfs=memdb"}
	must.Equal(t, stats(t, handleOn(t, testdb.SQLite, inMemory.Open(t))).Store, "")
}
