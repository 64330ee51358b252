package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// NewRows sorts the new rows of one table into their databases.
type NewRows struct {
	Session  *Session
	Snapshot *cluster.Snapshot
	Table    *placement.Table

	first sqltype.ID // the key of the first row
	later []uint8    // the slots of the others
	slots placement.Slots
	old   []plan.Keys // whose own ID says nothing of their place
}

// Add places the next row.
func (p *NewRows) Add(row plan.Keys) error {
	t := p.Table
	if err := row.Check(t); err != nil {
		return err
	}
	if t.HasID() && row.ID.ID <= t.Floor {
		p.old = append(p.old, row)
	}
	return p.Place(row.Key.ID)
}

// Place is Add with no check but that of the pin.
func (p *NewRows) Place(key sqltype.ID) error {
	d, pinned := p.Snapshot.Owner(key), p.Session.Pinned
	if pinned != nil && pinned != d {
		return fmt.Errorf("%w: %s.%s = %d belongs in database %s, and the session is pinned to database %s", plan.ErrWrongShard, p.Table.Name, p.Table.Key.Name, key, d.Name, pinned.Name)
	}
	if p.slots == (placement.Slots{}) {
		p.first = key
	} else {
		p.later = append(p.later, uint8(shard.Slot(key)))
	}
	p.slots = p.slots.With(shard.Slot(key))
	return nil
}

// First returns the database of the first row, or nil if there is none.
func (p *NewRows) First() *cluster.Database {
	if p.slots == (placement.Slots{}) {
		return nil
	}
	return p.Snapshot.Owner(p.first)
}

// Slots returns those of all the rows.
func (p *NewRows) Slots() placement.Slots { return p.slots }

// IsSpread reports whether the rows go to several databases.
func (p *NewRows) IsSpread() bool { return p.later != nil && p.Snapshot.SoleOwner(p.slots) == nil }

// Rows returns the positions of the rows that are in some slots.
func (p *NewRows) Rows(slots placement.Slots) (rows []int) {
	if slots.Has(shard.Slot(p.first)) {
		rows = append(rows, 0)
	}
	for i, slot := range p.later {
		if slots.Has(int(slot)) {
			rows = append(rows, i+1)
		}
	}
	return rows
}

// SlotOf returns the slot of the row at a position.
func (p *NewRows) SlotOf(row int) int {
	if row == 0 {
		return shard.Slot(p.first)
	}
	return int(p.later[row-1])
}

// CheckOldIDs checks the rows whose ID is at or below the floor. Each must be a stored row that stays in its slot, or a
// new one in the right slot whose ID no other database has.
func (p *NewRows) CheckOldIDs(ctx context.Context) error {
	if p.old == nil {
		return nil
	}
	t, ids := p.Table, make([]sqltype.ID, len(p.old))
	for i, row := range p.old {
		ids[i] = row.ID.ID
	}
	slots, err := p.Session.SlotsBy(ctx, p.Snapshot.Shards, t, t.ID, ids, "")
	if err != nil {
		return err
	}
	return plan.CheckOldIDs(t, p.old, slots)
}

// idsAtOnce is how many IDs one question has.
const idsAtOnce = 1000

// SlotsBy returns the slot of each row that one of the databases has with one of these values in a key. Its query ends in some text.
func (s Session) SlotsBy(ctx context.Context, databases []*cluster.Database, t *placement.Table, column placement.Column, ids []sqltype.ID, end string) (map[sqltype.ID]int, error) {
	slots := map[sqltype.ID]int{}
	if len(databases) == 0 {
		return slots, nil
	}
	d := databases[0].Dialect
	for chunk := range slices.Chunk(ids, idsAtOnce) {
		list := make([]string, len(chunk))
		for i, id := range chunk {
			list[i] = id.String()
			if column.Text {
				list[i] = "'" + list[i] + "'"
			}
		}
		test, args := "IN ("+strings.Join(list, ",")+")", []any(nil)
		if d == db.Postgres && !column.Text { // pgx prepares and keeps each new text
			test, args = "= ANY($1::text::bigint[])", []any{"{" + strings.Join(list, ",") + "}"}
		}
		text := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %[1]s %[4]s", d.Quote(column.Name), t.Slot(d), d.QuoteTable(t.Name), test) + db.NoLimit + end
		found, err := s.Ask(ctx, txn.Looks, text, args, databases...)
		if err != nil {
			return nil, err
		}
		for _, stored := range found.Rows {
			slots[Integer(stored[0])] = int(Integer(stored[1]))
		}
	}
	return slots, nil
}
