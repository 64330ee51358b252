package session

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// This file chooses the connection for the router's own work, which is done aside from the application's statements.

// holdings are the connections that a session has. They are a cluster.Way.
type holdings struct {
	tx    *txn.Tx
	link  *txn.Link
	trail *Trail
}

func (s *Session) holdings() holdings {
	if s.apartFrom != nil {
		return *s.apartFrom
	}
	return holdings{s.Tx, s.Link, s.Trail}
}

// Idle implements cluster.Way.
func (h holdings) Idle(d *cluster.Database) *sql.Conn {
	if !h.hasIdle(d) {
		return nil
	}
	(&Session{Trail: h.trail}).Looked(d)
	return h.link.Held(d)
}

func (h holdings) hasIdle(d *cluster.Database) bool {
	return h.link != nil && h.link.Holds(d) && (h.tx == nil || h.tx.In(d) == nil)
}

// MustWait implements cluster.Way.
func (h holdings) MustWait(d *cluster.Database) bool { return !h.hasIdle(d) && db.IsFull(d.Pool) }

// Records returns the session's way to the cluster's records, which uses its idle connections.
func (s *Session) Records() cluster.Keeper {
	return cluster.Keeper{Cluster: s.Cluster, Way: s.holdings()}
}

// WithoutTx returns the session for a question that is asked outside its transaction.
func (s Session) WithoutTx() *Session {
	held := s.holdings()
	s.Tx, s.apartFrom = nil, &held
	return &s
}

// outside returns a session whose statements take any connection of a pool.
func (s *Session) outside() *Session {
	return &Session{Cluster: s.Cluster, apartFrom: s.WithoutTx().apartFrom}
}

// Aside returns the context for work that takes connections of its own. The session may be holding the last one, so the
// wait for those is then bounded.
func (s *Session) Aside(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.Foreign != nil || s.Tx != nil && s.Tx.Started() || s.Link != nil && !s.Link.Idle() {
		return context.WithTimeout(ctx, txn.ConnectionWait)
	}
	return ctx, func() {}
}

// HoldsLast reports whether the transaction has a connection to a database whose pool has no other to give.
func (s *Session) HoldsLast(d *cluster.Database) bool {
	return s.Tx != nil && s.Tx.In(d) != nil && db.IsFull(d.Pool)
}

// RereadIfFree reads the home database's record, unless that would mean waiting for a connection. It reports whether it has.
func (s *Session) RereadIfFree(ctx context.Context) (bool, error) {
	if s.holdings().MustWait(s.Cluster.Snapshot().Home) {
		return false, nil
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	err := s.Records().Reread(ctx)
	return err == nil, err
}

// Ask returns the answer of some shards to a query of the router's own, in the session's transaction if it has one.
// The use is txn.Looks or txn.Aside.
func (s Session) Ask(ctx context.Context, use txn.Use, text string, args []any, databases ...*cluster.Database) (*Answer, error) {
	s.Preparer = nil
	answers := make([]Answer, len(databases))
	err := s.read(ctx, databases, use, func(i int, conn Conn) error { return answers[i].Read(conn.QueryContext(ctx, text, args...)) })
	return Concat(answers), err
}

// Peek is Ask for a query that must not draw the transaction into a further database.
func (s Session) Peek(ctx context.Context, databases []*cluster.Database, text string, args []any) (rows [][]any, err error) {
	var others []*cluster.Database
	for _, d := range databases {
		if s.Tx == nil || s.Tx.In(d) == nil {
			others = append(others, d)
			continue
		}
		found, err := s.Ask(ctx, txn.Aside, text, args, d)
		if err != nil {
			return nil, err
		}
		rows = append(rows, found.Rows...)
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	found, err := s.WithoutTx().Ask(ctx, txn.Looks, text, args, others...)
	return append(rows, found.Rows...), err
}

// AskOutside puts a query to some shards on other connections than the session's. It returns no rows if
// one fails, or if the transaction itself holds the last connection to one.
func (s *Session) AskOutside(ctx context.Context, databases []*cluster.Database, query func(*cluster.Database) (string, []any)) [][]any {
	if slices.ContainsFunc(databases, s.HoldsLast) {
		return nil
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	answers := make([]Answer, len(databases))
	err := s.outside().read(ctx, databases, txn.Looks, func(i int, conn Conn) error {
		text, args := query(databases[i])
		return answers[i].Read(conn.QueryContext(ctx, text, args...))
	})
	if err != nil {
		return nil
	}
	return Concat(answers).Rows
}

// ErrNoAnswer says that work on a connection of its own has not ended within txn.ConnectionWait.
var ErrNoAnswer = errors.New("no answer in time")

// Afresh runs work in a shard, in a transaction of its own that sees just what is committed by its first read.
func (s *Session) Afresh(ctx context.Context, d *cluster.Database, work func(context.Context, *sql.Tx) error) error {
	limited, cancel := context.WithTimeout(ctx, txn.ConnectionWait)
	defer cancel()
	turn := s.Turn(ctx, d)
	switch err := turn.End(s.Records().At(d).Afresh(limited, func(tx *sql.Tx) error { return work(limited, tx) })); {
	case err == nil:
		return nil
	case limited.Err() != nil && ctx.Err() == nil:
		return ErrNoAnswer
	default:
		return d.Blame(s.outside().Failed(limited, d, txn.Looks, err))
	}
}

// Afterwards does work on the records once the transaction has ended, whose result stands whatever happens there.
func (s *Session) Afterwards(work func(ctx context.Context, ended *Session, committed bool) error) {
	ended := &Session{Cluster: s.Cluster, Link: s.Link}
	s.Tx.AtEnd(func(ctx context.Context, committed bool) {
		ctx, cancel := context.WithTimeout(ctx, recordWait)
		defer cancel()
		ctx, cancel = ended.Aside(ctx)
		defer cancel()
		if err := work(ctx, ended, committed); err != nil && !errors.Is(err, cluster.ErrNoTable) {
			slog.Warn("gormflake: the placement record was not updated after a transaction with DDL: run gormflake verify", "error", err)
		}
	})
}

// recordWait bounds that work, which no context of the application's does any more.
const recordWait = 30 * time.Second

// optionalWait bounds a question that a statement can do without.
const optionalWait = 2 * time.Second

// AskIfFree puts such a question to some databases in parallel, outside the session's transaction. It passes over one that
// cannot be asked at once, and reports whether all have answered.
func (s *Session) AskIfFree(ctx context.Context, databases []*cluster.Database, ask func(context.Context, *cluster.Database, Conn) error) bool {
	ctx, cancel := context.WithTimeout(ctx, optionalWait)
	defer cancel()
	free := slices.DeleteFunc(slices.Clone(databases), func(d *cluster.Database) bool { return db.IsFull(d.Pool) })
	err := cluster.Each(free, func(_ int, d *cluster.Database) error { return ask(ctx, d, d.Pool) })
	return err == nil && len(free) == len(databases)
}
