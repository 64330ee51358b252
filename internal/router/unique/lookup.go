package unique

import (
	"context"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// LookUp returns the slots of the rows that a statement asks for by their unique values.
func LookUp(ctx context.Context, c session.Statement) (slots placement.Slots, err error) {
	for i := 0; i < len(c.Plan.Lookups) && len(c.Snapshot.Shards) > 1; i++ {
		var rows [][]any
		if l := c.Plan.Lookups[i]; l.Index.Ready {
			rows, err = readClaims(ctx, &c, l)
		} else {
			text, args := c.Plan.RowsQuery(l, c.Bound)
			rows, err = c.Session.Peek(ctx, c.Snapshot.Shards, text, args)
		}
		if c.Session.All && db.IsUnreachable(err) && (c.Session.Tx == nil || c.Session.Tx.In(c.Snapshot.Home) == nil) {
			return placement.EverySlot, nil
		} else if err != nil {
			return slots, err
		}
		for _, row := range rows {
			slots = slots.Or(placement.SlotOf(session.Integer(row[0])))
		}
	}
	// With no row, any shard can give the empty answer, and the home is known to be up.
	if home := c.Snapshot.Home; slots.Len() == 0 && c.Snapshot.IsShard(home) {
		slots = slots.With(c.Snapshot.SlotsOf(home).Lowest())
	}
	return slots, nil
}

// readClaims reads inside the transaction only if that is in the home database already, and so may have claims of its own.
func readClaims(ctx context.Context, c *session.Statement, l plan.Lookup) ([][]any, error) {
	s, home := *c.Session, c.Snapshot.Home
	if s.Tx != nil && s.Tx.In(home) == nil {
		var cancel context.CancelFunc
		ctx, cancel = s.Aside(ctx)
		defer cancel()
		s = *s.WithoutTx()
	}
	turn := s.Turn(ctx, home)
	conn, err := s.Conn(ctx, home, txn.Aside)
	if err != nil {
		return nil, turn.End(err)
	}
	var found session.Answer
	text, args := c.Plan.ClaimsQuery(l, c.Bound, s.Tx != nil && (c.Plan.Locks || c.Plan.Statement.Locks))
	err = turn.End(found.Read(conn.QueryContext(ctx, text, args...)))
	if db.IsMissingTable(err) {
		return nil, claimsGone(ctx, &s, c.Snapshot, l.Index, err)
	}
	s.Saw(home, err)
	return found.Rows, home.Blame(err)
}
