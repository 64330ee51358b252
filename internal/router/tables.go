package router

import (
	"context"
	"errors"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/broadcast"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// This file keeps the placement record in step with the tables that a program declares, creates, alters and drops.

// Declare returns a table as it is on record, and puts a new one there with its unique indexes. One that a shard lacks gives
// cluster.ErrNoTable, and stays pending.
func Declare(ctx context.Context, s *session.Session, want placement.Table) (*placement.Table, error) {
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	k := s.Records()
	if err := unique.Declare(ctx, k.Cluster, want); err != nil {
		return nil, err
	}
	t, err := k.Adopt(ctx, want, func(again bool) error { return broadcast.FillCopies(ctx, k, want.Name, again) })
	if err == nil && k.Snapshot().Tables.IsUnmet(t) {
		err = unique.Reconcile(ctx, k, t, false)
	}
	return t, err
}

// A madeTable is the name of a table that the transaction has created.
type madeTable string

// Made reports whether the session's transaction has created a table that is still pending.
func Made(s *session.Session, t *placement.Table) bool {
	return s.Tx != nil && txn.Knows(s.Tx, madeTable(t.Name))
}

// Created puts a table on record that the session has made in every shard. Nobody else can see the table of a
// transaction, so that one is only checked now, and is recorded when the transaction ends.
func Created(ctx context.Context, s *session.Session, want placement.Table) error {
	if s.Tx == nil {
		_, err := Declare(ctx, s, want)
		return err
	}
	if err := unique.Declare(ctx, s.Cluster, want); err != nil {
		return err
	}
	t, err := s.Cluster.AdoptIn(ctx, want, func(d *cluster.Database) (db.Conn, error) { return s.Tx.Join(ctx, d, 0) })
	if err != nil || !t.Pending || !txn.Note(s.Tx, madeTable(t.Name)) {
		return err
	}
	s.Afterwards(func(ctx context.Context, ended *session.Session, _ bool) (err error) {
		if latest, _ := ended.Cluster.Snapshot().Tables.Named(t.Name); latest != nil {
			_, err = Declare(ctx, ended, *latest)
		}
		return err
	})
	return nil
}

// Dropped takes a table off the record that the session has dropped in every shard. With keepPending, DDL can make it again.
func Dropped(ctx context.Context, s *session.Session, name string, keepPending bool) error {
	return onceVisible(ctx, s, func(ctx context.Context, k cluster.Keeper) error {
		err := k.Forget(ctx, name, keepPending, func(indexes []*placement.Unique) error {
			return errors.Join(unique.Forget(ctx, k, name, indexes), broadcast.Forget(ctx, k, name))
		})
		if err != nil {
			return err
		}
		return k.Announce(ctx)
	})
}

// Altered follows DDL that the session has run on a table, which may have changed its unique indexes or its copies.
func Altered(ctx context.Context, s *session.Session, name string) error {
	return onceVisible(ctx, s, func(ctx context.Context, k cluster.Keeper) error {
		switch t, _ := k.Snapshot().Tables.Named(name); {
		case t == nil || t.Pending:
			return nil
		case t.Broadcast:
			return broadcast.FollowChange(ctx, k, t.Name)
		default:
			return unlessNoIndex(unique.Reconcile(ctx, k, t, true))
		}
	})
}

// define runs DDL in several databases, and then brings the record up to date.
func (c *Call) define(ctx context.Context, d *sqlparse.Definition) error {
	s := *c.Session
	names, err := c.ddl.Run(ctx)
	for i := 0; err == nil && i < len(names); i++ {
		switch t, _ := c.Snapshot.Tables.Named(names[i]); {
		case t == nil:
		case d.Verb == "drop" && d.Object == "table":
			err = Dropped(ctx, &s, t.Name, true)
		case d.Verb == "create" && d.Object == "table" && t.Pending:
			made := *t
			made.New = !sqlparse.Tokens(c.Plan.Statement.Dialect, c.Text).Has("exists")
			err = unlessNoIndex(Created(ctx, &s, made))
		default:
			err = Altered(ctx, &s, t.Name)
		}
	}
	return err
}

// unlessNoIndex passes over the lack of a declared unique index, which later DDL may make.
func unlessNoIndex(err error) error {
	if errors.As(err, new(unique.NoIndexError)) {
		return nil
	}
	return err
}

// onceVisible does work on the records that has to see the session's DDL from outside.
func onceVisible(ctx context.Context, s *session.Session, work func(context.Context, cluster.Keeper) error) error {
	if s.Tx != nil {
		s.Afterwards(func(ctx context.Context, ended *session.Session, _ bool) error { return work(ctx, ended.Records()) })
		return nil
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	return work(ctx, s.Records())
}
