package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// An atomicCommit is the writer's side of the protocol that package twophase describes.
type atomicCommit struct {
	id      twophase.ID
	decider part
	// prepared are the other parts that have changed, each with its branch. Asked is true of those that may have been prepared.
	prepared []part
	branches []twophase.Branch
	asked    []bool
	// outside has for each its leaveTransaction, which runs once.
	outside []func()
	// early have claims or nothing, and commit ahead of the decision. Late have only locks, and keep them to the end.
	early, late []part
}

func (t *Tx) newAtomicCommit() *atomicCommit {
	c := &atomicCommit{id: t.name()}
	for _, p := range t.parts {
		switch {
		case p.changed:
			c.prepared = append(c.prepared, p)
		case p.database == t.first || t.turnOf(p) == turnIdle && p.timeline.lastLock == 0:
			c.early = append(c.early, p)
		default:
			c.late = append(c.late, p)
		}
	}
	// On MySQL only the transaction's first part is no XA one. PostgreSQL cannot prepare after NOTIFY, which goes to the home.
	home := t.opts.Cluster.Snapshot().Home
	at := max(0, slices.IndexFunc(c.prepared, func(p part) bool {
		return p.database.Dialect == db.MySQL && !p.isXA() || p.database.Dialect == db.Postgres && p.database == home
	}))
	c.decider = c.prepared[at]
	c.prepared = slices.Delete(c.prepared, at, at+1)
	for _, p := range c.prepared {
		b := twophase.Branch{Cluster: t.opts.Cluster.Snapshot().ID(), ID: c.id, Database: p.database, Decider: c.decider.database.Index}
		for _, other := range t.parts {
			if other.member == c.decider.member || other.member != p.member && other.timeline.lastTaken() != 0 {
				b.Peers = append(b.Peers, other.database.Index)
			}
		}
		c.branches, c.outside = append(c.branches, b), append(c.outside, sync.OnceFunc(p.leaveTransaction))
	}
	c.asked = make([]bool, len(c.branches))
	return c
}

func (t *Tx) commitAtomically(ctx context.Context) error {
	c := t.newAtomicCommit()
	defer keepAlive(ctx, c.late)()
	if err := cmp.Or(c.prepare(ctx), ctx.Err()); err != nil {
		rollBackWithin(ctx, slices.Concat(c.early, c.late, []part{c.decider}))
		c.finish(ctx, false)
		return cannotCommit(explainPrepare(ctx, err))
	}
	if err := c.decide(ctx); err != nil {
		rollBackWithin(ctx, c.late)
		return err
	}
	t.opts.Cluster.Commits.Atomic.Add(1)
	_ = each(c.late, func(_ int, p part) error { return p.commitWithin(ctx) }) // they have changed nothing
	return nil
}

// prepare takes the transaction up to the decider's commit. After an error it can still be rolled back.
func (c *atomicCommit) prepare(ctx context.Context) error {
	if err := each(c.early, func(_ int, p part) error { return p.commitWithin(ctx) }); err != nil {
		return err
	}
	err := each(slices.Concat([]part{c.decider}, c.prepared, c.late), func(i int, p part) error {
		if limit, restore := p.database.Dialect.LimitCommit(); i > 0 || restore != "" {
			if err := p.limit(ctx, limit, restore); err != nil || i > 0 {
				return err
			}
		}
		return twophase.Decide(ctx, p.tx, c.id, c.branches)
	})
	if err != nil {
		return err
	}
	defer keepAlive(ctx, []part{c.decider})()
	return each(c.prepared, func(i int, p part) error {
		c.asked[i] = true
		err := c.branches[i].Prepare(ctx, p.tx)
		if err == nil && !p.isXA() {
			go c.outside[i]() // while the decider commits
		}
		return err
	})
}

// keepAlive keeps the servers from taking a writer for paused that is waiting for another database.
func keepAlive(ctx context.Context, parts []part) (stop func()) {
	if len(parts) == 0 {
		return func() {}
	}
	var stopped atomic.Bool
	var beat func()
	beat = func() {
		if !stopped.Load() {
			_ = each(parts, func(_ int, p part) error { return db.ExecAll(ctx, p.tx, "SELECT 1") }) // the commit meets the same fault
			time.AfterFunc(db.IdleLimit/3, beat)
		}
	}
	timer := time.AfterFunc(db.IdleLimit/3, beat)
	return func() {
		stopped.Store(true)
		timer.Stop()
	}
}

// decide commits the decider, which commits the whole transaction, and then the branches.
func (c *atomicCommit) decide(ctx context.Context) error {
	answer, given := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(given)
		_ = c.decider.end(func() error { // which goes on to tidy its connection up while the branches commit
			err := c.decider.tx.Commit()
			answer <- err
			if mayHaveCommitted(err) {
				db.Discard(c.decider.conn)
			}
			return err
		})
	}()
	var failure error
	select {
	case failure = <-answer:
		defer func() {
			select {
			case <-given:
			case <-ctx.Done():
			}
		}()
	case <-ctx.Done():
		go c.decider.abort()
		failure = fmt.Errorf("its commit has had no answer: %w", ctx.Err())
	}
	if failure == nil {
		c.finish(ctx, true) // a resolver finishes any branch that fails
		return nil
	}

	// No error proves a rollback, so the writer now asks as a resolver would.
	commits, err := c.outcome(ctx)
	switch {
	case err != nil:
		c.leave()
	case c.finish(ctx, commits) && !commits:
		return cannotCommit(c.decider.database.Blame(failure))
	case commits:
		return nil
	case !mayHaveCommitted(failure): // a missing row alone could also mean that others have finished everything
		return cannotCommit(c.decider.database.Blame(failure))
	}
	return unknownOutcome{c.decider.database.Blame(failure)}
}

// outcome asks the decider's database, until that has ended the session whose commit has failed.
func (c *atomicCommit) outcome(ctx context.Context) (commits bool, err error) {
	for deadline := time.Now().Add(db.IdleLimit + db.LockLimit); ; {
		commits, err = twophase.Outcome(ctx, c.decider.database, c.id)
		if !errors.Is(err, twophase.ErrUndecided) || time.Now().After(deadline) {
			return commits, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// finish commits the branches or rolls them back, and reports whether it has done so to any prepared one itself.
func (c *atomicCommit) finish(ctx context.Context, commits bool) (finishedOne bool) {
	// The silence of one database must not keep a branch in another waiting for a resolver.
	interrupted := ctx
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(interrupted, func() { time.AfterFunc(time.Second, cancel) })()
	var one atomic.Bool
	_ = each(c.prepared, func(i int, p part) error { // a branch that is left is a resolver's to finish
		if !c.asked[i] {
			rollBackWithin(ctx, []part{p})
			return nil
		}
		var finished bool
		err := p.end(func() (err error) {
			c.outside[i]()
			if finished, err = c.branches[i].Finish(ctx, p.conn, commits); err != nil || !finished && p.isXA() {
				db.Discard(p.conn) // which rolls back one that was not prepared
			}
			return err
		})
		if err != nil && ctx.Err() == nil {
			finished, _ = c.branches[i].FinishAside(ctx, commits)
		}
		one.CompareAndSwap(false, finished)
		return nil
	})
	return one.Load()
}

// leave gives the branches up to the resolvers. MariaDB lets no other session finish one while its own is there.
func (c *atomicCommit) leave() {
	_ = each(c.prepared, func(i int, p part) error { // it returns no error
		return p.end(func() error {
			if c.outside[i](); p.isXA() {
				db.Discard(p.conn)
			}
			return nil
		})
	})
}

// leaveTransaction readies the connection of a part that has been asked to prepare for statements outside it.
func (p part) leaveTransaction() {
	if x, isXA := p.tx.(*xa); isXA {
		x.close()
	} else {
		_ = p.tx.Rollback() // of the empty transaction that has taken its place, or of its own if PREPARE has failed
	}
}

// explainPrepare adds the way out to a failure that comes from the protocol.
func explainPrepare(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case db.IsLockTimeout(err):
		return Conflict(err)
	case db.IsMissingTable(err) || db.IsDenied(err):
		return fmt.Errorf("%w. %s", err, twophase.RepairAdvice)
	case db.IsOutOfBranches(err):
		return fmt.Errorf("%w. Set max_prepared_transactions to max_connections", err)
	case db.CannotBePrepared(err):
		return fmt.Errorf("%w. Do that in a transaction of its own, or pass WithPartialCommits", err)
	}
	return err
}
