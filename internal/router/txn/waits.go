package txn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// No server can see a deadlock that spans two databases. A statement therefore goes through its databases in one order, and so can
// never wait in a circle. A transaction of several statements can go back to an earlier database. Every circle has such a step, so
// it is enough to bound the waits of those. A circle can also run through a full pool, so no transaction that holds rows waits for
// a connection for long.

// ConnectionWait bounds the wait for a connection of a session that holds another.
const ConnectionWait = 5 * time.Second

var errNoConnection = Conflict(fmt.Errorf("it has had no connection for %v or more, while it held one to another database. "+
	"Transactions may be waiting for each other: if that happens often, raise SetMaxOpenConns", ConnectionWait))

// connectionLimit returns how long the transaction may wait for a connection to a database, or 0 for as long as it likes. Of two that
// wait for each other's, the one that goes back gives up first.
func (t *Tx) connectionLimit(d *cluster.Database) time.Duration {
	switch {
	case slices.ContainsFunc(t.parts, func(p part) bool { return d.Before(p.database) }):
		return ConnectionWait
	case slices.ContainsFunc(t.parts, t.mayHoldRows):
		return ConnectionWait + time.Second
	}
	return 0
}

// mayHoldRows reports whether another transaction could be waiting for a part. Nobody waits long for claims while holding rows.
func (t *Tx) mayHoldRows(p part) bool {
	hasSettings := slices.ContainsFunc(t.history, func(s step) bool { return s.savepoint == "" })
	readsLock := p.database.Settings().ReadsLock || hasSettings || t.opts.SQL != nil && t.opts.SQL.Isolation == sql.LevelSerializable
	return p.locks || !p.aside && readsLock && p.database.Dialect != db.Postgres || !p.aside && p.database.Dialect.HasOneWriter()
}

// limitWaits bounds the waits of a statement that goes back, and of all that follow it there.
func (t *Tx) limitWaits(ctx context.Context, p *part, use Use) error {
	goesBack := slices.ContainsFunc(t.parts, func(other part) bool { return p.database.Before(other.database) && t.mayHoldRows(other) })
	if !p.limited && t.failure == nil && (goesBack || use&Briefly != 0) {
		if limit, restore := p.database.Dialect.LimitLockWaits(); limit != "" {
			if err := p.limit(ctx, limit, restore); err != nil {
				return p.database.Blame(err)
			}
		}
		p.limited = true
	}
	if p.limited {
		p.sent = time.Now()
	}
	return nil
}

// hasTimedOut reports whether an error comes from that limit, and not from the application's NOWAIT or its own shorter one.
func (p *part) hasTimedOut(err error) bool {
	return p.limited && db.IsLockTimeout(err) && (p.database.Dialect.HasOneWriter() || time.Since(p.sent) > db.LockLimit*9/10)
}

// IsLimited reports whether the waits for locks in a database are bounded, or may be for the next statement.
func (t *Tx) IsLimited(d *cluster.Database) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.database == d && p.limited || d.Before(p.database) && t.mayHoldRows(p) })
}

// peersToAwait returns the databases in which the transaction may have taken a lock since it last waited in a part's. The lock's
// last holder may not have committed there yet.
func (t *Tx) peersToAwait(p *part, use Use) (peers []int) {
	if len(t.parts) == 1 || use&Looks != 0 || t.opts.Cluster.Commits.Partial || t.opts.SingleDatabase || p.database.Settings().NeverPrepares {
		return nil
	}
	// On MySQL a statement that locks waits for such rows by itself. On PostgreSQL it does not see the new ones.
	if !use.readsUnlocked() && (p.database.Dialect != db.Postgres || use&(Locks|Searches) == 0) {
		return nil
	}
	for _, other := range t.parts {
		if other.database != p.database && other.timeline.lastTaken() > p.awaited {
			peers = append(peers, other.database.Index)
		}
	}
	return peers
}

// awaitPeers waits for those commits, through a connection that is in no transaction, or if that is nil through another.
func (t *Tx) awaitPeers(ctx context.Context, p *part, use Use, idle *sql.Conn) error {
	peers := t.peersToAwait(p, use)
	if peers == nil {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, ConnectionWait)
	defer cancel()
	var q db.Querier = idle
	var err error
	if idle == nil && p.database.Dialect == db.Postgres {
		q = p.tx
	} else if idle == nil {
		if idle, err = db.SpareAtOnce(limited, p.database.Pool); err == nil {
			defer idle.Close()
		}
		q = idle
	}
	if err == nil {
		err = twophase.AwaitPeers(limited, q, t.opts.Cluster.Snapshot().ID(), p.database, peers)
	}
	if err != nil && ctx.Err() == nil && (limited.Err() != nil || db.IsLockTimeout(err)) {
		return Conflict(errors.New("an earlier transaction has not finished its commit there. If that lasts, run gormflake verify"))
	}
	p.awaited = t.statements
	return err
}
