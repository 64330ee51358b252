package main

import (
	"database/sql"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
)

// withArticles makes one database and four shards, which each way have so many articles.
func withArticles(rows int, use func(one, four *gorm.DB, shards []*sql.DB)) {
	pools := make([]*sql.DB, 5)
	for i := range pools {
		_, dsn, drop := scratch()
		defer drop()
		pools[i] = get(sql.Open("mysql", dsn+"?parseTime=true"))
		defer pools[i].Close()
	}
	one := open(mysql.New(mysql.Config{Conn: pools[4]}), gormflake.New())
	four := open(mysql.New(mysql.Config{Conn: pools[0]}), gormflake.New(gormflake.WithShards(pools[:4]...), gormflake.WithAllShards()))
	for _, db := range []*gorm.DB{one, four} {
		defer func() { check(gormflake.Close(db)) }()
		check(db.AutoMigrate(&article{}))
		addArticles(db, 0, rows)
	}
	for _, pool := range pools {
		run(pool, "ANALYZE TABLE articles")
	}
	use(one, four, pools[:4])
}

func addArticles(db *gorm.DB, from, to int) {
	for rows := make([]article, 2000); from < to; from += len(rows) {
		for i := range rows {
			n := (from + i) * 7919 % 1_000_003
			rows[i] = article{Title: fmt.Sprint("Title ", n), CreatedAt: time.Unix(1_700_000_000+int64(n), 0)}
		}
		check(db.Create(&rows).Error)
	}
}

// benchMerges compares a page of four shards with its floor, which is the same four queries sent at once and not merged. It also times
// the page on one database that has all the rows.
func benchMerges() {
	withArticles(100_000, func(one, four *gorm.DB, shards []*sql.DB) {
		var handles []*gorm.DB
		for _, pool := range shards {
			handles = append(handles, open(mysql.New(mysql.Config{Conn: pool})))
		}
		for _, order := range []string{"id DESC", "created_at DESC", "title"} {
			page := func(db *gorm.DB) { check(db.Order(order).Limit(20).Find(&[]article{}).Error) }
			compare("A page of 20 by "+order+" on MySQL", 61,
				repeat("4 at once, with database/sql", 30, func() { atOnce(shards, func(pool *sql.DB) { plainPage(pool, order) }) }),
				repeat("4 shards", 30, func() { page(four) }),
				repeat("4 at once, with stock GORM", 30, func() { atOnce(handles, page) }),
				repeat("one database", 30, func() { page(one) }))
		}
	})
}

func atOnce[T any](databases []T, query func(T)) {
	var queries sync.WaitGroup
	for _, db := range databases {
		queries.Go(func() { query(db) })
	}
	queries.Wait()
}

// plainPage sends the text and the argument that GORM does.
func plainPage(pool *sql.DB, order string) {
	rows := get(pool.Query("SELECT * FROM `articles` ORDER BY "+order+" LIMIT ?", 20))
	defer rows.Close()
	for page := make([]article, 0, 20); rows.Next(); {
		page = append(page, article{})
		a := &page[len(page)-1]
		check(rows.Scan(&a.ID, &a.Title, &a.CreatedAt))
	}
	check(rows.Err())
}

// benchStreams reads many rows of four shards, and watches the memory.
func benchStreams() {
	withArticles(0, func(_, four *gorm.DB, _ []*sql.DB) {
		addArticles(four, 0, 1_000_000)
		for _, order := range []string{"", "created_at", "title"} {
			fmt.Printf("Rows over 1,000,000 rows on 4 shards, ordered by %q: %.1f MB at most\n", order, float64(peakWhileReading(four.Model(&article{}).Order(order)))/1e6)
		}
	})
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
