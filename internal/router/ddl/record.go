package ddl

import (
	"context"
	"errors"
	"log/slog"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// A madeTable is the name of a table that the transaction has created.
type madeTable string

// Made reports whether the session's transaction has created a table that is still pending.
func Made(s *session.Session, t *placement.Table) bool {
	return s.Tx != nil && txn.Knows(s.Tx, madeTable(t.Name))
}

// Created puts a table on record that the session has made in every shard. Nobody else can see the table of a
// transaction, so that one is only checked now, and is recorded when the transaction ends.
func Created(ctx context.Context, s *session.Session, want placement.Table) error {
	c := s.Cluster
	if s.Tx == nil {
		ctx, cancel := s.Aside(ctx)
		defer cancel()
		_, err := c.Claim(ctx, want)
		return err
	}
	t, err := c.ClaimIn(ctx, want, func(d *cluster.Database) (db.Conn, error) { return s.Tx.Join(ctx, d, 0) })
	if err != nil || !t.Pending || !txn.Note(s.Tx, madeTable(t.Name)) {
		return err
	}
	s.Afterwards(func(ctx context.Context, _ bool) error {
		latest, _ := c.Snapshot().Tables.Named(t.Name)
		if latest == nil {
			return nil
		}
		_, err := c.Claim(ctx, *latest)
		return err
	})
	return nil
}

// Dropped takes a table off the record that the session has dropped in every shard. With keepPending, DDL can make it again.
func Dropped(ctx context.Context, s *session.Session, name string, keepPending bool) error {
	return onceVisible(ctx, s, func(ctx context.Context) error { return s.Cluster.Forget(ctx, name, keepPending) })
}

// Altered follows DDL that the session has run on a table: its unique indexes may have changed, and a new column's default may have
// given each copy another value.
func Altered(ctx context.Context, s *session.Session, name string) error {
	c := s.Cluster
	return onceVisible(ctx, s, func(ctx context.Context) (err error) {
		switch t, _ := c.Snapshot().Tables.Named(name); {
		case t == nil || t.Pending:
		case t.Broadcast:
			err = c.Recopy(ctx, t.Name)
			if errors.Is(err, rowcopy.ErrExtraRows) || errors.Is(err, cluster.ErrHomeBehind) {
				slog.WarnContext(ctx, "gormflake: a broadcast table's copies differ: run gormflake verify", "table", t.Name, "error", err)
				return nil
			}
		default:
			err = unlessNoIndex(c.Reconcile(ctx, t, true))
		}
		return err
	})
}

// unlessNoIndex passes over the lack of a declared unique index, which later DDL may make.
func unlessNoIndex(err error) error {
	if errors.As(err, new(cluster.NoIndexError)) {
		return nil
	}
	return err
}

// onceVisible does work on the records that has to see the session's DDL from outside.
func onceVisible(ctx context.Context, s *session.Session, work func(context.Context) error) error {
	if s.Tx != nil {
		s.Afterwards(func(ctx context.Context, _ bool) error { return work(ctx) })
		return nil
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	return work(ctx)
}
