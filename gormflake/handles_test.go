package gormflake_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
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
	"github.com/gormflake/gormflake/snowflake/sqlstore"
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

// A sqliteServer connects to a database as a server's client does: it names a file that this machine does not have, or
// none, and its driver opens nothing but servers.
type sqliteServer struct{ dsn, reportedFile string }

func (s sqliteServer) pool(t *testing.T) *sql.DB {
	pool := sql.OpenDB(s)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

func (s sqliteServer) Driver() driver.Driver { return s }

func (sqliteServer) Open(string) (driver.Conn, error) { return nil, errors.New("not a server's URL") }

func (s sqliteServer) Connect(context.Context) (driver.Conn, error) {
	conn, err := new(sqlite3.SQLiteDriver).Open(s.dsn)
	if err != nil {
		return nil, err
	}
	return remoteSQLite{conn.(*sqlite3.SQLiteConn), s.reportedFile}, nil
}

type remoteSQLite struct {
	*sqlite3.SQLiteConn
	reportedFile string
}

func (c remoteSQLite) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if query == "PRAGMA database_list" {
		query = "SELECT 0, 'main', '" + c.reportedFile + "'"
	}
	return c.SQLiteConn.QueryContext(ctx, query, args)
}

func TestSQLiteOnAServerTakesALease(t *testing.T) {
	for name, server := range map[string]sqliteServer{
		"a file":              {testdb.SQLite.New(t).DSN, "/on/the/server/app.db"},
		"no file name":        {testdb.SQLite.New(t).DSN, ""},
		"the server's memory": {"file:/" + rand.Text() + "?vfs=memdb", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var nodes []int64
			for range 2 {
				nodes = append(nodes, stats(t, handleOn(t, testdb.SQLite, server.pool(t))).Node)
			}
			slices.Sort(nodes)
			must.Equal(t, testdb.Column[int64](t, server.pool(t), "SELECT node FROM gormflake_nodes WHERE node >= 0 ORDER BY node"), nodes)
		})
	}
}

func TestSQLiteInMemoryTakesNoLease(t *testing.T) {
	for _, dsn := range []string{"", "file:?_journal_mode=WAL", ":memory:", ":memory:?_journal_mode=OFF", "file:" + rand.Text() + "?mode=memory&cache=shared", "file:/" + rand.Text() + "?vfs=memdb"} {
		inMemory := testdb.Database{Server: testdb.SQLite, DSN: dsn}
		must.Equal(t, stats(t, handleOn(t, testdb.SQLite, inMemory.Open(t))).Store, "")
	}
}

func TestSQLiteIsNotLeasedFromInTwoWays(t *testing.T) {
	for _, first := range []string{"directly", "through a server"} {
		t.Run(first, func(t *testing.T) {
			database := testdb.SQLite.New(t)
			pools := []*sql.DB{database.Open(t), sqliteServer{database.DSN, "/on/the/server/app.db"}.pool(t)}
			if first != "directly" {
				slices.Reverse(pools)
			}
			running := handleOn(t, testdb.SQLite, pools[0])
			second := must.Get(gorm.Open(gormtest.Dialector(testdb.SQLite, pools[1])))(t)
			must.Fail(t, second.Use(gormflake.Plugin), first, "WithStore", "DROP TABLE")

			// Both pieces of advice work, and the refusal has not disturbed the first kind.
			shared := handleOn(t, testdb.SQLite, pools[1], gormflake.WithStore(must.Get(sqlstore.New(pools[0]))(t)))
			must.Equal(t, stats(t, shared).Store, stats(t, running).Store)
			must.OK(t, errors.Join(gormflake.Close(shared), gormflake.Close(running)))
			testdb.Exec(t, pools[1], "DROP TABLE gormflake_nodes")
			must.OK(t, gormflake.Close(handleOn(t, testdb.SQLite, pools[1])))
		})
	}
}
