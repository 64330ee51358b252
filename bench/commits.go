package main

import (
	"bufio"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
)

// durableFlags undo what the scripts change in how a server writes its log.
var durableFlags = map[string][]string{
	"mysql":   {"--innodb-log-writer-threads=ON"},
	"mariadb": {"--loose-innodb-log-file-buffering=OFF"},
}

// withDurable starts a server that flushes every commit to the disk, as one in production does, and lets scratchOn use it for the time of a function.
func withDurable(kind string, use func()) {
	server := exec.Command("../scripts/one-server", append([]string{kind}, durableFlags[kind]...)...)
	server.Env = append(os.Environ(), "GORMFLAKE_TEST_DATA=", "GORMFLAKE_TEST_FLUSH=1")
	input, output := get(server.StdinPipe()), bufio.NewReader(get(server.StdoutPipe()))
	check(server.Start())
	variable := "GORMFLAKE_TEST_" + strings.ToUpper(kind)
	shared := os.Getenv(variable)
	defer func() { check(errors.Join(input.Close(), server.Wait(), os.Setenv(variable, shared))) }()
	check(os.Setenv(variable, strings.TrimSpace(get(output.ReadString('\n')))))
	use()
}

// benchCommits times whole transactions with one insert in each of some databases, of 32.
func benchCommits() {
	for _, kind := range []string{"mysql", "mariadb", "postgres"} {
		withDurable(kind, func() { commitsOn(kind) })
	}
}

func commitsOn(kind string) {
	const shards = 32
	pools := make([]*sql.DB, shards)
	for i := range pools {
		var drop func()
		pools[i], _, drop = scratchOn(strings.ToUpper(kind))
		defer drop()
		run(pools[i], "CREATE TABLE people (id BIGINT PRIMARY KEY, age INT)")
	}
	options := []shardsql.Option{shardsql.WithShards(pools...), shardsql.WithTables(shardsql.Table{Name: "people", Key: "id"})}
	atomic, inTurn := get(shardsql.Open(ctx, pools[0], options...)), get(shardsql.Open(ctx, pools[0], append(options, shardsql.WithPartialCommits())...))
	defer atomic.Close()
	defer inTurn.Close()

	ids, insert := get(snowflake.New(1)), "INSERT INTO people (id, age) VALUES (?, 36)"
	if kind == "postgres" {
		insert = strings.Replace(insert, "?", "$1", 1)
	}
	routed := func(name string, db *sql.DB, databases, n int) contender {
		return repeat(name, n, func() {
			tx := get(db.Begin())
			for slot := range databases {
				get(tx.Exec(insert, get(ids.NextIn(slot))))
			}
			check(tx.Commit())
		})
	}
	byHand := func(databases, n int) contender {
		return repeat("by hand, in turn", n, func() {
			txs := make([]*sql.Tx, databases)
			for slot := range txs {
				txs[slot] = get(pools[slot].Begin())
				get(txs[slot].Exec(insert, get(ids.NextIn(slot))))
			}
			for _, tx := range txs {
				check(tx.Commit())
			}
		})
	}
	for _, c := range []struct{ databases, n, rounds int }{{1, 20, 101}, {2, 10, 101}, {shards, 2, 41}} {
		compare(fmt.Sprintf("A transaction in %d of %d databases on %s", c.databases, shards, kind), c.rounds,
			routed("WithPartialCommits", inTurn, c.databases, c.n), routed("atomic", atomic, c.databases, c.n), byHand(c.databases, c.n))
	}
	compare("A transaction in 2 databases on "+kind+", 16 clients", 15, together(16, routed("WithPartialCommits", inTurn, 2, 20)), together(16, routed("atomic", atomic, 2, 20)))
}
