// Package route sends each statement to the databases that can hold its rows, or refuses it.
//
// The router is the gorm.ConnPool of a sharded database. A query, update or delete is routed by its final
// text, which package sqlshape reads, so models, Table and raw SQL all follow one set of rules. Only a
// Create is routed by its rows, as a batch has to be split before GORM writes the SQL.
package route

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/sqlshape"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// Config is what a router needs to know.
type Config struct {
	Cluster *shard.Cluster
	Layout  snowflake.Layout
	Store   string // the identity of the lease store, if there is one
	Plans   *model.Registry
	Catalog *catalog.Cache
	// SingleDatabase keeps each transaction to one database.
	SingleDatabase bool
}

// A Router routes the statements of one gorm.Open. It refers to databases by their index in the placement.
type Router struct {
	Config
	*placement.Placement

	dialect  dialect.Dialect
	owners   [shard.Slots]int
	shapes   sqlshape.Cache
	prepared []func() *gorm.PreparedStmtDB // each database has its own statement cache

	tables   atomic.Pointer[tableSet]
	adopting chan struct{} // a lock on changes to tables, which a context can give up on
	looked   sync.Map      // a name to when the records last had no such table
	models   sync.Map      // *schema.Schema to its modelPlace
}

// New checks the cluster's placement records, and returns its router.
func New(db *gorm.DB, c Config) (*Router, error) {
	r := &Router{Config: c, dialect: dialect.Dialect(db.Dialector.Name()), owners: [shard.Slots]int(c.Cluster.Map().Owners())}
	r.shapes.Dialect, r.adopting = r.dialect, make(chan struct{}, 1)
	home, err := db.DB()
	if err != nil {
		return nil, fmt.Errorf("gormflake: sharding needs the home database's *sql.DB: %w", err)
	}
	ctx := db.Statement.Context
	if err := r.checkDialects(ctx); err != nil {
		return nil, err
	}
	r.Placement, err = placement.Open(ctx, placement.Config{Cluster: c.Cluster, Home: home, Dialect: r.dialect, Layout: c.Layout.String(), Store: c.Store})
	if err != nil {
		return nil, err
	}
	size, ttl := db.PrepareStmtMaxSize, db.PrepareStmtTTL
	for _, d := range r.Databases {
		r.prepared = append(r.prepared, sync.OnceValue(func() *gorm.PreparedStmtDB { return gorm.NewPreparedStmtDB(d.Pool, size, ttl) }))
	}
	return r, r.loadTables(ctx)
}

func (r *Router) checkDialects(ctx context.Context) error {
	var shards []placement.Database
	for n, pool := range r.Cluster.DBs() {
		shards = append(shards, placement.Database{Number: n, Pool: pool})
	}
	err := placement.Each(shards, func(_ int, d placement.Database) error {
		found, err := dialect.Detect(ctx, d.Pool)
		if err == nil && found != r.dialect {
			err = fmt.Errorf("it is %s, and the home database is %s: all must be of one kind", found, r.dialect)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("gormflake: %w", err)
	}
	return nil
}

// Install makes the router db's pool. Creates are routed by Spread, which the create callbacks call.
func (r *Router) Install(db *gorm.DB) error {
	root := &view{router: r, pin: unpinned, prepared: db.PrepareStmt}
	db.ConnPool, db.Statement.ConnPool = root, root
	c := db.Callback()
	return errors.Join(
		c.Query().Replace("gorm:query", r.wrap(r.joinedAssociation(c.Query().Get("gorm:query")))),
		c.Query().Replace("gorm:preload", r.preloading(c.Query().Get("gorm:preload"))),
		c.Update().Replace("gorm:update", r.wrap(c.Update().Get("gorm:update"))),
		c.Delete().Replace("gorm:delete", r.wrap(c.Delete().Get("gorm:delete"))),
		c.Row().Replace("gorm:row", r.wrapRow(c.Row().Get("gorm:row"))),
		c.Raw().Replace("gorm:raw", r.wrap(c.Raw().Get("gorm:raw"))),
	)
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
		}
	}
}

// wrapRow is wrap for Row, which can return an error only inside a *sql.Row.
func (r *Router) wrapRow(next func(*gorm.DB)) func(*gorm.DB) {
	wrapped := r.wrap(next)
	return func(db *gorm.DB) {
		if wrapped(db); db.Error != nil && !db.DryRun {
			db.Statement.Dest = errorRow(db.Error)
		}
	}
}

func runOn(db *gorm.DB, pool gorm.ConnPool, next func(*gorm.DB)) {
	before := db.Statement.ConnPool
	db.Statement.ConnPool = pool
	next(db)
	db.Statement.ConnPool = before
}

// viewFor returns the view for a statement, once its model is on record.
func (r *Router) viewFor(stmt *gorm.Statement) (*view, error) {
	v := r.viewOfStatement(stmt)
	if stmt.Schema == nil || v.migrating {
		return v, nil
	}
	place, err := r.learn(stmt.Context, v, stmt.Schema)
	// A hook or a preload inherits the pin, but a model with no shard tag is still at home.
	if err == nil && v.pin != unpinned && !place.sharded && stmt.SQL.Len() == 0 && stmt.Table == stmt.Schema.Table && r.table(stmt.Table) == nil {
		v = v.with(func(v *view) { v.pin = unpinned })
	}
	return v, err
}

// preloading lets a Preload find its rows wherever they are: it asks by its parents' keys, which need not
// be the shard key, and a short answer would pass for a true one.
func (r *Router) preloading(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		if len(db.Statement.Preloads) == 0 {
			next(db)
			return
		}
		v := r.viewOf(db.Statement.ConnPool).with(func(v *view) { v.pin, v.all, v.preload = unpinned, true, true })
		runOn(db, v.pool(), next)
	}
}

// AllowAll lets the statement visit every database.
func (r *Router) AllowAll(stmt *gorm.Statement) {
	stmt.ConnPool = r.viewOf(stmt.ConnPool).with(func(v *view) { v.all = true }).pool()
}

// DatabaseOf returns the index of the database that holds an ID.
func (r *Router) DatabaseOf(id sqltype.ID) int { return r.owners[shard.Slot(id)] }

// Pin returns a session on one database.
func (r *Router) Pin(db *gorm.DB, database int) *gorm.DB {
	return r.session(db, func(v *view) { v.pin = database })
}

// session returns a session with a changed view. The view lives in the pool because that is all that the
// generics API keeps of a session.
func (r *Router) session(db *gorm.DB, change func(*view)) *gorm.DB {
	tx := db.Session(&gorm.Session{Context: db.Statement.Context})
	v := r.viewOf(tx.Statement.ConnPool).with(change)
	if tx.Statement.ConnPool = v.pool(); v.tx == nil && v.foreign == nil {
		tx.ConnPool = v // where a statement returns to after its own transaction
	}
	return tx
}

// Disconnect stands in for the router where the configuration has DryRun, so that no SQL is sent. A
// session that turns DryRun off must not reach the home database unrouted.
func Disconnect(db *gorm.DB) {
	pool := sql.OpenDB(answerConn{&answer{err: errors.New("gormflake: a sharded database that was opened with DryRun cannot run statements")}})
	db.ConnPool, db.Statement.ConnPool = pool, pool
	db.SkipDefaultTransaction = true
}
