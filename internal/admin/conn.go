// Package admin is the connection on which an operator's tool changes a database that is in use. A migration and a move both
// work through it.
//
// Its settings are pinned, so that neither the server's defaults nor the DSN's options change what a statement does. It takes
// named locks, by which only one run is at work. It waits for a table only briefly, since every application then waits behind
// it, and Patience tries again. It refuses a server, or a way to it, on which those things would not hold.
// A session ends within seconds if either end falls silent, and a heartbeat keeps an idle one alive.
package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// IdleLimit is how long a server keeps the table locks of a tool that has fallen silent.
const IdleLimit = 3 * time.Second

// ErrLocked says that a statement has given up waiting for a lock, and can be tried again.
var ErrLocked = errors.New("another session holds a table")

// AsLocked adds ErrLocked to the error of a statement that has lost to another session, or whose wait has been cut short.
func AsLocked(err error) error {
	if !errors.Is(err, ErrLocked) && (db.IsLockTimeout(err) || db.IsInterrupted(err) || db.IsConflict(err)) {
		return fmt.Errorf("%w: %w", ErrLocked, err)
	}
	return err
}

// A Conn is one session of a database.
type Conn struct {
	*sql.Conn
	// Database is the name of a MySQL database, the first schema of PostgreSQL's search path, or the path of SQLite's file.
	Database string
	MariaDB  bool
	// TriggersNeedSuper is true with MySQL's binary log on, unless the server trusts their creators.
	TriggersNeedSuper bool

	pool    *sql.DB
	dialect db.Dialect
	server  server
	session *watchedSession // nil for SQLite
	pools   []*sql.DB       // to close
	id      string
	// settings are those of a MySQL session.
	settings []string
	// patient is true after WaitForTables, and holding between LockTables and UnlockTables.
	patient, holding bool
	// control is idle, except to cancel a statement. It is nil until LockRun.
	control *Conn
}

// A server has what differs between the kinds of database.
type server interface {
	// prepare pins the settings, and refuses a server that is not supported.
	prepare(ctx context.Context, oldest Versions) error
	tryLock(ctx context.Context, name string) (bool, error)
	isLocked(ctx context.Context, name string) (bool, error)
	briefly(ctx context.Context, wait time.Duration, statements []string) error
	// snapshot returns the statement that begins one.
	snapshot() string
	close()
}

// Open takes a connection from a pool, to which its settings never go back. It gives an UnsupportedError for a server that is
// older than the caller supports, for one that has other writable nodes, and for a pooler that shares sessions.
func Open(ctx context.Context, pool *sql.DB, dialect db.Dialect, oldest Versions) (*Conn, error) {
	check := func(ctx context.Context) (struct{}, error) { return struct{}{}, checkSessions(ctx, pool, dialect) }
	if _, err := Promptly(ctx, check); err != nil {
		return nil, err
	}
	return connect(ctx, pool, dialect, oldest)
}

func connect(ctx context.Context, pool *sql.DB, dialect db.Dialect, oldest Versions) (*Conn, error) {
	c := &Conn{pool: pool, dialect: dialect}
	if err := c.take(ctx); err != nil {
		return nil, err
	}
	switch dialect {
	case db.MySQL:
		c.server = mysql{c}
	case db.Postgres:
		c.server = postgres{c}
	default:
		c.server = &sqlite{conn: c}
	}
	if err := c.server.prepare(ctx, oldest); err != nil {
		c.discard()
		return nil, err
	}
	return c, nil
}

// Close ends the session, with its settings, its locks and its transaction.
func (c *Conn) Close() {
	c.server.close()
	if c.control != nil {
		c.control.Close()
	}
}

// Exec runs statements in order, and stops at the first error.
func (c *Conn) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Transact runs work in a transaction, which it rolls back on an error.
func (c *Conn) Transact(ctx context.Context, work func() error) error {
	if err := c.Exec(ctx, "BEGIN"); err != nil {
		return err
	}
	if err := work(); err != nil {
		_ = c.Exec(ctx, "ROLLBACK") // if this fails the connection has gone, and the transaction with it
		return err
	}
	return c.Exec(ctx, "COMMIT")
}

// BeginSnapshot begins a transaction whose reads all see one moment.
func (c *Conn) BeginSnapshot(ctx context.Context) error { return c.Exec(ctx, c.server.snapshot()) }

// Briefly runs statements that every other user of their tables has to wait behind, in one transaction where DDL can be in
// one. It gives ErrLocked if one of them is itself still waiting after a while. SQLite goes by its connection's busy timeout.
func (c *Conn) Briefly(ctx context.Context, wait time.Duration, statements ...string) error {
	return AsLocked(c.server.briefly(ctx, wait, statements))
}

// TryLock takes one of the database's named locks if it is free, and keeps it until Close.
func (c *Conn) TryLock(ctx context.Context, name string) (bool, error) {
	return c.server.tryLock(ctx, name)
}

// AwaitLock takes such a lock once its holder, which obstacle describes, has let go.
func (c *Conn) AwaitLock(ctx context.Context, name string, patience Patience, obstacle string) error {
	return patience.Try(ctx, func(time.Duration) (string, error) {
		if locked, err := c.TryLock(ctx, name); locked || err != nil {
			return "", err
		}
		return obstacle, nil
	})
}

// IsLocked reports whether some session has such a lock. SQLite cannot tell, and says that none has.
func (c *Conn) IsLocked(ctx context.Context, name string) (bool, error) {
	return c.server.isLocked(ctx, name)
}

// LockRun takes the named lock which says that a run is alive, or reports after two seconds that another run has it.
//
// A second, idle connection holds that lock, and so loses it as soon as the process has gone or the server ends a silent session. A killed process's last
// statement runs on, so the caller then waits for another lock, with TryLock, on each connection that works.
func (c *Conn) LockRun(ctx context.Context, name string) (locked bool, err error) {
	holder := c
	if c.dialect != db.SQLite { // whose statements end with their process
		if c.control, err = connect(ctx, c.pool, c.dialect, Versions{}); err != nil {
			return false, err
		}
		holder = c.control
	}
	for deadline := time.Now().Add(2 * time.Second); err == nil && time.Now().Before(deadline); err = Sleep(ctx, 50*time.Millisecond) {
		if locked, err := holder.TryLock(ctx, name); locked || err != nil {
			return locked, err
		}
	}
	return false, err
}

// Confirm returns ErrLost unless the session, and so each of its named locks, is still there.
func (c *Conn) Confirm() error {
	if c.session == nil {
		return nil
	}
	return c.session.confirm()
}

func (c *Conn) isTrue(ctx context.Context, query string) (answer bool, err error) {
	err = c.QueryRowContext(ctx, query).Scan(&answer)
	return answer, err
}
