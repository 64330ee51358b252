package main

import (
	"database/sql"
	"math/rand/v2"
	"os"

	"gorm.io/driver/mysql"

	"github.com/gormflake/gormflake/gormflake"
)

// scratches makes several databases on the MySQL server.
func scratches(n int) (pools []*sql.DB, drop func()) {
	var drops []func()
	for range n {
		pool, _, drop := scratch()
		pools, drops = append(pools, pool), append(drops, drop)
	}
	return pools, func() {
		for _, drop := range drops {
			drop()
		}
	}
}

// benchShards also tries a vtgate, if scripts/test-vitess has started one.
func benchShards() {
	pools, drop := scratches(1 + 4 + 128)
	defer drop()
	type setup struct {
		name    string
		home    *sql.DB
		options []gormflake.Option
	}
	setups := []setup{{"one database", pools[0], nil}, {"4 shards", pools[1], []gormflake.Option{gormflake.WithShards(pools[1:5]...)}},
		{"128 shards", pools[5], []gormflake.Option{gormflake.WithShards(pools[5:]...)}}}
	if address := os.Getenv("GORMFLAKE_TEST_VITESS"); address != "" {
		setups = append(setups, setup{"vtgate, 4 shards", get(sql.Open("mysql", address+"app")), nil})
	}
	var reads, inserts []contender
	for _, c := range setups {
		db, rows := open(mysql.New(mysql.Config{Conn: c.home}), gormflake.New(c.options...)), make([]user, 1000)
		defer func() { check(gormflake.Close(db)) }()
		check(db.AutoMigrate(&user{}))
		check(db.Create(&rows).Error)
		reads = append(reads, repeat(c.name, 200, func() { check(db.First(new(user), rows[rand.IntN(len(rows))].ID).Error) }))
		inserts = append(inserts, repeat(c.name, 100, func() { create[user](db, 1) }))
	}
	compare("First by key on MySQL", 41, reads...)
	compare("Create on MySQL", 41, inserts...)
}

// A user has the table that the VSchema of scripts/test-vitess declares.
type user flaked
