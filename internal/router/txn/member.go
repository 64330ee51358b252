package txn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A Participant is the transaction in one database: a *sql.Tx, or an XA transaction on a connection.
type Participant interface {
	db.Conn
	Commit() error
	Rollback() error
}

// A member is a participant and its connection. The transaction ends it, or else the goroutine that aborts that, whichever is first.
type member struct {
	database *cluster.Database
	conn     *sql.Conn
	tx       Participant
	// cancel ends the context that the participant was begun with, and detach keeps the transaction's from aborting it. They may be nil.
	cancel context.CancelFunc
	detach func() bool

	ended atomic.Bool
	// fresh is true if the connection was taken for this transaction, and so has nothing of an earlier statement's.
	fresh bool
	// taken is true once the connection is no longer its link's.
	taken atomic.Bool
	// free is set if the connection is a link's, which gives it back. It is closed once the link may use that again.
	free chan struct{}
	// rows is the last answer that was handed out, until it is known to have been read.
	rows atomic.Pointer[sql.Rows]

	mu sync.Mutex
	// restore are the statements that give the connection its own settings back.
	restore []string
}

// maxDead is how many dead connections a pool may hand out in a row, as after a restart of its server.
const maxDead = 64

// connect runs start on a connection, and on another if a new one turns out to be dead.
func (m *member) connect(ctx context.Context, link *Link, start func() error) (err error) {
	m.fresh = link == nil || !link.Holds(m.database)
	for range maxDead {
		if link != nil {
			m.conn, err = link.Conn(ctx, m.database)
		} else {
			m.conn, err = m.database.Connect(ctx)
		}
		if err != nil {
			return err
		}
		if err = start(); err == nil {
			if link != nil {
				m.free = make(chan struct{})
			}
			return nil
		}
		dead := m.fresh && errors.Is(err, driver.ErrBadConn)
		if link == nil {
			_ = m.conn.Close() // one that is dead is closed already
		} else if dead {
			link.drop(m.database)
		}
		if !dead {
			break
		}
	}
	return err
}

// limit runs a statement that changes a setting, until the member ends.
func (m *member) limit(ctx context.Context, limit, restore string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended.Load() {
		return sql.ErrTxDone
	}
	_, err := m.tx.ExecContext(ctx, limit)
	if restore != "" && err == nil { // a statement that is cancelled on its way takes the connection with it
		m.restore = append(m.restore, restore)
	}
	return err
}

// end ends the participant in some way, and gives its connection back. It returns sql.ErrTxDone if that has been begun already.
func (m *member) end(how func() error) error {
	if m.ended.Swap(true) {
		return sql.ErrTxDone
	}
	err := how()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.restore != nil {
		ctx, cancel := context.WithTimeout(context.Background(), endWait)
		defer cancel()
		if db.ExecAll(ctx, m.conn, m.restore...) != nil {
			db.Discard(m.conn)
		}
	}
	if m.free != nil {
		close(m.free)
	} else {
		_ = m.conn.Close() // it fails only if the connection has gone already
	}
	if m.detach != nil {
		m.detach()
	}
	if m.cancel != nil {
		m.cancel()
	}
	return err
}

// endWait bounds the statements that only tidy a connection up. After that it is closed, which does the same.
const endWait = 5 * time.Second

func (m *member) rollback() error { return m.end(m.tx.Rollback) }

// abort rolls back because a context has ended, or another database has failed. It also ends a commit that the driver can give up.
func (m *member) abort() {
	if m.cancel != nil {
		defer time.AfterFunc(endWait, m.cancel).Stop()
		if m.ended.Load() {
			m.cancel()
		}
	}
	_ = m.rollback() // it is never committed, whatever the answer
}

// isReading reports whether the application is still reading the last answer.
func (m *member) isReading() bool {
	rows := m.rows.Load()
	if rows == nil {
		return false
	}
	_, closed := rows.Columns()
	return closed == nil
}

// closeAnswer returns any error of the database's that only the application has seen in the last answer.
func (m *member) closeAnswer() error {
	rows := m.rows.Swap(nil)
	if rows == nil {
		return nil
	}
	if err := cmp.Or(rows.Close(), rows.Err()); db.IsRejection(err) || db.IsUnreachable(err) {
		return err
	}
	return nil
}

// awaitFree reports whether a link's connection has come free. It may still be waiting for a silent database.
func (m *member) awaitFree() bool {
	select {
	case <-m.free:
		return true
	default:
	}
	select {
	case <-m.free:
		return true
	case <-time.After(cluster.SilenceWait):
		return false
	}
}
