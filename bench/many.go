package main

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqltype"
)

type child struct {
	ID       sqltype.ID
	FlakedID sqltype.ID `gormflake:"shard" gorm:"index"`
	Flaked   *flaked
}

// A distantConn waits a millisecond before each request, and is counted for as long as it is open.
type distantConn struct{ net.Conn }

var openConns, peakConns atomic.Int64

func (c distantConn) Write(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return c.Conn.Write(p)
}

func (c distantConn) Close() error {
	openConns.Add(-1)
	return c.Conn.Close()
}

func dialDistant(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	peakConns.Store(max(peakConns.Load(), openConns.Add(1)))
	return distantConn{conn}, nil
}

// openDistant returns the plugin on new pools to some databases, of which the first is the home, and how to close them.
func openDistant(dsns []string, options ...gormflake.Option) (*gorm.DB, func()) {
	var pools []*sql.DB
	for _, dsn := range dsns {
		pools = append(pools, get(sql.Open("mysql", strings.Replace(dsn, "@tcp(", "@distant(", 1))))
	}
	if len(pools) > 1 {
		options = append(options, gormflake.WithShards(pools...))
	}
	db := open(mysql.New(mysql.Config{Conn: pools[0]}), gormflake.New(options...))
	return db, func() {
		check(gormflake.Close(db))
		for _, pool := range pools {
			check(pool.Close())
		}
	}
}

// benchMany has 128 databases on one server, each a round trip of a millisecond away.
func benchMany() {
	driver.RegisterDialContext("distant", dialDistant)
	var dsns []string
	for range 1 + 128 {
		_, dsn, drop := scratch()
		defer drop()
		dsns = append(dsns, dsn)
	}
	one, closeOne := openDistant(dsns[:1])
	all, closeAll := openDistant(dsns[1:])
	migrating := func(db *gorm.DB) func() { return func() { check(db.AutoMigrate(&flaked{}, &child{})) } }
	migrating(one)()
	migrating(all)()
	compare("AutoMigrate of two models with nothing to change", 11, repeat("one database", 1, migrating(one)), repeat("128 databases", 1, migrating(all)))
	closeOne()
	closeAll()

	fmt.Println("\nFour concurrent batches of 2,000 rows on 128 databases")
	for name, options := range map[string][]gormflake.Option{"no budget": nil, "a budget of 140": {gormflake.WithConnectionBudget(140)}} {
		peakConns.Store(0)
		db, end := openDistant(dsns[1:], options...)
		took := per(1, func() {
			var writers sync.WaitGroup
			for range 4 {
				writers.Go(func() { create[flaked](db, 2000) })
			}
			writers.Wait()
		})
		end()
		fmt.Printf("  %-34s %5d connections at most, %v\n", name, peakConns.Load(), time.Duration(took).Round(time.Millisecond))
	}
}
