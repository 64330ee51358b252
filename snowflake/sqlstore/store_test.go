package sqlstore_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
)

func open(t *testing.T, db *sql.DB, opts ...sqlstore.Option) *sqlstore.Store {
	t.Helper()
	return must.Get(sqlstore.New(db, opts...))(t)
}

func lease(t *testing.T, s snowflake.Store, opts ...snowflake.Option) *snowflake.Generator {
	t.Helper()
	g := must.Get(snowflake.Lease(t.Context(), s, opts...))(t)
	t.Cleanup(func() { must.OK(t, g.Close()) })
	return g
}

func TestRacingStartsGetDistinctNodes(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		database, layout := server.New(t), snowflake.Default()
		layout.NodeBits = 4
		generators := make([]*snowflake.Generator, 16)
		var group errgroup.Group
		for i := range generators {
			store := open(t, database.Open(t))
			group.Go(func() (err error) {
				generators[i], err = snowflake.Lease(t.Context(), store, snowflake.WithLayout(layout))
				return err
			})
		}
		must.OK(t, group.Wait())
		nodes := map[int64]bool{}
		for _, g := range generators {
			nodes[g.Node()] = true
			must.OK(t, g.Close())
		}
		must.Equal(t, len(nodes), 16)
	})
}

func TestSessionSettingsDoNotMatter(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		database, settings := server.New(t), "autocommit=0&time_zone=%27%2B08%3A00%27&clientFoundRows=true"
		if server == testdb.Postgres {
			settings = "timezone=Asia/Tokyo&default_transaction_isolation=serializable"
		}
		store := open(t, database.With(settings).Open(t))
		off := time.Since(must.Get(store.Now(t.Context()))(t))
		must.True(t, off.Abs() < time.Minute, "the store's clock is %v off", off)
		node := lease(t, store).Node()
		must.Equal(t, testdb.Value[int64](t, database.Open(t), "SELECT MAX(node) FROM gormflake_nodes"), node)
	})
}

func TestAccountWithoutDDL(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		account := func() *sqlstore.Store { return open(t, database.Account(t, "SELECT, INSERT, UPDATE").Open(t)) }
		must.Fail(t, must.Err(snowflake.Lease(t.Context(), account())), "gormflake_nodes", "sqlstore.DDL", "denied")
		testdb.Exec(t, database.Open(t), must.Get(sqlstore.DDL(string(server)))(t))
		must.Get(lease(t, account()).Next())(t)
	})
}

func TestTableNameStaysAName(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db := server.New(t).Open(t)
		odd := open(t, db, sqlstore.WithTable("gormflake_`\"; --? é"))
		lease(t, odd)
		must.Equal(t, len(must.Get(odd.List(t.Context()))(t)), 2)
		must.Equal(t, len(must.Get(open(t, db).List(t.Context()))(t)), 0)
	})
	must.Fail(t, must.Err(sqlstore.DDL("mysql", sqlstore.WithTable("a.b.c"))), "not a table name")
	must.Fail(t, must.Err(sqlstore.DDL("oracle")), "unknown dialect")
	must.Fail(t, must.Err(sqlstore.New(nil)), "nil")
}

func TestSQLiteLeasesLiveBesideTheDatabase(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a?b #%")
	must.OK(t, os.Mkdir(dir, 0o700))
	t.Chdir(dir)
	db := testdb.Database{Server: testdb.SQLite, DSN: "app.db"}.Open(t)
	lease(t, open(t, db))
	must.Get(os.Stat("app.db-gormflake"))(t)
	must.Equal(t, testdb.Column[int](t, db, "SELECT node FROM gormflake_nodes"), []int{-1})
}

func TestSQLiteFileIsWrittenOnlyOnce(t *testing.T) {
	database := testdb.SQLite.New(t).With("_journal_mode=WAL&_busy_timeout=0")
	db := database.Open(t)
	testdb.Exec(t, db, "CREATE TABLE notes (id INT)", must.Get(sqlstore.DDL("sqlite"))(t))
	lease(t, open(t, database.With("_query_only=1").Open(t)))
	write := func() *sql.Tx {
		tx := must.Get(db.Begin())(t)
		must.Get(tx.Exec("INSERT INTO notes VALUES (1)"))(t)
		return tx
	}

	// The first process waits for a writer, whatever its own busy timeout. No later one has to.
	first := write()
	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	must.Fail(t, must.Err(open(t, database.Open(t)).List(brief)), "another connection is writing", "Start again once that write has ended")
	time.AfterFunc(50*time.Millisecond, func() { _ = first.Commit() })
	lease(t, open(t, database.Open(t)))
	second := write()
	lease(t, open(t, database.Open(t)))
	must.OK(t, second.Commit())
}

func TestClosedDatabase(t *testing.T) {
	db := testdb.SQLite.New(t).Open(t)
	store := open(t, db)
	must.OK(t, db.Close())
	must.Be(t, must.Err(store.Now(context.Background())), snowflake.ErrClosed)
}

func TestWriteIsCommittedWhereTransactionsChain(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		pool := database.With("completion_type=1").Open(t)
		g := must.Get(snowflake.Lease(t.Context(), must.Get(sqlstore.New(pool))(t)))(t)
		defer g.Close()
		must.Equal(t, testdb.Value[int](t, database.Open(t), "SELECT COUNT(*) FROM gormflake_nodes WHERE node = ?", g.Node()), 1)
	})
}

// A crash loses the last commits under synchronous_commit = off.
func TestPostgresFlushesEveryLease(t *testing.T) {
	database := testdb.Postgres.New(t)
	pool := database.With("synchronous_commit=off").Open(t)
	pool.SetMaxOpenConns(1)
	must.Get(pool.Exec(must.Get(sqlstore.DDL("postgres"))(t)))(t)
	testdb.RequireFlush(t, pool, "gormflake_nodes")
	must.OK(t, must.Get(snowflake.Lease(t.Context(), open(t, pool)))(t).Close())

	var setting string
	must.OK(t, pool.QueryRow("SHOW synchronous_commit").Scan(&setting))
	must.Equal(t, setting, "off")
}
