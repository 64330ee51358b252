package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestDecode(t *testing.T) {
	must.Equal(t, succeed(t, "", "decode", "--layout", "twitter", "1541815603606036480"), `1541815603606036480
[0][00101010110010110100001000111110110001000][01011]    [11010][000000000000]
 -  time                                       datacenter worker sequence
  time      2022-06-28T16:07:40.105Z
  node      378 (datacenter 11, worker 26)
  sequence  0
  slot      0

`)
	must.Contain(t, succeed(t, "id\n017F22E2-79B0-7CC3-98C4-DC0C0C07398F\n507c7f79bcf86cd7994f6c0e\n", "decode", "--json"), "2022-02-22T19:22:22.000Z", "2012-10-15T21:26:17.000Z", "\n]\n")
	must.Contain(t, succeed(t, "", "decode", "--layout=baidu", "--bits=29/21/13", "--epoch=2016-09-19T16:00:00Z", "180363646902239241"), "2017-01-19T04:15:46.000Z", "node      4\n")
	must.Fail(t, execute(t, "1\n1.54182E+18", "decode").err, "line 2", "lost digits")
	must.Fail(t, execute(t, "", "decode", "--bits=41/12/12", "1").err, "more than 64 bits")
}

func TestNextAndSkew(t *testing.T) {
	t.Setenv(dsnVariable, "")
	must.Fail(t, execute(t, "", "next").err, "--node")
	must.Contain(t, succeed(t, succeed(t, "", "next", "--node=1", "-n", "5000"), "skew"), "5000 rows in 128 of 128 slots", ": even.")
	var plain strings.Builder
	for tick := range 1000 {
		fmt.Fprintln(&plain, tick<<22)
	}
	must.Contain(t, succeed(t, plain.String(), "skew", "-n", "4"), "4.00 times the mean: uneven", "ByTimestamp(22)")
	verdict := succeed(t, succeed(t, "", "next", "--node=1", "-n", "128000"), "skew", "-n", "48")
	must.True(t, strings.Contains(verdict, "power of two") && !strings.Contains(verdict, "new IDs"), "%s", verdict)
	must.Contain(t, succeed(t, "1", "skew", "--json"), "too few rows")

	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		testdb.Exec(t, database.Open(t), "CREATE TABLE t (id BIGINT)", "INSERT INTO t VALUES (NULL), ("+succeed(t, "", "next", "--dsn", database.DSN)+")")
		must.Contain(t, succeed(t, "", "skew", "--dsn", database.DSN, "--table", "t"), "1 rows")
	})
}

func TestRoundedIDsAreRefused(t *testing.T) {
	ids := strings.Fields(succeed(t, "", "next", "--node=1", "-n", "2000"))
	rounded := slices.Clone(ids)
	for i, id := range ids {
		rounded[i] = id[:15] + strings.Repeat("0", len(id)-15)
	}
	for _, command := range []string{"skew", "decode"} {
		for _, lines := range [][]string{rounded, rounded[:3], slices.Concat(ids, rounded[:100])} {
			must.Fail(t, execute(t, strings.Join(lines, "\n"), command).err, "rounded", "spreadsheet")
		}
	}
	must.Equal(t, execute(t, strings.Join(rounded, "\n"), "skew").stdout, "")
}

// No case has a node, so the command ends before it listens even where the address is accepted.
func TestServeRefusesAPublicAddressWithoutAToken(t *testing.T) {
	t.Setenv(dsnVariable, "")
	t.Setenv(tokenVariable, "")
	const accepted = "give a store to lease a node from"
	for _, address := range []string{":8080", "", "0.0.0.0:8080", "[::]:8080", "192.0.2.1:8080", "[::ffff:192.0.2.1]:8080"} {
		must.Fail(t, execute(t, "", "serve", "--listen", address).err, tokenVariable, "--open-to-anyone")
		must.Fail(t, execute(t, "", "serve", "--listen", address, "--open-to-anyone").err, accepted)
	}
	for _, address := range []string{"127.0.0.1:8080", "127.1.2.3:8080", "[::1]:8080", "localhost:8080"} {
		must.Fail(t, execute(t, "", "serve", "--listen", address).err, accepted)
	}
	t.Setenv(tokenVariable, "secret")
	must.Fail(t, execute(t, "", "serve", "--listen", ":8080").err, accepted)
}

func TestNodeFlags(t *testing.T) {
	database := testdb.MySQL.New(t)
	must.Fail(t, execute(t, "", "nodes", "--dsn", database.DSN).err, "cannot read the table gormflake_nodes")
	must.Contain(t, succeed(t, succeed(t, "", "next", "--node", "010"), "decode"), "node      10 ")
	must.Contain(t, succeed(t, succeed(t, "", "next", "--node-range", "7-7", "--dsn", database.DSN), "decode"), "node      7 ")
	must.Fail(t, execute(t, "", "next", "--node", "1", "--dsn", database.DSN).err, "one or the other")
	must.Fail(t, execute(t, "", "serve", "--segment-table", "none", "--listen=127.0.0.1:0", "--dsn", database.DSN).err, "cannot read the table none")
}

func TestMistakesAreRefusedWithoutThePassword(t *testing.T) {
	const url = "mysql://app:hunter2@host.invalid/shop"
	for _, args := range [][]string{{url}, {"skew", url}, {"decode", "app:hunter2@tcp(host.invalid)/shop"}, {"decode", "--node-parts", "a:5,a:5", "1"}, {"completion", "bogus"}} {
		o := execute(t, "", args...)
		must.True(t, o.err != nil && !strings.Contains(fmt.Sprint(o), "hunter2"), "%q: %v", args, o)
	}
	must.Fail(t, must.Err(openSQL("postgres://app:12/hunter2@host.invalid/shop")), "percent-encode")
}

func TestDecodeAnswersAndStopsWhileItsInputIsOpen(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	stdin, typed := io.Pipe()
	defer typed.Close()
	shown, stdout := io.Pipe()
	root, done := newRoot(), make(chan error, 1)
	root.SetIn(stdin)
	root.SetOut(stdout)
	go func() { done <- run(ctx, root, []string{"decode"}) }()
	must.Get(io.WriteString(typed, "1234\n"))(t)
	must.Equal(t, must.Get(bufio.NewReader(shown).ReadString('\n'))(t), "1234\n")
	interrupt()
	must.Be(t, <-done, context.Canceled)
}

func TestOtherStores(t *testing.T) {
	for _, address := range []string{"redis://" + testdb.Address(t, "redis"), "zk://" + testdb.Address(t, "zookeeper")} {
		must.Equal(t, len(strings.Fields(succeed(t, "", "next", "-n", "3", "--dsn", address))), 3)
		must.Equal(t, succeed(t, "", "nodes", "--json", "--dsn", address), "[]\n")
	}
}

func TestRedisThatForgetsHasToBeAccepted(t *testing.T) {
	address := "redis://" + testdb.Address(t, "redis_cluster") // it has appendonly no
	must.Fail(t, execute(t, "", "next", "--dsn", address).err, "appendonly no", "--risk-repeated-ids")
	must.Equal(t, len(strings.Fields(succeed(t, "", "next", "--dsn", address, "--risk-repeated-ids"))), 1)
	must.Equal(t, succeed(t, "", "nodes", "--json", "--dsn", address), "[]\n")
}

func TestVSchemaOfOneDatabase(t *testing.T) {
	database := testdb.MySQL.New(t)
	pool := database.Open(t)
	testdb.Exec(t, pool, "CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(9) UNIQUE, nick VARCHAR(9) UNIQUE, team INT)", "CREATE TABLE plans (id BIGINT PRIMARY KEY, name CHAR(9) UNIQUE)")
	tables := shardsql.WithTables(shardsql.Table{Name: "users", Key: "id", UniquePerShard: []string{"nick"}}, shardsql.Table{Name: "plans", Broadcast: true})
	app := must.Get(shardsql.Open(t.Context(), pool, shardsql.WithShards(pool), tables))(t)
	defer app.Close()
	text := succeed(t, "", "vschema", "--dsn", database.DSN, "--table", "b=y")
	must.Contain(t, text, "users_email_lookup", `"source": "home.plans"`, `"column": "y"`)
	must.True(t, !strings.Contains(text, "nick") && !strings.Contains(text, "gormflake_nodes"), "%s", text)

	testdb.Exec(t, pool, "ALTER TABLE users ADD UNIQUE KEY more (email, team)")
	must.Fail(t, execute(t, "", "vschema", "--dsn", database.DSN).err, "allows NULL in team")
	testdb.Exec(t, pool, "ALTER TABLE users DROP KEY more, ADD UNIQUE KEY prefix (email(3))")
	must.Fail(t, execute(t, "", "vschema", "--dsn", database.DSN).err, "prefix")
}

func TestServe(t *testing.T) {
	database := testdb.MySQL.New(t)
	testdb.Exec(t, database.Open(t), "CREATE TABLE leaf_alloc AS SELECT 'orders' AS biz_tag, 700 AS max_id, 10 AS step")
	t.Setenv(tokenVariable, "secret")
	t.Setenv(dsnVariable, database.DSN)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	messages, stderr := io.Pipe()
	root, done := newRoot(), make(chan error, 1)
	root.SetArgs([]string{"serve", "--listen=127.0.0.1:0", "--segment-table=leaf_alloc", "--max-batch=5"})
	root.SetErr(stderr)
	go func() {
		done <- root.ExecuteContext(ctx)
		_ = stderr.Close()
	}()
	address := strings.Fields(must.Get(bufio.NewReader(messages).ReadString('\n'))(t))[2]

	get := func(path, token string) string {
		request := must.Get(http.NewRequest(http.MethodGet, address+path, nil))(t)
		request.Header.Set("Authorization", "bearer "+token)
		response := must.Get(http.DefaultClient.Do(request))(t)
		defer response.Body.Close()
		return fmt.Sprint(response.StatusCode, " ", string(must.Get(io.ReadAll(response.Body))(t)))
	}
	for path, want := range map[string]string{
		"/id": `^200 \{"id":"\d{18,}"\}`, "/ids?count=2": `^200 \{"ids":\["\d+","\d+"\]\}`, "/ids?count=6": "^400 .*1 to 5", "/api/snowflake/get/x": `^200 \d{18,}$`,
		"/api/segment/get/orders": "^200 700$", "/api/segment/get/x'--": "^404", "/metrics": `gormflake_ids_total \d`,
	} {
		got := get(path, "secret")
		must.True(t, regexp.MustCompile(want).MatchString(got), "%s: %s", path, got)
		must.Contain(t, get(path, "wrong"), "401")
	}
	must.Contain(t, get("/health", ""), `200 {"status":"ok"}`)
	must.Contain(t, get("/id", strings.Repeat("x", 20_000)), "431")

	must.Contain(t, succeed(t, "", "nodes"), "held")
	stop()
	must.OK(t, <-done)
	must.Equal(t, succeed(t, "", "nodes", "--json"), "[]\n")
}
