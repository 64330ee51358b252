package session_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

// The write finds a newer record, which it cannot take up until a change has ended that needs the write's connection.
func TestAQueuedWriteAndAChangeDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), testdb.Postgres.New(t).Open(t)
	shards := must.Get(shard.NewCluster(must.Get(shard.Modulo(1))(t), pool))(t)
	c := must.Get(cluster.Open(ctx, cluster.Config{Cluster: shards, Home: pool, Layout: snowflake.Default()}))(t)
	home := c.Snapshot().Home
	testdb.Exec(t, pool, "CREATE TABLE t (n INT)")
	must.OK(t, home.On(nil).WriteEntry(ctx, placement.VersionEntry, "7"))
	pool.SetMaxOpenConns(1)
	held := must.Get(pool.Conn(ctx))(t)

	conn := must.Get((&session.Session{Cluster: c}).Conn(ctx, home, txn.Writes))(t)
	written := make(chan error, 1)
	go func() { written <- must.Err(conn.ExecContext(ctx, "INSERT INTO t VALUES (1)")) }()
	must.Eventually(t, "a long wait for the pool", func() bool { return pool.Stats().WaitCount > 0 && c.IsLookDue() })
	must.OK(t, c.Change(ctx, func(*cluster.Snapshot, *placement.Tables) error {
		must.OK(t, held.Close())
		return pool.PingContext(ctx)
	}))
	must.OK(t, <-written)
}
