package dialect

import (
	"context"
	"database/sql"

	"github.com/gormflake/gormflake/internal/abandon"
)

// A Beginner is a pool or one connection.
type Beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// Transact runs work in a transaction, and again for as long as the server undoes it in favour of
// another.
func Transact(ctx context.Context, db Beginner, work func(*sql.Tx) error) error {
	for {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		// MySQL's driver waits for these two replies whatever the context says.
		end := func(how func() error) error {
			_, err := abandon.Call(ctx, func() (struct{}, error) { return struct{}{}, how() })
			return err
		}
		err = work(tx)
		if err == nil {
			err = end(tx.Commit)
		} else {
			_ = end(tx.Rollback) // work's error is the cause
		}
		if !IsConflict(err) {
			return err
		}
	}
}
