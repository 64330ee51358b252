package redisconfig_test

import (
	"crypto/rand"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/keygen/rediscounter"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
)

func connect(t *testing.T, options redis.Options) *redis.Client {
	client := redis.NewClient(&options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// start returns the errors of a lease and of a counter on a server.
func start(t *testing.T, client redis.UniversalClient) []error {
	g, err := snowflake.Lease(t.Context(), must.Get(redisstore.New(client))(t))
	if err == nil {
		must.OK(t, g.Close())
	}
	return []error{err, must.Err(rediscounter.New(t.Context(), rand.Text(), 1, rediscounter.Server{Client: client, Offset: 1}))}
}

func refused(t *testing.T, client redis.UniversalClient, cause string) {
	t.Helper()
	for _, err := range start(t, client) {
		must.Fail(t, err, cause, "RiskOfRepeatedIDs")
	}
}

func TestServerThatForgetsIsRefused(t *testing.T) {
	server := testdb.StartPrivate(t, "redis")
	defer server.Kill() // Redis ignores SIGTERM just after appendonly has been turned on
	ctx, address := t.Context(), server.Address
	admin := connect(t, redis.Options{Addr: address})
	user := func(name string, denied string) *redis.Client {
		must.OK(t, admin.Do(ctx, "ACL", "SETUSER", name, "on", ">secret", "~*", "+@all", denied).Err())
		return connect(t, redis.Options{Addr: address, Username: name, Password: "secret"})
	}
	hosted := user("hosted", "-config") // as at most cloud providers

	for _, c := range []struct{ name, bad, good string }{
		{"maxmemory-policy", "allkeys-lru", "volatile-lru"},
		{"maxmemory-policy", "allkeys-random", "noeviction"},
		{"appendonly", "no", "yes"},
	} {
		must.OK(t, admin.ConfigSet(ctx, c.name, c.bad).Err())
		refused(t, admin, c.name+" "+c.bad)
		refused(t, hosted, c.name+" "+c.bad)
		must.OK(t, admin.ConfigSet(ctx, c.name, c.good).Err())
		must.Equal(t, start(t, hosted), []error{nil, nil})
	}

	refused(t, user("blind", "-@dangerous"), "allow the command INFO")
	must.Equal(t, start(t, user("blind", "+info")), []error{nil, nil})
}

func TestServerThatStartsToForget(t *testing.T) {
	ctx, client := t.Context(), connect(t, redis.Options{Addr: testdb.StartPrivate(t, "redis").Address})
	store := must.Get(redisstore.New(client))(t)
	g := must.Get(snowflake.Lease(ctx, store))(t)
	counter := must.Get(rediscounter.New(ctx, "orders", 1, rediscounter.Server{Client: client, Offset: 1}))(t)
	must.OK(t, client.ConfigSet(ctx, "appendonly", "no").Err())

	must.Fail(t, must.Err(snowflake.Lease(ctx, store)), "appendonly no")
	must.Equal(t, len(must.Get(snowflake.Holders(ctx, store))(t)), 1)
	must.OK(t, g.Close())
	for range 1000 { // the block that it has
		must.Get(counter.Next(ctx))(t)
	}
	must.Fail(t, must.Err(counter.Next(ctx)), "appendonly no")
}

// The tests' cluster has appendonly no.
func TestClusterThatForgetsIsRefused(t *testing.T) {
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{testdb.Address(t, "redis_cluster")}})
	defer cluster.Close()
	refused(t, cluster, "appendonly no")

	sound := connect(t, redis.Options{Addr: testdb.Address(t, "redis")})
	_, err := rediscounter.New(t.Context(), rand.Text(), 3, rediscounter.Server{Client: sound, Offset: 1}, rediscounter.Server{Client: cluster, Offset: 2})
	must.Fail(t, err, "server 1", "appendonly no")
}
