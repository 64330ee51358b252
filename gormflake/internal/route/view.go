package route

import (
	"context"
	"database/sql"
	"errors"

	"gorm.io/gorm"
)

const unpinned = -1

// A view is the cluster as one session sees it. It is a gorm.ConnPool, and never changes.
type view struct {
	router *Router
	tx     *transaction
	// foreign is a pool that did not come from the router, such as the one connection of db.Connection.
	foreign gorm.ConnPool

	pin       int
	all       bool // a statement without a key may visit every database
	preload   bool
	prepared  bool
	migrating bool // statements are the migrator's, and go to the pinned database unread
}

// A txView is a view in a transaction. GORM tells the two apart by their methods.
type txView struct {
	gorm.ConnPool
	view *view
}

var _ gorm.Tx = (*txView)(nil)

func (t *txView) Commit() error               { return t.view.tx.commit() }
func (t *txView) Rollback() error             { return t.view.tx.rollback() }
func (t *txView) GetDBConn() (*sql.DB, error) { return t.view.GetDBConn() }

// StmtContext is never reached, since PrepareContext refuses.
func (t *txView) StmtContext(_ context.Context, stmt *sql.Stmt) *sql.Stmt { return stmt }

// viewOf returns the view inside a session's pool. GORM's statement cache goes by SQL text alone, and
// would send every row to the database that first prepared it, so the view takes over that job.
func (r *Router) viewOf(pool gorm.ConnPool) *view {
	switch p := pool.(type) {
	case *view:
		return p
	case *txView:
		return p.view
	case *gorm.PreparedStmtDB:
		return r.viewOf(p.ConnPool).with(func(v *view) { v.prepared = true })
	case *gorm.PreparedStmtTX:
		return r.viewOf(p.Tx).with(func(v *view) { v.prepared = true })
	}
	return &view{router: r, foreign: pool, pin: unpinned}
}

func (v *view) with(change func(*view)) *view {
	changed := *v
	change(&changed)
	return &changed
}

// pool returns the view as a session should hold it.
func (v *view) pool() gorm.ConnPool {
	switch {
	case v.foreign != nil:
		return v.foreign
	case v.tx != nil:
		return &txView{v, v}
	}
	return v
}

// BeginTx implements gorm.ConnPoolBeginner.
func (v *view) BeginTx(ctx context.Context, opts *sql.TxOptions) (gorm.ConnPool, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// One allocation for the three, since every write begins a transaction.
	t := &struct {
		txView
		own   view
		state transaction
	}{own: *v}
	t.state.init(ctx, v.router, opts)
	t.own.tx, t.ConnPool, t.view = &t.state, &t.own, &t.own
	return &t.txView, nil
}

// GetDBConn implements gorm.GetDBConnector.
func (v *view) GetDBConn() (*sql.DB, error) { return v.router.Databases[v.fallback()].Pool, nil }

// CatalogPool returns the way to a database that has the table, for a question about its columns. It takes the
// transaction into no further database.
func (v *view) CatalogPool(table string) gorm.ConnPool {
	r := v.router
	if v.foreign != nil || v.pin != unpinned || r.table(table) == nil {
		return v.with(func(v *view) { v.migrating, v.prepared = true, false })
	}
	if v.tx != nil {
		if tx := v.tx.anyShard(); tx != nil {
			return tx
		}
	}
	return r.Databases[0].Pool
}

// fallback returns the database for a statement that names no sharded table.
func (v *view) fallback() int {
	if v.pin != unpinned {
		return v.pin
	}
	return v.router.Home
}

// PrepareContext implements gorm.ConnPool.
func (*view) PrepareContext(context.Context, string) (*sql.Stmt, error) {
	return nil, errors.New("gormflake: a prepared statement belongs to one database, so it cannot be routed: use gorm's PrepareStmt")
}

// ExecContext implements gorm.ConnPool.
func (v *view) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	q := query{view: v, text: text, args: args}
	if err := q.route(ctx); err != nil {
		return nil, err
	}
	switch {
	case q.isSavepoint():
		return driverResult(0), v.tx.savepoint(ctx, q.shape, text)
	case q.databases != nil:
		return q.execEach(ctx)
	}
	conn, err := v.conn(q.database, q.writes(), v.prepared)
	if err != nil {
		return nil, err
	}
	return conn.ExecContext(ctx, q.text, q.args...)
}

// QueryContext implements gorm.ConnPool.
func (v *view) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	q := query{view: v, text: text, args: args}
	conn, err := q.answerer(ctx, v.prepared)
	if err != nil {
		return nil, err
	}
	return conn.QueryContext(ctx, q.text, q.args...)
}

// QueryRowContext implements gorm.ConnPool. It prepares nothing, since GORM's cache would drop the error.
func (v *view) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	q := query{view: v, text: text, args: args}
	conn, err := q.answerer(ctx, false)
	if err != nil {
		return errorRow(err)
	}
	return conn.QueryRowContext(ctx, q.text, q.args...)
}

type answerer interface {
	QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row
}

// answerer returns the one database that can answer a query, or else the merged answer of several.
func (q *query) answerer(ctx context.Context, prepared bool) (answerer, error) {
	if err := q.route(ctx); err != nil {
		return nil, err
	}
	if q.databases != nil {
		return q.queryEach(ctx)
	}
	return q.conn(q.database, q.writes(), prepared)
}

// conn returns the way to one database.
func (v *view) conn(database int, writes, prepared bool) (gorm.ConnPool, error) {
	r := v.router
	switch {
	case v.foreign != nil:
		return v.foreign, nil
	case v.tx != nil:
		tx, err := v.tx.join(database, writes)
		if err != nil {
			return nil, err
		}
		if prepared {
			return &gorm.PreparedStmtTX{Tx: tx, PreparedStmtDB: r.prepared[database]()}, nil
		}
		return tx, nil
	case prepared:
		return r.prepared[database](), nil
	}
	return r.Databases[database].Pool, nil
}
