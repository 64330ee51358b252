package shardtest

import (
	"context"
	"database/sql"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

var servers = []testdb.Server{testdb.MySQL, testdb.MariaDB, testdb.Postgres}

// onShard is OnShard for either front.
func onShard(db *gorm.DB, id sqltype.ID) *gorm.DB {
	if len(db.Plugins) > 0 {
		return gormflake.OnShard(db, id)
	}
	return db.WithContext(shardsql.OnShard(context.Background(), id))
}

func (c *cluster) number(db *gorm.DB, query string, args ...any) (n int) {
	c.Helper()
	must.OK(c, db.Raw(query, args...).Row().Scan(&n))
	return n
}

type Person struct{ ID sqltype.ID }

func TestViewOverAShardedTable(t *testing.T) {
	onBothFronts(t, testdb.Durable, setup{homeIsShard0: true}, func(c *cluster) {
		c.addUsers(10)
		for _, pool := range c.direct { // while the process runs
			testdb.Exec(c, pool, "CREATE VIEW people AS SELECT id, age FROM users")
		}
		testdb.Exec(c, c.direct[0], "CREATE VIEW Census AS SELECT COUNT(*) AS n FROM people", "CREATE VIEW lands AS SELECT COUNT(*) AS users FROM countries")
		texts := []string{
			"SELECT * FROM people", "SELECT n FROM Census", "SELECT 1 FROM countries WHERE id IN (SELECT id FROM people)",
			"UPDATE people SET age = 1", "SELECT 1; SELECT * FROM people", "CREATE TABLE kept AS SELECT * FROM people",
		}
		if c.home.Server != testdb.SQLite {
			texts = append(texts, "SELECT * FROM "+c.home.Schema+".people")
		}
		for _, text := range texts {
			must.Be(c, allShards(c.db).Exec(text).Error, gormflake.ErrNoShardKey, "the table users", "the view people", "OnShard")
		}
		must.Be(c, c.db.Find(&[]Person{}).Error, gormflake.ErrNoShardKey, "the view people")
		must.Equal(c, c.number(c.db, "SELECT users FROM lands"), 0)

		var people []Person
		must.OK(c, onShard(c.db, base+2).Order("id").Find(&people).Error)
		must.Equal(c, people, []Person{{base + 2}, {base + 6}})

		must.OK(c, c.db.Exec("DROP VIEW Census").Error)
		must.OK(c, c.db.Exec("CREATE VIEW Census AS SELECT 7 AS n").Error)
		must.Equal(c, c.number(c.db, "SELECT n FROM Census"), 7)
	})
}

func TestViewIsJudgedOnAPoolOfOne(t *testing.T) {
	eachClusterOf(t, setup{homeIsShard0: true, options: []gormflake.Option{gormflake.WithNode(1)}}, models, func(c *cluster) {
		testdb.Exec(c, c.direct[0], "CREATE VIEW people AS SELECT id FROM users")
		for _, pool := range c.pools() {
			pool.SetMaxOpenConns(1)
		}
		rows := []map[string]any{{"id": base + 1, "name": gorm.Expr("reverse('a')")}, {"id": base + 2, "name": "b"}}
		if c.home.Server != testdb.SQLite { // the batch holds each database's one connection in a transaction of its own
			must.OK(c, c.db.Session(&gorm.Session{SkipDefaultTransaction: true}).Table("users").Create(&rows).Error)
		}
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			must.OK(c, tx.Create(&Country{}).Error)
			must.Be(c, tx.Exec("SELECT * FROM people").Error, gormflake.ErrNoShardKey, "the view people")
			return nil
		}))
	})
}

func TestRoutineOverAShardedTable(t *testing.T) {
	onBothFronts(t, servers, setup{homeIsShard0: true}, func(c *cluster) {
		c.addUsers(10)
		routines := []string{
			"CREATE FUNCTION headcount() RETURNS INT READS SQL DATA BEGIN DECLARE n INT; SELECT COUNT(*) INTO n FROM users; RETURN n; END",
			"CREATE FUNCTION twice(x INT) RETURNS INT DETERMINISTIC BEGIN SET x = 2 * x; RETURN x; END",
			"CREATE FUNCTION luck() RETURNS DOUBLE NO SQL RETURN RAND()",
			"CREATE FUNCTION fate() RETURNS DOUBLE NO SQL RETURN luck()",
			"CREATE PROCEDURE birthday() IF headcount() > 0 THEN DELETE FROM countries; END IF",
			"CREATE PROCEDURE built() BEGIN PREPARE s FROM @text; EXECUTE s; END",
		}
		if c.home.Server == testdb.Postgres {
			routines = []string{
				"CREATE FUNCTION headcount() RETURNS bigint BEGIN ATOMIC SELECT COUNT(*) FROM users; END",
				"CREATE FUNCTION twice(x bigint) RETURNS bigint LANGUAGE sql AS 'SELECT 2 * x'",
				"CREATE FUNCTION luck() RETURNS float LANGUAGE sql AS 'SELECT random()'",
				"CREATE FUNCTION fate() RETURNS float LANGUAGE sql AS 'SELECT luck()'",
				"CREATE PROCEDURE birthday() LANGUAGE plpgsql AS $$ BEGIN IF headcount() > 0 THEN DELETE FROM countries; END IF; END $$",
				"CREATE PROCEDURE built() LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'DELETE FROM us' || 'ers'; END $$",
			}
		}
		for _, pool := range c.direct {
			testdb.Exec(c, pool, routines...)
		}
		for _, text := range []string{"SELECT headcount()", "CALL birthday()", "SELECT HeadCount() FROM users WHERE id = " + (base + 1).String()} {
			must.Be(c, c.db.Exec(text).Error, gormflake.ErrNoShardKey, "the table users", "the routine headcount")
		}
		create := c.db.Table("users").Create(map[string]any{"id": base + 21, "age": gorm.Expr("headcount()")})
		must.Be(c, create.Error, gormflake.ErrNoShardKey, "the routine headcount")
		must.Be(c, c.db.Exec("CALL built()").Error, gormflake.ErrNoShardKey, "the routine built", "builds its SQL")
		built := map[bool]string{true: "PREPARE s FROM @text", false: "DO $$ BEGIN EXECUTE 'DELETE FROM us' || 'ers'; END $$"}[c.home.Server.IsMySQL()]
		must.Be(c, c.db.Exec(built).Error, gormflake.ErrNoShardKey, "the statement builds its SQL")

		for _, text := range []string{
			"SELECT id FROM users ORDER BY fate()", "SELECT luck() + 1 AS n FROM users ORDER BY n", "SELECT COUNT(*) FROM users GROUP BY FLOOR(fate() * 2)",
			"SELECT DISTINCT luck() FROM users", "SELECT COUNT(*) FROM (SELECT DISTINCT luck() FROM users) drawn",
		} {
			var values []float64
			must.Be(c, allShards(c.db).Raw(text).Scan(&values).Error, gormflake.ErrCannotMerge, "the routine luck", "called twice")
		}
		must.Equal(c, c.number(allShards(c.db), "SELECT FLOOR(fate()) FROM users ORDER BY id LIMIT 1"), 0)
		must.Equal(c, c.number(allShards(c.db), "SELECT 1 FROM users ORDER BY twice(age) LIMIT 1"), 1)

		must.Equal(c, c.number(onShard(c.db, base+2), "SELECT headcount()"), 2)
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			must.Equal(c, c.number(tx, "SELECT twice(4)"), 8)
			must.Equal(c, c.number(allShards(tx), "SELECT SUM(twice(1)) FROM users"), 20)
			return nil
		}))
	})
}

func TestHiddenDefinitionIsRefused(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := newCluster(t, server, setup{homeIsShard0: true})
		testdb.Exec(t, c.direct[0], "CREATE VIEW lands AS SELECT id FROM countries", "CREATE FUNCTION unit() RETURNS INT DETERMINISTIC RETURN 1")
		account := c.home.Account(t, "SELECT, EXECUTE")
		start := func() *sql.DB {
			pools := append([]*sql.DB{account.Open(t)}, c.direct[1:]...)
			db := must.Get(shardsql.Open(t.Context(), pools[0], shardsql.WithShards(pools...)))(t)
			t.Cleanup(func() { _ = db.Close() })
			return db
		}
		const query = "SELECT COUNT(*) + unit() FROM lands"
		must.Be(t, start().QueryRowContext(t.Context(), "SELECT * FROM lands").Err(), gormflake.ErrNoShardKey, "the view lands", "SHOW VIEW")
		must.Be(t, start().QueryRowContext(t.Context(), "SELECT unit()").Err(), gormflake.ErrNoShardKey, "the routine unit", "SHOW_ROUTINE", "mysql.proc")

		user := " TO " + testdb.Value[string](t, account.Open(t), "SELECT REPLACE(CURRENT_USER(), '@', '@''')") + "'"
		routines := map[bool]string{true: "SELECT ON mysql.proc", false: "SHOW_ROUTINE ON *.*"}[testdb.Value[bool](t, c.direct[0], "SELECT VERSION() LIKE '%MariaDB%'")]
		testdb.Exec(t, c.direct[0], "GRANT SHOW VIEW ON "+c.home.Schema+".*"+user, "GRANT "+routines+user)
		must.Equal(t, testdb.Value[int](t, start(), query), 1)
	})
}

func TestSettingThatARoutineMakes(t *testing.T) {
	onBothFronts(t, servers, setup{homeIsShard0: true}, func(c *cluster) {
		c.addUsers(2)
		routines, read := []string{
			"CREATE FUNCTION enter(t INT) RETURNS INT DETERMINISTIC BEGIN SET @tenant = t; RETURN t; END",
			"CREATE PROCEDURE travel() SET time_zone = '+03:00'",
		}, "SELECT @tenant + 0 FROM users WHERE id = ?"
		settings := []string{"SELECT enter(7)", "CALL travel()"}
		if c.home.Server == testdb.Postgres {
			routines, read = []string{
				"CREATE FUNCTION enter(t int) RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.tenant', t::text, true) $$",
				"CREATE PROCEDURE travel() LANGUAGE plpgsql AS $$ BEGIN SET LOCAL TIME ZONE 3; END $$",
			}, "SELECT current_setting('app.tenant', true) FROM users WHERE id = ?"
			settings = append(settings, "DO $$ BEGIN PERFORM enter(7); END $$")
		}
		for _, pool := range c.direct {
			testdb.Exec(c, pool, routines...)
		}
		for _, setting := range settings {
			c.inTransaction(func(tx *gorm.DB) {
				must.OK(c, tx.Exec(setting).Error)
				must.Be(c, tx.Exec(read, base+1).Error, gormflake.ErrSecondDatabase, "routine")
			})
			c.inTransaction(func(tx *gorm.DB) {
				must.OK(c, tx.Exec(read, base+1).Error)
				must.Be(c, tx.Exec(setting).Error, gormflake.ErrSecondDatabase, "routine")
			})
		}
		c.inTransaction(func(tx *gorm.DB) {
			must.Be(c, allShards(tx).Exec("SELECT enter(7) FROM users").Error, gormflake.ErrCannotMerge, "the routine enter")
			must.OK(c, onShard(tx, base+1).Exec("SELECT enter(7)").Error)
			must.Equal(c, c.number(tx, read, base+1), 7)
		})
	})
}
