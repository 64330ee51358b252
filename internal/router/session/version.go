package session

import (
	"context"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// IsLookDue reports whether the next statement has to call Look. A transaction that holds connections does not wait for further ones.
func (s *Session) IsLookDue() bool { return s.Cluster.IsLookDue() && (s.Tx == nil || !s.Tx.Started()) }

// Look takes up any change of the record ahead of a statement for a database. It reports whether that has to be routed again.
func (s *Session) Look(ctx context.Context, routedBy *cluster.Snapshot, d *cluster.Database) (changed bool, err error) {
	if db.IsFull(d.Pool) && (s.Foreign != nil || s.Tx != nil && s.Tx.In(d) != nil) {
		return false, nil
	}
	err = s.Records().Look(ctx, d)
	return s.Cluster.Snapshot() != routedBy, err
}

// An unsureWrite is one of a table, which went by some state of the record.
type unsureWrite struct {
	tables *placement.Tables
	name   string
}

// WroteLate is called after a write that went by some tables, unless Cluster.IsCurrent has vouched for those. A transaction then commits
// only if the record says the same of the table. Outside one, all that is left is to report it.
func (s *Session) WroteLate(ctx context.Context, used *placement.Tables, d *cluster.Database, table string) error {
	c := s.Cluster
	if s.Tx != nil {
		if txn.Note(s.Tx, unsureWrite{used, table}) {
			s.Tx.BeforeCommit(func(ctx context.Context, d *cluster.Database, tx db.Querier) error {
				if err := (cluster.Keeper{Cluster: c}).LookAfter(ctx, d, tx); err != nil || !c.Snapshot().Tables.Outdates(used, table) {
					return err
				}
				return fmt.Errorf("the placement record of %s has changed since the transaction wrote that table", table)
			})
		}
		return nil
	}
	if !db.IsFull(d.Pool) { // its own rows may hold the last connection
		_ = s.Records().LookAfter(ctx, d, nil) // the write has happened all the same
	}
	if c.Snapshot().Tables.Outdates(used, table) {
		return fmt.Errorf("%w: the write is stored, but the record of %s changed while it was on its way, so it may have gone by the old one. "+
			"Do not repeat it: run gormflake verify --repair", cluster.ErrMismatch, table)
	}
	return nil
}
