// Migrate walks an empty scratch database from AUTO_INCREMENT to snowflake keys, writing as it goes.
//
//	go run ./examples/migrate 'user:password@tcp(host)/scratch'
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/sqltype"
)

// Customer had a uint key before the migration.
type Customer struct {
	ID   sqltype.ID
	Name string
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: migrate DSN")
	}
	if err := run(context.Background(), os.Stdout, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, dsn string) error {
	db, err := gorm.Open(mysql.Open(dsn))
	if err != nil {
		return err
	}
	pool, err := db.DB()
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := db.Exec("CREATE TABLE customers (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(50))").Error; err != nil {
		return err
	}
	if err := db.Exec("INSERT INTO customers (name) VALUES ('from before')").Error; err != nil {
		return err
	}
	// The application is deployed like this once, and follows every step by itself.
	if err := db.Use(gormflake.Plugin); err != nil {
		return err
	}
	migrator, err := migrations.New(pool, migrations.WithTables("customers"))
	if err != nil {
		return err
	}
	for _, step := range []migrations.Step{migrations.Widen, migrations.Switch, migrations.Finish} {
		result, err := migrator.Run(ctx, step)
		if err != nil {
			return err
		}
		customer := Customer{Name: string(step)}
		if err := db.Create(&customer).Error; err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: a new customer gets the ID %d\n", result.Keys[0].State, customer.ID)
	}
	return nil
}
