package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// A shop is a cluster of two shards, of which the first is the home. No application is running on it.
type shop struct {
	databases []testdb.Database
	pools     []*sql.DB
}

const (
	bigID   = "262158663861780517"
	hostile = "\x1b[2J\u009b\x7f\u202e\n"
)

func newShop(t *testing.T, databases ...testdb.Database) shop {
	s := shop{databases: databases}
	for _, d := range s.databases {
		s.pools = append(s.pools, d.Open(t))
		testdb.Exec(t, s.pools[len(s.pools)-1], "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, total DECIMAL(30, 2))")
	}
	testdb.Exec(t, s.pools[1], "INSERT INTO orders VALUES (8, 1, 12345678901234567890.10)") // an old ID, which leads to the other shard
	app := must.Get(shardsql.Open(t.Context(), s.pools[0], shardsql.WithShards(s.pools...), shardsql.WithPartialCommits(), shardsql.WithTables(
		shardsql.Table{Name: "users", Key: "id"}, shardsql.Table{Name: "orders", Key: "user_id", ID: "id"}, shardsql.Table{Name: "plans", Broadcast: true})))(t)
	for _, text := range []string{
		"CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(99) UNIQUE, name VARCHAR(99))", "CREATE TABLE plans (id INT PRIMARY KEY)", "CREATE TABLE notes (id INT PRIMARY KEY)",
		"INSERT INTO users VALUES (1, 'https://a.example/?by=ada@example.com', 'NULL'), (2, 'b', NULL), (" + bigID + ", 'c', '" + hostile + "')",
	} {
		must.Get(app.ExecContext(shardsql.AllShards(t.Context()), text))(t)
	}
	must.OK(t, app.Close())
	return s
}

func (s shop) run(t *testing.T, stdin string, args ...string) outcome {
	return execute(t, stdin, append(args, "--dsn", s.databases[0].DSN, "--database", "1="+s.databases[1].DSN)...)
}

func (s shop) succeed(t *testing.T, args ...string) string {
	t.Helper()
	o := s.run(t, "", args...)
	must.OK(t, o.err)
	return o.stdout
}

// records returns all that the product keeps about the cluster and its processes.
func (s shop) records(t *testing.T) (all []string) {
	for _, pool := range s.pools {
		all = append(all, testdb.Column[string](t, pool, "SELECT CONCAT(name, body) FROM gormflake_placement UNION ALL SELECT CONCAT(name, body, written) FROM gormflake_notes ORDER BY 1")...)
	}
	return all
}

func TestSQLAndWhere(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		s := newShop(t, server.New(t), server.New(t))
		s.succeed(t, "verify", "--repair") // for the tables of atomic commits
		before := s.records(t)
		s.testReads(t)
		s.testRefusals(t, server)
		s.testWhere(t)
		s.testWrites(t)
		must.Equal(t, s.records(t), before)

		o := s.run(t, "", "sql", "--write", "--yes", "INSERT INTO plans (id) VALUES (7)")
		must.Contain(t, o.stdout+fmt.Sprint(o.err), "Done in 2 databases: 0, 1.")
		must.Equal(t, testdb.Column[int](t, s.pools[1], "SELECT id FROM plans"), []int{7})
		s.succeed(t, "sql", "--write", "--yes", "ALTER TABLE orders ADD COLUMN note INT;")
		must.Equal(t, testdb.Value[int](t, s.pools[1], "SELECT COUNT(note) FROM orders"), 0)
		must.Contain(t, s.succeed(t, "verify"), "every row is in its place")

		for _, pool := range s.pools {
			testdb.Exec(t, pool, "CREATE UNIQUE INDEX by_note ON orders (note)")
		}
		must.Fail(t, s.run(t, "", "sql", "--write", "--yes", "UPDATE orders SET note = 1").err, "verify --repair")
		reader := shop{databases: []testdb.Database{s.databases[0].Account(t, "SELECT"), s.databases[1].Account(t, "SELECT")}}
		reader.testReads(t)
		reader.testWhere(t)
	})
}

func (s shop) testReads(t *testing.T) {
	must.Equal(t, s.succeed(t, "sql", "SELECT id, name FROM users WHERE email <> 'https://a.example/ b@example.com' ORDER BY id;"), `id                  name
                 1  "NULL"
                 2  NULL
262158663861780517  "\x1b[2J\u009b\x7f\u202e\n"
(3 rows)
`)
	must.Equal(t, s.succeed(t, "sql", "--json", "SELECT u.id, o.id, o.total, u.name FROM users u LEFT JOIN orders o ON o.user_id = u.id ORDER BY u.id"), `[
{"id":"1","id_2":"8","total":"12345678901234567890.10","name":"NULL"},
{"id":"2","id_2":null,"total":null,"name":null},
{"id":"262158663861780517","id_2":null,"total":null,"name":"\u001b[2J\u009b\u007f\u202e\n"}
]
`)
	must.Equal(t, s.succeed(t, "sql", "--json", "SELECT * FROM orders WHERE total < 0"), "[]\n")
	must.Equal(t, s.succeed(t, "sql", "--on", "1", "SELECT COUNT(*) AS n FROM users"), "n\n2\n(1 row)\n")
	must.Contain(t, s.succeed(t, "skew", "--table", "users"), "3 rows in 3 of 128 slots")
}

func (s shop) testRefusals(t *testing.T, server testdb.Server) {
	function := "CREATE FUNCTION scribble() RETURNS INT DETERMINISTIC BEGIN INSERT INTO notes VALUES (1); RETURN 1; END"
	if server == testdb.Postgres {
		function = "CREATE FUNCTION scribble() RETURNS INT LANGUAGE sql AS $$ INSERT INTO notes VALUES (1); SELECT 1 $$"
	}
	s.succeed(t, "sql", "--write", "--yes", function)
	if server.IsMySQL() {
		must.Contain(t, s.succeed(t, "sql", "describe users"), "email")
	}
	for text, want := range map[string]string{
		"SELECT scribble()": "needs --write", "DROP TABLE notes": "needs --write", "SELECT * FROM users ORDER BY id LIMIT 1 FOR UPDATE": "needs --write",
		"WITH gone AS (DELETE FROM notes RETURNING id) SELECT * FROM gone": "--write", "SELECT id INTO copied FROM notes": "--write",
		"SET TRANSACTION READ WRITE": "would end with the command", "SHOW TABLES; DROP TABLE notes": "several statements", " ; ": "is empty",
		"EXPLAIN SELECT * FROM users": "--on NAME", "COPY notes TO STDOUT": "write a SELECT",
	} {
		must.Fail(t, s.run(t, "", "sql", text).err, want)
	}
	must.Equal(t, testdb.Value[int](t, s.pools[0], "SELECT COUNT(*) FROM notes"), 0)
	must.Fail(t, s.run(t, "", "sql", "--merge-limit=1", "SELECT name, COUNT(*) FROM users GROUP BY name").err, "--merge-limit")
	must.Fail(t, s.run(t, "", "sql", "--on=x", "SELECT 1").err, "databases: 0, 1")
	must.Fail(t, execute(t, "", "sql", "--dsn", s.databases[0].DSN, "SELECT 1").err, "not given: 1", databasesVariable)
}

func (s shop) testWhere(t *testing.T) {
	for _, row := range [][]string{{"users", "1"}, {"orders", "8"}, {"orders", "user_id=1"}, {"users", "email=https://a.example/?by=ada@example.com", "name=NULL"}} {
		must.Contain(t, s.succeed(t, append([]string{"where"}, row...)...), "Database 1 (127.0.0.1:", ") has the row, in slot 1.\n")
	}
	var found []location
	must.OK(t, json.Unmarshal([]byte(s.succeed(t, "where", "--json", "users", "email=b")), &found))
	must.Equal(t, fmt.Sprint(len(found), found[0].Place), "1 {0 true [2] 1}")
	must.Fail(t, s.run(t, "", "where", "users", "3").err, "no such row", "belongs in database 1")
	must.Fail(t, s.run(t, "", "where", "users", "email=' OR ''='").err, "no such row")
	must.Fail(t, s.run(t, "", "where", "users", "1x").err, "not an ID")
}

func (s shop) testWrites(t *testing.T) {
	const insert = "INSERT INTO users (id, email) VALUES (4, 'd'), (5, 'e')"
	o := s.run(t, "n\n", "sql", "--write", insert)
	must.Fail(t, o.err, "nothing was changed")
	must.Contain(t, o.stderr, "2 databases: 0, 1", "[y/N]")
	must.Contain(t, s.run(t, "y\n", "sql", "--write", insert).stdout, "Rows affected: 2.")
	must.Contain(t, s.succeed(t, "where", "users", "email=e"), "Database 1 ")
	must.Contain(t, s.succeed(t, "sql", "--write", "--yes", "--json", "DELETE FROM users WHERE id IN (4, 5)"), `"rows_affected": 2`)

	s.succeed(t, "sql", "--write", "--yes", "UPDATE users SET email = 'x\x1b' WHERE id = 2")
	err := s.run(t, "", "sql", "--write", "--yes", "UPDATE users SET email = 'x\x1b' WHERE id = "+bigID).err
	must.True(t, err != nil && !strings.Contains(err.Error(), "\x1b"), "a value of another shard: %q", err)
	s.succeed(t, "sql", "--write", "--yes", "UPDATE users SET email = 'b' WHERE id = 2")
}

func TestSQLWithAShardThatCannotPrepareOrIsDown(t *testing.T) {
	testdb.Soak(t)
	private := testdb.Postgres.StartInZone(t, "UTC", "-c", "max_prepared_transactions=0")
	s := newShop(t, testdb.Postgres.New(t), testdb.Postgres.NewAt(t, private.Address))
	s.testReads(t)
	s.testWhere(t)
	const update = "UPDATE users SET name = 'x'"
	err := s.run(t, "", "sql", "--write", "--yes", update).err
	must.Fail(t, err, "max_prepared_transactions", "--partial-commits")
	must.True(t, !strings.Contains(err.Error(), "With"), "%v", err)
	must.Equal(t, s.succeed(t, "sql", "SELECT COUNT(*) AS n FROM users WHERE name = 'x'"), "n\n0\n(1 row)\n")
	s.succeed(t, "sql", "--write", "--yes", update+" WHERE id = 1")
	must.Contain(t, s.succeed(t, "sql", "--write", "--yes", "--partial-commits", update), "Rows affected: 3.")

	private.Kill()
	defer private.Restart()
	must.Contain(t, s.succeed(t, "where", "users", "email=b"), "Database 0 ")
	must.Fail(t, s.run(t, "", "where", "users", "1").err, "belongs in database 1")
	o := s.run(t, "", "sql", "SELECT * FROM users")
	must.Fail(t, o.err, "database 1")
	must.Equal(t, o.stdout, "")
}

func TestSQLOnAPlainDatabase(t *testing.T) {
	database := testdb.Postgres.New(t)
	run := func(args ...string) outcome { return execute(t, "", append(args, "--dsn", database.DSN)...) }
	for _, text := range []string{"CREATE TYPE mood AS ENUM ('ok')", "CREATE TABLE t (id INT)"} {
		must.OK(t, run("sql", "--write", "--yes", text).err)
	}
	must.Equal(t, run("sql", "--write", "--yes", "INSERT INTO t VALUES (1) RETURNING id").stdout, "id\n 1\n(1 row)\n")
	must.Contain(t, run("where", "t", "1").stdout, "Database home ", "not sharded")
	must.Equal(t, testdb.Column[string](t, database.Open(t), "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"), []string{"t"})

	const values = `SELECT '\x00ff'::bytea AS "` + "\x1b" + `", 0.1::real AS r, 'NaN'::float8 AS n, '2025-01-02 03:04:05.6+01'::timestamptz AS at, true AS b, '{"a": 1}'::json AS j`
	must.Contain(t, run("sql", "--json", values).stdout, `{"\u001b":{"hex":"00ff"},"r":0.1,"n":"NaN","at":"2025-01-02 02:04:05.6Z","b":true,"j":"{\"a\": 1}"}`)
	must.Contain(t, run("sql", values).stdout, `"\x1b"  r`, "\n0x00ff  0.1")
	must.Fail(t, run("sql", "SELECT (chr(27) || chr(155))::int").err, `\x1b\u009b`)

	const failsLate = "SELECT 1 / (3000 - n) FROM generate_series(1, 3000) n"
	table, array := run("sql", failsLate), run("sql", "--json", failsLate)
	must.Fail(t, table.err, "division by zero")
	must.True(t, strings.HasSuffix(table.stdout, "(INCOMPLETE: the query failed here)\n"), "the table has no last line")
	must.True(t, array.err != nil && len(array.stdout) > 1000 && !json.Valid([]byte(array.stdout)), "the array is whole: %v", array.err)
}

func TestOnlyAWholeDSNIsTakenForOne(t *testing.T) {
	for arg, want := range map[string]bool{
		"mysql://app:pw@db/shop": true, "a=postgres://app:p w@db/shop": true, "app:pw@tcp(db)/shop": true, "app:pw@/shop": true,
		"SELECT 'mysql://app:pw@db/shop'": false, "site=https://example.com/@/ada": false, "link=mailto:ada@example.com": false,
	} {
		must.True(t, wholeDSN.MatchString(arg) == want, "%s", arg)
	}
	must.Equal(t, withoutAccount("app:hunter2@tcp(db:3306)/shop?tls=true"), "db:3306/shop")
	must.Equal(t, withoutAccount("host=db port=5 dbname=shop password=hunter2"), "db:5/shop")
}
