// This program is built against the first release. It sets up a cluster of the databases in its arguments, of which the first is
// the home, and checks each answer against its acknowledged writes until its input ends.
package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
)

type Counter struct {
	ID sqltype.ID `gormflake:"shard"`
	N  int64
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var shards []*sql.DB
	for _, dsn := range os.Args[2:] {
		pool, err := sql.Open(os.Args[1], dsn)
		check(err)
		shards = append(shards, pool)
	}
	dialector := mysql.New(mysql.Config{Conn: shards[0]})
	if os.Args[1] == "pgx" {
		dialector = postgres.New(postgres.Config{Conn: shards[0]})
	}
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard, PrepareStmt: true})
	check(err)
	check(db.Use(gormflake.New(gormflake.WithShards(shards...))))
	check(db.AutoMigrate(&Counter{}))
	counters := make([]Counter, 8)
	check(db.Create(&counters).Error)
	fmt.Println("started")

	var ended atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		ended.Store(true)
	}()
	var seen struct {
		Writes, Failures int
		Wrong            []string
		Counters         []Counter
	}
	answered := func(err error) bool {
		if err != nil {
			seen.Failures++
		}
		return err == nil
	}
	for i := 0; !ended.Load(); i++ {
		c := &counters[i%len(counters)]
		if write := db.Model(&Counter{ID: c.ID}).Update("n", gorm.Expr("n + 1")); answered(write.Error) {
			seen.Writes, c.N = seen.Writes+1, c.N+1
			if write.RowsAffected != 1 {
				seen.Wrong = append(seen.Wrong, "an update has missed its row")
			}
		}
		var found []Counter
		if answered(db.Find(&found, c.ID).Error) && (len(found) != 1 || found[0] != *c) {
			seen.Wrong = append(seen.Wrong, fmt.Sprint("read ", found, " for ", *c))
		}
		var n int64
		if answered(db.Scopes(gormflake.AllShards).Model(&Counter{}).Count(&n).Error) && n != int64(len(counters)) {
			seen.Wrong = append(seen.Wrong, fmt.Sprint("counted ", n))
		}
		time.Sleep(time.Millisecond)
	}
	if db.AutoMigrate(&Counter{}) == nil {
		seen.Wrong = append(seen.Wrong, "AutoMigrate has succeeded")
	}
	seen.Counters = counters
	check(json.NewEncoder(os.Stdout).Encode(seen))
}
