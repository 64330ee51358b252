package gormflake

import (
	"context"
	"database/sql"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/pool"
)

// WithReplicas opens the replicas of a database by its name. Only a query with the Replica scope goes there.
//
// The name is "home" without shards, a shard's number under WithShards, and otherwise the one on record. Open is called at the first such
// query for a database, and again if it has failed. It may return no pool. Each pool must lead to one server, and stays yours to close.
func WithReplicas(open func(ctx context.Context, name string) ([]*sql.DB, error)) Option {
	return func(c *config) error { return c.routing.SetReplicas(open) }
}

// Replica is a scope that lets a query and its preloads read replicas that have every commit from more than maxLag ago:
//
//	db.Scopes(gormflake.Replica(time.Second)).First(&user, id)
//
// The primary answers if no replica is known to be that fresh, in a transaction, and for a statement that writes or locks. It always
// does without WithReplicas, or if maxLag is under 100 ms.
//
// It also answers FirstOrCreate and FirstOrInit, a query that sets a variable or reads no table, one whose view or routine may write,
// and with shards one by several unique values. A preload reads only the replica that its parents came from, or else the primary.
// The first such query waits up to 250 ms for a replica. WithConnectionBudget and Ping leave replicas out.
func Replica(maxLag time.Duration) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return pool.AskForReplica(db, maxLag) }
}
