package pool

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// A view is the cluster as one session sees it. It is a gorm.ConnPool, and never changes.
type view struct {
	session.Session
	router *Router
	// unread statements go to the pinned or the home database as they are. They are the migrator's or the catalogue's.
	unread bool
	// builds is true while the migrator makes a sharded table. Just after a cut-over it finds the table missing, and must not make it.
	builds bool
	// beforePreload is the pool that a statement had before its preloads began.
	beforePreload gorm.ConnPool
}

// A txView is a view in a transaction. GORM tells the two apart by their methods.
type txView struct {
	gorm.ConnPool
	view *view
}

var _ gorm.Tx = (*txView)(nil)

func (t *txView) Commit() error               { return t.view.Tx.Commit() }
func (t *txView) Rollback() error             { return t.view.Tx.Rollback() }
func (t *txView) GetDBConn() (*sql.DB, error) { return t.view.GetDBConn() }

// StmtContext is never reached, since PrepareContext refuses.
func (t *txView) StmtContext(_ context.Context, stmt *sql.Stmt) *sql.Stmt { return stmt }

// viewOf returns the view inside a session's pool. It takes over the job of GORM's statement cache.
func (r *Router) viewOf(pool gorm.ConnPool) *view {
	switch p := pool.(type) {
	case *view:
		return p
	case *txView:
		return p.view
	case *gorm.PreparedStmtDB:
		return r.viewOf(p.ConnPool).with(prepared)
	case *gorm.PreparedStmtTX:
		return r.viewOf(p.Tx).with(prepared)
	}
	return &view{router: r, Session: session.Session{Cluster: r.engine.Cluster, Foreign: pool}}
}

func prepared(v *view)   { v.Preparer = &v.router.caches }
func unprepared(v *view) { v.Preparer = nil }

func (v *view) with(change func(*view)) *view {
	changed := *v
	change(&changed)
	return &changed
}

// pool returns the view as a session should hold it.
func (v *view) pool() gorm.ConnPool {
	switch {
	case v.Foreign != nil:
		return v.Foreign
	case v.Tx != nil:
		return &txView{v, v}
	}
	return v
}

// BeginTx implements gorm.ConnPoolBeginner.
func (v *view) BeginTx(ctx context.Context, opts *sql.TxOptions) (gorm.ConnPool, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// One allocation for all, since every write begins a transaction.
	t := &struct {
		txView
		own   view
		state txn.Tx
		trail session.Trail
	}{own: *v}
	t.state.Init(ctx, v.TxOptions(opts))
	t.own.Tx, t.own.Trail, t.ConnPool, t.view = &t.state, &t.trail, &t.own, &t.own
	return &t.txView, nil
}

// GetDBConn implements gorm.GetDBConnector.
func (v *view) GetDBConn() (*sql.DB, error) { return v.fallback().Pool, nil }

func (v *view) fallback() *cluster.Database {
	snapshot := v.router.Snapshot()
	return v.In(snapshot).Fallback(snapshot)
}

// CatalogPool returns the way to a database that has a table, for a question about its columns. It takes the
// transaction into no further database.
func (v *view) CatalogPool(quoted string) gorm.ConnPool {
	if v.Foreign != nil || v.Pinned != nil || v.router.table(v.router.nameOf(quoted)) == nil {
		return v.with(func(v *view) { v.unread, v.Preparer = true, nil })
	}
	if v.Tx != nil {
		if d := v.Tx.AnyShard(); d != nil {
			return v.Tx.In(d)
		}
	}
	return v.router.Snapshot().AnyShard().Pool
}

// PrepareContext implements gorm.ConnPool.
func (*view) PrepareContext(context.Context, string) (*sql.Stmt, error) {
	return nil, errors.New("gormflake: a prepared statement belongs to one database, so it cannot be routed: use gorm's PrepareStmt")
}

func (v *view) route(ctx context.Context, text string, args []any) (router.Call, error) {
	if v.builds && v.Foreign == nil && strings.HasPrefix(text, "CREATE TABLE") {
		if err := v.CheckSteady(ctx, v.Pinned); err != nil {
			return router.Call{}, err
		}
	}
	if v.unread {
		call := v.router.engine.Unread(&v.Session, text, args)
		return call, call.CheckUnread()
	}
	return v.router.engine.Route(ctx, &v.Session, text, args)
}

// send routes a statement and runs it, again if need be.
func (v *view) send(ctx context.Context, text string, args []any, run func(context.Context, router.Call) error) error {
	return v.router.engine.Send(ctx, func(ctx context.Context) (string, error) {
		call, err := v.route(ctx, text, args)
		if err != nil {
			return text, err
		}
		return text, run(ctx, call)
	})
}

// ExecContext implements gorm.ConnPool.
func (v *view) ExecContext(ctx context.Context, text string, args ...any) (result sql.Result, err error) {
	err = v.send(ctx, text, args, func(ctx context.Context, call router.Call) (err error) {
		result, err = call.Exec(ctx)
		return err
	})
	return result, err
}

// QueryContext implements gorm.ConnPool.
func (v *view) QueryContext(ctx context.Context, text string, args ...any) (rows *sql.Rows, err error) {
	err = v.send(ctx, text, args, func(ctx context.Context, call router.Call) (err error) {
		rows, err = call.Query(ctx)
		return err
	})
	return rows, err
}

// QueryRowContext implements gorm.ConnPool. It prepares nothing, since GORM's cache would drop the error.
func (v *view) QueryRowContext(ctx context.Context, text string, args ...any) (row *sql.Row) {
	if v.Preparer != nil {
		v = v.with(unprepared)
	}
	err := v.send(ctx, text, args, func(ctx context.Context, call router.Call) error {
		row = call.QueryRow(ctx)
		return row.Err()
	})
	if err != nil {
		return session.ErrorRow(err)
	}
	return row
}
