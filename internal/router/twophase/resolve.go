package twophase

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// answerWait bounds each piece of a resolver's work in one database, so that a silent one holds up no other.
const answerWait = 2500 * time.Millisecond

// ErrUndecided says that the decider's transaction is still open.
var ErrUndecided = errors.New("its writer has not decided yet")

// Outcome reports whether a transaction has committed, and rules that out from now on if it has not. It is right only about one that
// still has a branch, since a decision row is deleted after those.
func Outcome(ctx context.Context, decider *cluster.Database, id ID) (commits bool, err error) {
	err = aside(ctx, decider, func(ctx context.Context, conn *sql.Conn) error {
		upsert := insertDecision(id, aborted, "") + " ON DUPLICATE KEY UPDATE format = format"
		if decider.Dialect == db.Postgres {
			upsert = insertDecision(id, aborted, "") + " ON CONFLICT (id) DO UPDATE SET format = " + DecisionsTable + ".format"
		}
		if err := writeBriefly(ctx, conn, decider.Dialect, upsert); db.IsLockTimeout(err) || db.IsConflict(err) {
			return ErrUndecided
		} else if err != nil {
			return err
		}
		rows, err := readCommitted(ctx, conn, decider.Dialect, "SELECT outcome FROM "+DecisionsTable+" WHERE id = ?", string(id))
		switch {
		case err != nil:
			return err
		case len(rows) == 0 || rows[0][0] != committed && rows[0][0] != aborted: // it has been deleted since
			return ErrUndecided
		}
		commits = rows[0][0] == committed
		return nil
	})
	return commits, decider.Blame(err)
}

// HasCommitted reads a transaction's decision row, for a caller whose lock on their table keeps any more from being written.
func HasCommitted(ctx context.Context, decider db.Querier, id ID) (bool, error) {
	rows, err := db.Texts(ctx, decider, fmt.Sprintf("SELECT 1 FROM %s WHERE id = '%s' AND outcome = '%s'", DecisionsTable, id, committed))
	return len(rows) > 0, err
}

// aside runs work on a connection of its own, also where the pool is full of statements that wait for a branch's rows.
func aside(ctx context.Context, d *cluster.Database, work func(context.Context, *sql.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	conn, err := db.Spare(ctx, d.Pool)
	if err != nil {
		return err
	}
	defer conn.Close()
	if d.Dialect != db.MySQL {
		return work(ctx, conn)
	}
	// Without autocommit the session may have been left in a transaction, a paused resolver would keep its locks, and MariaDB would
	// finish no other session's branch.
	return withSetting(ctx, conn, "SET @gormflake_autocommit = @@autocommit, autocommit = 1", "SET autocommit = @gormflake_autocommit",
		func() error { return work(ctx, conn) })
}

// withSetting runs work between two statements, and closes the connection unless the second has undone the first.
func withSetting(ctx context.Context, conn *sql.Conn, set, restore string, work func() error) error {
	if err := db.ExecAll(ctx, conn, tag+set); err != nil {
		db.Discard(conn)
		return err
	}
	err := work()
	if db.ExecAll(ctx, conn, tag+restore) != nil {
		db.Discard(conn)
	}
	return err
}

// writeBriefly runs a statement that commits by itself, so that a paused resolver holds no lock, and that waits for none for long.
func writeBriefly(ctx context.Context, conn *sql.Conn, d db.Dialect, statement string) error {
	limit, restore := d.LimitLockWaits()
	if d == db.Postgres { // where one text is one transaction
		return db.ExecAll(ctx, conn, tag+limit+"; "+db.FlushCommit+"; "+statement)
	}
	return withSetting(ctx, conn, limit, restore, func() error { return db.ExecAll(ctx, conn, tag+statement) })
}

func readCommitted(ctx context.Context, conn *sql.Conn, d db.Dialect, query string, args ...any) ([][]string, error) {
	if d == db.Postgres {
		return db.Texts(ctx, conn, tag+sqlparse.Bind(d, query), args...)
	}
	return readAt(ctx, conn, "READ COMMITTED", query, args...)
}

// A Resolver finishes the branches of one cluster. Any number may work at once, and beside the branches' own writers.
type Resolver struct {
	Cluster string
	// Find returns a database by its index, also one that a move has retired.
	Find func(ctx context.Context, index int) (*cluster.Database, error)
}

// For returns the resolver of an open cluster.
func For(c *cluster.Cluster) Resolver { return Resolver{c.Snapshot().ID(), c.Find} }

// InDoubt returns the branches in a database that have begun to prepare, and have not ended. Most are those of live writers.
func (r Resolver) InDoubt(ctx context.Context, d *cluster.Database) ([]Branch, error) {
	open, _, err := r.list(ctx, d)
	return open, err
}

func (r Resolver) list(ctx context.Context, d *cluster.Database) (open []Branch, spent []branchRow, err error) {
	if Tables(d.Dialect) == nil {
		return nil, nil, nil
	}
	err = aside(ctx, d, func(ctx context.Context, conn *sql.Conn) (err error) {
		open, spent, err = list(ctx, conn, r.Cluster, d)
		return err
	})
	if db.IsMissingTable(err) { // then no branch can have been prepared
		return nil, nil, nil
	}
	return open, spent, d.Blame(err)
}

// Resolve finishes a branch as its decider says. It reports false if that was not this call's doing.
func (r Resolver) Resolve(ctx context.Context, b Branch) (finished, commits bool, err error) {
	decider, err := r.Find(ctx, b.Decider)
	if err == nil {
		commits, err = Outcome(ctx, decider, b.ID)
	}
	if err == nil {
		finished, err = b.FinishAside(ctx, commits)
	}
	if err != nil {
		return false, false, fmt.Errorf("the transaction %s is in doubt in database %s: %w", b.ID, b.Database.Name, err)
	}
	return finished, commits, nil
}

// FinishAside is Finish on a connection of its own.
func (b Branch) FinishAside(ctx context.Context, commits bool) (finished bool, err error) {
	err = aside(ctx, b.Database, func(ctx context.Context, conn *sql.Conn) (err error) {
		finished, err = b.Finish(ctx, conn, commits)
		return err
	})
	return finished, b.Database.Blame(err)
}

// settleWait is how long Settle waits for a branch. By then the server has ended the session of a paused writer.
const settleWait = db.IdleLimit + 5*time.Second

// Settle returns once every branch has ended that a database had at the call, and says how many it has finished itself.
func (r Resolver) Settle(ctx context.Context, d *cluster.Database) (finished int, err error) {
	first, err := r.InDoubt(ctx, d)
	left := first
	for deadline := time.Now().Add(settleWait); err == nil && len(left) > 0; {
		time.Sleep(100 * time.Millisecond) // most end by themselves
		if left, err = r.InDoubt(ctx, d); err != nil {
			break
		}
		left = among(left, first)
		for _, b := range left {
			done, _, failure := r.Resolve(ctx, b)
			switch {
			case done:
				finished++
			case failure != nil && !errors.Is(failure, ErrUndecided):
				return finished, failure
			case time.Now().After(deadline):
				return finished, fmt.Errorf("the transaction %s is in doubt in database %s, and its writer still has it", b.ID, d.Name)
			}
		}
	}
	return finished, err
}

// among returns those of some branches that an earlier list had too.
func among(branches, earlier []Branch) (both []Branch) {
	known := map[ID]bool{}
	for _, b := range earlier {
		known[b.ID] = true
	}
	for _, b := range branches {
		if known[b.ID] {
			both = append(both, b)
		}
	}
	return both
}
