package shardtest

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestTriggerThatWritesABroadcastTableIsRefused(t *testing.T) {
	type Rate struct {
		ID   int64 `gormflake:"broadcast" gorm:"autoIncrement:false"`
		Uses int
	}
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MariaDB, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		s := setup{homeIsShard0: true, partial: true}
		c := databases(t, server, s)
		home := c.direct[0]
		for _, pool := range c.direct[:2] {
			testdb.Exec(t, pool, "CREATE TABLE rates (id BIGINT PRIMARY KEY, uses BIGINT)")
		}
		testdb.Exec(t, home, "CREATE TABLE sales (n BIGINT)", "CREATE TABLE copied (n BIGINT)")
		const writes, reads = "UPDATE rates SET uses = uses + 1", "INSERT INTO copied SELECT uses FROM rates"
		function := func(name, body string) string {
			return "CREATE OR REPLACE FUNCTION " + name + "() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + body + "; RETURN NULL; END $$"
		}
		trigger := func(name, body string) string {
			start := "CREATE TRIGGER " + name + " AFTER UPDATE ON sales FOR EACH ROW "
			if server != testdb.Postgres {
				return start + "BEGIN " + body + "; END"
			}
			testdb.Exec(t, home, function(name, body))
			return start + "EXECUTE FUNCTION " + name + "()"
		}
		refused := func(err error) {
			t.Helper()
			must.Be(t, err, gormflake.ErrCannotEnforce, "on sales writes the broadcast table rates")
		}

		testdb.Exec(t, home, trigger("tally", writes))
		must.OK(t, c.open(s, c.shards[:2]...))
		refused(gormflake.Check(c.db, &Rate{}))
		refused(must.Err(shardsql.Open(t.Context(), home, shardsql.WithShards(c.direct[:2]...), shardsql.WithPartialCommits(),
			shardsql.WithTables(shardsql.Table{Name: "rates", Broadcast: true}))))
		testdb.Exec(t, home, "DROP TRIGGER tally"+map[testdb.Server]string{testdb.Postgres: " ON sales"}[server])
		must.OK(t, gormflake.Check(c.db, &Rate{}))

		must.OK(t, c.db.Exec(trigger("reader", reads)).Error)
		for _, db := range []*gorm.DB{c.db, c.throughSQL(gorm.Config{}).db} {
			refused(db.Exec(trigger("tally", writes)).Error)
			if server == testdb.Postgres {
				refused(db.Exec(function("reader", writes)).Error)
			}
		}
		must.OK(t, gormflake.Repair(c.db))
		testdb.Exec(t, home, trigger("tally", writes))
		must.Fail(t, gormflake.Repair(c.db), "the trigger tally on sales writes")
	})
}
