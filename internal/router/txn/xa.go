package txn

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// An xa is a transaction on MySQL that can be prepared, which one from BEGIN cannot. Its connection is closed unless it ends
// cleanly: the next user's writes would otherwise succeed and never be stored.
type xa struct {
	member *member
	name   string

	// mu is shared by the statements, so that none is sent after the end, where it would commit by itself.
	mu    sync.RWMutex
	ended bool
}

func startXA(ctx context.Context, m *member, name string, opts *sql.TxOptions) (*xa, error) {
	statements := []string{"XA START " + name}
	if opts != nil && opts.Isolation != sql.LevelDefault {
		statements = []string{"SET TRANSACTION ISOLATION LEVEL " + strings.ToUpper(opts.Isolation.String()), statements[0]}
	}
	err := twophase.Begin(ctx, m.conn, statements...)
	if err != nil {
		db.Discard(m.conn)
	}
	return &xa{member: m, name: name}, err
}

func (x *xa) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return send(x, func() (*sql.Stmt, error) { return x.member.conn.PrepareContext(ctx, query) })
}

func (x *xa) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return send(x, func() (sql.Result, error) { return x.member.conn.ExecContext(ctx, query, args...) })
}

func (x *xa) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return send(x, func() (*sql.Rows, error) { return x.member.conn.QueryContext(ctx, query, args...) })
}

func (x *xa) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row, err := send(x, func() (*sql.Row, error) { return x.member.conn.QueryRowContext(ctx, query, args...), nil })
	if err != nil { // only a query can put an error in a row
		ended, cancel := context.WithCancel(ctx)
		cancel()
		return x.member.database.Pool.QueryRowContext(ended, query)
	}
	return row
}

func send[T any](x *xa, statement func() (T, error)) (none T, err error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.ended {
		return none, sql.ErrTxDone
	}
	if x.member.isReading() { // the driver would fail it too, but database/sql would then wait for those rows
		return none, errors.New("the rows of an earlier query are still open there: close them first")
	}
	return statement()
}

// close lets no further statement through.
func (x *xa) close() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ended = true
}

// Commit commits in one phase. Like the driver's own, it waits for the answer.
func (x *xa) Commit() error {
	x.close()
	err := db.ExecAll(context.Background(), x.member.conn, "XA END "+x.name, "XA COMMIT "+x.name+" ONE PHASE")
	if err != nil {
		db.Discard(x.member.conn)
	}
	return err
}

// Rollback is for one that has not been prepared. Closing the connection does the same, so it cannot fail.
func (x *xa) Rollback() error {
	x.close()
	ctx, cancel := context.WithTimeout(context.Background(), endWait)
	defer cancel()
	if !x.member.isReading() {
		_ = db.ExecAll(ctx, x.member.conn, "XA END "+x.name) // which fails after a deadlock
		if db.ExecAll(ctx, x.member.conn, "XA ROLLBACK "+x.name) == nil {
			return nil
		}
	}
	db.Discard(x.member.conn)
	return nil
}
