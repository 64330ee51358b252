package txn

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// commitWait is how long the remaining commits may take once the transaction's context has ended.
const commitWait = 30 * time.Second

// Rollback ends the transaction in every database.
func (t *Tx) Rollback() error {
	return t.end(false, func() error {
		t.closeAnswers()
		return rollBack(t.parts)
	})
}

// Commit commits in every database. Once the first commit is sent the rest follow, whatever the context says.
func (t *Tx) Commit() error { return t.end(true, t.commit) }

func (t *Tx) end(commits bool, how func() error) error {
	t.mu.Lock()
	if t.done {
		t.mu.Unlock()
		return sql.ErrTxDone
	}
	t.done = true
	err := how()
	t.guard.reset(false)
	t.freeLink()
	t.mu.Unlock()

	if link := t.opts.Link; t.ownLink {
		link.Release()
	} else if link != nil {
		link.endTransaction(t)
	}
	for _, do := range t.atEnd {
		do(context.WithoutCancel(t.ctx), commits && err == nil)
	}
	return err
}

// freeLink takes those connections from the link that are closed, or still in use.
func (t *Tx) freeLink() {
	for _, p := range t.parts {
		if p.free != nil && (p.taken.Load() || !p.awaitFree()) {
			t.opts.Link.forget(p.database)
			go func() {
				<-p.free
				db.Discard(p.conn)
			}()
		}
	}
}

// each calls do for some parts at once, and returns their errors.
func each(parts []part, do func(i int, p part) error) error {
	if len(parts) == 0 {
		return nil
	}
	errs := make([]error, len(parts))
	var others sync.WaitGroup
	for i, p := range parts[1:] {
		others.Go(func() { errs[i+1] = p.database.Blame(do(i+1, p)) })
	}
	errs[0] = parts[0].database.Blame(do(0, parts[0]))
	others.Wait()
	return errors.Join(errs...)
}

func rollBack(parts []part) error {
	return each(parts, func(_ int, p part) error {
		if err := p.rollback(); !errors.Is(err, sql.ErrTxDone) {
			return err
		}
		return nil
	})
}

// rollBackWithin stops waiting for the answers when the context ends. None of the parts is ever committed, whatever those are.
func rollBackWithin(ctx context.Context, parts []part) {
	done := make(chan error, 1)
	go func() { done <- rollBack(parts) }()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// closeAnswers is for a transaction that ends with statements of its own, which an answer that is still open would hold up.
func (t *Tx) closeAnswers() {
	if len(t.parts) > 1 || t.checks != nil || len(t.parts) == 1 && t.parts[0].isXA() {
		t.checkAnswers(true)
	}
}

func (t *Tx) commit() error {
	t.closeAnswers()
	if err := cmp.Or(t.ctx.Err(), t.guard.failure()); err != nil {
		_ = rollBack(t.parts) // they have been ended, or are about to be
		return err
	}
	for _, p := range t.parts {
		// The error of a commit on a closed connection would not say that it was never sent.
		if p.broken && !p.isReading() {
			if err := db.ExecAll(t.ctx, p.tx, "SELECT 1"); err != nil {
				return errors.Join(cannotCommit(p.database.Blame(err)), rollBack(t.parts))
			}
		}
	}
	if err := t.runChecks(); err != nil {
		return errors.Join(Conflict(err), rollBack(t.parts))
	}
	// In one database, its own answer is the right one for whatever it has seen.
	if len(t.parts) == 1 && (t.failure == nil || t.failure.aborted == t.parts[0].database || db.IsConflict(t.failure.err)) {
		return t.commitAlone(t.parts[0])
	}
	atomically, err := t.checkParts()
	if err != nil {
		return errors.Join(err, rollBack(t.parts))
	}
	ctx, interrupt, err := t.guard.commit(t.ctx)
	defer interrupt(nil)
	for _, p := range t.parts {
		if p.detach != nil && !p.detach() {
			err = t.ctx.Err()
		}
	}
	if err != nil {
		return errors.Join(err, rollBack(t.parts))
	}
	defer context.AfterFunc(t.ctx, func() { time.AfterFunc(commitWait, func() { interrupt(t.ctx.Err()) }) })()
	if atomically {
		return t.commitAtomically(ctx)
	}
	if len(t.changedParts()) > 1 { // to give up on a slow database now would leave half of it
		t.guard.reset(false)
	}
	return t.commitInTurn(ctx)
}

// runChecks passes a transaction that has failed, since that commits nothing.
func (t *Tx) runChecks() error {
	if t.checks == nil || t.failure != nil && (t.failure.aborted != nil || db.IsConflict(t.failure.err)) {
		return nil
	}
	if at := slices.IndexFunc(t.parts, func(p part) bool { return p.wrote }); at >= 0 {
		for _, check := range t.checks {
			if err := check(t.ctx, t.parts[at].database, t.parts[at].tx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Tx) changedParts() []part {
	return slices.DeleteFunc(slices.Clone(t.parts), func(p part) bool { return !p.changed })
}

func (t *Tx) commitAlone(p part) error {
	err := p.end(p.tx.Commit)
	switch {
	case errors.Is(err, sql.ErrTxDone):
		return cmp.Or(t.ctx.Err(), t.guard.failure(), err)
	case p.changed && mayHaveCommitted(err):
		return unknownOutcome{p.database.Blame(err)}
	}
	return err
}

// commitWithin commits one part in one phase. It stops waiting for the answer when the context ends.
func (p part) commitWithin(ctx context.Context) error {
	if ctx.Err() != nil {
		go p.abort()
		return notSent{context.Cause(ctx)}
	}
	_, err := abandon.Call(ctx, func() (struct{}, error) { return struct{}{}, p.end(p.tx.Commit) })
	if err != nil && ctx.Err() != nil {
		go p.abort()
		return fmt.Errorf("its commit has had no answer: %w", ctx.Err())
	}
	return err
}

// commitInTurn commits one database after another. That is atomic if at most one has changed the application's rows.
func (t *Tx) commitInTurn(ctx context.Context) error {
	var committed []int
	for i, p := range t.parts {
		err := p.commitWithin(ctx)
		rest := t.parts[i+1:]
		moreToCome := slices.ContainsFunc(rest, func(p part) bool { return p.changed })
		switch {
		case err == nil && p.changed:
			committed = append(committed, p.database.Number())
			continue
		case err == nil, !p.changed && committed != nil && !moreToCome: // it had only locks, which were held for long enough
			continue
		}
		rollBackWithin(ctx, rest)
		switch unsure := p.changed && mayHaveCommitted(err); {
		case committed == nil && !unsure:
			return p.database.Blame(err)
		case committed == nil && !moreToCome:
			return unknownOutcome{p.database.Blame(err)}
		}
		partial := &PartialCommitError{Committed: committed, Failed: p.database.Number(), Err: err}
		for _, p := range rest {
			partial.RolledBack = append(partial.RolledBack, p.database.Number())
		}
		return partial
	}
	return nil
}

// CommitLast has a database commit after the others, where they commit in turn. A tool that versions migrations keeps its table
// at home, and must not count one as done that some shard has lost.
func (t *Tx) CommitLast(d *cluster.Database) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = d
}

// CommitFirst has a database that it has joined commit before any other that it writes, or together with them, and keeps it from
// being left. The home's claims, and its rows of a broadcast table, must never be behind the shards.
func (t *Tx) CommitFirst(d *cluster.Database) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.partIn(d); p != nil {
		t.first, p.kept = d, true
	}
}

// CommitForDDL is called ahead of DDL on MySQL, which commits its transaction and cannot run inside XA. As on one server, what the
// transaction has done so far is committed as a whole, and what follows is not. It reports whether that took a commit of its own.
func (t *Tx) CommitForDDL() (committed bool, err error) {
	t.settle()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return false, sql.ErrTxDone
	}
	defer func() { t.hasDDL = true }()
	if !slices.ContainsFunc(t.parts, part.isXA) {
		return false, nil
	}
	err = t.commit()
	t.freeLink()
	t.parts, t.first, t.id = nil, nil, ""
	t.guard.reset(true)
	if err != nil {
		return true, t.Abort(err)
	}
	return true, nil
}

// checkParts is the last point at which the transaction can fail with nothing sent. It puts the parts in the order of their
// commits, and reports whether those need two phases.
func (t *Tx) checkParts() (atomically bool, err error) {
	if t.failure != nil {
		return false, fmt.Errorf("gormflake: rolled back, because a statement failed in only some of its databases: %w", t.failure.err)
	}
	if atomically, err = t.needsTwoPhases(); atomically || err != nil {
		return atomically, err
	}
	if err := t.orderParts(); err != nil {
		return false, err
	}
	afterWriter := false
	for _, p := range t.parts {
		// Locks are lost with their connection. And PostgreSQL rolls back at COMMIT after any error.
		if afterWriter && (t.commitsLate(p) || p.unseen && p.database.Dialect.AbortsOnError()) {
			t.settle()
			if _, err := p.tx.ExecContext(t.ctx, "SELECT 1"); err != nil {
				return false, cannotCommit(cmp.Or(t.guard.failure(), p.database.Blame(err)))
			}
		}
		afterWriter = afterWriter || p.changed
	}
	return false, nil
}

// needsTwoPhases reports whether several databases have changed, and refuses that if one of them cannot prepare.
func (t *Tx) needsTwoPhases() (bool, error) {
	if !t.mayPrepare() {
		return false, nil
	}
	canAll := !slices.ContainsFunc(t.parts, func(p part) bool { return p.obstacle != "" })
	// Claims alone can commit ahead of the rows, but not together with a lock that the application has taken there.
	if first := t.partIn(t.first); first != nil && canAll && first.timeline.lastLock != 0 {
		first.changed = true
	}
	changed := t.changedParts()
	if len(changed) < 2 {
		return false, nil
	}
	for _, p := range changed {
		if p.obstacle != "" {
			return false, fmt.Errorf("%w, and was rolled back. %w", ErrSecondDatabase, twophase.Refusal(p.database, p.obstacle))
		}
	}
	return true, nil
}

// mayPrepare reports whether the transaction is one that commits in two phases if it has to.
func (t *Tx) mayPrepare() bool {
	return !t.opts.Cluster.Commits.Partial && !t.opts.SingleDatabase && !t.hasDDL && (t.opts.SQL == nil || !t.opts.SQL.ReadOnly)
}
