// Shortlived inserts one row into the MySQL database of its argument, and exits without closing anything.
package main

import (
	"log"
	"os"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
)

type note struct{ ID sqltype.ID }

func main() {
	db, err := gorm.Open(mysql.Open(os.Args[1]))
	if err == nil {
		err = db.Use(gormflake.Plugin)
	}
	if err == nil {
		err = db.Create(&note{}).Error
	}
	if err != nil {
		log.Fatal(err)
	}
}
