package reshard_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func check(_ any, err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// This splits one SQLite file into two. On MySQL and PostgreSQL the application can write meanwhile.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "reshard")
	check(dir, err)
	defer os.RemoveAll(dir)
	open := func(_ context.Context, name string) (*sql.DB, error) {
		return sql.Open("sqlite3", filepath.Join(dir, name+".db"))
	}
	home, err := open(ctx, "home")
	check(home, err)
	check(home.Exec("CREATE TABLE users (id BIGINT PRIMARY KEY); INSERT INTO users VALUES (1), (2), (3)"))
	app, err := shardsql.Open(ctx, home, shardsql.WithDatabases(open), shardsql.WithPartialCommits(), shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"}))
	check(app, err)

	mover, err := reshard.New(home, open)
	check(mover, err)
	plan, err := mover.Plan(ctx, []string{"home"}, []string{"a", "b"})
	check(plan, err)
	for _, target := range plan.Targets {
		fmt.Println("rows for", target.Name+":", target.Rows)
	}
	check(mover.Copy(ctx, []string{"home"}, []string{"a", "b"}))
	check(mover.Switch(ctx))

	var count int
	check(count, app.QueryRowContext(shardsql.AllShards(ctx), "SELECT COUNT(*) FROM users").Scan(&count))
	fmt.Println("the application sees", count)
	// Output:
	// rows for a: 1
	// rows for b: 2
	// the application sees 3
}
