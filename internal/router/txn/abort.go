package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// pingAfter is how long a transaction is in several databases before it asks whether they all still answer, and asks again.
const pingAfter = 500 * time.Millisecond

// A guard rolls a transaction back everywhere at once. It has a lock of its own, since the transaction's is held while it waits.
//
// It does so by itself if one of several databases falls silent. The transaction would otherwise keep its rows and its
// connections in the others, and those would soon stop too.
type guard struct {
	mu        sync.Mutex
	cause     error
	members   []*member
	first     [1]*member
	databases []*cluster.Database // that are watched
	timer     *time.Timer
	// interrupt is set once the commits have begun. It ends their waits, since no member may be rolled back by force any more.
	interrupt context.CancelCauseFunc
	ended     bool
}

// failure returns why the transaction was rolled back, or nil.
func (g *guard) failure() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.cause
}

// admit adds a member, unless it comes too late.
func (g *guard) admit(m *member) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.members == nil {
		g.members = g.first[:0]
	}
	g.members = append(g.members, m)
	return g.cause
}

// forget is for a member that the transaction has left. Its database may be gone for good.
func (g *guard) forget(m *member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	g.databases = slices.DeleteFunc(slices.Clone(g.databases), func(d *cluster.Database) bool { return d == m.database })
}

// watch has a database pinged for as long as the transaction lasts.
func (g *guard) watch(d *cluster.Database) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if d.Dialect == db.SQLite || slices.Contains(g.databases, d) {
		return
	}
	g.databases = append(g.databases, d)
	if g.timer == nil {
		g.timer = time.AfterFunc(pingAfter, g.ping)
	}
}

func (g *guard) ping() {
	g.mu.Lock()
	databases := g.databases
	g.mu.Unlock()
	var pings sync.WaitGroup
	for _, d := range databases {
		pings.Go(func() {
			if d.IsSilent() {
				g.abort(Conflict(d.Blame(errSilent)), true)
			}
		})
	}
	pings.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	// A transaction that its context has rolled back may never be told to end.
	if g.cause == nil && (g.interrupt != nil || slices.ContainsFunc(g.members, func(m *member) bool { return !m.ended.Load() })) {
		g.timer.Reset(pingAfter)
	} else {
		g.timer, g.databases = nil, nil
	}
}

var errSilent = fmt.Errorf("it has not answered for %v", cluster.SilenceWait)

// abort does not wait for the rollbacks. Where the transaction itself may be stuck, it also closes the connections that a link has taken for it.
func (g *guard) abort(cause error, stuck bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ended || g.cause != nil {
		return
	}
	g.cause = cause
	if g.interrupt != nil {
		g.interrupt(cause)
		return
	}
	for _, m := range g.members {
		m.taken.Store(stuck && m.fresh && m.free != nil)
		go func() {
			if m.abort(); m.taken.Load() {
				db.Discard(m.conn)
			}
		}()
	}
}

// commit returns the context of the commits, unless it is too late for them.
func (g *guard) commit(ctx context.Context) (context.Context, context.CancelCauseFunc, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	ctx, g.interrupt = context.WithCancelCause(context.WithoutCancel(ctx))
	return ctx, g.interrupt, g.cause
}

// reset lets go of the members. With goesOn, the transaction may begin in its databases again.
func (g *guard) reset(goesOn bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timer != nil && !goesOn {
		g.timer.Stop()
	}
	g.members, g.databases, g.interrupt, g.ended = nil, nil, nil, !goesOn
}

// Abort rolls back everywhere. Every later statement, and the commit, then fails with the cause, which it also returns.
func (t *Tx) Abort(cause error) error {
	t.guard.abort(cause, false)
	return cause
}

var errInsideXA = errors.New("a transaction runs inside XA in each database but its first: do that work first, or in a transaction of its own")

// Explain returns the error of a statement as the application should get it. That is why the transaction was rolled back, if it was.
func (t *Tx) Explain(err error) error {
	if err == nil {
		return nil
	}
	if db.IsRejection(err) && t.guard.failure() == nil { // it may have come among rows
		t.mu.Lock()
		t.checkAnswers(false)
		t.mu.Unlock()
	}
	if cause := t.guard.failure(); cause != nil {
		return cause
	} else if db.MySQLNumber(err) != 0 && db.CannotBePrepared(err) && !errors.Is(err, errInsideXA) {
		return fmt.Errorf("%w (%w)", err, errInsideXA)
	}
	return err
}
