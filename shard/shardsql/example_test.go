package shardsql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, shards := context.Background(), make([]*sql.DB, 4)
	for n := range shards {
		pool, err := sql.Open("sqlite3", ":memory:")
		check(err)
		pool.SetMaxOpenConns(1) // each connection to :memory: is a database of its own
		shards[n] = pool
	}
	// SQLite cannot commit in two databases at once, so each transaction is held to one. MySQL needs no such option.
	db, err := shardsql.Open(ctx, shards[0], shardsql.WithShards(shards...), shardsql.WithSingleDatabaseTransactions(),
		shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"}))
	check(err)
	_, err = db.ExecContext(shardsql.AllShards(ctx), "CREATE TABLE users (id BIGINT PRIMARY KEY, name TEXT)")
	check(err)

	generator, err := snowflake.New(1) // snowflake.Lease, once there is more than one process
	check(err)
	for _, name := range []string{"Grace", "Ada", "Edsger"} {
		id, err := generator.Next()
		check(err)
		_, err = db.ExecContext(ctx, "INSERT INTO users (id, name) VALUES (?, ?)", id, name)
		check(err)
	}

	var count int
	var first string
	check(db.QueryRowContext(shardsql.AllShards(ctx), "SELECT COUNT(*), MIN(name) FROM users").Scan(&count, &first))
	fmt.Println(count, first)
	// Output: 3 Ada
}
