package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestVerify(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		first, second := server.New(t), server.New(t)
		must.Fail(t, execute(t, "", "verify", "--dsn", first.DSN).err, "no placement record")

		home, other := first.Open(t), second.Open(t)
		db := must.Get(shardsql.Open(t.Context(), home, shardsql.WithShards(home, other), shardsql.WithTables(shardsql.Table{Name: "orders", Key: "user_id", ID: "id"})))(t)
		t.Cleanup(func() { must.OK(t, db.Close()) })
		must.Get(db.ExecContext(shardsql.AllShards(t.Context()), "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)"))(t)
		must.Fail(t, execute(t, "", "verify", "--dsn", first.DSN).err, "not given: 1", "--database NAME=DSN")
		must.Contain(t, succeed(t, "", "verify", "--dsn", first.DSN, "--database", "1="+second.DSN), "every row is in its place", "Database 0 was taken for the home")

		t.Setenv(dsnVariable, first.DSN)
		t.Setenv(dsnVariable+"_1", second.DSN)
		t.Setenv(databasesVariable, strings.Replace(first.DSN, first.Schema, "absent_{name}", 1)) // both have addresses of their own
		testdb.Exec(t, other, "INSERT INTO orders VALUES (8, 1)")
		o := execute(t, "", "verify")
		must.Fail(t, o.err, "findings: 1")
		must.Contain(t, o.stdout, "database 1, table orders: id has IDs up to 8", "--repair")
		must.Contain(t, succeed(t, "", "verify", "--repair"), "by id could miss rows with IDs up to", "and now find them")

		testdb.Exec(t, other, "DROP TABLE gormflake_decisions")
		o = execute(t, "", "verify")
		must.Fail(t, o.err, "findings: 1")
		must.Contain(t, o.stdout, "database 1: it lacks gormflake_decisions", "--repair")
		must.Contain(t, succeed(t, "", "verify", "--repair"), "it now has gormflake_decisions")

		testdb.Exec(t, other, "INSERT INTO orders VALUES (2, 2)")
		o = execute(t, "", "verify", "--json")
		var report verify.Report
		must.OK(t, json.Unmarshal([]byte(o.stdout), &report))
		must.Equal(t, fmt.Sprint(o.err != nil, report.Findings[0].Kind), "truemisplaced")
	})
}

func TestVerifyDeletesExtraRowsOnlyWhenTold(t *testing.T) {
	first, second := testdb.Postgres.New(t), testdb.Postgres.New(t)
	home, other := first.Open(t), second.Open(t)
	db := must.Get(shardsql.Open(t.Context(), home, shardsql.WithShards(home, other), shardsql.WithTables(shardsql.Table{Name: "plans", Broadcast: true})))(t)
	t.Cleanup(func() { must.OK(t, db.Close()) })
	must.Get(db.ExecContext(shardsql.AllShards(t.Context()), "CREATE TABLE plans (id BIGINT PRIMARY KEY)"))(t)
	testdb.Exec(t, db, "INSERT INTO plans (id) VALUES (1), (2)")
	testdb.Exec(t, home, "DELETE FROM plans WHERE id = 2")
	t.Setenv(dsnVariable, first.DSN)
	t.Setenv(dsnVariable+"_1", second.DSN)

	o := execute(t, "", "verify", "--repair")
	must.Fail(t, o.err, "findings: 1")
	must.Contain(t, o.stdout, "(only here)", "--overwrite-copies")
	must.Fail(t, execute(t, "", "verify", "--overwrite-copies").err, "needs --repair")
	must.Equal(t, testdb.Value[int](t, other, "SELECT COUNT(*) FROM plans"), 2)
	must.Contain(t, succeed(t, "", "verify", "--repair", "--overwrite-copies"), "is now equal")
	must.Equal(t, testdb.Column[int](t, other, "SELECT id FROM plans"), []int{1})
}

func TestVerifyPrintsNoPassword(t *testing.T) {
	const dsn = "mysql://app:hunter2@127.0.0.1/shop"
	for want, flags := range map[string][]string{
		"not of the form NAME=DSN":    {"--database", dsn},
		"number 2 is not of":          {"--database", "0=" + dsn, "--database=" + dsn + "?tls=true"},
		"--database 0 is given twice": {"--database", "0=" + dsn, "--database", "0=" + dsn},
		"looks like a DSN":            {"0=" + dsn},
	} {
		o := execute(t, "", append([]string{"verify"}, flags...)...)
		must.Fail(t, o.err, want)
		must.True(t, !strings.Contains(o.stdout+o.stderr+o.err.Error(), "hunter2"), "the password is printed: %v", o.err)
	}
}
