package main

import (
	"database/sql"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
)

// benchMerges compares queries that visit four shards with the same on one database, which has all the rows.
func benchMerges() {
	pools := make([]*sql.DB, 5)
	for i := range pools {
		_, dsn, drop := scratch()
		defer drop()
		pools[i] = get(sql.Open("mysql", dsn+"?parseTime=true"))
		defer pools[i].Close()
	}
	one := open(mysql.New(mysql.Config{Conn: pools[4]}), gormflake.New())
	four := open(mysql.New(mysql.Config{Conn: pools[0]}), gormflake.New(gormflake.WithShards(pools[:4]...), gormflake.WithAllShards()))
	fill := func(db *gorm.DB, from, to int) {
		for rows := make([]article, 2000); from < to; from += len(rows) {
			for i := range rows {
				n := (from + i) * 7919 % 1_000_003
				rows[i] = article{Title: fmt.Sprint("Title ", n), CreatedAt: time.Unix(1_700_000_000+int64(n), 0)}
			}
			check(db.Create(&rows).Error)
		}
	}
	for _, db := range []*gorm.DB{one, four} {
		defer func() { check(gormflake.Close(db)) }()
		check(db.AutoMigrate(&article{}))
		fill(db, 0, 100_000)
	}
	for _, pool := range pools {
		run(pool, "ANALYZE TABLE articles")
	}
	for _, order := range []string{"id DESC", "created_at DESC", "title"} {
		page := func(db *gorm.DB) func() { return func() { check(db.Order(order).Limit(20).Find(&[]article{}).Error) } }
		compare("A page of 20 by "+order+" on MySQL", 31, repeat("one database", 100, page(one)), repeat("4 shards", 100, page(four)))
	}
	fill(four, 100_000, 1_000_000)
	for _, order := range []string{"", "created_at"} {
		fmt.Printf("Rows over 1,000,000 rows on 4 shards, ordered by %q: %.1f MB at most\n", order, float64(peakWhileReading(four.Model(&article{}).Order(order)))/1e6)
	}
}

type article struct {
	ID        sqltype.ID `gormflake:"shard"`
	Title     string     `gorm:"size:100;index"`
	CreatedAt time.Time  `gorm:"index"`
}

// peakWhileReading returns the most memory that the process has from the system while it goes through a query's rows.
func peakWhileReading(query *gorm.DB) (peak uint64) {
	debug.FreeOSMemory()
	rows := get(query.Rows())
	defer rows.Close()
	for n := 0; rows.Next(); n++ {
		check(query.ScanRows(rows, new(article)))
		if n%10_000 == 0 {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.Sys-stats.HeapReleased)
		}
	}
	check(rows.Err())
	return peak
}
