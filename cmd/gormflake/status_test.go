package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/status"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// askStatus returns the text, with its lines joined. It checks that neither form has a control character, and that the exit code agrees.
func askStatus(t *testing.T, args ...string) (text string, found standing) {
	t.Helper()
	args = append([]string{"status", "--timeout=1m"}, args...)
	plain, asJSON := execute(t, "", args...), execute(t, "", append(args, "--json")...)
	must.OK(t, json.Unmarshal([]byte(asJSON.stdout), &found))
	must.Equal(t, plain.err != nil, len(found.Problems) > 0)
	all := fmt.Sprint(plain, asJSON)
	must.True(t, !strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) && !strings.Contains(all, "hunter2"), "status printed %q", all)
	return strings.Join(strings.Fields(plain.stdout), " "), found
}

func TestStatusOfOneDatabase(t *testing.T) {
	t.Parallel()
	mysql, postgres := testdb.MariaDB.New(t), testdb.Postgres.New(t)
	testdb.Exec(t, mysql.Open(t), "CREATE TABLE `a\x1b[2J\u009b` (id TINYINT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 120")
	reader := "--dsn=" + mysql.Account(t, "SELECT").DSN
	text, _ := askStatus(t, reader)
	must.Contain(t, text, "has used 94% of its range", "gormflake migrate widen")
	must.Equal(t, len(testdb.Column[string](t, mysql.Open(t), "SHOW TABLES")), 1)

	succeed(t, "", "migrate", "widen", "--yes", "--online=false", "--dsn", mysql.DSN)
	succeed(t, "", "migrate", "switch", "--yes", "--dsn", mysql.DSN)
	text, found := askStatus(t, reader)
	must.True(t, strings.Contains(text, "lacks the TRIGGER privilege") && len(found.Problems) == 0, "%s", text)

	testdb.Exec(t, postgres.Open(t), "CREATE TABLE small (id SERIAL PRIMARY KEY)", "CREATE TABLE big (id BIGSERIAL PRIMARY KEY)")
	text, found = askStatus(t, "--dsn", postgres.Account(t, "SELECT").DSN)
	must.Contain(t, text, "small.id integer Next", "TYPE bigint")
	must.Equal(t, fmt.Sprint(len(found.Migration.Keys), found.Problems), "1 []")

	text, found = askStatus(t, "--dsn", strings.Replace(mysql.DSN, "@", ":hunter2@", 1))
	must.True(t, found.Databases[0].Health == status.Failing && strings.Contains(text, "Access denied"), "%s", text)
}

func TestStatusOfACluster(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.MariaDB, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		first, second := server.New(t), server.New(t)
		home, other := first.Open(t), second.Open(t)
		db := must.Get(shardsql.Open(t.Context(), home, shardsql.WithShards(home, other), shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"})))(t)
		must.Get(db.ExecContext(shardsql.AllShards(t.Context()), "CREATE TABLE users (id BIGINT PRIMARY KEY)"))(t)
		must.OK(t, db.Close())
		homeFlag, shard := "--dsn="+first.Account(t, "SELECT").DSN, second.Account(t, "SELECT")
		with := func(d testdb.Database, more ...string) (string, standing) {
			return askStatus(t, append(more, homeFlag, "--database=1="+d.DSN)...)
		}

		text, found := with(shard)
		must.Contain(t, text, "A cluster of 2 shards.", "1 ████████████████ 64", "a list of shards", "Nothing has to be done.")
		must.True(t, found.Databases[1].Bytes > 0, "the shard has no size")
		text, _ = askStatus(t, homeFlag)
		must.Contain(t, text, "Database 1: no address", "GORMFLAKE_DATABASES")
		text, _ = with(first)
		must.Contain(t, text, "wrong database", "it is recorded as database 0")
		cut := &testdb.Proxy{Meddle: func(int64, bool, string) bool { return false }}
		_, found = with(cut.Before(t, shard))
		must.Equal(t, fmt.Sprint(found.Databases[0].Health, " ", found.Databases[1].Health), "ok down")
		silent := new(testdb.Proxy)
		silent.Swallows.Store(true)
		_, found = with(silent.Before(t, shard), "--timeout=500ms")
		must.Equal(t, found.Databases[len(found.Databases)-1].Health, status.Silent) // which is the home on a machine that is too slow

		// A branch as a writer leaves it, with an ID from 1970. An account that may write does not finish it either.
		const id = "000000000001AAAAAAAAAAAAAAAA"
		if server.IsMySQL() {
			tx := must.Get(other.Begin())(t)
			must.Get(tx.Exec("INSERT INTO gormflake_branches (peer, id, decider, format) VALUES (0, '" + id + "', 0, 1)"))(t)
			text, _ = with(shard)
			must.OK(t, tx.Rollback())
		} else {
			gid := "'gormflake:1:" + testdb.Value[string](t, home, "SELECT body::json->>'id' FROM gormflake_placement WHERE name = 'cluster'") + ":1:" + id + ":0:1'"
			testdb.Exec(t, other, "BEGIN; PREPARE TRANSACTION "+gid)
			text, _ = with(second)
			testdb.Exec(t, other, "ROLLBACK PREPARED "+gid)
		}
		must.Contain(t, text, "Transactions in doubt: 1, in 1.", "gormflake verify")

		testdb.Exec(t, home, `INSERT INTO gormflake_placement VALUES ('unique:1', 2, '{"table":"users","index":"i","claims":"gormflake_unique_1","columns":[{"name":"e`+"\u009b"+`","type":"text"}]}')`)
		testdb.Exec(t, other, `UPDATE gormflake_notes SET body = '[{"word":"older"}]' WHERE name LIKE 'beats:%'`)
		text, _ = with(shard)
		must.Contain(t, text, "renamed or restored", "from different moments", "Not on yet: the unique index on users (e\uFFFD)", "gormflake accept")
		testdb.Exec(t, other, "UPDATE gormflake_placement SET body = 'production' WHERE name = 'name'")
		text, _ = with(shard)
		must.Contain(t, text, `has the record of a database called "production". - Not on yet`)
	})
}
