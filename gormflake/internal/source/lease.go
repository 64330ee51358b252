package source

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
)

// Leased returns a source that leases its node from store or, if that is nil, from db. It sends no SQL
// until it is asked for its generator.
func Leased(db *sql.DB, store snowflake.Store, opts []snowflake.Option) (*Source, error) {
	layout, err := layoutOf(opts)
	if err != nil {
		return nil, err
	}
	s := &Source{layout: layout}
	if s.preview, err = snowflake.New(0, snowflake.WithLayout(layout)); err != nil {
		return nil, err
	}
	s.lease = joinLease(db, store, opts)
	s.start = func(ctx context.Context) (*snowflake.Generator, snowflake.Store, error) {
		return start(ctx, db, store, layout, opts)
	}
	// A handle that is dropped without Close must not go on renewing.
	s.cleanup = runtime.AddCleanup(s, func(l *lease) {
		go func() { _ = l.leave() }() // at worst the grant lapses
	}, s.lease)
	return s, nil
}

// A starter returns a generator, and the store that it has leased from, if it needs one.
type starter func(context.Context) (*snowflake.Generator, snowflake.Store, error)

func start(ctx context.Context, db *sql.DB, store snowflake.Store, layout snowflake.Layout, opts []snowflake.Option) (*snowflake.Generator, snowflake.Store, error) {
	switch {
	case store == nil && db == nil:
		return nil, nil, errors.New("there is no database to lease from")
	case store == nil:
		private, err := isPrivate(ctx, db)
		if err != nil {
			return nil, nil, err
		}
		if private {
			g, err := sharedGenerator(layout, 0)
			return g, nil, err
		}
		if store, err = sqlstore.New(db); err != nil {
			return nil, nil, err
		}
	case db != nil:
		store = boundStore{store, db}
	}
	g, err := snowflake.Lease(ctx, store, opts...)
	return g, store, err
}

// isPrivate reports whether db is SQLite in memory. No other process can write to it, so it needs no
// lease, and a renewal's second connection would be a second, empty database.
func isPrivate(ctx context.Context, pool *sql.DB) (bool, error) {
	d, err := db.Detect(ctx, pool)
	if err != nil || d != db.SQLite {
		return false, err
	}
	place, err := db.LocateSQLite(ctx, pool)
	return place.Memory, err
}

// boundStore ends the renewals in another store when the application's database is closed.
type boundStore struct {
	snowflake.Store
	db *sql.DB
}

func (s boundStore) Now(ctx context.Context) (time.Time, error) {
	if db.Closed(s.db) {
		return time.Time{}, fmt.Errorf("%w: the database has been closed", snowflake.ErrClosed)
	}
	return s.Store.Now(ctx)
}

func (s boundStore) Warnings(ctx context.Context) []string {
	if inner, ok := s.Store.(interface {
		Warnings(context.Context) []string
	}); ok {
		return inner.Warnings(ctx)
	}
	return nil
}

func (s boundStore) FreshNodes() bool {
	inner, ok := s.Store.(interface{ FreshNodes() bool })
	return ok && inner.FreshNodes()
}
