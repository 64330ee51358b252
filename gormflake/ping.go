package gormflake

import (
	"context"
	"errors"
	"fmt"

	"gorm.io/gorm"
)

// Ping is for a health check. It asks every database and the lease store, and checks that an ID can be issued and that the lease is
// not overdue. Its error has each fault, with a *shard.DatabaseError for a shard. The pool of db.DB() pings the home database only.
func Ping(ctx context.Context, db *gorm.DB) error {
	in, err := installationOf(db)
	if err != nil {
		return err
	}
	if in.router != nil {
		err = in.router.Ping(ctx)
	} else if pool, missing := db.DB(); missing != nil {
		err = missing
	} else {
		err = pool.PingContext(ctx)
	}
	if failure := in.source.Ping(ctx); failure != nil {
		err = errors.Join(err, fmt.Errorf("gormflake: the lease: %w", failure))
	}
	return err
}
