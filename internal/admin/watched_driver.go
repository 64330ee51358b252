package admin

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
)

// A watchedSession is a driver's connection to database/sql. Only at that level is it known when a heartbeat can be sent, and
// can every wait be ended, whichever package has sent the statement.

type driverConn interface {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
}

// A connector makes a pool of watched sessions out of the caller's.
type connector struct {
	pool    *sql.DB
	dialect db.Dialect
	owner   *watchedSession
}

func (c connector) Driver() driver.Driver { return c.pool.Driver() }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	s, err := watch(ctx, c.pool, c.dialect, c.owner)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// take gives c a connection of its pool, which on a server is watched.
func (c *Conn) take(ctx context.Context) (err error) {
	if c.dialect == db.SQLite {
		c.Conn, err = c.pool.Conn(ctx)
		return err
	}
	own := sql.OpenDB(connector{pool: c.pool, dialect: c.dialect})
	if c.Conn, err = own.Conn(ctx); err != nil {
		return errors.Join(err, own.Close())
	}
	c.pools = []*sql.DB{own}
	return c.Raw(func(conn any) error {
		c.session, _ = conn.(*watchedSession)
		c.id = c.session.id
		return nil
	})
}

// discard ends a server's session.
func (c *Conn) discard() {
	if c.session != nil {
		c.session.end(sql.ErrConnDone) // a call may still be waiting
	}
	db.Discard(c.Conn)
	for _, pool := range c.pools {
		_ = pool.Close() // a watched session gives no error
	}
}

func unsupportedDriver(pool *sql.DB) error {
	return UnsupportedError(fmt.Sprintf("its driver, %T, takes no contexts. Open it with go-sql-driver/mysql or pgx", pool.Driver()))
}

// Beside returns a pool for work that needs connections of its own, with the applications' settings. They are watched as c is,
// and write nothing once c has lost its locks. It is closed with c.
func (c *Conn) Beside(pool *sql.DB) *sql.DB {
	if c.session == nil {
		return pool
	}
	beside := sql.OpenDB(connector{pool, c.dialect, c.session})
	if pool.Stats().MaxOpenConnections > 0 { // an idle one would keep its place there
		beside.SetMaxIdleConns(0)
	}
	c.pools = append(c.pools, beside)
	return beside
}

// WithDriver runs work on the driver's own connection, for what database/sql cannot do. Its context ends if the session is lost.
func (c *Conn) WithDriver(ctx context.Context, work func(context.Context, driver.Conn) error) error {
	return c.Raw(func(conn any) error {
		if c.session == nil {
			own, _ := conn.(driver.Conn)
			return work(ctx, own)
		}
		return c.session.run(ctx, func(ctx context.Context) error { return work(ctx, c.session.driver) })
	})
}

// start makes a call whose context ends with the session, or at release.
func (s *watchedSession) start(ctx context.Context, call func(context.Context) error) (release func(), err error) {
	joint, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.alive, cancel)
	release = func() {
		stop()
		cancel()
	}
	if err = s.use(ctx, func() error { return call(joint) }); err != nil {
		release()
	}
	return release, err
}

func (s *watchedSession) run(ctx context.Context, call func(context.Context) error) error {
	release, err := s.start(ctx, call)
	release()
	return err
}

func (s *watchedSession) use(ctx context.Context, call func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alive.Err() != nil {
		return context.Cause(s.alive)
	}
	return s.note(ctx, call())
}

func (s *watchedSession) confirmOwner() error {
	if s.owner == nil {
		return nil
	}
	return s.owner.confirm()
}

func (s *watchedSession) exec(ctx context.Context, send func(context.Context) (driver.Result, error)) (result driver.Result, err error) {
	if err := s.confirmOwner(); err != nil {
		return nil, err
	}
	err = s.run(ctx, func(ctx context.Context) (err error) {
		result, err = send(ctx)
		return err
	})
	return result, err
}

func (s *watchedSession) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return s.exec(ctx, func(ctx context.Context) (driver.Result, error) { return s.driver.ExecContext(ctx, query, args) })
}

func (s *watchedSession) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return s.query(ctx, func(ctx context.Context) (driver.Rows, error) { return s.driver.QueryContext(ctx, query, args) })
}

func (s *watchedSession) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := s.driver.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}

func (s *watchedSession) IsValid() bool { return s.alive.Err() == nil }

// ResetSession has a pool replace a session that was lost while it was idle.
func (s *watchedSession) ResetSession(context.Context) error {
	if !s.IsValid() {
		return driver.ErrBadConn
	}
	return nil
}

var errNoContext = errors.New("database/sql passes a context")

func (*watchedSession) Begin() (driver.Tx, error)           { return nil, errNoContext }
func (*watchedSession) Prepare(string) (driver.Stmt, error) { return nil, errNoContext }

type watchedTx struct {
	session *watchedSession
	inner   driver.Tx
	release func()
}

func (s *watchedSession) BeginTx(ctx context.Context, opts driver.TxOptions) (_ driver.Tx, err error) {
	beginner, ok := s.driver.(driver.ConnBeginTx)
	if !ok {
		return nil, unsupportedDriver(s.pool)
	}
	tx := &watchedTx{session: s}
	tx.release, err = s.start(ctx, func(ctx context.Context) (err error) {
		tx.inner, err = beginner.BeginTx(ctx, opts)
		return err
	})
	return tx, err
}

func (t *watchedTx) Commit() error {
	if err := t.session.confirmOwner(); err != nil {
		_ = t.Rollback() // err is the cause
		return err
	}
	return t.end(t.inner.Commit)
}

func (t *watchedTx) Rollback() error { return t.end(t.inner.Rollback) }

func (t *watchedTx) end(how func() error) error {
	defer t.release()
	return t.session.use(context.Background(), func() error { return t.session.unlessLost(how) })
}

type driverStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// A watchedStmt is how MySQL's driver takes arguments.
type watchedStmt struct {
	driverStmt
	session *watchedSession
}

func (s *watchedSession) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	var stmt driver.Stmt
	err := s.run(ctx, func(ctx context.Context) (err error) {
		if preparer, ok := s.driver.(driver.ConnPrepareContext); ok {
			stmt, err = preparer.PrepareContext(ctx, query)
		} else {
			stmt, err = s.driver.Prepare(query)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if full, ok := stmt.(driverStmt); ok {
		return watchedStmt{full, s}, nil
	}
	return nil, unsupportedDriver(s.pool)
}

func (w watchedStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return w.session.exec(ctx, func(ctx context.Context) (driver.Result, error) { return w.driverStmt.ExecContext(ctx, args) })
}

func (w watchedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return w.session.query(ctx, func(ctx context.Context) (driver.Rows, error) { return w.driverStmt.QueryContext(ctx, args) })
}

func (w watchedStmt) Close() error { return w.session.use(context.Background(), w.driverStmt.Close) }
