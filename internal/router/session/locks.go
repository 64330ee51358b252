package session

import (
	"context"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// briefWait bounds the wait for one of the router's own locks, in a transaction that may hold rows. The lock's holder may be waiting for those.
const briefWait = 3 * time.Second

// AwaitLock runs a statement that takes one of the router's own locks in the home database. If the transaction may hold rows,
// it gives up after a while, and then reports that it is overdue.
func AwaitLock(ctx context.Context, mayHoldRows bool, lock func(context.Context) error) (overdue bool, err error) {
	if !mayHoldRows {
		return false, lock(ctx)
	}
	waiting, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	err = lock(waiting)
	return err != nil && waiting.Err() != nil && ctx.Err() == nil, err
}

// HeldTooLong returns the error of such a wait.
func HeldTooLong(what string) error {
	return fmt.Errorf("gormflake: another transaction has held %s for %v, and may be waiting for this one: roll back, and try again", what, briefWait)
}

// TakeWriteLock comes ahead of a read that a write will follow, where a transaction that reads first cannot wait for that lock.
func (s *Session) TakeWriteLock(ctx context.Context, d *cluster.Database, table string) error {
	if !d.Dialect.HasOneWriter() || s.Tx == nil {
		return nil
	}
	_, err := s.Ask(ctx, txn.Looks, "DELETE FROM "+d.Dialect.QuoteTable(table)+" WHERE 0", nil, d)
	return err
}
