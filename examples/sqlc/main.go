// Sqlc runs a query layer of the kind that sqlc generates on four SQLite shards, with no GORM.
//
//	go run ./examples/sqlc
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3"

	"github.com/gormflake/gormflake/examples/sqlc/store"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "sqlc")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	shards := make([]*sql.DB, 4)
	for n := range shards {
		if shards[n], err = sql.Open("sqlite3", filepath.Join(dir, fmt.Sprint(n, ".db?_foreign_keys=1"))); err != nil {
			return err
		}
		defer shards[n].Close()
	}

	// The first shard is also the home database, which holds the leases.
	leases, err := sqlstore.New(shards[0])
	if err != nil {
		return err
	}
	generator, err := snowflake.Lease(ctx, leases)
	if err != nil {
		return err
	}
	defer generator.Close()

	// SQLite cannot commit in two databases at once, so each transaction is held to one. MySQL needs no such option.
	db, err := shardsql.Open(ctx, shards[0], shardsql.WithShards(shards...), shardsql.WithSingleDatabaseTransactions(), shardsql.WithTables(
		shardsql.Table{Name: "authors", Key: "id"},
		shardsql.Table{Name: "books", Key: "author_id", ID: "id"},
	))
	if err != nil {
		return err
	}
	defer db.Close()
	for _, statement := range store.Schema {
		if _, err := db.ExecContext(shardsql.AllShards(ctx), statement); err != nil {
			return err
		}
	}
	return use(ctx, db, generator)
}

func use(ctx context.Context, db *sql.DB, generator *snowflake.Generator) (err error) {
	var book store.Book
	for n := range 8 {
		if book, err = publish(ctx, db, generator, fmt.Sprint("author ", n), fmt.Sprint("Book ", n)); err != nil {
			return err
		}
	}
	queries := store.New(db)
	byline, err := queries.GetByline(ctx, book.ID)
	if err != nil {
		return err
	}
	fmt.Println("from one shard:", byline)

	_, err = queries.ListAuthors(ctx, 3)
	fmt.Println("a query with no key is refused:", errors.Is(err, shardsql.ErrNoShardKey))
	names, err := queries.ListAuthors(shardsql.AllShards(ctx), 3)
	fmt.Printf("from all shards: %q\n", names)
	return err
}

// publish adds an author with a book. Both are in one shard, so the transaction needs only that one.
func publish(ctx context.Context, db *sql.DB, generator *snowflake.Generator, name, title string) (book store.Book, err error) {
	book.Title = title
	if book.AuthorID, err = generator.Next(); err != nil {
		return book, err
	}
	if book.ID, err = generator.NextIn(shard.Slot(book.AuthorID)); err != nil {
		return book, err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return book, err
	}
	queries := store.New(tx)
	if err := errors.Join(queries.CreateAuthor(ctx, book.AuthorID, name), queries.CreateBook(ctx, book)); err != nil {
		return book, errors.Join(err, tx.Rollback())
	}
	return book, tx.Commit()
}
