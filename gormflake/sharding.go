package gormflake

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// These errors come wrapped with the table and the way out; test for them with errors.Is. A statement
// that is refused has changed nothing.
var (
	// ErrNoShardKey is returned for a statement on a sharded table whose databases do not follow from it.
	ErrNoShardKey = plan.ErrNoShardKey
	// ErrCannotMerge is returned for a statement on several databases whose answers do not make one.
	ErrCannotMerge = plan.ErrCannotMerge
	// ErrWrongShard is returned for a write that would put, or leave, a row where its key does not lead.
	ErrWrongShard = plan.ErrWrongShard
	// ErrCannotEnforce is returned for a statement after which a unique index might not hold across databases, or a broadcast
	// table's copies might differ. It also refuses a foreign key or a counter that would not hold across them.
	ErrCannotEnforce = plan.ErrCannotEnforce
	// ErrSecondDatabase is returned under WithSingleDatabaseTransactions, and where a transaction has a setting
	// that cannot be repeated in another database.
	ErrSecondDatabase = txn.ErrSecondDatabase
	// ErrConflict is returned when a wait across databases was ended, as in a deadlock that no single one can see. The
	// transaction is rolled back everywhere: run it again.
	ErrConflict = txn.ErrConflict
	// ErrOutcomeUnknown is returned for a commit whose answer was lost. All of the transaction is stored, or none of it.
	ErrOutcomeUnknown = txn.ErrOutcomeUnknown
	// ErrPlacementMismatch is returned when the databases, their order, the layout, the lease store or the
	// stored rows are not what the placement record says.
	ErrPlacementMismatch = cluster.ErrMismatch
	// ErrMoving is returned for a statement that has waited in vain for a move's cut-over, or whose new database this process
	// cannot open. Try it again.
	ErrMoving = cluster.ErrMoving
	// ErrMoved is returned for work that a move has overtaken and that cannot be sent again by itself, and without
	// WithDatabases for every statement on the moved rows.
	ErrMoved = cluster.ErrMoved
)

// A PartialCommitError says in which databases a transaction was committed, when it failed in another. That takes
// WithPartialCommits, or DDL in a transaction on MySQL. Its fields are Committed and RolledBack ([]int), Failed (int) and Err. Test for it with errors.As.
type PartialCommitError = txn.PartialCommitError

// WithShards puts each row of a model that has a shard tag in dbs[key % len(dbs)]. Their number must be a
// power of two up to 128. The home database, the one that gorm.Open got, may be one of them.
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

// WithPartialCommits never uses two-phase commit. A transaction that spans databases then commits in one after another, and a
// crash can leave half of it. Without this or WithSingleDatabaseTransactions, several databases are refused where the server
// cannot commit atomically: on SQLite, on MariaDB with a binary log, and on PostgreSQL without prepared transactions.
func WithPartialCommits() Option {
	return func(c *config) error {
		c.routing.PartialCommits = true
		return nil
	}
}

// WithSingleDatabaseTransactions makes a transaction refuse a second database with ErrSecondDatabase, so
// that every commit is atomic on any server. That includes the transaction that GORM opens around a batch.
func WithSingleDatabaseTransactions() Option {
	return func(c *config) error {
		c.routing.SingleDatabase = true
		return nil
	}
}

// WithAllShards gives every statement the AllShards scope. One without a shard key then asks every database,
// instead of being refused.
func WithAllShards() Option {
	return func(c *config) error {
		c.allShards = true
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
// So is one that would ask every database because it has an old ID. It does nothing once there are several shards.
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
// or sent again. It can be given several times. Without shards it is told only of the queries that have the Replica scope.
func WithTracer(t shard.Tracer) Option {
	return func(c *config) error { return c.routing.AddTracer(t) }
}

func (c *config) sharded() bool { return c.routing.Cluster != nil || c.routing.Open != nil }

// checkSharding refuses what cannot be sharded, before any SQL is sent.
func (c *config) checkSharding(in *installation) error {
	switch layout := in.source.Layout(); {
	case !c.sharded() && c.routing.Rehearsal:
		return errors.New("gormflake: WithRehearsal needs WithDatabases, or WithShards with the home database's pool as the only shard")
	case !c.sharded():
		return nil
	case c.routing.Cluster != nil && c.routing.Open != nil:
		return errors.New("gormflake: WithDatabases and a list of shards each say where the rows are: use one")
	case !layout.Shardable():
		return fmt.Errorf("gormflake: sharding needs a sequence of at least 7 bits in the lowest bits, to keep children with their parents, and the layout is %v", layout)
	case c.handover:
		return errors.New("gormflake: a database that assigns IDs cannot be sharded by them: finish the migration, and drop WithHandover, first")
	case c.keepDialector:
		return errors.New("gormflake: WithoutAutoMigrate would let AutoMigrate create sharded tables in the home database")
	}
	return nil
}

// AllShards is a scope that lets a statement with no shard key visit every database:
//
//	db.Scopes(gormflake.AllShards).Where("name = ?", name).Find(&users)
//
// DDL on a sharded table then runs in every shard. It does nothing without shards.
func AllShards(db *gorm.DB) *gorm.DB {
	db = db.Clauses() // a statement of its own, unless it has one
	if in, err := installationOf(db); db.AddError(err) == nil && in.router != nil {
		in.router.AllowAll(db)
	}
	return db
}

// OnShard returns a session that is pinned to the database that holds id. Models with no shard tag stay
// in the home database. A row that is created in the session gets an ID that belongs there. It does nothing without shards.
//
// Pin by a shard key. A child's ID from before a migration may lead to another database than its row's, and statements for that
// row are then refused.
func OnShard(db *gorm.DB, id sqltype.ID) *gorm.DB {
	in, err := installationOf(db)
	if err == nil && in.router != nil {
		return in.router.PinBy(db, id)
	}
	db = db.Session(&gorm.Session{})
	db.AddError(err)
	return db
}

// EachShard calls visit with a session pinned to each shard, one after another, and stops at the first
// error. Without shards it visits db, as database 0. A database that a move has filled has the number of its lowest slot.
func EachShard(db *gorm.DB, visit func(database int, tx *gorm.DB) error) error {
	in, err := installationOf(db)
	if err != nil {
		return err
	}
	if in.router == nil {
		return visit(0, db.Session(&gorm.Session{}))
	}
	shards, err := in.router.Shards(db)
	if err != nil {
		return err
	}
	for _, d := range shards {
		if err := visit(d.Number(), in.router.Pin(db, d)); err != nil {
			return d.Blame(err)
		}
	}
	return nil
}
