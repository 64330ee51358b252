package main

import (
	"database/sql"
	"math/rand/v2"
	"os"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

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
	pools, drop := scratches(1 + 4 + 128 + 128)
	defer drop()
	one, four, many, byHand := pools[0], pools[1:5], pools[5:133], pools[133:]
	type setup struct {
		name    string
		handles []*gorm.DB // several only where the application picks one itself
	}
	setups := []setup{
		{"one database", []*gorm.DB{openUsers(one)}},
		{"4 shards", []*gorm.DB{openUsers(four[0], gormflake.WithShards(four...))}},
		{"128 shards", []*gorm.DB{openUsers(many[0], gormflake.WithShards(many...))}},
	}
	// With no router in the way, this shows what 128 connections and tables cost by themselves.
	var handles []*gorm.DB
	shared := get(gormflake.Generator(setups[0].handles[0]))
	for _, pool := range byHand {
		handles = append(handles, openUsers(pool, gormflake.WithGenerator(shared)))
	}
	setups = append(setups, setup{"128 databases, picked by hand", handles})
	if address := os.Getenv("GORMFLAKE_TEST_VITESS"); address != "" {
		setups = append(setups, setup{"vtgate, 4 shards", []*gorm.DB{openUsers(get(sql.Open("mysql", address+"app")))}})
	}

	var reads, inserts []contender
	for _, c := range setups {
		pick := func(row int) *gorm.DB { return c.handles[row%len(c.handles)] }
		defer func() { check(gormflake.Close(c.handles[0])) }()
		rows := make([]user, 1024)
		for i := range rows {
			check(pick(i).Create(&rows[i]).Error)
		}
		reads = append(reads, repeat(c.name, 200, func() {
			i := rand.IntN(len(rows))
			check(pick(i).First(new(user), rows[i].ID).Error)
		}))
		inserts = append(inserts, repeat(c.name, 100, func() { create[user](pick(rand.IntN(len(rows))), 1) }))
	}
	compare("First by key on MySQL", 101, reads...)
	compare("Create on MySQL", 101, inserts...)
}

// benchFourShards compares a routed Create with one in four databases like its own, where the program picks the handle. With no router,
// the plugin and its generator still make the ID, so only the routing differs.
func benchFourShards() {
	pools, drop := scratches(4 + 4)
	defer drop()
	routed := openUsers(pools[0], gormflake.WithShards(pools[:4]...))
	defer func() { check(gormflake.Close(routed)) }()
	var handles []*gorm.DB
	for _, pool := range pools[4:] {
		handles = append(handles, openUsers(pool, gormflake.WithGenerator(get(gormflake.Generator(routed)))))
	}
	compare("Create on MySQL", 201,
		repeat("4 databases, picked by hand", 40, func() { create[user](handles[rand.IntN(len(handles))], 1) }),
		repeat("4 shards", 40, func() { create[user](routed, 1) }))
}

func openUsers(home *sql.DB, options ...gormflake.Option) *gorm.DB {
	db := open(mysql.New(mysql.Config{Conn: home}), gormflake.New(options...))
	check(db.AutoMigrate(&user{}))
	return db
}

// A user has the table that the VSchema of scripts/test-vitess declares.
type user flaked
