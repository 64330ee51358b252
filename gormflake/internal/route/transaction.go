package route

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/gormflake/internal/sqlshape"
)

// connectionWait bounds a transaction's wait for a connection while it holds another. Two transactions that
// take full pools in opposite orders would otherwise wait for each other for ever.
const connectionWait = 5 * time.Second

// A transaction begins in each database when it first touches it.
type transaction struct {
	router *Router
	ctx    context.Context
	opts   *sql.TxOptions

	mu         sync.Mutex
	parts      []part
	firstPart  [1]part
	savepoints []savepoint // for the databases that join later
	broken     error       // a statement was applied in only some of its databases
	brokenAt   int         // how many savepoints there were then
	done       bool
}

type part struct {
	database int
	tx       *sql.Tx
	wrote    bool
	release  context.CancelFunc
}

type savepoint struct{ name, text string }

func (t *transaction) init(ctx context.Context, r *Router, opts *sql.TxOptions) {
	t.router, t.ctx, t.opts, t.parts = r, ctx, opts, t.firstPart[:0]
}

// started reports whether the transaction holds a connection.
func (t *transaction) started() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.parts) > 0
}

// anyShard returns the transaction in some shard that has joined, or nil.
func (t *transaction) anyShard() *sql.Tx {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.parts {
		if t.number(p) >= 0 {
			return p.tx
		}
	}
	return nil
}

// join returns the transaction in one database, beginning it if need be.
func (t *transaction) join(database int, writes bool) (*sql.Tx, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return nil, sql.ErrTxDone
	}
	for i := range t.parts {
		if p := &t.parts[i]; p.database == database {
			p.wrote = p.wrote || writes
			return p.tx, nil
		}
	}
	d := t.router.Databases[database]
	if len(t.parts) > 0 && t.router.SingleDatabase {
		return nil, fmt.Errorf("%w: it began in database %d, and now needs database %d", ErrSecondDatabase, t.number(t.parts[0]), d.Number)
	}
	p, err := t.begin(database)
	for i := 0; err == nil && i < len(t.savepoints); i++ {
		if _, err = p.tx.ExecContext(t.ctx, t.savepoints[i].text); err != nil {
			_ = p.tx.Rollback() // err is the cause
		}
	}
	if err != nil {
		p.release()
		return nil, d.Blame(err)
	}
	p.wrote = writes
	t.parts = append(t.parts, p)
	return p.tx, nil
}

func (t *transaction) begin(database int) (p part, err error) {
	pool := t.router.Databases[database].Pool
	p = part{database: database, release: func() {}}
	// Transactions that only ever go up in number cannot wait in a circle.
	if !slices.ContainsFunc(t.parts, func(held part) bool { return held.database > database }) {
		p.tx, err = pool.BeginTx(t.ctx, t.opts)
		return p, err
	}
	ctx, cancel := context.WithCancel(t.ctx)
	timer := time.AfterFunc(connectionWait, cancel)
	p.release = cancel
	p.tx, err = pool.BeginTx(ctx, t.opts)
	if !timer.Stop() {
		err = fmt.Errorf("no connection within %v, while the transaction holds one to another database: transactions may be waiting for each other, so raise SetMaxOpenConns or retry", connectionWait)
	}
	return p, err
}

func (t *transaction) number(p part) int { return t.router.Databases[p.database].Number }

// savepoint runs a SAVEPOINT, ROLLBACK TO or RELEASE in every database that has joined.
func (t *transaction) savepoint(ctx context.Context, shape *sqlshape.Statement, text string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return sql.ErrTxDone
	}
	at := len(t.savepoints) - 1
	for at >= 0 && t.savepoints[at].name != shape.Savepoint {
		at--
	}
	switch {
	case shape.Verb == sqlshape.Savepoint:
		t.savepoints = append(t.savepoints, savepoint{shape.Savepoint, text})
	case at < 0:
		return fmt.Errorf("gormflake: the transaction has no savepoint %s", shape.Savepoint)
	case shape.Verb == sqlshape.Release:
		t.savepoints, t.brokenAt = t.savepoints[:at], min(t.brokenAt, at)
	default:
		if t.savepoints = t.savepoints[:at+1]; at < t.brokenAt {
			t.broken = nil
		}
	}
	for _, p := range t.parts {
		if _, err := p.tx.ExecContext(ctx, text); err != nil {
			// Some dialectors drop this error, so the commit must not rest on their seeing it.
			t.broken, t.brokenAt = t.router.Databases[p.database].Blame(err), 0
			return t.broken
		}
	}
	return nil
}

// fail notes that a statement may have been applied in only some of its databases.
func (t *transaction) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.broken == nil {
		t.broken, t.brokenAt = err, len(t.savepoints)
	}
}

func (t *transaction) rollback() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return sql.ErrTxDone
	}
	t.done = true
	return t.abandon(t.parts)
}

func (t *transaction) abandon(parts []part) error {
	var errs []error
	for _, p := range parts {
		if err := p.tx.Rollback(); !errors.Is(err, sql.ErrTxDone) {
			errs = append(errs, t.router.Databases[p.database].Blame(err))
		}
		p.release()
	}
	return errors.Join(errs...)
}

func (t *transaction) commit() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return sql.ErrTxDone
	}
	t.done = true
	if t.broken != nil {
		return errors.Join(fmt.Errorf("gormflake: rolled back, because a statement failed in only some of its databases: %w", t.broken), t.abandon(t.parts))
	}
	if len(t.parts) == 1 {
		defer t.parts[0].release()
		return t.parts[0].tx.Commit()
	}

	// Databases that were only read go first: a failure there costs nothing.
	slices.SortFunc(t.parts, func(a, b part) int {
		if a.wrote != b.wrote {
			return map[bool]int{true: 1, false: -1}[a.wrote]
		}
		return a.database - b.database
	})
	var committed []int
	for i, p := range t.parts {
		err := p.tx.Commit()
		if p.release(); err == nil {
			if p.wrote {
				committed = append(committed, t.number(p))
			}
			continue
		}
		rest := t.parts[i+1:]
		_ = t.abandon(rest) // a transaction that is never committed ends with its connection
		if committed == nil {
			return t.router.Databases[p.database].Blame(err)
		}
		partial := &PartialCommitError{Committed: committed, Failed: t.number(p), Err: err}
		for _, p := range rest {
			partial.RolledBack = append(partial.RolledBack, t.number(p))
		}
		return partial
	}
	return nil
}
