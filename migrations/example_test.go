package migrations_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/gormflake/gormflake/migrations"
)

func Example() {
	db, err := sql.Open("mysql", os.Getenv("GORMFLAKE_DSN"))
	if err != nil {
		log.Fatal(err)
	}
	m, err := migrations.New(db, migrations.WithTables("users"), migrations.WithReferences("audit.user_id=users.id"))
	if err != nil {
		log.Fatal(err)
	}
	result, err := m.Run(context.Background(), migrations.Widen)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Keys[0].State, result.Orphans)
}

func ExampleWithReferences() {
	_, err := migrations.New(new(sql.DB), migrations.WithReferences("audit.user_id"))
	fmt.Println(err)
	// Output: migrations: the reference "audit.user_id" is not of the form child.column=parent.id
}
