package shardsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/sqltype"
)

// A connector is the driver behind the pool that Open returns.
type connector struct {
	router         *router.Router
	singleDatabase bool
	mergeLimit     int
	statements     statements
	opened         time.Time
}

func (c *connector) Connect(context.Context) (driver.Conn, error) { return &conn{connector: c}, nil }
func (c *connector) Driver() driver.Driver                        { return c }

// Close is called when the pool is closed.
func (c *connector) Close() error {
	c.router.Close()
	return nil
}

func (*connector) Open(string) (driver.Conn, error) {
	return nil, errors.New("shardsql: the driver takes no DSN: use shardsql.Open")
}

// A conn is one session. It borrows real connections from the databases' pools, and keeps them at most until it goes back
// to its own.
type conn struct {
	*connector
	link    txn.Link
	trail   session.Trail
	tx      *transaction
	session session.Session // of the statement in hand
}

// sessionFor returns the session of a statement, with the scopes of its context and of its transaction's.
func (c *conn) sessionFor(ctx context.Context, prepared session.Preparer) *session.Session {
	s := &c.session
	*s = session.Session{Cluster: c.router.Cluster, Link: &c.link, Trail: &c.trail, Preparer: prepared, SplitsInserts: true, SingleDatabase: c.singleDatabase, MergeLimit: c.mergeLimit}
	if c.tx != nil {
		s.Tx, s.All, s.PinnedBy = &c.tx.Tx, c.tx.all, c.tx.pin
	}
	s.All = s.All || ctx.Value(allKey{}) != nil
	if id, pinned := ctx.Value(pinKey{}).(sqltype.ID); pinned {
		s.PinnedBy = sqltype.NullID{ID: id, Valid: true}
	}
	if s.PinnedBy.Valid {
		s.Pinned = c.router.Snapshot().Owner(s.PinnedBy.ID)
	}
	return s
}

// CheckNamedValue leaves every argument to the real driver, but for an array of IDs. In its simple protocol pgx knows no such type.
func (*conn) CheckNamedValue(arg *driver.NamedValue) error {
	if ids, isArray := arg.Value.([]sqltype.ID); isArray {
		var numbers []int64 // nil is NULL
		if ids != nil {
			numbers = make([]int64, len(ids))
		}
		for i, id := range ids {
			numbers[i] = id.Int64()
		}
		arg.Value = numbers
	}
	return nil
}

func arguments(named []driver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = arg.Value
		if arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}

func (c *conn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, nil, text, args)
}

func (c *conn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(ctx, nil, text, args)
}

func (c *conn) exec(ctx context.Context, prepared session.Preparer, text string, args []driver.NamedValue) (result driver.Result, err error) {
	err = c.router.Send(ctx, func(ctx context.Context) (string, error) {
		call, err := c.router.Route(ctx, c.sessionFor(ctx, prepared), text, arguments(args))
		if err != nil {
			return text, err
		}
		result, err = call.Exec(ctx)
		return text, withoutRetry(&call, err)
	})
	return result, err
}

func (c *conn) query(ctx context.Context, prepared session.Preparer, text string, args []driver.NamedValue) (driver.Rows, error) {
	var inner *sql.Rows
	err := c.router.Send(ctx, func(ctx context.Context) (string, error) {
		s := c.sessionFor(ctx, prepared)
		if c.router.Replicas != nil {
			maxLag, _ := ctx.Value(replicaKey{}).(time.Duration)
			s.Asked = c.router.Replicas.Begin(maxLag, nil)
		}
		call, err := c.router.Route(ctx, s, text, arguments(args))
		if err != nil {
			return text, err
		}
		inner, err = call.Query(ctx)
		return text, withoutRetry(&call, err)
	})
	if err != nil {
		return nil, err
	}
	return &rows{inner: inner}, nil
}

// withoutRetry keeps database/sql from sending a statement again that some databases may have committed, as it would for an error
// that has driver.ErrBadConn in it.
func withoutRetry(call *router.Call, err error) error {
	if call.IsSpread() && errors.Is(err, driver.ErrBadConn) {
		return finalError{err}
	}
	return err
}

// A finalError is its cause in all but being driver.ErrBadConn.
type finalError struct{ cause error }

func (e finalError) Error() string      { return e.cause.Error() }
func (e finalError) As(target any) bool { return errors.As(e.cause, target) }
func (e finalError) Is(target error) bool {
	return !errors.Is(target, driver.ErrBadConn) && errors.Is(e.cause, target)
}

// starting is how long after Open a ping counts as a part of the start, as those of gorm.Open and sqlx.Connect are.
const starting = 10 * time.Second

// Ping asks every database. A start that has gone ahead without a shard is not failed for it now.
func (c *conn) Ping(ctx context.Context) error {
	if s := c.router.Snapshot(); time.Since(c.opened) < starting && len(s.Checked()) < len(s.Shards) {
		return s.Home.Pool.PingContext(ctx)
	}
	return c.sessionFor(ctx, nil).Ping(ctx)
}

// IsValid is called as the connection goes back to its pool, which ends its session.
func (c *conn) IsValid() bool {
	c.link.Release()
	c.trail = session.Trail{}
	return true
}

// ResetSession has nothing left to do. With it, database/sql keeps a connection whose transaction was cancelled.
func (*conn) ResetSession(context.Context) error { return nil }

func (c *conn) Close() error {
	if c.tx != nil {
		_ = c.tx.Rollback() // nobody is left to hear of its error
	}
	c.link.Release()
	return nil
}

// A transaction keeps the scopes of the context that it was begun with.
type transaction struct {
	txn.Tx
	conn *conn
	all  bool
	pin  sqltype.NullID
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if c.tx != nil {
		return nil, errors.New("shardsql: the connection is in a transaction already")
	}
	s := c.sessionFor(ctx, nil)
	c.tx = &transaction{conn: c, all: s.All, pin: s.PinnedBy}
	c.tx.Init(ctx, s.TxOptions(&sql.TxOptions{Isolation: sql.IsolationLevel(opts.Isolation), ReadOnly: opts.ReadOnly}))
	return c.tx, nil
}

func (t *transaction) Commit() error {
	t.conn.tx = nil
	return t.Tx.Commit()
}

func (t *transaction) Rollback() error {
	t.conn.tx = nil
	return t.Tx.Rollback()
}
