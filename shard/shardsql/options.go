package shardsql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

// An Option configures Open.
type Option func(*config) error

type config struct {
	routing router.Options
	tables  []Table
}

// WithShards puts each row of a sharded table in dbs[key % len(dbs)]. Their number must be a power of two up to 128.
func WithShards(dbs ...*sql.DB) Option {
	return func(c *config) error { return c.routing.SetShards(dbs) }
}

// WithCluster is WithShards for any slot table.
func WithCluster(cluster *shard.Cluster) Option {
	return func(c *config) error { return c.routing.SetCluster(cluster) }
}

// WithDatabases takes the shards from the placement record, and follows them through moves with no restart. With no record
// yet, the home database is the only shard, and is called "home".
//
// Open returns the pool of another database by its name. It is called when the name is first needed, and again if that
// has failed or the database stays unreachable. The pools stay yours to close.
func WithDatabases(open func(ctx context.Context, name string) (*sql.DB, error)) Option {
	return func(c *config) error { return c.routing.SetDatabases(open) }
}

// WithReplicas opens the replicas of a database by its name. Only a query under the context from Replica goes there. With this option
// Open needs no shards.
//
// The name is "home" without shards, a shard's number under WithShards, and otherwise the one on record. Open is called at the first such
// query for a database, and again if it has failed. It may return no pool. Each pool must lead to one server, and stays yours to close.
func WithReplicas(open func(ctx context.Context, name string) ([]*sql.DB, error)) Option {
	return func(c *config) error { return c.routing.SetReplicas(open) }
}

// WithLayout names the layout of the IDs, which the placement record must then have. Without it Open takes the record's
// word, and gives a new cluster snowflake.Default().
func WithLayout(l snowflake.Layout) Option {
	return func(c *config) error {
		if err := l.Validate(); err != nil {
			return err
		}
		if !l.Shardable() {
			return fmt.Errorf("shardsql: sharding needs a sequence of at least 7 bits in the lowest bits, and the layout is %v", l)
		}
		c.routing.Layout, c.routing.AnyLayout = l, false
		return nil
	}
}

// WithPartialCommits never uses two-phase commit. A transaction that spans databases then commits in one after another, and a
// crash can leave half of it. Without this or WithSingleDatabaseTransactions, several databases are refused where the server
// cannot commit atomically: on SQLite, on MariaDB with a binary log, and on PostgreSQL without prepared transactions.
func WithPartialCommits() Option {
	return func(c *config) error {
		c.routing.PartialCommits = true
		return nil
	}
}

// WithSingleDatabaseTransactions makes a transaction refuse a second database with ErrSecondDatabase, so that every
// commit is atomic on any server. That includes a single write to several databases.
func WithSingleDatabaseTransactions() Option {
	return func(c *config) error {
		c.routing.SingleDatabase = true
		return nil
	}
}

// WithMergeLimit sets how many rows of all databases together a query may hold, to group them or to sort them by text. The
// default is 500,000. A query that needs more is refused with ErrCannotMerge. Each database contributes the offset plus the limit
// for a page, a row for each of its groups, and under COUNT(DISTINCT x) a row for each value of x in each group.
func WithMergeLimit(rows int) Option {
	return func(c *config) error { return c.routing.SetMergeLimit(rows) }
}

// WithRehearsal is for an application that is still on one database, and has WithDatabases. A statement that
// several databases would refuse then runs all the same, and is logged once through slog, with its caller and the reason.
// It does nothing once there are several shards.
//
// A process logs at most 10,000, and notes the first 500 in the home database, where they stop a move while that build runs. Still
// refused are declarations that cannot work, DDL that AllShards would not allow either, and BEGIN or COMMIT as text in a transaction.
func WithRehearsal() Option {
	return func(c *config) error {
		c.routing.Rehearsal = true
		return nil
	}
}

// WithConnectionBudget limits the connections that the pools of all databases have together, by giving each an equal part with
// SetMaxOpenConns. It does so again after a move. It is for many databases on one server, and has to exceed their number.
//
// The home database gets one more, and the remainder. A statement whose pool is full waits, so with one connection to a database,
// code that uses the pool inside its own transaction waits for itself until its context ends.
func WithConnectionBudget(connections int) Option {
	return func(c *config) error { return c.routing.SetBudget(connections) }
}

// WithTracer tells a tracer of every statement: which databases it went to, how long each took, and whether it was merged, refused
// or sent again. It can be given several times.
func WithTracer(t shard.Tracer) Option {
	return func(c *config) error { return c.routing.AddTracer(t) }
}

// A Table declares a sharded table, or a broadcast one.
type Table struct {
	// Name has no quotes, and may be schema.table.
	Name string
	// Key is the column whose slot places a row: the table's own ID, or that of its parent.
	Key string
	// ID is a child's own ID, if it has one, by which its rows can then be found too. Each must be generated in the slot
	// of its Key, by Generator.NextIn.
	ID string
	// UniquePerShard names the columns whose unique indexes hold within each database only, or such indexes themselves. Any other
	// holds across databases. A sole BIGINT primary key is taken for a generated ID, which needs no check.
	UniquePerShard []string
	// Unique names columns that have to be in a unique index that holds across databases. It takes back an earlier UniquePerShard,
	// and has a BIGINT primary key checked.
	Unique []string
	// Broadcast keeps a small table in the home database, and a copy of it in every shard. It then needs only its Name.
	Broadcast bool
}

// WithTables declares tables. It is not needed for those that are already on record. A table that exists is
// scanned once, for rows that are not in their place. One that does not yet can be created under AllShards.
func WithTables(tables ...Table) Option {
	return func(c *config) error {
		for _, t := range tables {
			if t.Name == "" || (t.Key == "") != t.Broadcast || t.Broadcast && t.ID != "" {
				return fmt.Errorf("shardsql: the table %+v needs a Name, and either a Key or Broadcast", t)
			}
			if at := slices.IndexFunc(t.Unique, func(column string) bool { return schema.HasName(t.UniquePerShard, column) }); at >= 0 {
				return fmt.Errorf("shardsql: %s.%s is in both Unique and UniquePerShard", t.Name, t.Unique[at])
			}
			for _, earlier := range c.tables {
				if strings.EqualFold(earlier.Name, t.Name) {
					return fmt.Errorf("shardsql: the table %s is declared twice", t.Name)
				}
			}
			if strings.EqualFold(t.ID, t.Key) {
				t.ID = ""
			}
			c.tables = append(c.tables, t)
		}
		return nil
	}
}

func declare(ctx context.Context, engine *router.Router, t Table) error {
	want := placement.Table{Name: t.Name, Key: placement.Column{Name: t.Key}, ID: placement.Column{Name: t.ID}, Untyped: true}
	want.Rules = placement.UniqueRules{Required: t.Unique, PerShard: t.UniquePerShard}
	if t.Broadcast {
		want = placement.Table{Name: t.Name, Broadcast: true}
	}
	recorded, err := router.Declare(ctx, &session.Session{Cluster: engine.Cluster}, want)
	switch {
	case errors.Is(err, cluster.ErrNoTable):
		return nil
	case err == nil && t.ID != "" && !recorded.ID.Is(t.ID):
		return fmt.Errorf("%w: the record does not say that %s.%s is generated in the slot of %s", ErrPlacementMismatch, t.Name, t.ID, t.Key)
	}
	return err
}
