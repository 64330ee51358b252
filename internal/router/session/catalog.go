package session

import (
	"context"
	"errors"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// AskCatalog is ReadCatalog for one query.
func (c *Statement) AskCatalog(ctx context.Context, d *cluster.Database, query string, args []any) ([][]string, error) {
	return ReadCatalog(ctx, c, d, func(ctx context.Context, q db.Querier) ([][]string, error) { return db.Texts(ctx, q, query, args...) })
}

// ReadCatalog puts a question of the router's own to a database, through the session's connection if that is safe or there is no other.
func ReadCatalog[T any](ctx context.Context, c *Statement, d *cluster.Database, read func(context.Context, db.Querier) ([]T, error)) ([]T, error) {
	s := c.Session
	ask := func(ctx context.Context, a cluster.Access) ([]T, error) {
		return cluster.Ask(ctx, a, func(q db.Querier) ([]T, error) { return read(ctx, q) })
	}
	switch {
	case c.Reached != nil && db.IsFull(d.Pool):
		s.Looked(d)
		rows, err := ask(ctx, d.In(c.Reached))
		return rows, d.Blame(err)
	case s.Foreign != nil && db.IsFull(d.Pool), s.Tx == nil && s.Link != nil && s.Link.Holds(d),
		// The question could take the transaction's snapshot too early: on MySQL always, and on PostgreSQL ahead of a text's LOCK.
		s.Tx != nil && s.Tx.In(d) != nil && (d.Dialect != db.MySQL && !c.Plan.Statement.DefersSnapshot() || db.IsFull(d.Pool)):
		own := *s
		own.Preparer = nil
		conn, err := own.Conn(ctx, d, txn.Aside)
		if err != nil {
			return nil, err
		}
		if text := c.Plan.Statement; s.Tx != nil && text.Locks && text.DefersSnapshot() {
			if sees, err := d.Dialect.CanSeeLatest(ctx, conn); err == nil && !sees {
				return nil, errLockInText
			}
		}
		rows, err := ask(ctx, d.In(conn))
		s.Saw(d, err)
		return rows, d.Blame(err)
	}
	aside, cancel := s.Aside(ctx)
	defer cancel()
	rows, err := ask(aside, s.Records().At(d))
	if err != nil && c.Plan.Table != nil && s.Foreign == nil {
		err = s.outside().Failed(ctx, d, txn.Looks, err)
	}
	return rows, d.Blame(err)
}

var errLockInText = errors.New("the pool has no connection to spare, and the transaction's own would take its snapshot before the lock: send LOCK as a statement of its own")
