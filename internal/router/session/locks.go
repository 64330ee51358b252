package session

import (
	"context"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// TakeWriteLock comes ahead of a read that a write will follow, where a transaction that reads first cannot wait for that lock.
func (s *Session) TakeWriteLock(ctx context.Context, d *cluster.Database, table string) error {
	if !d.Dialect.HasOneWriter() || s.Tx == nil {
		return nil
	}
	_, err := s.Ask(ctx, txn.Looks, "DELETE FROM "+d.Dialect.QuoteTable(table)+" WHERE 0", nil, d)
	return err
}
