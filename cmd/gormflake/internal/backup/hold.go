package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

const (
	// lockWait bounds the wait for the locks, and holdLimit the whole hold. The servers keep to that too, for a command that is paused.
	lockWait  = 500 * time.Millisecond
	holdLimit = 2 * time.Second
	// answerWait bounds the work around a hold.
	answerWait = 30 * time.Second
	// patience is how long a backup goes on trying for its moment.
	patience = time.Minute
)

// errBusy says that a hold was given up, and may be tried again.
var errBusy = errors.New("the commits that span databases could not be held briefly enough")

// retry gives the applications time to catch up between attempts.
func retry(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(patience)
	for pause := time.Second; ; pause = min(2*pause, 10*time.Second) {
		err := attempt()
		if !errors.Is(err, errBusy) {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("%w. Look for a long transaction that has used %s, or try at a quieter time. With very many databases, use a machine with more cores, or --positions", err, twophase.DecisionsTable)
		}
		if err := admin.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// connect returns a connection to each of some databases, and the function that ends their sessions.
func connect(ctx context.Context, databases []*cluster.Database) (conns []*sql.Conn, end func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	conns = make([]*sql.Conn, len(databases))
	err = cluster.Each(databases, func(i int, d *cluster.Database) (err error) {
		if conns[i], err = d.Pool.Conn(ctx); err == nil {
			err = d.Pool.PingContext(ctx) // which leaves a second connection for the questions of the hold
		}
		return err
	})
	return conns, func() {
		for _, conn := range conns {
			db.Discard(conn)
		}
	}, err
}

// atOneMoment calls take for each database, while no commit that spans databases is under way.
func (r *run) atOneMoment(ctx context.Context, take func(ctx context.Context, i int, d *cluster.Database) error) error {
	conns, end, err := connect(ctx, r.deciders)
	defer end()
	if err != nil {
		return err
	}
	limit := holdLimit
	if len(r.deciders) == 0 { // nobody waits
		limit = answerWait
	}
	held, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	err = r.lock(held, conns)
	if err == nil {
		err = r.finishCommitted(held, conns)
	}
	if err == nil {
		r.result.Time = time.Now().UTC().Truncate(time.Millisecond)
		err = r.homeLast(func(i int, d *cluster.Database) error { return take(held, i, d) })
	}
	if err == nil {
		err = r.unlock(held, conns)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && held.Err() != nil && len(r.deciders) > 0:
		return fmt.Errorf("%w: %v", errBusy, err) //nolint:errorlint // its deadline is not the caller's
	case err != nil:
		return err
	case len(r.deciders) > 0:
		r.result.HeldMillis = time.Since(began).Milliseconds()
	}
	return r.checkSteady(ctx)
}

func (r *run) lock(ctx context.Context, conns []*sql.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	return each(r.deciders, func(i int, d *cluster.Database) error {
		// MySQL would let a stream of writers pass a READ lock that is waiting.
		statements, right := []string{
			fmt.Sprintf("SET autocommit = 1, lock_wait_timeout = 1, wait_timeout = %d", int(holdLimit.Seconds())),
			"LOCK TABLES " + twophase.DecisionsTable + " WRITE",
		}, "LOCK TABLES"
		if d.Dialect == db.Postgres {
			statements, right = []string{fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d; LOCK TABLE %s IN SHARE MODE",
				lockWait.Milliseconds(), holdLimit.Milliseconds(), twophase.DecisionsTable)}, "UPDATE on "+twophase.DecisionsTable
		}
		err := db.ExecAll(ctx, conns[i], statements...)
		switch {
		case db.IsDenied(err):
			return fmt.Errorf("%w. A backup's account needs %s", err, right)
		case err != nil && (ctx.Err() != nil || db.IsLockTimeout(err) || db.IsConflict(err)):
			return fmt.Errorf("%w: its table %s is in use", errBusy, twophase.DecisionsTable)
		}
		return err
	})
}

// unlock also proves that the locks have lasted, since only the end of its session takes one away.
func (r *run) unlock(ctx context.Context, conns []*sql.Conn) error {
	return each(r.deciders, func(i int, d *cluster.Database) error {
		statement := "UNLOCK TABLES"
		if d.Dialect == db.Postgres {
			statement = "ROLLBACK"
		}
		if db.ExecAll(ctx, conns[i], statement) != nil {
			return fmt.Errorf("%w: the lock was lost", errBusy)
		}
		return nil
	})
}

// finishCommitted returns once no transaction that has committed has a branch left. The others can no longer commit, and stay as they are.
func (r *run) finishCommitted(ctx context.Context, conns []*sql.Conn) error {
	for {
		open := make([][]twophase.Branch, len(r.deciders))
		err := each(r.deciders, func(i int, d *cluster.Database) (err error) {
			open[i], err = r.resolver.InDoubt(ctx, d)
			return err
		})
		if err != nil {
			return err
		}
		left := false
		for _, b := range slices.Concat(open...) {
			commits, err := r.hasCommitted(ctx, conns, b)
			if commits {
				left = true
				_, err = b.FinishAside(ctx, true)
			}
			if err != nil {
				return fmt.Errorf("finishing the transaction %s, as gormflake verify would: %w", b.ID, err)
			}
		}
		if !left {
			return nil
		}
		time.Sleep(time.Millisecond)
	}
}

func (r *run) hasCommitted(ctx context.Context, conns []*sql.Conn, b twophase.Branch) (bool, error) {
	if at := slices.IndexFunc(r.deciders, func(d *cluster.Database) bool { return d.Index == b.Decider }); at >= 0 {
		return twophase.HasCommitted(ctx, conns[at], b.ID)
	}
	retired, err := r.resolver.Find(ctx, b.Decider)
	if err != nil {
		return false, err
	}
	return twophase.Outcome(ctx, retired, b.ID)
}
