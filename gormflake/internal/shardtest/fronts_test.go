package shardtest

import (
	"database/sql"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// pools returns the tapped pools of the shards.
func (c *cluster) pools() (pools []*sql.DB) {
	for _, tap := range c.taps {
		pools = append(pools, tap.pool)
	}
	return pools
}

// throughSQL returns the cluster as stock GORM sees it on a pool from shardsql, so that one test serves both fronts.
func (c *cluster) throughSQL(config gorm.Config, opts ...shardsql.Option) *cluster {
	other := *c
	other.db = c.gormOn(c.openSQL(c.home.Open(c), append(opts, shardsql.WithShards(c.pools()...))...), config)
	return &other
}

func (c *cluster) gormOn(pool *sql.DB, config gorm.Config) *gorm.DB {
	config.Logger = logger.Discard
	return must.Get(gorm.Open(gormtest.Dialector(c.home.Server, pool), &config))(c)
}

// allShards is the scope for either front.
func allShards(db *gorm.DB) *gorm.DB {
	if len(db.Plugins) > 0 {
		return gormflake.AllShards(db)
	}
	db = db.Clauses()
	db.Statement.Context = shardsql.AllShards(db.Statement.Context)
	return db
}

// onBothFronts runs a test on a new cluster of each server, through the plugin and through shardsql.
func onBothFronts(t *testing.T, servers []testdb.Server, s setup, test func(c *cluster)) {
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		t.Run("gorm", func(t *testing.T) { test(newCluster(t, server, s)) })
		t.Run("shardsql", func(t *testing.T) { test(newCluster(t, server, s).throughSQL(s.config)) })
	})
}
