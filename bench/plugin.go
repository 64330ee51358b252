package main

import (
	"database/sql"
	"fmt"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

type counted struct {
	ID   int64
	Name string `gorm:"size:50;index"`
	Age  int
}

type hooked struct {
	ID   int64  `gorm:"autoIncrement:false"`
	Name string `gorm:"size:50;index"`
	Age  int
}

var hookNode = newBwmarrin(10, 12)

func (h *hooked) BeforeCreate(*gorm.DB) error {
	h.ID = hookNode.Generate().Int64()
	return nil
}

type flaked struct {
	ID   sqltype.ID `gormflake:"shard"`
	Name string     `gorm:"size:50;index"`
	Age  int
}

// A named row has a key that the program gives it.
type named struct {
	Code string `gorm:"primaryKey;size:50"`
	Name string `gorm:"size:50;index"`
	Age  int
}

func open(dialector gorm.Dialector, plugins ...gorm.Plugin) *gorm.DB {
	db := get(gorm.Open(dialector, &gorm.Config{Logger: logger.Discard}))
	for _, plugin := range plugins {
		check(db.Use(plugin))
	}
	return db
}

func create[T any](db *gorm.DB, rows int) {
	if rows == 1 {
		check(db.Create(new(T)).Error)
	} else {
		batch := make([]T, rows)
		check(db.Create(&batch).Error)
	}
}

func createPointers[T any](db *gorm.DB, rows int) {
	batch := make([]*T, rows)
	for i := range batch {
		batch[i] = new(T)
	}
	check(db.Create(batch).Error)
}

// benchCreate leases its node, as the plugin does by default. A fixed node waits for the clock in large batches.
func benchCreate() {
	leased(func(g *snowflake.Generator) float64 { compareCreates(g); return 0 })
}

func compareCreates(g *snowflake.Generator) {
	muted := true
	idleMySQL := func() gorm.Dialector {
		return mysql.New(mysql.Config{Conn: openIdle(&muted), SkipInitializeWithVersion: true})
	}
	stock, ours := open(idleMySQL()), open(idleMySQL(), gormflake.New(gormflake.WithGenerator(g)))
	compare("Create of 1 on a driver that does nothing", 101,
		repeat("a hook that calls bwmarrin", 500, func() { create[hooked](stock, 1) }),
		repeat("gormflake", 500, func() { create[flaked](ours, 1) }),
		repeat("stock GORM", 500, func() { create[counted](stock, 1) }))
	compare("Create of 1 with nothing to fill", 101,
		repeat("stock GORM", 500, func() { check(stock.Create(&named{Code: "a"}).Error) }),
		repeat("gormflake", 500, func() { check(ours.Create(&named{Code: "a"}).Error) }))
	for _, rows := range []int{1000, 10_000} {
		n := max(20_000/(rows+9), 3)
		compare(fmt.Sprintf("Create of %d on a driver that does nothing", rows), 31,
			repeat("stock GORM", n, func() { create[counted](stock, rows) }),
			repeat("a hook that calls bwmarrin", n, func() { create[hooked](stock, rows) }),
			repeat("gormflake", n, func() { create[flaked](ours, rows) }))
	}
	compare("Create of 1000 pointers on that driver", 31,
		repeat("stock GORM", 20, func() { createPointers[counted](stock, 1000) }),
		repeat("gormflake", 20, func() { createPointers[flaked](ours, 1000) }))
}

func benchRouted() {
	var muted bool
	var creates, firsts []contender
	for _, count := range []int{0, 4, 128} {
		options, shards := []gormflake.Option{gormflake.WithNode(1)}, make([]*sql.DB, count)
		for i := range shards {
			shards[i] = openIdle(&muted)
		}
		if count > 0 {
			options = append(options, gormflake.WithShards(shards...), gormflake.WithPartialCommits())
		}
		db, name, id := open(sqlite.New(sqlite.Config{Conn: openIdle(&muted)}), gormflake.New(options...)), fmt.Sprint(count, " shards"), sqltype.ID(1<<56)
		check(db.AutoMigrate(&flaked{}))
		creates = append(creates, repeat(name, 2000, func() { create[flaked](db, 1) }))
		firsts = append(firsts, repeat(name, 2000, func() { id++; check(db.First(new(flaked), id).Error) }))
	}
	muted = true
	compare("Routed Create on that driver", 31, creates...)
	compare("Routed First on that driver", 31, firsts...)
}
