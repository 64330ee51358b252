// Package pool is the GORM front of the router.
//
// Its view is the gorm.ConnPool of a sharded database, and hands each statement's final text to the engine in
// internal/router, so models, Table and raw SQL all follow one set of rules. What is left here needs GORM: reading the
// models, splitting a Create by its rows before any SQL exists, and the migrator.
package pool

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/migrator"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/sqltype"
)

var advice = &plan.Advice{
	Pin:     "Pin it to one database with gormflake.OnShard, or run it on each with gormflake.EachShard",
	Apart:   "Read the two with a statement each, as Preload does",
	Hold:    "raise the limit with gormflake.WithMergeLimit",
	All:     "let it visit all with the gormflake.AllShards scope",
	Declare: "pass a model with its shard tag to AutoMigrate or gormflake.Check first, or if it is a home table, empty it in the other databases",

	Broadcast: `tag its key gormflake:"broadcast", so that every shard has a copy`,
}

// Config is what a router needs to know.
type Config struct {
	Options router.Options
	Plans   *model.Registry
	// AllShards gives every statement that scope.
	AllShards bool
}

// A Router routes the statements of one gorm.Open.
type Router struct {
	engine *router.Router
	plans  *model.Registry
	root   *view
	caches statementCaches
	models sync.Map // *schema.Schema to its modelPlace
	logged sync.Map // of verify.Violation
	// resolverPassed is true once a dbresolver has been checked.
	resolverPassed atomic.Bool
}

// New checks the cluster's placement records, and returns its router.
func New(ctx context.Context, db *gorm.DB, c Config) (*Router, error) {
	home, err := db.DB()
	if err != nil {
		return nil, fmt.Errorf("gormflake: sharding needs the home database's *sql.DB: %w", err)
	}
	c.Options.Home = home
	engine, err := router.Open(ctx, c.Options, advice)
	if err != nil {
		return nil, err
	}
	r := &Router{engine: engine, plans: c.Plans, caches: statementCaches{cluster: engine.Cluster, size: db.PrepareStmtMaxSize, life: db.PrepareStmtTTL}}
	r.root = &view{router: r, Session: session.Session{Cluster: engine.Cluster, All: c.AllShards, SingleDatabase: c.Options.SingleDatabase, MergeLimit: c.Options.MergeLimit}}
	return r, nil
}

// Snapshot returns the cluster as it is now.
func (r *Router) Snapshot() *cluster.Snapshot { return r.engine.Snapshot() }

// Records returns the way to the records for a caller that holds no connection.
func (r *Router) Records() cluster.Keeper { return r.root.Records() }

// Refresh takes up whatever has been put on record since the router last looked.
func (r *Router) Refresh(ctx context.Context) error {
	if err := r.root.Refresh(ctx); err != nil {
		return err
	}
	return r.Records().Reread(ctx)
}

// Close ends its work in the background.
func (r *Router) Close() { r.engine.Close() }

// Ping asks every database.
func (r *Router) Ping(ctx context.Context) error { return r.root.Ping(ctx) }

// Shards returns the shards as they are on record now, by their numbers.
func (r *Router) Shards(db *gorm.DB) ([]*cluster.Database, error) {
	err := r.root.Refresh(db.Statement.Context)
	return slices.SortedFunc(slices.Values(r.Snapshot().Shards), func(a, b *cluster.Database) int { return a.Number() - b.Number() }), err
}

// Serve makes the router a handle's pool.
func (r *Router) Serve(db *gorm.DB) {
	v := r.root
	if db.PrepareStmt {
		v = v.with(prepared)
	}
	db.ConnPool, db.Statement.ConnPool = v, v
}

// Register wraps GORM's SQL callbacks. Creates are routed by Spread, which the create callbacks call.
func (r *Router) Register(db *gorm.DB) error {
	c := db.Callback()
	err := errors.Join(
		statement.Wrap(db, func(next statement.Callback) statement.Callback { return r.wrap(r.joinedAssociation(next)) }, "gorm:query"),
		c.Query().Before("gorm:preload").Register("gormflake:begin_preload", r.beginPreload),
		c.Query().After("gorm:preload").Before("gorm:after_query").Register("gormflake:end_preload", r.endPreload),
		statement.Wrap(db, r.wrap, "gorm:update", "gorm:delete", "gorm:raw"),
		statement.Wrap(db, r.wrapRow, "gorm:row"),
	)
	if r.engine.Replicas != nil {
		err = errors.Join(err, serveReplicas(db, r.engine.Replicas, r.withReading))
	}
	return errors.Join(err, r.besideResolver(db))
}

// wrap gives one of GORM's SQL callbacks the right view to send its statement to.
func (r *Router) wrap(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		if db.DryRun || db.Error != nil { // subqueries are built under DryRun
			next(db)
			return
		}
		v, err := r.viewFor(db.Statement)
		if db.AddError(err) == nil {
			runOn(db, v, next)
			db.Error = v.Explain(db.Error)
		}
		if ResolvedPool(db) != nil { // its preloads and hooks may be about sharded tables
			db.Statement.ConnPool = db.ConnPool
		}
	}
}

// wrapRow is wrap for Row, which can return an error only inside a *sql.Row.
func (r *Router) wrapRow(next func(*gorm.DB)) func(*gorm.DB) {
	wrapped := r.wrap(next)
	return func(db *gorm.DB) {
		wrapped(db)
		if db.Error != nil && !db.DryRun {
			db.Statement.Dest = session.ErrorRow(db.Error)
		}
	}
}

func runOn(db *gorm.DB, pool gorm.ConnPool, next func(*gorm.DB)) {
	statement.RunOn(db, pool, next)
	db.Error = translated(db, db.Error)
}

// translated does what TranslateError asks for, which GORM cannot once an error has been wrapped.
func translated(db *gorm.DB, err error) error {
	if err == nil || !db.TranslateError {
		return err
	}
	return migrator.TranslateCause(db.Dialector, err)
}

// beginPreload lets a Preload find its rows wherever they are: it asks by its parents' keys, which need not be the shard key, and a
// short answer would pass for a true one. It does not wrap GORM's callback, because the log would then name this file.
func (r *Router) beginPreload(db *gorm.DB) {
	if stmt := db.Statement; len(stmt.Preloads) > 0 {
		stmt.ConnPool = r.viewOf(stmt.ConnPool).with(func(v *view) {
			v.Pinned, v.All, v.PerParent, v.beforePreload = nil, true, true, stmt.ConnPool
		}).pool()
	}
}

func (r *Router) endPreload(db *gorm.DB) {
	if stmt := db.Statement; len(stmt.Preloads) > 0 {
		stmt.ConnPool = cmp.Or(r.viewOf(stmt.ConnPool).beforePreload, stmt.ConnPool)
	}
}

// AllowAll lets a statement, and the rest of its chain, visit every database.
func (r *Router) AllowAll(db *gorm.DB) {
	config := *db.Config // other chains share it
	db.Config = &config
	r.change(db, func(v *view) { v.All = true })
}

// Pin returns a session on one database.
func (r *Router) Pin(db *gorm.DB, d *cluster.Database) *gorm.DB {
	return r.session(db, func(v *view) { v.Pinned, v.PinnedBy = d, sqltype.NullID{} })
}

// PinBy returns a session on the database of an ID.
func (r *Router) PinBy(db *gorm.DB, id sqltype.ID) *gorm.DB {
	return r.session(db, func(v *view) { v.Pinned, v.PinnedBy = r.Snapshot().Owner(id), sqltype.NullID{ID: id, Valid: true} })
}

// session returns a session with a changed view.
func (r *Router) session(db *gorm.DB, edit func(*view)) *gorm.DB {
	tx := db.Session(&gorm.Session{Context: db.Statement.Context})
	r.change(tx, edit)
	return tx
}

// change edits the view of a handle that has a statement and a Config of its own. The view lives in the pool because
// that is all that the generics API keeps of a session.
func (r *Router) change(db *gorm.DB, edit func(*view)) {
	v := r.viewOf(db.Statement.ConnPool).with(edit)
	db.Statement.ConnPool = v.pool()
	if v.Tx == nil && v.Foreign == nil {
		db.ConnPool = v // where GORM starts again after a write, and for PrepareStmt
	}
}

// Disconnect stands in for the router where the configuration has DryRun, so that no SQL is sent. A
// session that turns DryRun off must not reach the home database unrouted.
func Disconnect(db *gorm.DB) {
	pool := session.Refusing(errors.New("gormflake: a sharded database that was opened with DryRun cannot run statements"))
	db.ConnPool, db.Statement.ConnPool = pool, pool
	db.SkipDefaultTransaction = true
}

// statementCaches give each database a cache of prepared statements. GORM's one goes by SQL text alone, and would send
// every row to the database that first prepared it.
type statementCaches struct {
	cluster *cluster.Cluster // nil without shards
	size    int
	life    time.Duration
	caches  sync.Map // *cluster.Database to *gorm.PreparedStmtDB
}

// Prepared implements session.Preparer.
func (c *statementCaches) Prepared(d *cluster.Database, tx *sql.Tx) session.Conn {
	stored, ok := c.caches.Load(d)
	if !ok {
		c.dropRetired()
		stored, _ = c.caches.LoadOrStore(d, sync.OnceValue(func() *gorm.PreparedStmtDB { return gorm.NewPreparedStmtDB(d.Pool, c.size, c.life) }))
	}
	cache := stored.(func() *gorm.PreparedStmtDB)()
	if tx != nil {
		return &gorm.PreparedStmtTX{Tx: tx, PreparedStmtDB: cache}
	}
	return cache
}

// closeAfter is how long the cache of a retired database stays open, for the statements that were on their way there.
const closeAfter = time.Minute

// dropRetired forgets the databases that a move has taken out of the cluster.
func (c *statementCaches) dropRetired() {
	if c.cluster == nil {
		return
	}
	current := c.cluster.Snapshot().Databases()
	for key := range c.caches.Range {
		d := key.(*cluster.Database)
		if slices.ContainsFunc(current, func(primary *cluster.Database) bool { return d == primary || d.Replica > 0 && d.Name == primary.Name }) {
			continue
		}
		if stored, ok := c.caches.LoadAndDelete(d); ok {
			time.AfterFunc(closeAfter, stored.(func() *gorm.PreparedStmtDB)().Close)
		}
	}
}
