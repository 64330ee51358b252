package cluster

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// A shard that is down at the start gets a stand-in, whose pool refuses everything, so that nothing reaches it unchecked. Once the
// shard answers and has passed its checks, a new snapshot has it in the stand-in's place, as after a move. The same happens to a shard
// for which the application's function gives a pool that works, in place of one that does not.

const (
	// startWait is how long a start waits for a shard.
	startWait = 5 * time.Second
	// The pause between two calls of the application's function doubles, since each may leave a pool behind.
	firstPause = time.Second
	lastPause  = 30 * time.Second
)

// A recovery is the effort to reach a database again.
type recovery struct {
	mu      sync.Mutex
	running chan struct{} // closed when the attempt ends, and nil if there is none
	failure error
	ended   time.Time

	// The rest belongs to the running attempt.

	// pool is the application's latest, or nil.
	pool   *sql.DB
	pause  time.Duration
	openAt time.Time
}

// isDown reports whether an error says that a server is away, and not that the configuration is wrong.
func isDown(ctx context.Context, err error) bool {
	return db.IsUnreachable(err) || err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)
}

// setAside makes a shard a stand-in, before anything else has seen it.
func (d *Database) setAside(ctx context.Context, home *Database, cause error) {
	slog.WarnContext(ctx, "gormflake: starting without a shard, which is checked once it answers", "database", d.Name, "error", cause)
	d.standIn(home, cause)
}

func (d *Database) standIn(home *Database, cause error) {
	d.unchecked, d.recovery.pool, d.recovery.failure = true, d.Pool, cause
	d.Pool, d.Dialect, d.schemas = sql.OpenDB(refusal{&d.recovery}), home.Dialect, nil
	d.settings.Store(home.Settings())
}

// IsUnchecked reports whether the database is a stand-in.
func (d *Database) IsUnchecked() bool { return d.unchecked }

// A refusal is a driver that has no connection to give.
type refusal struct{ of *recovery }

func (r refusal) Connect(context.Context) (driver.Conn, error) { return r.Open("") }
func (r refusal) Driver() driver.Driver                        { return r }
func (r refusal) Open(string) (driver.Conn, error) {
	r.of.mu.Lock()
	defer r.of.mu.Unlock()
	if errors.Is(r.of.failure, ErrCopy) {
		return nil, fmt.Errorf("%w: %w", db.ErrUnconnected, r.of.failure)
	}
	// The cause is not wrapped, since database/sql or a caller would act on some kinds.
	return nil, fmt.Errorf("%w since this process started: %s", db.ErrUnconnected, r.of.failure.Error())
}

// Suspect is told that a shard has not answered. In the background, the process then finds out whether it has moved, or has a new pool.
func (d *Database) Suspect() { d.recover(firstPause) }

// recover starts an attempt unless one has ended lately, and returns the one that is running, or nil.
func (d *Database) recover(rest time.Duration) <-chan struct{} {
	c, r := d.cluster, &d.recovery
	if c == nil || !d.unchecked && !c.Follows() || d == c.Snapshot().Home {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running != nil || time.Since(r.ended) < rest || !c.Snapshot().IsShard(d) {
		return r.running
	}
	r.running = make(chan struct{})
	go func() {
		err := c.reopen(d)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err != nil {
			r.failure = err
		}
		close(r.running)
		r.running, r.ended = nil, time.Now()
	}()
	return r.running
}

// Admit replaces a stand-in with its shard, or says why it cannot. It does nothing to another database.
func (d *Database) Admit(ctx context.Context) error {
	if !d.unchecked {
		return nil
	}
	if done := d.recover(0); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if !d.cluster.Snapshot().IsShard(d) {
		return nil
	}
	d.recovery.mu.Lock()
	defer d.recovery.mu.Unlock()
	return d.recovery.failure
}

// AdmitAll is Admit for work that needs every shard.
func (c *Cluster) AdmitAll(ctx context.Context) error {
	standIns := slices.DeleteFunc(slices.Clone(c.Snapshot().Shards), func(d *Database) bool { return !d.unchecked })
	return Each(standIns, func(_ int, d *Database) error { return d.Admit(ctx) })
}

// reopen is one attempt.
func (c *Cluster) reopen(d *Database) (err error) {
	ctx, r := context.Background(), &d.recovery
	switch {
	case !d.unchecked && d.answers():
		r.pause, r.openAt = 0, time.Time{}
		return nil
	case !d.unchecked && r.openAt.IsZero():
		r.openAt = time.Now().Add(firstPause)
	case r.pool != nil:
		if err = c.replace(ctx, d, r.pool); err == nil {
			return nil
		}
	}
	if !c.Follows() {
		return err
	}
	k := Keeper{Cluster: c}
	if k.GoBy(ctx, k.homeRecord(ctx)) == nil && !c.Snapshot().IsShard(d) || time.Now().Before(r.openAt) {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	c.opening.Lock()
	pool, failure := c.openPool(limited, d.Name)
	c.opening.Unlock()
	if failure != nil {
		r.openAt = time.Now().Add(firstPause)
		return failure
	}
	r.pause = min(max(2*r.pause, firstPause), lastPause)
	r.openAt = time.Now().Add(r.pause)
	if pool == r.pool || pool == d.Pool {
		return err
	}
	r.pool = pool
	return c.replace(ctx, d, pool)
}

// replace checks the database behind a pool, and routes to it in place of old.
func (c *Cluster) replace(ctx context.Context, old *Database, pool *sql.DB) error {
	d := &Database{Name: old.Name, Index: old.Index, number: old.number, Pool: pool, cluster: c}
	limited, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	found, err := d.checkForUse(limited, c.Snapshot().record, c.Snapshot().Home)
	if err != nil && limited.Err() != nil {
		return fmt.Errorf("%w: no answer within %v", db.ErrUnconnected, startWait)
	} else if err != nil {
		return err
	}
	err = c.Change(limited, func(s *Snapshot, tables *placement.Tables) error {
		at := slices.Index(s.Shards, old)
		if at < 0 {
			return nil
		}
		before := s.Shards
		next := s.with(s.record, slices.Replace(slices.Clone(before), at, at+1, d), tables, nil)
		if err := next.Tables.LoadTables(found); err != nil {
			return err
		}
		if s.otherShard() == nil {
			if err := listUnclaimed(limited, next, next.Tables); err != nil {
				return err
			}
		}
		*s = *next
		c.pools.Store(d.Name, pool)
		c.shareBudget(s, before)
		c.showTracers(s)
		return nil
	})
	if err != nil {
		return err
	}
	slog.InfoContext(ctx, "gormflake: a shard can be reached again", "database", d.Name)
	if old.unchecked {
		time.AfterFunc(time.Minute, func() { _ = old.Pool.Close() }) // by then no statement is on its way to it
		return Keeper{Cluster: c}.noticeAllStrays(ctx, d)
	}
	return nil
}

// check is what a shard has to pass before anything else goes there. It returns its record.
func (d *Database) check(ctx context.Context, r placement.Record, home *Database) (placement.Entries, error) {
	if err := d.describe(ctx); err != nil {
		return nil, err
	}
	if err := d.checkKind(home); err != nil {
		return nil, err
	}
	found, err := d.On(nil).Read(ctx)
	if err != nil {
		return nil, err
	}
	own, err := found.Record()
	if err == nil {
		err = r.CheckMember(own, d.Index)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMismatch, err)
	}
	if d.cluster.guest {
		return found, CheckOriginal(ctx, home.On(nil), d.On(nil))
	}
	return found, useOriginal(ctx, home.On(nil), d.On(nil))
}

func (d *Database) checkKind(home *Database) error {
	if d.Dialect != home.Dialect {
		return fmt.Errorf("it is %s, and the home database is %s: all must be of one kind", d.Dialect, home.Dialect)
	}
	return nil
}

// AnyShard returns a shard that answers if there is one, for a question about a table's shape.
func (s *Snapshot) AnyShard() *Database {
	if s.IsShard(s.Home) {
		return s.Home
	}
	for _, d := range s.Shards[:len(s.Shards)-1] {
		if !d.unchecked && (d.Dialect == db.SQLite || d.answers()) {
			return d
		}
	}
	return s.Shards[len(s.Shards)-1]
}
