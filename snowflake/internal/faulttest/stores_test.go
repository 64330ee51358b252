package faulttest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"io"
	"log"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/snowflake/storetest"
	"github.com/gormflake/gormflake/snowflake/zkstore"
)

var quiet = snowflake.WithLogger(slog.New(slog.DiscardHandler))

// connect opens the store of this name on a server, and returns how to close it.
func connect(server, address, name string) (snowflake.Store, func(), error) {
	switch server {
	case "redis", "redis_cluster":
		var client redis.UniversalClient
		opts := []redisstore.Option{redisstore.WithKey(name)}
		if server == "redis" {
			client = redis.NewClient(&redis.Options{Addr: address})
		} else {
			client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{address}})
			opts = append(opts, redisstore.WithRiskOfRepeatedIDs()) // it has appendonly no
		}
		s, err := redisstore.New(client, opts...)
		return s, func() { _ = client.Close() }, err
	case "zookeeper":
		conn, _, err := zk.Connect([]string{address}, 5*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
		if err != nil {
			return nil, nil, err
		}
		s, err := zkstore.New(conn, zkstore.WithPath("/test/"+name))
		return s, conn.Close, err
	}
	db, err := sql.Open(testdb.Server(server).Driver(), address)
	if err != nil {
		return nil, nil, err
	}
	s, err := sqlstore.New(db)
	return s, func() { _ = db.Close() }, err
}

func newStore(t *testing.T, server string) snowflake.Store {
	var address string
	switch server {
	case "memory":
		return new(memstore.Store)
	case "redis", "redis_cluster", "zookeeper":
		address = testdb.Address(t, server)
	default:
		address = testdb.Server(server).New(t).DSN
	}
	s, closeStore, err := connect(server, address, rand.Text())
	must.OK(t, err)
	t.Cleanup(closeStore)
	return s
}

func TestConformance(t *testing.T) {
	for _, server := range []string{"memory", "sqlite", "mysql", "mariadb", "postgres", "redis", "redis_cluster", "zookeeper"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, func(t *testing.T) snowflake.Store { return newStore(t, server) })
		})
	}
}

func TestHolderNoticesAStoreThatForgot(t *testing.T) {
	for server, forget := range map[string]func(*testing.T, string){
		"redis": func(t *testing.T, address string) {
			client := redis.NewClient(&redis.Options{Addr: address})
			defer client.Close()
			must.OK(t, client.Del(t.Context(), "forgetful").Err())
		},
		"mysql": func(t *testing.T, address string) {
			testdb.Exec(t, testdb.Database{Server: testdb.MySQL, DSN: address}.Open(t), "DROP TABLE gormflake_nodes")
		},
	} {
		t.Run(server, func(t *testing.T) {
			address := testdb.Address(t, server)
			if server == "mysql" {
				address = testdb.MySQL.New(t).DSN
			}
			s, closeStore, err := connect(server, address, "forgetful")
			must.OK(t, err)
			defer closeStore()
			g := must.Get(snowflake.Lease(t.Context(), s, quiet, snowflake.WithLeasePeriod(time.Second)))(t)
			defer g.Close()
			before := g.Stats()
			forget(t, address)
			must.Eventually(t, "a new lease", func() bool { return g.Stats().NodesLost == 1 })
			must.Get(g.Next())(t)
			must.Equal(t, must.Get(snowflake.Holders(t.Context(), s))(t)[0].Node, before.Node)
			must.Equal(t, g.Stats().Store, before.Store)
		})
	}
}

func TestWarningsAtStart(t *testing.T) {
	warns := func(t *testing.T, s snowflake.Store, want string) {
		var text strings.Builder
		must.OK(t, must.Get(snowflake.Lease(t.Context(), s, snowflake.WithLogger(slog.New(slog.NewTextHandler(&text, nil)))))(t).Close())
		must.Contain(t, text.String(), "WARN", want)
	}
	for _, server := range []string{"redis", "redis_cluster"} {
		t.Run(server, func(t *testing.T) { warns(t, newStore(t, server), "appendfsync") })
	}
	for server, c := range map[testdb.Server]struct{ flag, want string }{
		testdb.MySQL:    {"--innodb-flush-log-at-trx-commit=2", "innodb_flush_log_at_trx_commit"},
		testdb.Postgres: {"--fsync=off", "fsync"},
	} {
		t.Run(string(server), func(t *testing.T) {
			testdb.Soak(t)
			pool := server.NewAt(t, server.StartInZone(t, "UTC", c.flag).Address).Open(t)
			warns(t, must.Get(sqlstore.New(pool))(t), c.want)
		})
	}
}

func TestFreshNodesAreNeverReused(t *testing.T) {
	s, nodes := must.Get(sqlstore.New(testdb.MariaDB.New(t).Open(t), sqlstore.WithFreshNodes()))(t), map[int64]bool{}
	for range 8 {
		g := must.Get(snowflake.Lease(t.Context(), s, quiet, snowflake.WithNodeRange(0, 7)))(t)
		nodes[g.Node()] = true
		must.OK(t, g.Close())
	}
	must.Equal(t, len(nodes), 8)
	must.Be(t, must.Err(snowflake.Lease(context.Background(), s, quiet, snowflake.WithNodeRange(0, 7))), snowflake.ErrNoFreeNode, "never reuses")
}

func TestThousandGeneratorsStartAtOnce(t *testing.T) {
	pool := testdb.MySQL.New(t).Open(t)
	pool.SetMaxOpenConns(64)
	pool.SetMaxIdleConns(64)
	s, generators, start := must.Get(sqlstore.New(pool))(t), make([]*snowflake.Generator, 1024), time.Now()
	var group errgroup.Group
	for i := range generators {
		group.Go(func() (err error) {
			generators[i], err = snowflake.Lease(t.Context(), s, quiet)
			return err
		})
	}
	must.OK(t, group.Wait())
	t.Log("1,024 leases took", time.Since(start))
	must.Eventually(t, "1,024 distinct nodes", func() bool {
		nodes := map[int64]bool{}
		for _, g := range generators {
			nodes[g.Node()] = true
		}
		return len(nodes) == 1024
	})
	for _, g := range generators {
		must.OK(t, g.Close())
	}
}

// The client would wait for ever, so only the context can end the call.
func TestSilentRedisEndsWithTheContext(t *testing.T) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	client := redis.NewClient(&redis.Options{Addr: listener.Addr().String(), ReadTimeout: -1})
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	must.Be(t, must.Err(must.Get(redisstore.New(client))(t).Now(ctx)), context.DeadlineExceeded)
}
