package unique

import (
	"context"
	"errors"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/shard"
)

// A RowVisit does an INSERT's work in one database, for the rows at some positions.
type RowVisit func(d *cluster.Database, rows []int, conn session.Conn) error

// Insert claims the unique values of the placed rows, which are those of a plan, and has the winners inserted. If the
// statement passes over a row whose value is taken, and passed is not nil, that is called in the database of the row that has it.
func Insert(ctx context.Context, p *session.NewRows, statement *plan.Plan, args plan.Arguments, insert, passed RowVisit) error {
	return claiming(ctx, p.Session, p.Snapshot, statement, args, func(w *claimedWrite) error {
		var passedOver []*claim
		// Of two rows with one value the second waits for another round, since the first may be passed over for another reason.
		for left := p.Rows(placement.EverySlot); len(left) > 0; {
			winners, losers, err := w.claimRows(ctx, p, left)
			if errors.Is(err, session.ErrAgain) && w.wrote && w.snapshot != w.Cluster.Snapshot() {
				w.snapshot = w.Cluster.Snapshot()
				continue
			}
			if err == nil {
				err = w.insertRows(ctx, p, winners, insert)
			}
			if err != nil {
				return notAgainAfter(w.wrote, err)
			}
			left = nil
			for _, loser := range losers {
				if loser.outcome == repeated {
					left = append(left, loser.row)
				} else {
					passedOver = append(passedOver, loser)
				}
			}
			slices.Sort(left)
		}
		if passed == nil {
			return nil
		}
		return notAgainAfter(w.wrote, w.visitHolders(ctx, passedOver, passed))
	})
}

// notAgainAfter keeps a statement that has written from being sent again.
func notAgainAfter(wrote bool, err error) error {
	if wrote && errors.Is(err, session.ErrAgain) {
		return errors.Join(cluster.ErrMoving, errors.New("the statement was halfway: roll back, and run it again"))
	}
	return err
}

// claimRows returns the rows that have all their claims, and the claim that each other one has lost.
func (w *claimedWrite) claimRows(ctx context.Context, p *session.NewRows, rows []int) (winners []int, losers []*claim, err error) {
	lost := map[int]bool{}
	for _, written := range w.plan.Claims {
		var claims []*claim
		for _, row := range rows {
			if tuple, indexed := written.Tuple(written.Rows[row], w.args.Values); indexed && !lost[row] {
				claims = append(claims, &claim{tuple: tuple, slot: p.SlotOf(row), row: row, keyspaceID: w.keyspaceID(row)})
			}
		}
		c := w.claimant(written.Index)
		if err := w.take(ctx, c, claims); err != nil {
			return nil, nil, err
		}
		claims = slices.DeleteFunc(claims, func(one *claim) bool { return one.outcome == won })
		if len(claims) > 0 && !written.Skips && !written.Overwrites {
			if claims, err = w.withoutStored(ctx, p, claims); err != nil {
				return nil, nil, err
			}
		}
		for _, one := range claims {
			if !written.Skips {
				return nil, nil, c.refuse(ctx, one)
			}
			lost[one.row], losers = true, append(losers, one)
		}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return lost[row] }), losers, nil
}

// keyspaceID returns that of a new row if Vitess shares the claims, and otherwise "". vtgate needs it for an upsert of that row.
func (w *claimedWrite) keyspaceID(row int) string {
	if w.snapshot.Tables.Vitess.Stage == "" || row >= len(w.plan.Rows) {
		return ""
	}
	keys := w.plan.Rows[row].In(w.args.Values)
	key := keys.Key
	if t := w.plan.Table; t.ID.Is(t.VindexColumn()) {
		key = keys.ID
	}
	if !key.Known || !keys.Key.Known || shard.Slot(key.ID) != shard.Slot(keys.Key.ID) { // the table's trigger then goes by the slot
		return ""
	}
	return placement.WholeKeyspaceID(key.ID)
}

func (w *claimedWrite) insertRows(ctx context.Context, p *session.NewRows, rows []int, insert RowVisit) error {
	var slots placement.Slots
	for _, row := range rows {
		slots = slots.With(p.SlotOf(row))
	}
	if len(rows) == 0 {
		return nil
	}
	return w.visit(ctx, slots, func(d *cluster.Database, own placement.Slots, conn session.Conn) error {
		return insert(d, slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return !own.Has(p.SlotOf(row)) }), conn)
	})
}

func (w *claimedWrite) visitHolders(ctx context.Context, losers []*claim, passed RowVisit) error {
	var slots placement.Slots
	for _, loser := range losers {
		slots = slots.With(loser.holders.Lowest())
	}
	_, err := w.InOrder(ctx, w.snapshot, slots, txn.Aside, func(d *cluster.Database, own placement.Slots, conn session.Conn) error {
		var rows []int
		for _, loser := range losers {
			if own.Has(loser.holders.Lowest()) {
				rows = append(rows, loser.row)
			}
		}
		slices.Sort(rows)
		return passed(d, rows, conn)
	})
	return err
}
