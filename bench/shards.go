package main

import (
	"database/sql"

	"gorm.io/driver/mysql"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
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

// inTurn returns a function that gives out the IDs of some rows, over and over.
func inTurn(rows []flaked) func() sqltype.ID {
	n := 0
	return func() sqltype.ID {
		n++
		return rows[n%len(rows)].ID
	}
}

func benchShards() {
	pools, drop := scratches(5)
	defer drop()
	var reads, inserts []contender
	for _, c := range []struct {
		name    string
		home    *sql.DB
		options []gormflake.Option
	}{{"one database", pools[4], nil}, {"4 shards", pools[0], []gormflake.Option{gormflake.WithShards(pools[:4]...)}}} {
		db, rows := open(mysql.New(mysql.Config{Conn: c.home}), gormflake.New(c.options...)), make([]flaked, 1000)
		defer func() { check(gormflake.Close(db)) }()
		check(db.AutoMigrate(&flaked{}))
		check(db.Create(&rows).Error)
		next := inTurn(rows)
		reads = append(reads, repeat(c.name, 200, func() { check(db.First(new(flaked), next()).Error) }))
		inserts = append(inserts, repeat(c.name, 100, func() { create[flaked](db, 1) }))
	}
	compare("First by key on MySQL", 61, reads...)
	compare("Create on MySQL", 61, inserts...)
}
