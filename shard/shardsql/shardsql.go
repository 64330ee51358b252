// Package shardsql is the router as a *sql.DB, so that database/sql and whatever is built on it, such as sqlc, sqlx,
// ent or bun, can use shards.
//
//	db, err := shardsql.Open(ctx, home, shardsql.WithShards(shards...),
//		shardsql.WithTables(shardsql.Table{Name: "orders", Key: "user_id", ID: "id"}))
//	row := db.QueryRowContext(ctx, "SELECT total FROM orders WHERE id = ?", id)
//
// A statement goes to the databases that its keys lead to, and one that names no sharded table goes to the home
// database. One that cannot be answered as a single database would answer it is refused. [AllShards] and [OnShard]
// serve the statements that have no key.
//
// The package fills no IDs: take them from package snowflake. It keeps the same placement record as the GORM plugin,
// so the two can share a cluster.
package shardsql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/options"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/vtgate"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// These errors come wrapped with the table and the way out; test for them with errors.Is. They are the same values as
// the GORM plugin's.
var (
	// ErrNoShardKey is returned for a statement on a sharded table whose databases do not follow from it.
	ErrNoShardKey = plan.ErrNoShardKey
	// ErrCannotMerge is returned for a statement on several databases whose answers do not make one.
	ErrCannotMerge = plan.ErrCannotMerge
	// ErrWrongShard is returned for a write that would put, or leave, a row where its key does not lead.
	ErrWrongShard = plan.ErrWrongShard
	// ErrCannotEnforce is returned for a statement after which a unique index might not hold across databases, or a broadcast
	// table's copies might differ.
	ErrCannotEnforce = plan.ErrCannotEnforce
	// ErrSecondDatabase is returned under WithSingleDatabaseTransactions, and where a transaction or a connection has a
	// setting that cannot be repeated in another database.
	ErrSecondDatabase = txn.ErrSecondDatabase
	// ErrConflict is returned when a wait across databases was ended, as in a deadlock that no single one can see. The
	// transaction is rolled back everywhere: run it again.
	ErrConflict = txn.ErrConflict
	// ErrOutcomeUnknown is returned for a commit whose answer was lost. All of the transaction is stored, or none of it.
	ErrOutcomeUnknown = txn.ErrOutcomeUnknown
	// ErrPlacementMismatch is returned when the databases, their order, a table's keys or the stored rows are not what
	// the placement record says.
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

var advice = &plan.Advice{
	Pin:     "Pin it to one database with shardsql.OnShard",
	Apart:   "Read the two with a statement each",
	Hold:    "raise the limit with shardsql.WithMergeLimit",
	All:     "let it visit all with the context from shardsql.AllShards",
	Declare: "name it in shardsql.WithTables",

	Broadcast: "name it in shardsql.WithTables with Broadcast, so that every shard has a copy",
}

// Open checks the databases against their placement record, which it writes for a new cluster, and returns a pool that
// routes to them. The home database has the tables that are not sharded, and may be one of the shards.
//
// The pool holds no connection of its own, so set limits on the pools that it was given. Closing it leaves those open.
// Its Ping asks them all. A sql.Conn keeps one connection to the home database, so named locks and temporary tables work there.
//
// A key may be a literal, a placeholder, a named argument on SQLite, or an array in PostgreSQL's = ANY($1). Arguments reach the
// driver as they are, except that a []sqltype.ID becomes a []int64. A prepared statement is routed anew for each call, so a syntax error
// shows at the first call. An INSERT for several databases runs in one transaction, and its RETURNING keeps the order of the rows.
// Its LastInsertId fails if the value would come from one database's counter. One that lists no columns costs a query for them.
func Open(ctx context.Context, home *sql.DB, opts ...Option) (*sql.DB, error) {
	var c config
	c.routing.Config = cluster.Config{Home: home, Layout: snowflake.Default(), AnyLayout: true}
	if err := options.Apply("shardsql", &c, opts); err != nil {
		return nil, err
	}
	if c.routing.Replicas != nil && c.routing.Cluster == nil && c.routing.Open == nil {
		c.routing.Open = func(context.Context, string) (*sql.DB, error) {
			return nil, errors.New("shardsql: Open was given no shards: pass it WithDatabases")
		}
	}
	if home == nil || (c.routing.Cluster == nil) == (c.routing.Open == nil) {
		return nil, errors.New("shardsql: Open needs the home database, and either WithDatabases, or WithShards or WithCluster")
	}
	if err := refuseVitess(ctx, home); err != nil {
		return nil, fmt.Errorf("shardsql: %w", err)
	}
	engine, err := router.Open(ctx, c.routing, advice)
	if err != nil {
		return nil, err
	}
	for _, t := range c.tables {
		if err := declare(ctx, engine, t); err != nil {
			return nil, err
		}
	}
	db := sql.OpenDB(&connector{router: engine, opened: time.Now(), singleDatabase: c.routing.SingleDatabase, mergeLimit: c.routing.MergeLimit})
	db.SetMaxIdleConns(idleConns)
	return db, nil
}

// refuseVitess refuses a home that vtgate shards already. It leaves one that does not answer for the router to report.
func refuseVitess(ctx context.Context, home *sql.DB) error {
	ctx, cancel := context.WithTimeout(ctx, vitessWait)
	defer cancel()
	if kind, _ := db.Detect(ctx, home); kind != db.MySQL {
		return nil
	}
	if k, _ := vtgate.Inspect(ctx, home); k != nil && k.Sharded {
		return fmt.Errorf("the home database is the sharded keyspace %s, whose rows vtgate places: use its *sql.DB as it is, without shardsql", k.Name)
	}
	return nil
}

// vitessWait is how long the home may take to say whether it is vtgate.
const vitessWait = 5 * time.Second

// idleConns is generous, because an idle connection of this pool holds nothing.
const idleConns = 1024

type (
	allKey     struct{}
	pinKey     struct{}
	replicaKey struct{}
)

// AllShards returns a context under which a statement with no shard key may visit every database, and DDL on a sharded
// table runs in every shard. A transaction that is begun with it has it for all of its statements.
func AllShards(ctx context.Context) context.Context { return context.WithValue(ctx, allKey{}, true) }

// OnShard returns a context under which every statement goes to the database that holds id, and to no other. A transaction
// that is begun with it has it for all of its statements. To visit every database, pass one slot of each: under id % N, 0 to N-1.
func OnShard(ctx context.Context, id sqltype.ID) context.Context {
	return context.WithValue(ctx, pinKey{}, id)
}

// Replica returns a context under which a query may read replicas that have every commit from more than maxLag ago. The primary answers
// if no replica is known to be that fresh, in a transaction, and for a statement that writes or locks. It always does without
// WithReplicas, or if maxLag is under 100 ms.
func Replica(ctx context.Context, maxLag time.Duration) context.Context {
	return context.WithValue(ctx, replicaKey{}, maxLag)
}
