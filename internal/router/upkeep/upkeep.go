// Package upkeep is the one timer of a process that has a router.
//
// Work that visits every database is done by one process of the cluster at a time: the one that has the turn, which is a note in
// the home database. The others only read that note. The turn saves work and excludes nobody, so all that its holder does has to be
// safe when two do it at once. Every process also follows moves, and reports through package presence.
//
// Another process takes the turn once it is 2 s old. A holder that cannot do its work offers the turn to the others, and works on until
// one has taken it. A process that cannot read the turn looks for unfinished commits by itself. With one database, or on SQLite, there is no turn.
package upkeep

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// Tick is the timer's period. Only tests change it, before they start a router.
var Tick = 1300 * time.Millisecond

const (
	// A round is about 10 s. An idle process sends one statement for each of its ticks, and at most two more.
	ticksPerRound = 8
	// ticksPerCleaning is how often the decision rows are deleted that no branch needs.
	ticksPerCleaning = 4
	// workWait bounds a chore, and the following of a move.
	workWait = time.Minute
)

// A Chore is done about every 10 s by the process that has the turn, while there are several databases. It never overlaps itself
// in one process, and waits for no other. What it fails to do is left to the next time.
type Chore func(context.Context, cluster.Keeper)

type timer struct {
	keeper   cluster.Keeper
	chores   []Chore
	reporter *presence.Reporter
	// watcher is nil on SQLite. That has no branches, and no turn either, whose renewals would fail the application's transactions.
	watcher *twophase.Watcher
	turn    turn
	delay   time.Duration // after a lapse, until it looks
	// behind is true if this process has failed to take up the home database's record.
	behind atomic.Bool

	following, cleaning, reporting, checking, rechecking job
	doing                                                []job // for each chore
}

// Start finishes what dead writers have left, makes the first report, and starts the timer. That runs until stop is called or the home
// database's pool is closed.
func Start(ctx context.Context, c *cluster.Cluster, reporter *presence.Reporter, chores []Chore) (stop func()) {
	t := newTimer(c, reporter, chores)
	if s := c.Snapshot(); t.watcher != nil && !s.IsOneDatabase() {
		t.watcher.Once(ctx)
	} else if isPrivate(ctx, s.Home) {
		return func() {}
	}
	reporter.Begin(ctx)
	running, cancel := context.WithCancel(context.Background())
	var ended sync.WaitGroup
	ended.Go(func() {
		defer t.turn.release(c.Snapshot().Home)
		defer cancel()
		for n, next := 1, time.Now().Add(Tick); ; n++ {
			select {
			case <-running.Done():
				return
			case <-time.After(time.Until(next)):
			}
			if db.Closed(c.Snapshot().Home.Pool) {
				return
			}
			next = t.tick(running, n)
		}
	})
	return func() {
		cancel()
		ended.Wait()
		reporter.Flush(context.Background())
	}
}

func newTimer(c *cluster.Cluster, reporter *presence.Reporter, chores []Chore) *timer {
	t := &timer{keeper: cluster.Keeper{Cluster: c}, reporter: reporter, chores: chores, doing: make([]job, len(chores)), turn: turn{self: rand.Text(), read: reporter.Read}}
	t.delay = mathrand.N(maxDelay)
	if twophase.Tables(c.Snapshot().Home.Dialect) != nil {
		t.watcher = twophase.NewWatcher(c)
	}
	return t
}

// isPrivate reports whether a database is in memory. No other process sees it, and a further connection might not either.
func isPrivate(ctx context.Context, d *cluster.Database) bool {
	if d.Dialect != db.SQLite {
		return false
	}
	place, err := db.LocateSQLite(ctx, d.Pool)
	return err == nil && place.Memory
}

// tick does the nth tick's work, and returns when the next is due. It waits for nothing but the turn.
func (t *timer) tick(ctx context.Context, n int) (next time.Time) {
	next = time.Now().Add(Tick)
	s, role, report := t.keeper.Snapshot(), resting, t.reporter.ReadAndReport
	switch {
	case s.CheckNotHandedOver() != nil:
		return next
	case s.IsOneDatabase():
	case t.watcher == nil:
		role = holding
	default:
		doubt, failing := t.watcher.State()
		var current holder
		role, current = t.turn.contend(ctx, s.Home, holder{Generation: s.Generation(), Failing: failing || t.behind.Load(), Doubt: doubt, Restored: s.Restored()})
		if role == resting {
			if current.Restored != nil {
				t.checking.start(ctx, n, 1, func(ctx context.Context) { t.keeper.CheckRestored(ctx, current.Restored) })
			}
			t.watcher.Rest(current.Doubt)
			// While the holder lives, this shifts the ticks once, and adds none.
			if lapsed := current.lapses.Add(t.delay); lapsed.Before(next) && time.Until(current.lapses) > 0 {
				next = lapsed
			}
		}
		report = t.reporter.Report // its notes have been read with the turn
	}
	t.reporting.start(ctx, n, 1, report)
	looks := role != resting && t.watcher != nil
	if looks {
		t.watcher.Look(ctx)
		t.rechecking.start(ctx, n, 1, func(ctx context.Context) { recheck(ctx, s) })
		t.cleaning.start(ctx, n, ticksPerCleaning, func(ctx context.Context) { t.watcher.Clean(ctx, s) })
	}
	// A retired server may never answer again, so moves are followed from the home. Whoever looks for all has to know of one at once.
	if looks || n%ticksPerRound == 0 {
		t.following.start(ctx, n, 1, func(ctx context.Context) { t.behind.Store(t.keeper.CatchUp(ctx) != nil) })
	}
	for i, chore := range t.chores {
		if role == holding {
			t.doing[i].start(ctx, n, ticksPerRound, func(ctx context.Context) { chore(ctx, t.keeper) })
		}
	}
	return next
}

// recheck does not leave a database that has been away to its next statement, so that processes which have not noticed hear of a restore.
func recheck(ctx context.Context, s *cluster.Snapshot) {
	ctx, cancel := context.WithTimeout(ctx, cluster.SilenceWait)
	defer cancel()
	_ = cluster.Each(s.Databases(), func(_ int, d *cluster.Database) error { return d.Recheck(ctx) }) // the next tick tries again
}

// A job is work that runs beside the timer.
type job struct {
	running atomic.Bool
	next    int // the first tick at which it is due
}

// start begins the work at the nth tick, unless it is still running or was begun less than some ticks ago.
func (j *job) start(ctx context.Context, n, every int, work func(context.Context)) {
	if n < j.next || !j.running.CompareAndSwap(false, true) {
		return
	}
	j.next = n + every
	go func() {
		defer j.running.Store(false)
		ctx, cancel := context.WithTimeout(ctx, workWait)
		defer cancel()
		work(ctx)
	}()
}
