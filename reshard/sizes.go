package reshard

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/reshard/internal/engine"
	"github.com/gormflake/gormflake/shard"
)

// count measures the slots, and deals them again if the move is to be balanced. It also finds the IDs from before a migration
// that the record does not know of.
func (g *group) count(ctx context.Context, plan *Plan, found *findings) error {
	slots := make([]Slot, shard.Slots)
	plan.Tables = make([]Share, len(g.tables))
	for _, src := range g.sources {
		for i, t := range src.schema.Tables {
			g.say("counting the rows of %s in database %s", t.Name, src.Name)
			rows, bytes, err := g.measure(ctx, src, t)
			if err != nil {
				return src.blame(err)
			}
			var misplaced int64
			table := &plan.Tables[i]
			table.Name = t.Name
			for slot := range rows {
				table.Rows, table.Bytes, g.move.Rows = table.Rows+rows[slot], table.Bytes+bytes[slot], g.move.Rows+rows[slot]
				if src.owns(slot) {
					slots[slot].Rows, slots[slot].Bytes = slots[slot].Rows+rows[slot], slots[slot].Bytes+bytes[slot]
				} else {
					misplaced += rows[slot]
				}
			}
			if misplaced > 0 {
				found.add(Finding{"rows", t.Name, fmt.Sprintf("database %s has rows whose %s is no ID, or belongs in another database (%d)", src.Name, t.Placement.Key.Name, misplaced),
					"Run gormflake verify, which gives the query that lists them, and correct or delete them", true})
			}
		}
	}
	if plan.Balance = g.move.Balance; plan.Balance != "" {
		rest, err := g.giveSlots(g.move)
		if err != nil {
			return err
		}
		rest.byWeight(g.move.Owners, func(slot int) int64 { return plan.Balance.Of(slots[slot].Rows, slots[slot].Bytes) })
	}
	g.addShares(plan, slots)
	return nil
}

// measure returns a table's rows and bytes by slot. The bytes that the server reports are shared out by the rows, or for a
// balance of bytes by the size of their values, which takes another scan.
func (g *group) measure(ctx context.Context, src *source, t *engine.Table) (rows, bytes map[int]int64, err error) {
	sums, err := t.Sum(ctx, src.Conn, t.Labels(), nil, "1 = 1")
	if err != nil {
		return nil, nil, err
	}
	g.raiseFloor(t.Number, sums.HighestID)
	t.Placement = g.tables[t.Number]
	rows, bytes = map[int]int64{}, map[int]int64{}
	for slot, sum := range sums.ByGroup {
		rows[slot], bytes[slot] = sum.Rows, sum.Rows
	}
	if g.move.Balance == BalanceBytes {
		if bytes, err = t.Sizes(ctx, src.Conn, t.Labels()); err != nil {
			return nil, nil, err
		}
	}
	var total int64
	for _, n := range bytes {
		total += n
	}
	if g.move.Balance != BalanceBytes || t.Bytes > total { // a server's figure can be out of date
		for slot, n := range bytes {
			bytes[slot] = int64(float64(t.Bytes) * float64(n) / float64(max(total, 1)))
		}
	}
	return rows, bytes, nil
}

// Of returns the one of two sizes that counts. Without a balance that is the rows.
func (b Balance) Of(rows, bytes int64) int64 {
	if b == BalanceBytes {
		return bytes
	}
	return rows
}

// addShares tells a plan what each target gets.
func (g *group) addShares(plan *Plan, slots []Slot) {
	next := g.record.After(&g.move.Move)
	var fullest, total int64
	for _, d := range g.targets {
		own := next.SlotsOf(d.Index)
		share := Share{Name: d.Name, Slots: own.Len(), Ranges: own.KeyRanges()}
		for slot := range own.All {
			plan.Slots = append(plan.Slots, Slot{slot, d.Name, slots[slot].Rows, slots[slot].Bytes})
			share.Rows, share.Bytes = share.Rows+slots[slot].Rows, share.Bytes+slots[slot].Bytes
		}
		size := plan.Balance.Of(share.Rows, share.Bytes)
		plan.Targets, fullest, total = append(plan.Targets, share), max(fullest, size), total+size
	}
	slices.SortFunc(plan.Slots, func(a, b Slot) int { return placement.KeyspaceID(a.Slot) - placement.KeyspaceID(b.Slot) })
	plan.Skew = max(1, float64(fullest)*float64(len(g.targets))/float64(max(total, 1)))
}
