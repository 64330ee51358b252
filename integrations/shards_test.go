package integrations

import (
	"context"
	"database/sql"
	"os"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// A cluster has four shards, a home database that is none, and the tables that goose has made.
type cluster struct {
	*testing.T
	db     *sql.DB
	shards []*sql.DB
	ids    *snowflake.Generator
	goose  *goose.Provider
}

func newCluster(t *testing.T, server testdb.Server, options string, more ...shardsql.Option) *cluster {
	c := &cluster{T: t, ids: must.Get(snowflake.New(1))(t)}
	for range 4 {
		c.shards = append(c.shards, server.New(t).With(options).Open(t))
	}
	c.db = must.Get(shardsql.Open(t.Context(), server.New(t).With(options).Open(t), append(more, shardsql.WithShards(c.shards...), shardsql.WithTables(
		shardsql.Table{Name: "users", Key: "id", Unique: []string{"email"}}, shardsql.Table{Name: "posts", Key: "user_id", ID: "id"}))...))(t)
	t.Cleanup(func() { must.OK(t, c.db.Close()) })
	dialect := map[bool]goose.Dialect{true: goose.DialectMySQL, false: goose.DialectPostgres}[server.IsMySQL()]
	c.goose = must.Get(migrate(t.Context(), dialect, c.db))(t)
	return c
}

func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB) (*goose.Provider, error) {
	provider, err := goose.NewProvider(dialect, db, os.DirFS("migrations"))
	if err == nil {
		_, err = provider.Up(shardsql.AllShards(ctx))
	}
	return provider, err
}

func eachCluster(t *testing.T, test func(c *cluster, server testdb.Server)) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) { test(newCluster(t, server, ""), server) })
}

// idIn returns a new ID for one of the shards, or for that of a parent.
func (c *cluster) idIn(near sqltype.ID) sqltype.ID {
	return must.Get(c.ids.NextIn(shard.Slot(near)))(c)
}

// counts returns how many rows each shard has.
func (c *cluster) counts(table string) (counts []int) {
	for _, pool := range c.shards {
		counts = append(counts, testdb.Value[int](c, pool, "SELECT COUNT(*) FROM "+table))
	}
	return counts
}

// seed adds the users a to d, one in each shard, and returns their IDs.
func (c *cluster) seed() (ids []sqltype.ID) {
	for n, email := range []string{"a", "b", "c", "d"} {
		ids = append(ids, c.idIn(sqltype.ID(n)))
		testdb.Exec(c, c.db, "INSERT INTO users (id, email) VALUES ("+ids[n].String()+", '"+email+"')")
	}
	return ids
}

func TestGoose(t *testing.T) {
	eachCluster(t, func(c *cluster, _ testdb.Server) {
		must.Equal(c, must.Get(c.goose.GetDBVersion(c.Context()))(c), 2)
		must.Get(c.goose.DownTo(shardsql.AllShards(c.Context()), 0))(c)
		must.Fail(c, must.Err(c.shards[3].Exec("SELECT 1 FROM users")))
		must.Be(c, must.Err(c.goose.Up(c.Context())), shardsql.ErrNoShardKey, "AllShards")
		must.Get(c.goose.Up(shardsql.AllShards(c.Context())))(c)
		c.seed()
		must.Equal(c, c.counts("users"), []int{1, 1, 1, 1})
		must.Fail(c, must.Err(c.db.Exec("INSERT INTO users (id, email) VALUES ("+c.idIn(1).String()+", 'a')")), "uplicate")
	})
}
