package txn

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A step is a savepoint or a setting, which every database of the transaction has to have seen.
type step struct {
	text      string
	args      []any
	savepoint string // "" for a setting
	number    int
}

type execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func (s step) run(ctx context.Context, conn execer) error {
	_, err := conn.ExecContext(ctx, s.text, s.args...)
	return err
}

func (t *Tx) remember(s step) {
	s.number = t.steps
	t.history, t.steps = append(t.history, s), t.steps+1
}

// A failure keeps the transaction from committing, until it rolls back to a savepoint from before.
type failure struct {
	err   error
	after int // how many steps there had been
	// aborted is the PostgreSQL database that takes no more statements. One server would take none at all.
	aborted *cluster.Database
}

func (f *failure) abortedError() error {
	return fmt.Errorf("gormflake: the transaction is aborted, and can only roll back, after an error in %w", f.err)
}

// Fail notes that a statement may have been applied in only some of its databases.
func (t *Tx) Fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure == nil {
		t.failure = &failure{err: err, after: t.steps}
	}
}

const lockWaitTimeout = 1205

// Saw notes the error of a statement in one database, in case that has ended the transaction there.
func (t *Tx) Saw(d *cluster.Database, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.saw(d, err)
}

func (t *Tx) saw(d *cluster.Database, err error) {
	p := t.partIn(d)
	if p != nil && !db.IsRejection(err) {
		p.broken = true
	}
	switch {
	case p != nil && p.hasTimedOut(err): // MySQL has undone only the statement, and keeps the locks that the other side waits for
		_ = t.Abort(Conflict(d.Blame(fmt.Errorf("it has waited too long for a lock, and may be in a deadlock across databases: %w", err))))
	case len(t.parts) > 1 && d.Dialect.HasRolledBack(err):
		_ = t.Abort(d.Blame(err))
	case t.failure != nil && t.failure.aborted != nil:
	case d.Dialect.AbortsOnError() && db.HasState(err):
		if t.failure == nil {
			t.failure = &failure{after: t.steps}
		}
		t.failure.err, t.failure.aborted = d.Blame(err), d
	case d.Dialect.HasRolledBack(err):
		t.failure = &failure{err: d.Blame(err)}
	case d.Settings().RollsBackOnTimeout && db.MySQLNumber(err) == lockWaitTimeout:
		t.failure = &failure{err: d.Blame(err)}
	}
}

// Savepoint runs a SAVEPOINT, ROLLBACK TO or RELEASE in every database that has joined.
func (t *Tx) Savepoint(ctx context.Context, s *sqlparse.Savepoint, text string, kind db.Dialect) error {
	t.settle()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.checkAnswers(false)
	at := len(t.history) - 1
	for at >= 0 && t.history[at].savepoint != s.Name {
		at--
	}
	isSavepoint := func(s step) bool { return s.savepoint != "" }
	switch rollsBack := s.Action == sqlparse.RollBackToSavepoint; {
	case t.done:
		return sql.ErrTxDone
	case t.guard.failure() != nil:
		return t.guard.failure()
	case !rollsBack && t.failure != nil && t.failure.aborted != nil:
		return t.failure.abortedError()
	case s.Action == sqlparse.SetSavepoint:
		t.remember(step{text: text, savepoint: s.Name})
	case at < 0:
		return fmt.Errorf("gormflake: the transaction has no savepoint %s", s.Name)
	case !rollsBack:
		t.history = append(t.history[:at], slices.DeleteFunc(t.history[at:], isSavepoint)...)
	default:
		if t.failure != nil && t.history[at].number < t.failure.after {
			t.failure = nil
		}
		// Only PostgreSQL takes settings back too, and with them the bound on lock waits.
		later := slices.DeleteFunc(t.history[at+1:], func(s step) bool { return isSavepoint(s) || kind.RollsBackSettings() })
		t.history = append(t.history[:at+1], later...)
		t.forgetLimits()
	}
	// Some dialectors drop the error of a savepoint, so the commit must not rest on their seeing it.
	return t.runEverywhere(ctx, step{text: text}, nil)
}

func (t *Tx) forgetLimits() {
	for i := range t.parts {
		t.parts[i].limited = t.parts[i].limited && !t.parts[i].database.Dialect.RollsBackSettings()
	}
}

func (t *Tx) runEverywhere(ctx context.Context, s step, except *cluster.Database) error {
	for _, p := range t.parts {
		if p.database == except {
			continue
		}
		if err := s.run(ctx, p.tx); err != nil {
			t.failure = &failure{err: p.database.Blame(err)}
			return t.failure.err
		}
	}
	return nil
}

// Set makes a setting hold in every database of the transaction, now and later. The statement goes to one database
// through send, which is nil if the application needs no answer and the transaction must not be drawn there.
//
// A lasting setting stays in a connection. The application knows that of its own database, but not of the others,
// whose connections are therefore closed at the end.
func (t *Tx) Set(ctx context.Context, text string, args []any, setting *sqlparse.Setting, own *cluster.Database, send func() error) error {
	t.settle()
	lasting := setting.Lasting || setting.Resets && t.opts.Link != nil && t.opts.Link.hasSettings
	if err := t.mayLast(own, lasting); err != nil {
		return err
	}
	var sent *cluster.Database
	if send != nil {
		if err := send(); err != nil {
			return err
		}
		sent = own
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return sql.ErrTxDone
	}
	if lasting {
		if t.opts.Link == nil {
			t.opts.Link, t.ownLink = new(Link), true
		}
		t.lasted, t.opts.Link.hasSettings = true, true
	}
	s := step{text: text, args: slices.Clone(args)}
	t.remember(s)
	t.forgetLimits()
	return t.runEverywhere(ctx, s, sent)
}

func (t *Tx) mayLast(own *cluster.Database, lasting bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.parts {
		if lasting && p.database != own && (t.opts.Link == nil || !t.opts.Link.Holds(p.database)) {
			return fmt.Errorf("%w: a setting of the session would stay behind in a connection to database %s: make it before any other statement, or use SET LOCAL", ErrSecondDatabase, p.database.Name)
		}
	}
	return nil
}

// Confine keeps the transaction in one database, ahead of a statement that changes its session there alone.
func (t *Tx) Confine(d *cluster.Database) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.parts {
		if p.database != d {
			return confinedError(d.Name, p.database.Name)
		}
	}
	t.confined = d
	return nil
}
