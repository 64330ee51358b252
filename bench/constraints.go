package main

import (
	"fmt"
	"math/rand/v2"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
)

type (
	// local has a unique index that holds within each database only.
	local struct {
		ID    sqltype.ID `gormflake:"shard"`
		Email string     `gorm:"size:50;uniqueIndex" gormflake:"unique=shard"`
	}
	global struct {
		ID    sqltype.ID `gormflake:"shard"`
		Email string     `gorm:"size:50;uniqueIndex"`
	}
	homely struct {
		ID    sqltype.ID
		Price int
	}
	copied struct {
		ID    sqltype.ID `gormflake:"broadcast"`
		Price int
	}
)

func newEmail() string { return fmt.Sprint(rand.Int(), "@example.com") }

// benchConstraints has a home database that is no shard, which is the dearer case.
func benchConstraints() {
	for _, shards := range []int{4, 32} {
		pools, drop := scratches(shards + 1)
		db := open(mysql.New(mysql.Config{Conn: pools[shards]}), gormflake.New(gormflake.WithShards(pools[:shards]...)))
		check(db.AutoMigrate(&local{}, &global{}, &homely{}, &copied{}))
		benchUnique(db, shards)
		benchBroadcast(db, shards)
		check(gormflake.Close(db))
		drop()
	}
}

func benchUnique(db *gorm.DB, shards int) {
	rows := make([]global, 10_000)
	for i := range rows {
		rows[i].Email = newEmail()
	}
	check(db.CreateInBatches(&rows, 1000).Error)
	some := func() *global { return &rows[rand.IntN(len(rows))] }
	compare(fmt.Sprint("A look-up on ", shards, " shards"), 41,
		repeat("by key", 200, func() { check(db.Take(new(global), "id = ?", some().ID).Error) }),
		repeat("by a unique field", 200, func() { check(db.Take(new(global), "email = ?", some().Email).Error) }))
	compare(fmt.Sprint("Create on ", shards, " shards"), 41,
		repeat("unique=shard", 100, func() { check(db.Create(&local{Email: newEmail()}).Error) }),
		repeat("one unique field", 100, func() { check(db.Create(&global{Email: newEmail()}).Error) }))
	plain := local{Email: newEmail()}
	check(db.Create(&plain).Error)
	compare(fmt.Sprint("Save of an unchanged value on ", shards, " shards"), 11,
		repeat("unique=shard", 100, func() { check(db.Select("*").Updates(&plain).Error) }),
		repeat("one unique field", 100, func() { check(db.Select("*").Updates(some()).Error) }))
}

func benchBroadcast(db *gorm.DB, shards int) {
	atHome, everywhere := make([]homely, 200), make([]copied, 200)
	check(db.Create(&atHome).Error)
	check(db.Create(&everywhere).Error)
	compare(fmt.Sprint("An update by key on ", shards, " shards"), 11,
		repeat("a home table", 20, func() { check(db.Model(&atHome[0]).Update("price", rand.Int32()).Error) }),
		repeat("a broadcast table", 20, func() { check(db.Model(&everywhere[0]).Update("price", rand.Int32()).Error) }))
}
