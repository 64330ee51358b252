// Package exec runs a plan on a snapshot: it binds the arguments to slots, sends the statement to the databases that
// have those, and merges their answers.
package exec

import (
	"context"
	"database/sql"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/sqltype"
)

// A Conn is the way to one database: a pool, a connection or a transaction. GORM's ConnPool is the same.
type Conn interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A Preparer sends statements through prepared ones, which belong to one database each.
type Preparer interface {
	// Prepared returns the way to a database, in a transaction unless that is nil.
	Prepared(d *cluster.Database, tx *sql.Tx) Conn
}

// A Session is what a front knows of the statements that it sends. Its zero value has no transaction and no scope.
type Session struct {
	Tx *txn.Tx
	// Link is set if the statements are one connection's.
	Link *txn.Link
	// Foreign is set for statements on a connection that the router did not give out.
	Foreign  Conn
	Preparer Preparer
	// Trail is set if there is a Tx or a Link of the application's.
	Trail *Trail

	// Pinned is the one database that the session sees, or nil.
	Pinned *cluster.Database
	// PinnedBy is the ID that the application chose it by, if any.
	PinnedBy sqltype.NullID
	// All lets a statement without a key visit every database.
	All bool
	// SplitsInserts lets the rows of one INSERT go to several.
	SplitsInserts bool
	// PerParent says that only the order among the rows of one parent matters.
	PerParent bool
	// SingleDatabase keeps each transaction to one database.
	SingleDatabase bool
	// MergeLimit takes the place of DefaultMergeLimit, unless it is 0.
	MergeLimit int
}

// Fallback returns the database for a statement that names no sharded table.
func (s *Session) Fallback(snapshot *cluster.Snapshot) *cluster.Database {
	if s.Pinned != nil {
		return s.Pinned
	}
	return snapshot.Home
}

// TxOptions returns the options of a transaction in this session.
func (s *Session) TxOptions(opts *sql.TxOptions) txn.Options {
	return txn.Options{SQL: opts, SingleDatabase: s.SingleDatabase, Link: s.Link}
}

// Conn returns the way to one database. The caller tells Saw of an error there.
func (s *Session) Conn(ctx context.Context, d *cluster.Database, use txn.Use) (Conn, error) {
	if use&txn.Looks != 0 {
		s.Looked(d)
	}
	switch {
	case s.Foreign != nil:
		return s.Foreign, nil
	case s.Tx != nil:
		tx, err := s.Tx.Join(ctx, d, use)
		if err != nil {
			return nil, err
		}
		if s.Preparer != nil {
			return s.Preparer.Prepared(d, tx), nil
		}
		return tx, nil
	case s.Link != nil && s.Link.Serves(d):
		conn, err := s.Link.Conn(ctx, d)
		if err != nil {
			return nil, d.Blame(err)
		}
		return conn, nil
	case s.Preparer != nil:
		return s.Preparer.Prepared(d, nil), nil
	}
	return d.Pool, nil
}

// Saw tells the transaction of an error in one database.
func (s *Session) Saw(d *cluster.Database, err error) {
	if err != nil && s.Tx != nil {
		s.Tx.Saw(d, err)
	}
}

// Aside returns the context for work on the records, which takes connections of its own. The session may
// be holding the last one.
func (s *Session) Aside(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.Link != nil && s.Tx == nil {
		ctx = cluster.Lend(ctx, func(d *cluster.Database) *sql.Conn {
			s.Looked(d)
			return s.Link.Held(d)
		})
	}
	if s.Foreign != nil || s.Tx != nil && s.Tx.Started() || s.Link != nil && !s.Link.Idle() {
		return context.WithTimeout(ctx, txn.ConnectionWait)
	}
	return ctx, func() {}
}

// A Visit does a statement's work in one database, which has these slots.
type Visit func(d *cluster.Database, slots placement.Slots, conn Conn) error

// Write visits the databases of some slots one after another, so that two statements take their locks in the same order. It
// is one unit: outside a transaction it gets one of its own, and inside one a failure halfway stops the commit.
func (s Session) Write(ctx context.Context, snapshot *cluster.Snapshot, slots placement.Slots, visit Visit) error {
	if err := s.checkSingle(snapshot, slots); err != nil {
		return err
	}
	return s.inTransaction(ctx, func(s Session) error {
		done, err := 0, errPanicked
		defer func() {
			// A database that has refused the first part has changed nothing, just as one server would not have.
			if err != nil && (done > 0 || !db.IsRejection(err)) {
				s.Tx.Fail(err)
			}
		}()
		done, err = s.inOrder(ctx, snapshot, slots, txn.Writes, visit)
		return err
	})
}

// checkSingle refuses a write to several databases ahead of its first part, where a transaction may use only one.
func (s *Session) checkSingle(snapshot *cluster.Snapshot, slots placement.Slots) error {
	if !s.SingleDatabase {
		return nil
	}
	if databases := snapshot.Owners(slots); len(databases) > 1 {
		return txn.SingleDatabaseError(databases[0].Name, databases[1].Name)
	}
	return nil
}

// inTransaction runs work in the session's transaction, or in one of its own.
func (s Session) inTransaction(ctx context.Context, work func(Session) error) error {
	if s.Tx != nil {
		return work(s)
	}
	s.Tx = new(txn.Tx)
	s.Tx.Init(ctx, s.TxOptions(nil))
	defer func() { _ = s.Tx.Rollback() }() // after a commit it does nothing
	if err := work(s); err != nil {
		return err
	}
	return s.Tx.Commit()
}

// takeWriteLock comes ahead of a read that a write will follow. A transaction of SQLite that reads first cannot wait for that lock.
func (s *Session) takeWriteLock(ctx context.Context, d *cluster.Database, t *placement.Table) error {
	if d.Dialect != db.SQLite || s.Tx == nil {
		return nil
	}
	_, err := s.askOne(ctx, d, txn.Looks, "DELETE FROM "+d.Dialect.QuoteTable(t.Name)+" WHERE 0", nil)
	return err
}

var errPanicked = errors.New("it panicked")

// inOrder stops at the first error, and returns how many databases came before it. If one has moved, it goes on in those
// that have its slots now. The ones before it cannot move while the transaction holds their tables.
func (s *Session) inOrder(ctx context.Context, snapshot *cluster.Snapshot, slots placement.Slots, use txn.Use, visit Visit) (done int, err error) {
	for left, sent := snapshot.Owners(slots), 1; len(left) > 0; sent++ {
		d := left[0]
		turn := d.Visit(ctx)
		conn, err := s.Reach(ctx, d, use)
		if err != nil {
			err = turn.End(err)
		} else if err = turn.End(visit(d, snapshot.SlotsOf(d), conn)); err != nil {
			err = d.Blame(s.Failed(ctx, d, use, err))
		}
		switch err = LimitSends(sent-done, err); {
		case err == nil:
			done, slots, left = done+1, slots.Without(snapshot.SlotsOf(d)), left[1:]
		case errors.Is(err, ErrAgain):
			snapshot = d.Cluster().Snapshot()
			left = snapshot.Owners(slots)
		default:
			return done, err
		}
	}
	return done, nil
}

// Reach is Conn for a shard, which may have been retired and switched off.
func (s *Session) Reach(ctx context.Context, d *cluster.Database, use txn.Use) (Conn, error) {
	conn, err := s.Conn(ctx, d, use)
	if err != nil && s.Foreign == nil && MayBeMove(err) && d.Cluster().Follows() && (s.Tx == nil || s.Tx.In(d) == nil) {
		if verdict, failed := d.Cluster().FollowHome(s.lendIdle(ctx), d); failed == nil && verdict == cluster.Changed {
			return nil, ErrAgain
		}
	}
	return conn, err
}

// read calls do for some shards in parallel, and waits for all. If one has moved, the whole read has to start again.
func (s *Session) read(ctx context.Context, databases []*cluster.Database, use txn.Use, do func(i int, conn Conn) error) (err error) {
	conns := make([]Conn, len(databases))
	for i, d := range databases {
		turn := d.Visit(ctx)
		if conns[i], err = s.Reach(ctx, d, use); err != nil {
			return turn.End(err)
		}
	}
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	panics, failures := make([]any, len(databases)), make([]error, len(databases))
	for i, d := range databases {
		group.Go(func() error {
			// The application's values run here, and its own recover must see their panics.
			defer func() { panics[i] = recover() }()
			turn := d.Visit(ctx)
			failures[i] = turn.End(do(i, conns[i]))
			return nil
		})
	}
	_ = group.Wait() // the failures are in the list
	for i, d := range databases {
		if failures[i] == nil {
			continue
		}
		if failure := d.Blame(s.Failed(ctx, d, use, failures[i])); err == nil || errors.Is(err, ErrAgain) {
			err = failure
		}
	}
	for _, value := range panics {
		if value != nil {
			panic(value)
		}
	}
	return err
}

// ask returns all rows that some databases give for a query of the router's own.
func (s Session) ask(ctx context.Context, databases []*cluster.Database, text string, args []any) ([][]any, error) {
	s.Preparer = nil
	answers := make([]answer, len(databases))
	err := s.read(ctx, databases, txn.Looks, func(i int, conn Conn) error { return answers[i].read(conn.QueryContext(ctx, text, args...)) })
	return concat(answers).rows, err
}
