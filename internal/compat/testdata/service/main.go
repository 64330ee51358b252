// This program is built against a release and against the checkout, by the test of the upgrade. It finds its databases as the command does.
// With the argument "setup" it makes its tables. Otherwise it writes until its input closes, and prints each row that was acknowledged.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
)

type Plan struct {
	ID sqltype.ID `gormflake:"broadcast"`
}

type Member struct {
	ID    sqltype.ID `gormflake:"shard"`
	Email string     `gorm:"size:50;uniqueIndex" gormflake:"unique"`
	// The release lets this index hold within each database only.
	Handle  string `gorm:"size:50;uniqueIndex"`
	Balance int
	Notes   []Note
}

type Note struct {
	ID       sqltype.ID
	MemberID sqltype.ID `gormflake:"shard"`
}

type Job struct{ ID sqltype.ID }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	driver, dialector := "mysql", mysql.Open
	if strings.HasPrefix(os.Getenv("GORMFLAKE_DSN"), "postgres") {
		driver, dialector = "pgx", postgres.Open
	}
	db, err := gorm.Open(dialector(os.Getenv("GORMFLAKE_DSN")), &gorm.Config{TranslateError: true, Logger: logger.Discard})
	check(err)
	check(db.Use(gormflake.New(gormflake.WithDatabases(func(_ context.Context, name string) (*sql.DB, error) {
		return sql.Open(driver, os.Getenv("GORMFLAKE_DSN_"+strings.ToUpper(name)))
	}))))
	defer func() { check(gormflake.Close(db)) }()
	check(db.AutoMigrate(&Plan{}, &Member{}, &Note{}, &Job{}))
	if os.Args[1] == "setup" {
		return
	}
	running, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	var members []sqltype.ID
	for n := 0; running.Err() == nil; n++ {
		// Processes race for the address of the moment.
		m := Member{Email: fmt.Sprint(time.Now().UnixMilli() / 40), Handle: fmt.Sprint(os.Args[1], "-", n), Notes: make([]Note, 1)}
		if err := db.Create(&m).Error; !errors.Is(err, gorm.ErrDuplicatedKey) {
			check(err)
			fmt.Printf("members %d\nnotes %d\n", m.ID, m.Notes[0].ID)
			members = append(members, m.ID)
			check(db.Take(new(Member), "email = ?", m.Email).Error)
			check(transfer(db, m.ID, members[rand.IntN(len(members))]))
		}
		if n%20 == 0 {
			var plan Plan
			var job Job
			check(errors.Join(db.Create(&plan).Error, db.Create(&job).Error))
			fmt.Printf("plans %d\njobs %d\n", plan.ID, job.ID)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func transfer(db *gorm.DB, from, to sqltype.ID) error {
	return db.Transaction(func(tx *gorm.DB) error {
		return errors.Join(tx.Model(&Member{ID: from}).Update("balance", gorm.Expr("balance - 1")).Error,
			tx.Model(&Member{ID: to}).Update("balance", gorm.Expr("balance + 1")).Error)
	})
}
