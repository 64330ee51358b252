// Sharded spreads users and their orders over four SQLite files.
//
//	go run ./examples/sharded
package main

import (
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
	"github.com/gormflake/gormflake/sqltype"
)

// User is placed by its own ID.
type User struct {
	ID     sqltype.ID `gormflake:"shard"`
	Name   string
	Orders []Order
}

// Order lives with its user, and gets an ID that leads to the same database.
type Order struct {
	ID     sqltype.ID
	UserID sqltype.ID `gormflake:"shard" gorm:"index"`
	Total  int
}

func main() {
	dir, err := os.MkdirTemp("", "sharded")
	if err == nil {
		err = errors.Join(run(dir), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(dir string) error {
	shards := make([]*sql.DB, 4)
	for n := range shards {
		var err error
		if shards[n], err = sql.Open("sqlite3", filepath.Join(dir, fmt.Sprint("shard", n, ".db"))); err != nil {
			return err
		}
		defer shards[n].Close()
	}
	// Shard 0 is also the home database, which holds the leases and any model with no shard tag.
	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: shards[0]}), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	// SQLite cannot commit in two databases at once, so a crash could leave half of the batch below. Leave WithPartialCommits
	// out on MySQL and PostgreSQL, where the batch is then all or nothing.
	if err := db.Use(gormflake.New(gormflake.WithShards(shards...), gormflake.WithPartialCommits())); err != nil {
		return err
	}
	if err := db.AutoMigrate(&User{}, &Order{}); err != nil {
		return err
	}

	users := make([]User, 100)
	for i := range users {
		users[i] = User{Name: fmt.Sprint("user ", i), Orders: []Order{{Total: 10}, {Total: 20}}}
	}
	if err := db.Create(&users).Error; err != nil { // split between the databases
		return err
	}

	var order Order
	if err := db.First(&order, users[42].Orders[1].ID).Error; err != nil { // asks one database
		return err
	}
	fmt.Println("an order is in its user's slot:", order.ID%128 == order.UserID%128)

	var user User
	err = db.Where("name = ?", "user 7").First(&user).Error
	fmt.Println("a query with no key is refused:", errors.Is(err, gormflake.ErrNoShardKey))
	if err := db.Scopes(gormflake.AllShards).Preload("Orders").Where("name = ?", "user 7").First(&user).Error; err != nil {
		return err
	}
	fmt.Printf("with AllShards: %s has %d orders\n", user.Name, len(user.Orders))

	return gormflake.EachShard(db, func(database int, tx *gorm.DB) error {
		var sum int
		err := tx.Model(&Order{}).Select("SUM(total)").Scan(&sum).Error
		fmt.Printf("database %d has orders worth %d\n", database, sum)
		return err
	})
}
