// Package session is the way from a statement to one database.
//
// It chooses the connection: the transaction's, one that the session holds, or any of the pool's. It also chooses the one for
// the router's own questions, which must never wait for a connection that the session itself holds. And it has the one rule
// for a statement that has failed: whether a move was the cause, and whether the statement may be sent again.
package session

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/replica"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// A Conn is the way to one database.
type Conn = db.Conn

// A Preparer sends statements through prepared ones, which belong to one database each.
type Preparer interface {
	// Prepared returns the way to a database, in a transaction unless that is nil.
	Prepared(d *cluster.Database, tx *sql.Tx) Conn
}

// A Session is what a front knows of the statements that it sends. It needs only a Cluster.
type Session struct {
	Cluster *cluster.Cluster
	Tx      *txn.Tx
	// Link is set if the statements are one connection's.
	Link *txn.Link
	// Foreign is set for statements on a connection that the router did not give out.
	Foreign  Conn
	Preparer Preparer
	// Trail is set if there is a Tx or a Link of the application's.
	Trail *Trail

	// Asked is set if the application has asked for replicas. Reading is the same, once AllowReplicas has found a query fit for them.
	Asked, reading *replica.Reading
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
	// MergeLimit takes the place of the default limit of a merge, unless it is 0.
	MergeLimit int

	// apartFrom is what the application's session holds, if this one only asks a question beside that.
	apartFrom *holdings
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
	return txn.Options{Cluster: s.Cluster, SQL: opts, SingleDatabase: s.SingleDatabase, Link: s.Link}
}

// Conn returns the way to one database. The caller tells Saw of an error there.
func (s *Session) Conn(ctx context.Context, d *cluster.Database, use txn.Use) (Conn, error) {
	conn, err := s.choose(ctx, d, use)
	if err != nil || s.Foreign != nil {
		return conn, err
	}
	return renewed(conn, d), nil
}

func (s *Session) choose(ctx context.Context, d *cluster.Database, use txn.Use) (Conn, error) {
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
		if pooled, ok := tx.(*sql.Tx); ok && s.Preparer != nil {
			return s.Preparer.Prepared(d, pooled), nil
		}
		return tx, nil
	case s.Link != nil && s.Link.Serves(d):
		conn, err := s.Link.Conn(ctx, d)
		if err != nil {
			return nil, d.Blame(err)
		}
		return conn, nil
	}
	switch err := d.Recheck(ctx); {
	case err != nil:
		return nil, d.Blame(err)
	case s.Preparer != nil:
		return s.Preparer.Prepared(d, nil), nil
	case use&(txn.Writes|txn.Looks) == txn.Writes && db.IsFull(d.Pool):
		return queued{d.Pool, s.Cluster, d, s.Cluster.Snapshot().Tables}, nil
	}
	return d.Pool, nil
}

// Saw tells a database, and the transaction, of an error there.
func (s *Session) Saw(d *cluster.Database, err error) {
	d.Saw(err)
	if err != nil && s.Tx != nil {
		s.Tx.Saw(d, err)
	}
}

// Explain returns the error of a statement as the application should get it.
func (s *Session) Explain(err error) error {
	if s.Tx == nil || errors.Is(err, ErrAgain) {
		return err
	}
	return s.Tx.Explain(err)
}

// BeforeDDL is called ahead of a statement that commits its transaction on MySQL.
func (s *Session) BeforeDDL() error {
	if s.Tx == nil || s.Cluster.Snapshot().Home.Dialect.RollsBackDDL() {
		return nil
	}
	committed, err := s.Tx.CommitForDDL()
	if committed {
		s.Ran(nil, sqlparse.AllFacts)
	}
	return err
}

// Held returns the transaction or the connection that the session has in a database, or nil if it has none.
func (s *Session) Held(ctx context.Context, d *cluster.Database, use txn.Use) (db.Querier, error) {
	switch {
	case s.Tx != nil:
		return s.Tx.Join(ctx, d, use)
	case s.Link != nil && s.Link.Serves(d):
		return s.Link.Conn(ctx, d)
	}
	return nil, nil
}

// In returns the session as it is in a snapshot. One that is pinned by an ID goes where that ID has gone.
func (s *Session) In(snapshot *cluster.Snapshot) *Session {
	if s.Pinned == nil || !s.PinnedBy.Valid || snapshot.IsShard(s.Pinned) {
		return s
	}
	moved := *s
	moved.Pinned = snapshot.Owner(s.PinnedBy.ID)
	return &moved
}

// CheckPin refuses a session that is pinned to a database whose slots have moved.
func (s *Session) CheckPin(snapshot *cluster.Snapshot) error {
	if s.Pinned == nil || snapshot.IsShard(s.Pinned) {
		return nil
	}
	return fmt.Errorf("%w since the session was pinned to database %s: run the whole of EachShard again", cluster.ErrMoved, s.Pinned.Name)
}

// Confine keeps the session in one database, ahead of a statement that changes a setting there alone.
func (s *Session) Confine(d *cluster.Database) error {
	switch {
	case s.Tx != nil:
		if err := s.Tx.Confine(d); err != nil {
			return err
		}
	case d.Dialect == db.SQLite && s.Pinned == nil:
		return fmt.Errorf("%w: the PRAGMA would hold in one connection to the home database only: put it in the DSN of every database", txn.ErrSecondDatabase)
	}
	if s.Link != nil {
		s.Link.Confine(d)
	}
	return nil
}

// Ping asks every database. Its error names each that has not answered.
func (s *Session) Ping(ctx context.Context) error {
	unfollowed := s.Refresh(ctx) // a retired one may be gone
	databases := s.Cluster.Snapshot().Databases()
	failures := make([]error, len(databases))
	_ = cluster.Each(databases, func(i int, d *cluster.Database) error { // the failures are in the list
		ping := d.Pool.PingContext
		if s.Link != nil && s.Link.Held(d) != nil {
			ping = s.Link.Held(d).PingContext
		}
		failures[i] = d.Blame(ping(ctx))
		return nil
	})
	return cmp.Or(errors.Join(failures...), unfollowed)
}
