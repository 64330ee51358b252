package txn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// commitWait is how long the remaining commits may take once the transaction's context has ended.
const commitWait = 30 * time.Second

// Rollback ends the transaction in every database.
func (t *Tx) Rollback() error { return t.end(false, func() error { return abandon(t.parts) }) }

// Commit commits in one database after another. Once the first is sent the rest follow, whatever the context says.
func (t *Tx) Commit() error { return t.end(true, t.commit) }

func (t *Tx) end(commits bool, how func() error) error {
	t.mu.Lock()
	if t.done {
		t.mu.Unlock()
		return sql.ErrTxDone
	}
	t.done = true
	err := how()
	for i := range t.parts {
		t.parts[i].end()
	}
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

func abandon(parts []part) error {
	var errs []error
	for _, p := range parts {
		if err := p.tx.Rollback(); !errors.Is(err, sql.ErrTxDone) {
			errs = append(errs, p.database.Blame(err))
		}
	}
	return errors.Join(errs...)
}

func (t *Tx) commit() error {
	if err := t.ctx.Err(); err != nil {
		_ = abandon(t.parts) // the context has ended them, or is about to
		return err
	}
	// In one database, its own answer is the right one for whatever it has seen.
	if len(t.parts) == 1 && (t.failure == nil || t.failure.aborted == t.parts[0].database || db.IsConflict(t.failure.err)) {
		return t.parts[0].tx.Commit()
	}
	if err := t.checkParts(); err != nil {
		return errors.Join(err, abandon(t.parts))
	}
	stop := context.AfterFunc(t.ctx, func() {
		for _, p := range t.parts {
			if p.cancel != nil {
				time.AfterFunc(commitWait, p.cancel)
			}
		}
	})
	defer stop()

	var committed []int
	for i, p := range t.parts {
		err := p.tx.Commit()
		if err == nil {
			if p.wrote {
				committed = append(committed, p.database.Number())
			}
			continue
		}
		rest := t.parts[i+1:]
		_ = abandon(rest) // a transaction that is never committed ends with its connection
		if committed == nil {
			return p.database.Blame(err)
		}
		partial := &PartialCommitError{Committed: committed, Failed: p.database.Number(), Err: err}
		for _, p := range rest {
			partial.RolledBack = append(partial.RolledBack, p.database.Number())
		}
		return partial
	}
	return nil
}

// CommitLast has a database commit after the others. A tool that versions migrations keeps its table at home, and must
// not count one as done that some shard has lost.
func (t *Tx) CommitLast(d *cluster.Database) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = d
}

// CommitFirst has a database that it has joined commit before any other that it writes, and keeps it from being left. The home's
// claims, and its rows of a broadcast table, must never be behind the shards.
func (t *Tx) CommitFirst(d *cluster.Database) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.partIn(d); p != nil {
		t.first, p.kept = d, true
	}
}

// checkParts is the last point at which the transaction can fail as a whole. It puts the parts in the order of their commits.
func (t *Tx) checkParts() error {
	if t.failure != nil {
		return fmt.Errorf("gormflake: rolled back, because a statement failed in only some of its databases: %w", t.failure.err)
	}
	if err := t.orderParts(); err != nil {
		return err
	}
	afterWriter := false
	for _, p := range t.parts {
		// Locks are lost with their connection. And PostgreSQL rolls back at COMMIT after any error, also one that only the
		// application has seen among its rows.
		if afterWriter && (t.commitsLate(p) || p.unseen && p.database.Dialect.AbortsOnError()) {
			t.settle()
			if _, err := p.tx.ExecContext(t.ctx, "SELECT 1"); err != nil {
				return fmt.Errorf("gormflake: rolled back everywhere, because the transaction cannot be committed in %w", p.database.Blame(err))
			}
		}
		afterWriter = afterWriter || p.wrote
	}
	for _, p := range t.parts {
		if p.detach != nil && !p.detach() {
			return t.ctx.Err()
		}
	}
	return nil
}
