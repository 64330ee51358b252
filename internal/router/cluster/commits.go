package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/shard"
)

// Commits says how a process commits the transactions that span databases, and counts them.
type Commits struct {
	// Partial is true if the application has turned two-phase commit off.
	Partial          bool
	Atomic, Resolved atomic.Int64

	mu      sync.Mutex
	inDoubt int
	oldest  time.Time
}

// SetInDoubt notes how many transactions cannot be finished, and when the first of them began.
func (c *Commits) SetInDoubt(count int, oldest time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inDoubt, c.oldest = count, oldest
}

func (c *Commits) stats() shard.CommitStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := shard.CommitStats{Atomic: c.Atomic.Load(), Resolved: c.Resolved.Load(), InDoubt: c.inDoubt}
	if c.inDoubt > 0 {
		stats.OldestInDoubt = time.Since(c.oldest)
	}
	return stats
}

func (d *Database) readSettings(ctx context.Context, q db.Querier) error {
	settings, err := d.Dialect.ReadSettings(ctx, q)
	if err == nil {
		d.settings.Store(&settings)
	}
	return err
}

// Settings returns those that its server had when it was last asked.
func (d *Database) Settings() *db.Settings { return d.settings.Load() }

// MayHaveBranches reports whether some process may have prepared a transaction in the database. A server's settings can change.
func (d *Database) MayHaveBranches() bool {
	return d.Dialect == db.Postgres || d.Dialect == db.MySQL && !d.settings.Load().NeverPrepares
}

// CannotPrepare says why the database cannot take part in a two-phase commit, or returns "". It asks again before it says
// so, since an operator may have changed the server while this process was running.
func (d *Database) CannotPrepare(ctx context.Context) string {
	if d.settings.Load().CannotPrepare != "" && d.Dialect != db.SQLite {
		ctx, cancel := context.WithTimeout(ctx, homeWait)
		defer cancel()
		if conn, err := db.Spare(ctx, d.Pool); err == nil {
			_ = d.readSettings(ctx, conn) // the last answer stands
			_ = conn.Close()
		}
	}
	return d.settings.Load().CannotPrepare
}
