package db

import (
	"context"
	"database/sql"
	"sync"
	"time"
)

// IsFull reports whether a further connection from a pool would have to be waited for.
func IsFull(pool *sql.DB) bool {
	stats := pool.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// spareWait is how long Spare waits its turn.
const spareWait = 200 * time.Millisecond

// raising is held while the limit of any pool is raised, so that a raised one is never taken for the application's.
var raising sync.Mutex

// Spare returns a connection for work that the pool's other connections may be waiting for. If the pool stays full, it goes
// over the limit for a moment. The pool then closes the next connection that comes back.
func Spare(ctx context.Context, pool *sql.DB) (*sql.Conn, error) { return spare(ctx, pool, spareWait) }

// SpareAtOnce is Spare for a caller that holds one of the pool's connections itself, and locks that others wait for.
func SpareAtOnce(ctx context.Context, pool *sql.DB) (*sql.Conn, error) {
	return spare(ctx, pool, time.Millisecond)
}

func spare(ctx context.Context, pool *sql.DB, patience time.Duration) (*sql.Conn, error) {
	if pool.Stats().MaxOpenConnections == 0 {
		return pool.Conn(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type reply struct {
		conn *sql.Conn
		err  error
	}
	first := make(chan reply)
	ask := func() {
		conn, err := pool.Conn(ctx)
		select {
		case first <- reply{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close() // another request was quicker
			}
		}
	}
	go ask()
	for {
		select {
		case r := <-first:
			return r.conn, r.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(patience):
			askOverLimit(pool, ask)
			patience = min(10*patience, spareWait) // a new connection takes a moment
		}
	}
}

// askOverLimit makes room in a full pool for a moment. Only a new request finds that room, so the waiting ones do not take it.
func askOverLimit(pool *sql.DB, ask func()) {
	raising.Lock()
	defer raising.Unlock()
	before := pool.Stats()
	if before.MaxOpenConnections == 0 || before.InUse < before.MaxOpenConnections || before.OpenConnections > before.MaxOpenConnections+maxSpare {
		return
	}
	raised := before.OpenConnections + 1
	pool.SetMaxOpenConns(raised)
	go ask()
	for tries := 0; tries < 50 && pool.Stats().OpenConnections == before.OpenConnections; tries++ {
		time.Sleep(100 * time.Microsecond)
	}
	if pool.Stats().MaxOpenConnections == raised { // or else the application has set a new limit
		pool.SetMaxOpenConns(before.MaxOpenConnections)
	}
}

// maxSpare keeps a server that does not answer, or a request that loses the room to another, from getting ever more connections.
const maxSpare = 2
