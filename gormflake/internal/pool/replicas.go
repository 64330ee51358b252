package pool

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/replica"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/trace"
	"github.com/gormflake/gormflake/shard"
)

// replicaSetting is a statement's, which its preloads inherit and its hooks do not.
const replicaSetting = "gormflake:replica"

// A replicaRequest is that setting's value. The parent is set while a statement's preloads run.
type replicaRequest struct {
	maxLag time.Duration
	parent *replica.Reading
}

func requestOf(stmt *gorm.Statement) replicaRequest {
	stored, _ := stmt.Settings.Load(replicaSetting)
	request, _ := stored.(replicaRequest)
	return request
}

// AskForReplica gives a statement a bound on its lag.
func AskForReplica(db *gorm.DB, maxLag time.Duration) *gorm.DB {
	if db.Plugins[ResolverName] != nil { // whose own replicas have no bound
		db = db.Set(ResolverName+":write", struct{}{})
	}
	return db.Set(replicaSetting, replicaRequest{maxLag: maxLag})
}

// serveReplicas runs each query that has a bound on the pool that poolFor returns.
func serveReplicas(db *gorm.DB, set *replica.Set, poolFor func(gorm.ConnPool, *replica.Reading) gorm.ConnPool) error {
	wrap := func(next statement.Callback) statement.Callback {
		return func(db *gorm.DB) {
			stmt := db.Statement
			request := requestOf(stmt)
			reading := set.Begin(request.maxLag, request.parent)
			if reading == nil || db.DryRun {
				next(db)
				return
			}
			if len(stmt.Preloads) > 0 {
				stmt.Settings.Store(replicaSetting, replicaRequest{request.maxLag, reading})
			}
			if mayCreateNext(stmt) {
				next(db)
				return
			}
			before, pool := stmt.ConnPool, poolFor(stmt.ConnPool, reading)
			stmt.ConnPool = pool
			if next(db); stmt.ConnPool == pool {
				stmt.ConnPool = before
			}
		}
	}
	endPreload := func(db *gorm.DB) {
		if stmt := db.Statement; len(stmt.Preloads) > 0 && requestOf(stmt).parent != nil {
			stmt.Settings.Store(replicaSetting, replicaRequest{maxLag: requestOf(stmt).maxLag})
		}
	}
	return errors.Join(statement.Wrap(db, wrap, "gorm:query", "gorm:row"),
		db.Callback().Query().After("gorm:preload").Before("gorm:after_query").Register("gormflake:end_replica", endPreload))
}

// mayCreateNext recognises the query of FirstOrCreate and FirstOrInit, which is that of First but for the error when it finds nothing.
func mayCreateNext(stmt *gorm.Statement) bool {
	if stmt.RaiseErrorOnNotFound {
		return false
	}
	limit, _ := stmt.Clauses["LIMIT"].Expression.(clause.Limit)
	order, _ := stmt.Clauses["ORDER BY"].Expression.(clause.OrderBy)
	return limit.Limit != nil && *limit.Limit == 1 && len(order.Columns) > 0 && order.Columns[len(order.Columns)-1].Column.Name == clause.PrimaryKey
}

// withReading is the router's poolFor.
func (r *Router) withReading(pool gorm.ConnPool, reading *replica.Reading) gorm.ConnPool {
	v := r.viewOf(pool)
	if v.Tx != nil || v.Foreign != nil {
		return pool
	}
	return v.with(func(v *view) { v.Asked = reading })
}

// unsharded is what the queries of a database without shards need to read its replicas.
type unsharded struct {
	home    *cluster.Database
	tables  *placement.Tables // none
	plans   plan.Cache
	caches  statementCaches
	tracers []shard.Tracer
}

// ServeReplicas lets a database without shards read replicas. Stop ends the work in the background, as closing the database does.
func ServeReplicas(ctx context.Context, db *gorm.DB, o router.Options) (stop func(), err error) {
	pool, err := db.DB()
	if err != nil {
		return nil, fmt.Errorf("gormflake: WithReplicas needs the database's *sql.DB: %w", err)
	}
	home, err := cluster.Connect(ctx, pool, placement.HomeName)
	if err != nil {
		return nil, fmt.Errorf("gormflake: %w", err)
	}
	u := &unsharded{
		home: home, tables: placement.NewTables(nil), plans: plan.Cache{Dialect: home.Dialect, Advice: advice},
		caches: statementCaches{size: db.PrepareStmtMaxSize, life: db.PrepareStmtTTL}, tracers: o.Tracers,
	}
	for _, t := range o.Tracers {
		if t, wants := t.(shard.ClusterTracer); wants {
			t.TraceCluster(1, map[string]*sql.DB{home.Name: pool})
		}
	}
	set := replica.NewSet(nil, o.Replicas)
	return set.Close, serveReplicas(db, set, u.withReading)
}

// withReading leaves a transaction, a single connection and another database's pool as they are.
func (u *unsharded) withReading(pool gorm.ConnPool, reading *replica.Reading) gorm.ConnPool {
	if plainPool(pool) != u.home.Pool {
		return pool
	}
	p := &unshardedPool{ConnPool: pool, of: u, session: session.Session{Asked: reading}}
	if _, prepares := pool.(*gorm.PreparedStmtDB); prepares {
		p.session.Preparer = &u.caches
	}
	return p
}

// plainPool returns the *sql.DB that a pool is, with or without a cache of statements, or else nil.
func plainPool(pool gorm.ConnPool) *sql.DB {
	if cache, prepares := pool.(*gorm.PreparedStmtDB); prepares {
		return plainPool(cache.ConnPool)
	}
	plain, _ := pool.(*sql.DB)
	return plain
}

// An unshardedPool is the primary's pool for one query that has a bound.
type unshardedPool struct {
	gorm.ConnPool
	of      *unsharded
	session session.Session
}

func (p *unshardedPool) read(ctx context.Context, text string, read func(context.Context, session.Conn) error) (err error) {
	u := p.of
	ctx, traced := trace.Start(ctx, u.tracers)
	defer func() { traced.End(text, err, false) }()
	c := session.Statement{Session: &p.session, Plan: u.plans.Plan(text, u.tables), Database: u.home}
	c.AllowReplicas(ctx)
	if done, err := c.Session.FromReplica(ctx, u.home, func(conn session.Conn) error { return read(ctx, conn) }); done {
		return err
	}
	turn := traced.Visit(u.home.Name, 0)
	return turn.End(read(ctx, p.ConnPool))
}

// QueryContext implements gorm.ConnPool.
func (p *unshardedPool) QueryContext(ctx context.Context, text string, args ...any) (rows *sql.Rows, err error) {
	err = p.read(ctx, text, func(ctx context.Context, conn session.Conn) (err error) {
		rows, err = conn.QueryContext(ctx, text, args...)
		return err
	})
	return rows, err
}

// QueryRowContext implements gorm.ConnPool.
func (p *unshardedPool) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	var first session.Answer
	err := p.read(ctx, text, func(ctx context.Context, conn session.Conn) error {
		return first.ReadFirst(conn.QueryContext(ctx, text, args...))
	})
	if err != nil {
		return session.ErrorRow(err)
	}
	return first.Row(ctx)
}
