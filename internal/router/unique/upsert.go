package unique

import (
	"cmp"
	"context"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/sqltype"
)

// withoutStored takes out of some lost claims those whose row an upsert will meet by its ID, and so will not insert. It locks these
// rows, which would otherwise be inserted after all if another transaction deleted them.
func (w *claimedWrite) withoutStored(ctx context.Context, p *session.NewRows, lost []*claim) ([]*claim, error) {
	t, column := p.Table, cmp.Or(p.Table.ID, p.Table.Key)
	if !w.plan.MeetsBy(column.Name) {
		return lost, nil
	}
	idOf := func(one *claim) sqltype.ID {
		keys := w.plan.Rows[one.row].In(w.args.Values)
		if t.HasID() {
			return keys.ID.ID
		}
		return keys.Key.ID
	}
	var slots placement.Slots
	for _, one := range lost {
		slots = slots.With(one.slot)
	}
	_, err := w.InOrder(ctx, w.snapshot, slots, txn.Looks, func(d *cluster.Database, own placement.Slots, _ session.Conn) error {
		if err := w.TakeWriteLock(ctx, d, t.Name); err != nil {
			return err
		}
		indexes, err := schema.Indexes(ctx, w.Tx.In(d), d.Dialect, t.Name)
		if err != nil || !slices.ContainsFunc(indexes, func(index schema.Index) bool {
			return index.Unique && !index.Partial && len(index.Columns) == 1 && column.Is(index.Columns[0])
		}) {
			return err
		}
		var ids []sqltype.ID
		for _, one := range lost {
			if own.Has(one.slot) {
				ids = append(ids, idOf(one))
			}
		}
		stored, err := w.SlotsBy(ctx, []*cluster.Database{d}, t, column, ids, d.Dialect.ForUpdate())
		lost, w.locked = slices.DeleteFunc(lost, func(one *claim) bool {
			slot, found := stored[idOf(one)]
			return found && slot == one.slot
		}), true
		return err
	})
	return lost, err
}
