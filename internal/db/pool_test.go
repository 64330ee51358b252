package db_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestSpareGetsPastThoseWhoWaitAndLeavesTheLimit(t *testing.T) {
	pool := testdb.SQLite.New(t).Open(t)
	pool.SetMaxOpenConns(1)
	held := must.Get(pool.Conn(t.Context()))(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var waiting, spares sync.WaitGroup
	for range 3 {
		waiting.Go(func() { _ = pool.PingContext(ctx) })
	}
	must.Eventually(t, "the others to wait", func() bool { return pool.Stats().WaitCount == 3 })
	for range 3 {
		spares.Go(func() {
			conn, err := db.Spare(ctx, pool)
			if err != nil || conn.Close() != nil {
				t.Errorf("no spare connection: %v", err)
			}
		})
	}
	spares.Wait()
	must.Equal(t, pool.Stats().MaxOpenConnections, 1)
	must.OK(t, held.Close())
	waiting.Wait()
	must.Eventually(t, "the pool to be within its limit", func() bool { return pool.Stats().OpenConnections <= 1 && pool.Stats().InUse == 0 })
}
