package gormflake_test

import (
	"fmt"
	"log"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
)

func Example() {
	type User struct {
		ID     sqltype.ID
		Number int64 `gormflake:"auto"`
	}
	db, err := gorm.Open(sqlite.Open(":memory:"))
	if err != nil {
		log.Fatal(err)
	}
	if err := db.Use(gormflake.Plugin); err != nil {
		log.Fatal(err)
	}
	if err := db.AutoMigrate(&User{}); err != nil {
		log.Fatal(err)
	}

	var user User
	err = db.Create(&user).Error
	fmt.Println(err, user.ID > 1<<53, user.Number > user.ID.Int64())
	// Output: <nil> true true
}
