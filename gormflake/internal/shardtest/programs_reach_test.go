package shardtest

import (
	"database/sql"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// withHomeAsShard runs a test on a cluster of 10 users, some of whom are in the home database.
func withHomeAsShard(t *testing.T, servers []testdb.Server, test func(c *cluster)) {
	t.Parallel()
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := newCluster(t, server, setup{homeIsShard0: true})
		c.addUsers(10)
		test(c)
	})
}

func TestLockComesBeforeTheSnapshot(t *testing.T) {
	withHomeAsShard(t, []testdb.Server{testdb.Postgres}, func(c *cluster) {
		repeatable := &sql.TxOptions{Isolation: sql.LevelRepeatableRead}
		for i, lock := range []string{"LOCK TABLE countries IN ACCESS SHARE MODE", "LISTEN news", "SET LOCAL search_path FROM CURRENT"} {
			must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
				must.OK(c, tx.Exec("SET LOCAL lock_timeout = '1min'").Error)
				must.OK(c, tx.Exec(lock).Error)
				must.OK(c, c.db.Create(&Country{}).Error)
				must.Equal(c, c.number(tx, "SELECT COUNT(*) FROM countries"), i+1)
				return nil
			}, repeatable))
		}
	})
}

func TestViewOverWhatTheAccountCannotSee(t *testing.T) {
	withHomeAsShard(t, testdb.MySQLs, func(c *cluster) {
		testdb.Exec(c, c.direct[0],
			"CREATE FUNCTION headcount() RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM users)",
			"CREATE VIEW called AS SELECT headcount() AS n",
			"CREATE VIEW people AS SELECT id FROM users",
			"CREATE VIEW nested AS SELECT COUNT(*) AS n FROM people",
			"CREATE VIEW plain AS WITH one (a) AS (SELECT 1) SELECT COUNT(*) + 7 AS n, MAX(TRIM('0' FROM c.id)) AS m FROM countries c, one")
		account := c.home.Account(c.T, "INSERT")
		user := " TO " + testdb.Value[string](c, account.Open(c), "SELECT REPLACE(CURRENT_USER(), '@', '@''')") + "'"
		grant := func(tables ...string) *sql.DB {
			for _, table := range tables {
				testdb.Exec(c, c.direct[0], "GRANT SELECT, SHOW VIEW ON "+table+user)
			}
			pools := append([]*sql.DB{account.Open(c)}, c.direct[1:]...)
			db := must.Get(shardsql.Open(c.Context(), pools[0], shardsql.WithShards(pools...)))(c)
			c.Cleanup(func() { _ = db.Close() })
			return db
		}
		testdb.Exec(c, c.direct[0], "REVOKE INSERT ON "+c.home.Schema+".* FROM"+user[len(" TO"):])
		db := grant("gormflake_placement", "called", "nested", "plain", "countries")
		must.Be(c, db.QueryRowContext(c.Context(), "SELECT n FROM called").Err(), gormflake.ErrNoShardKey, "the routine headcount", "SHOW_ROUTINE")
		must.Be(c, db.QueryRowContext(c.Context(), "SELECT n FROM nested").Err(), gormflake.ErrNoShardKey, "reads people", "SHOW VIEW")
		must.Equal(c, testdb.Value[int](c, db, "SELECT n FROM plain"), 7)
		must.Be(c, grant("people").QueryRowContext(c.Context(), "SELECT n FROM nested").Err(), gormflake.ErrNoShardKey, "the table users")
	})
}

func TestRoutineWithAnotherServersBuiltInName(t *testing.T) {
	withHomeAsShard(t, servers, func(c *cluster) {
		names, counts, doubles := []string{"total", "iif", "julianday", "strftime"}, "READS SQL DATA RETURN (SELECT COUNT(*) FROM users)", "DETERMINISTIC RETURN 2 * x"
		if c.home.Server == testdb.Postgres {
			names, counts, doubles = append(names, "year", "day"), "LANGUAGE sql AS 'SELECT COUNT(*) FROM users'", "LANGUAGE sql AS 'SELECT 2 * x'"
		}
		for _, name := range names {
			testdb.Exec(c, c.direct[0], "CREATE FUNCTION "+name+"() RETURNS bigint "+counts)
			must.Be(c, c.db.Exec("SELECT "+name+"()").Error, gormflake.ErrNoShardKey, "the routine "+name)
		}
		must.OK(c, c.db.Exec("DROP FUNCTION total").Error)
		for _, pool := range c.direct {
			testdb.Exec(c, pool, "CREATE FUNCTION total(x bigint) RETURNS bigint "+doubles)
		}
		must.Be(c, allShards(c.db).Raw("SELECT total(1) FROM users").Scan(&[]int{}).Error, gormflake.ErrCannotMerge, "the routine total")
	})
}

func TestRoutineWithItsOwnSearchPath(t *testing.T) {
	withHomeAsShard(t, []testdb.Server{testdb.Postgres}, func(c *cluster) {
		reports := c.home.Schema + "_reports"
		c.Cleanup(func() { _, _ = c.direct[0].Exec("DROP SCHEMA " + reports + " CASCADE") })
		testdb.Exec(c, c.direct[0], "CREATE SCHEMA "+reports,
			"CREATE VIEW "+reports+".people AS SELECT id FROM users",
			"CREATE VIEW "+reports+".lands AS SELECT id FROM countries",
			"CREATE FUNCTION "+reports+".inherits() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT COUNT(*) FROM people); END'")
		for name, body := range map[string]string{"direct": "COUNT(*) FROM people", "indirect": "inherits()", "harmless": "COUNT(*) + 7 FROM lands"} {
			testdb.Exec(c, c.direct[0], "CREATE FUNCTION "+name+`() RETURNS bigint LANGUAGE sql SET search_path = "$user", `+reports+" AS 'SELECT "+body+"'")
		}
		must.Be(c, c.db.Exec("SELECT direct()").Error, gormflake.ErrNoShardKey, "the view people", "the table users")
		must.Be(c, c.db.Exec("SELECT indirect()").Error, gormflake.ErrNoShardKey, "the view people", "the table users")
		must.Equal(c, c.number(c.db, "SELECT harmless()"), 7)
	})
}

func TestRoutineThatAsksAboutTheLastStatement(t *testing.T) {
	withHomeAsShard(t, testdb.MySQLs, func(c *cluster) {
		for _, pool := range c.direct {
			testdb.Exec(c, pool, "CREATE FUNCTION lastid() RETURNS bigint NO SQL RETURN LAST_INSERT_ID()")
		}
		testdb.Exec(c, c.direct[0], "CREATE TABLE tickets (id bigint AUTO_INCREMENT PRIMARY KEY)",
			"CREATE FUNCTION ticket() RETURNS bigint DETERMINISTIC BEGIN INSERT INTO tickets VALUES (); RETURN lastid(); END")
		c.inTransaction(func(tx *gorm.DB) {
			must.OK(c, tx.Exec("UPDATE users SET age = LAST_INSERT_ID(42) WHERE id = ?", base+1).Error)
			must.Be(c, tx.Exec("SELECT lastid()").Error, gormflake.ErrNoShardKey, "the routine lastid", "earlier statement")
			must.Equal(c, c.number(tx, "SELECT lastid() FROM users WHERE id = ?", base+1), 42)
		})
		must.Equal(c, c.number(c.db, "SELECT ticket()"), 1)
	})
}

func TestUntaggedStructOfATableMadeAfterTheStart(t *testing.T) {
	type Gadget struct{ ID int64 }
	type Gizmo struct{ ID int64 }
	withHomeAsShard(t, testdb.Durable, func(c *cluster) {
		for _, pool := range c.direct {
			testdb.Exec(c, pool, "CREATE TABLE gadgets (id bigint PRIMARY KEY)", "CREATE TABLE gizmos (id bigint PRIMARY KEY)")
		}
		testdb.Exec(c, c.direct[0], "INSERT INTO gadgets VALUES (4)", "INSERT INTO gizmos VALUES (4)")
		testdb.Exec(c, c.direct[2], "INSERT INTO gadgets VALUES (2)")
		must.Be(c, c.db.Find(&[]Gadget{}).Error, gormflake.ErrNoShardKey, "gadgets")
		var gizmos []Gizmo
		must.OK(c, c.db.Find(&gizmos).Error)
		must.Equal(c, gizmos, []Gizmo{{4}})
		must.Equal(c, c.asked(func() { must.OK(c, c.db.Find(&gizmos).Error) }), []int{0})
	})
}
