// Plainsql uses snowflake keys with database/sql alone.
//
//	go run ./examples/plainsql
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	_ "github.com/mattn/go-sqlite3"

	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/sqltype"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "plainsql")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite3", filepath.Join(dir, "app.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, "CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, name TEXT)"); err != nil {
		return err
	}

	// One generator serves the whole process.
	store, err := sqlstore.New(db)
	if err != nil {
		return err
	}
	generator, err := snowflake.Lease(ctx, store)
	if err != nil {
		return err
	}
	defer generator.Close()

	for _, name := range []string{"opened", "paid", "shipped"} {
		id, err := generator.Next()
		if err != nil {
			return err
		}
		if _, err := db.ExecContext(ctx, "INSERT INTO events (id, name) VALUES (?, ?)", id, name); err != nil {
			return err
		}
	}

	// The key doubles as an index on the time of creation.
	first, last := generator.Layout().Range(time.Now().Add(-time.Hour), time.Now().Add(time.Minute))
	var count int
	var newest sqltype.ID
	var name string
	if err := db.QueryRowContext(ctx, "SELECT COUNT(*), MAX(id) FROM events WHERE id BETWEEN ? AND ?", first, last).Scan(&count, &newest); err != nil {
		return err
	}
	if err := db.QueryRowContext(ctx, "SELECT name FROM events WHERE id = ?", newest).Scan(&name); err != nil {
		return err
	}
	fmt.Printf("%d events in the last hour; the newest is %q\n", count, name)
	return nil
}
