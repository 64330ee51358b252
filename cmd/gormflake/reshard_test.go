package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func init() { presence.Chance = 0 } // no switch waits for processes here

func TestReshard(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.MariaDB, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		home, a, b := server.New(t), server.New(t), server.New(t)
		pool := home.Open(t)
		testdb.Exec(t, pool, "CREATE TABLE plans (id INT PRIMARY KEY)", "CREATE TABLE users (id BIGINT PRIMARY KEY, plan INT, CONSTRAINT paid FOREIGN KEY (plan) REFERENCES plans (id))",
			"INSERT INTO users (id) VALUES (1), (2), (3)")
		must.OK(t, must.Get(shardsql.Open(t.Context(), pool, shardsql.WithShards(pool), shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"})))(t).Close())
		unsplit := testdb.Value[string](t, pool, "SELECT body FROM gormflake_placement WHERE name = 'cluster'")
		t.Setenv(dsnVariable, home.DSN)
		t.Setenv(dsnVariable+"_A", a.DSN)
		step := func(args string) []string { return append(strings.Fields("reshard "+args), "--database", "b="+b.DSN) }

		must.Fail(t, execute(t, "", "reshard", "plan", "--from=home", "--to=a,b").err, "not given: b", "--database NAME=DSN")
		must.Contain(t, succeed(t, "", step("plan --from home --to a,b")...), "a list of shards, and so cannot follow", "--ignore-processes", "1.33 times the mean", "What stands in the way", "--drop-foreign-key users.paid")
		must.Fail(t, execute(t, "", step("copy --from home --to a,b --yes")...).err, "foreign key users.paid")
		must.Fail(t, execute(t, "n\n", step("copy --from home --to a,b --drop-foreign-key users.paid --ignore-processes")...).err, "not confirmed")
		copied := execute(t, "y\n", step("copy --from home --to a,b --drop-foreign-key users.paid --max-rate 1000 --ignore-processes")...)
		must.OK(t, copied.err)
		must.Contain(t, copied.stderr, "3 of 3 rows (100%)", "rows/s", "left")
		must.Contain(t, succeed(t, "", step("status")...), "has copied every row", "brings along: 0", "Next: gormflake reshard switch")
		must.Contain(t, succeed(t, "", "status", "--database", "b="+b.DSN), "b (target)", "Next: a deploy", "cannot follow a move")
		must.Contain(t, succeed(t, "", "reshard", "status"), "Next: give their addresses")
		must.Fail(t, execute(t, "", "reshard", "abort", "--yes").err, "may hold the live rows", "not given: b")
		must.Fail(t, execute(t, "", step("switch --yes")...).err, "cannot follow a move", "--ignore-processes")
		testdb.Exec(t, pool, "UPDATE gormflake_notes SET written = written - 3600000000")
		must.Contain(t, execute(t, "n\n", step("switch")...).stderr, "no process has reported", "last reported 1h0m", "Cut over?")
		must.Contain(t, succeed(t, "", step("switch --yes")...), "stalled the sharded tables for", "id % 2 = 1", "then gormflake reshard finish")
		must.Contain(t, succeed(t, "", "verify", "--database", "b="+b.DSN), "every row is in its place", "users.paid was given up", "no row of plans: 0")
		must.Contain(t, succeed(t, "", "skew", "--table", "users", "--database", "b="+b.DSN), "3 rows in 3 of 128 slots")
		must.Contain(t, succeed(t, "", "where", "users", "3", "--database", "b="+b.DSN), "Database b ")
		must.Fail(t, execute(t, "", "next", "--dsn", a.DSN).err, "leases are not kept there")
		if server.IsMySQL() {
			must.Fail(t, execute(t, "", "migrate", "widen", "--yes").err, "one of a cluster", "--this-database-only")
			succeed(t, "", "migrate", "plan", "--this-database-only")
		}

		var result reshard.Result
		must.OK(t, json.Unmarshal([]byte(succeed(t, "", step("finish --yes --json")...)), &result))
		must.True(t, result.Changed && result.Status.Generation == 2 && result.Status.Next == "", "%+v", result)
		must.Contain(t, succeed(t, "", step("finish")...), "nothing to do")

		must.Contain(t, succeed(t, "", "reshard", "status"), "Not given, or not answering: b")
		testdb.Exec(t, pool, "DELETE FROM gormflake_placement WHERE name = 'cluster'", "INSERT INTO gormflake_placement VALUES ('cluster', 1, '"+unsplit+"')")
		must.Fail(t, execute(t, "", step("plan --from home --to a,b")...).err, "before a cut-over", "gormflake reshard rejoin --to a,b")
		must.Fail(t, execute(t, "", step("rejoin --yes")...).err, "needs the targets")
		must.Fail(t, execute(t, "", step("rejoin --to b,a --yes")...).err, "wrong order", "rejoin --to a,b")
		must.Contain(t, succeed(t, "y\n", step("rejoin --to a,b")...), "Step rejoin is done", "id % 2 = 1")
	})
}
