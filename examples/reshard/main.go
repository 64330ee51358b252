// Reshard turns one SQLite file into four, with no server. SQLite moves only while nothing writes.
//
//	go run ./examples/reshard
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/sqltype"
)

// Customer is placed by its own ID.
type Customer struct {
	ID       sqltype.ID `gormflake:"shard"`
	Email    string     `gorm:"uniqueIndex"`
	Invoices []Invoice
}

// Invoice lives with its customer.
type Invoice struct {
	ID         sqltype.ID
	CustomerID sqltype.ID `gormflake:"shard" gorm:"index"`
}

// files opens each database by its name.
type files struct {
	dir   string
	pools []*sql.DB
}

func (f *files) open(_ context.Context, name string) (*sql.DB, error) {
	pool, err := sql.Open("sqlite3", filepath.Join(f.dir, name+".db"))
	if err == nil {
		f.pools = append(f.pools, pool)
	}
	return pool, err
}

func (f *files) remove() (err error) {
	for _, pool := range f.pools {
		err = errors.Join(err, pool.Close())
	}
	return errors.Join(err, os.RemoveAll(f.dir))
}

func main() {
	dir, err := os.MkdirTemp("", "reshard")
	if err == nil {
		f := &files{dir: dir}
		err = errors.Join(run(context.Background(), f), f.remove())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, f *files) error {
	home, err := f.open(ctx, "home")
	if err != nil {
		return err
	}
	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: home}), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	// The home database is the only shard until a move says otherwise.
	// SQLite cannot commit in two databases at once, so each transaction is held to one. MySQL needs no such option.
	if err := db.Use(gormflake.New(gormflake.WithDatabases(f.open), gormflake.WithSingleDatabaseTransactions())); err != nil {
		return err
	}
	customers := make([]Customer, 1024)
	for i := range customers {
		customers[i] = Customer{Email: fmt.Sprint(i, "@example.com"), Invoices: make([]Invoice, 2)}
	}
	if err := errors.Join(db.AutoMigrate(&Customer{}, &Invoice{}), db.Create(&customers).Error); err != nil {
		return err
	}

	if err := move(ctx, home, f); err != nil {
		return err
	}

	// The same handle finds the rows in their new files.
	var found Customer
	if err := db.Preload("Invoices").First(&found, customers[7].ID).Error; err != nil {
		return err
	}
	fmt.Printf("%s has %d invoices\n", found.Email, len(found.Invoices))
	return gormflake.EachShard(db, func(n int, tx *gorm.DB) error {
		var residues []int
		err := tx.Model(&Invoice{}).Distinct().Pluck("customer_id % 4", &residues).Error
		fmt.Printf("database %d has the customers whose ID %% 4 is in %v\n", n, residues)
		return err
	})
}

func move(ctx context.Context, home *sql.DB, f *files) error {
	mover, err := reshard.New(home, f.open)
	if err != nil {
		return err
	}
	from, to := []string{"home"}, []string{"a", "b", "c", "d"}
	plan, err := mover.Plan(ctx, from, to)
	if err != nil {
		return err
	}
	for _, finding := range plan.Findings {
		fmt.Printf("%s: %s\n", finding.Name, finding.Problem)
	}
	if _, err := mover.Copy(ctx, from, to); err != nil {
		return err
	}
	if _, err := mover.Switch(ctx); err != nil {
		return err
	}
	_, err = mover.Finish(ctx)
	return err
}
