package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/tovitess"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestHandoverToVitess(t *testing.T) {
	atHome, first, second := testdb.MySQL.New(t), testdb.MySQL.New(t), testdb.MySQL.New(t)
	home, even, odd := atHome.Open(t), first.Open(t), second.Open(t)
	app := must.Get(shardsql.Open(t.Context(), home, shardsql.WithShards(even, odd), shardsql.WithTables(
		shardsql.Table{Name: "users", Key: "id"}, shardsql.Table{Name: "notes", Key: "user_id", ID: "id"}, shardsql.Table{Name: "plans", Broadcast: true})))(t)
	for _, statement := range []string{
		"CREATE TABLE plans (id BIGINT PRIMARY KEY)",
		"CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(9) UNIQUE, plan_id BIGINT, CONSTRAINT plan FOREIGN KEY (plan_id) REFERENCES plans (id))",
		"CREATE TABLE notes (id BIGINT, user_id BIGINT, CONSTRAINT author FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
		"INSERT INTO users (id, email) VALUES (1, 'a'), (2, 'b')",
	} {
		must.Get(app.ExecContext(shardsql.AllShards(t.Context()), statement))(t)
	}
	testdb.Exec(t, home, "CREATE TABLE jobs (id BIGINT PRIMARY KEY)")
	testdb.Exec(t, odd, "INSERT INTO notes VALUES (1, NULL)")
	tablet := atHome.Account(t, "ALL")
	account := must.Get(dsn.MySQL(tablet.DSN))(t).User
	t.Setenv(dsnVariable, atHome.DSN)
	t.Setenv(dsnVariable+"_0", first.DSN)
	t.Setenv(dsnVariable+"_1", second.DSN)
	folder := filepath.Join(t.TempDir(), "vitess")
	prepare, finish := []string{"vitess", "prepare", "--to", folder, "--account", account}, []string{"vitess", "finish", "--to", folder, "--yes"}
	read := func(name string) string { return string(must.Get(os.ReadFile(filepath.Join(folder, name)))(t)) }

	must.Fail(t, execute(t, "", "vschema").err, "gormflake vitess prepare")
	must.Fail(t, execute(t, "", "vschema", "--dsn", second.DSN).err, "gormflake vitess prepare")
	must.Fail(t, execute(t, "", finish...).err, "begin with gormflake vitess prepare")
	o := execute(t, "y", prepare...)
	must.Fail(t, o.err, "nothing was changed")
	must.Contain(t, o.stdout, "home and 0 have one server_uuid", "notes has no primary key", "In database 1, rows of notes have a NULL", "notes.author cascades")

	surveyForVitess = func(ctx context.Context, home *sql.DB, open func(string) (*sql.DB, error), wanted placement.Vitess) (*tovitess.Facts, error) {
		facts, err := tovitess.Survey(ctx, home, open, wanted)
		for i := 0; err == nil && i < len(facts.Databases); i++ {
			settings := facts.Databases[i].Server.Settings
			settings["server_uuid"], settings["gtid_mode"], settings["log_bin"] = facts.Databases[i].Name, "ON", "ON"
		}
		return facts, err
	}
	t.Cleanup(func() { surveyForVitess = tovitess.Survey })
	testdb.Exec(t, odd, "DELETE FROM notes")
	succeed(t, "", "sql", "--yes", "--write", "ALTER TABLE `notes` DROP FOREIGN KEY `author`, ADD PRIMARY KEY (id)")
	must.Fail(t, execute(t, "n", prepare...).err, "not confirmed")
	var result handover
	must.OK(t, json.Unmarshal([]byte(succeed(t, "y", append(prepare, "--keyspace", "shop", "--json")...)), &result))
	t.Run("taken back and run again", func(t *testing.T) {
		testdb.Soak(t) // each waits until every process has heard of it
		must.Contain(t, succeed(t, "y", "vitess", "prepare", "--undo"), "not prepared")
		succeed(t, "y", append(prepare, "--keyspace", "shop")...)
		succeed(t, "y", "vitess", "prepare", "--to", folder)
	})
	must.Equal(t, strings.Join(result.Files, " "), "vschema.json home-vschema.json routing-rules.json tablet-0.sh tablet-1.sh tablet-home.sh")
	must.Contain(t, read("tablet-1.sh"), "--init-keyspace=shop", "--init-shard='80-'", second.Schema, "--db-port=", account)
	must.Contain(t, read("vschema.json"), `"table": "home.gormflake_unique_email_`)
	must.Contain(t, read("routing-rules.json"), "shop.jobs", "shop.plans", "shop.gormflake_nodes")
	must.Contain(t, succeed(t, "", "status"), "prepared for Vitess", "still runs with the router")

	must.Contain(t, execute(t, "", finish...).stdout, "still runs with the router")
	must.OK(t, app.Close())
	testdb.Exec(t, home, "DELETE FROM "+cluster.NotesTable+" WHERE name LIKE 'process:%'") // as if 30 s had passed
	for _, d := range []testdb.Database{first, second} {
		testdb.Exec(t, home, "GRANT ALL ON `"+d.Schema+"`.* TO "+account+"@'127.0.0.1'")
	}
	for _, d := range []testdb.Database{atHome, first, second} {
		session := tablet
		session.DSN = strings.Replace(tablet.DSN, "/"+atHome.Schema, "/"+d.Schema, 1)
		must.OK(t, session.Open(t).PingContext(t.Context()))
	}
	must.Contain(t, succeed(t, "", finish...), "dropped in the shards: users.plan", "TRUNCATE TABLE `plans`;")
	must.Contain(t, read("final-vschema.json"), `"source": "home.plans"`)
	must.Contain(t, succeed(t, "", finish...), "has been handed to Vitess")
	must.Contain(t, succeed(t, "", "status", "--json"), `"stage": "handed over"`)
	for _, command := range [][]string{prepare, {"verify"}, {"vschema"}, {"accept"}, {"reshard", "status"}, {"where", "users", "1"}, {"sql", "SELECT 1"}, {"backup", "--positions"}} {
		err := execute(t, "", command...).err
		must.True(t, err != nil && strings.Contains(err.Error(), "Vitess"), "%v: %v", command, err)
	}
}
