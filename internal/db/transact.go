package db

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/gormflake/gormflake/internal/abandon"
)

// A Beginner is a pool or one connection.
type Beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

const (
	// maxConflicts is how often work is tried that keeps losing to other transactions. With the pauses, that takes about 10 s.
	maxConflicts = 1000
	longestPause = 20 * time.Millisecond
)

// RetryConflicts calls attempt again when the server undoes its work in favour of another transaction, up to a limit.
func RetryConflicts(ctx context.Context, attempt func() error) error {
	for tries := 1; ; tries++ {
		err := attempt()
		if !IsConflict(err) {
			return err
		} else if tries == maxConflicts {
			return fmt.Errorf("gave up after %d conflicts with other transactions: %w", tries, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(min(time.Duration(tries)*time.Millisecond, longestPause))):
		}
	}
}

// Transact runs work in a transaction, and again as RetryConflicts does.
func Transact(ctx context.Context, db Beginner, work func(*sql.Tx) error) error {
	return TransactAt(ctx, db, sql.LevelDefault, work)
}

// FreshLevel returns the isolation level at which a transaction's first read sees just what is committed by then.
func (d Dialect) FreshLevel() sql.IsolationLevel {
	return map[Dialect]sql.IsolationLevel{MySQL: sql.LevelRepeatableRead, Postgres: sql.LevelReadCommitted}[d]
}

// TransactAt is Transact at an isolation level.
func TransactAt(ctx context.Context, db Beginner, level sql.IsolationLevel, work func(*sql.Tx) error) error {
	return RetryConflicts(ctx, func() error {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
		if err != nil {
			return err
		}
		// MySQL's driver waits for these two replies whatever the context says.
		end := func(how func() error) error {
			_, err := abandon.Call(ctx, func() (struct{}, error) { return struct{}{}, how() })
			return err
		}
		if err := work(tx); err != nil {
			_ = end(tx.Rollback) // work's error is the cause
			return err
		}
		return end(tx.Commit)
	})
}
