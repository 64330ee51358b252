package exec

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Placement sorts the new rows of one table into their databases.
type Placement struct {
	Session  *Session
	Snapshot *cluster.Snapshot
	Table    *placement.Table

	first sqltype.ID // the key of the first row
	later []uint8    // the slots of the others
	slots placement.Slots
	old   []plan.Keys // whose own ID says nothing of their place
}

// Add places the next row.
func (p *Placement) Add(row plan.Keys) error {
	t := p.Table
	if err := row.Check(t); err != nil {
		return err
	}
	if t.HasID() && row.ID.ID <= t.Floor {
		p.old = append(p.old, row)
	}
	return p.place(row.Key.ID)
}

func (p *Placement) place(key sqltype.ID) error {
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
func (p *Placement) First() *cluster.Database {
	if p.slots == (placement.Slots{}) {
		return nil
	}
	return p.Snapshot.Owner(p.first)
}

// Slots returns those of all the rows.
func (p *Placement) Slots() placement.Slots { return p.slots }

// IsSpread reports whether the rows go to several databases.
func (p *Placement) IsSpread() bool { return p.later != nil && p.Snapshot.SoleOwner(p.slots) == nil }

// Rows returns the positions of the rows that are in some slots.
func (p *Placement) Rows(slots placement.Slots) (rows []int) {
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

func (p *Placement) slotOf(row int) int {
	if row == 0 {
		return shard.Slot(p.first)
	}
	return int(p.later[row-1])
}

// CheckOldIDs checks the rows whose ID is at or below the floor. Each must be a stored row that stays in its slot, or a
// new one in the right slot whose ID no other database has.
func (p *Placement) CheckOldIDs(ctx context.Context) error {
	if p.old == nil {
		return nil
	}
	t, ids := p.Table, make([]sqltype.ID, len(p.old))
	for i, row := range p.old {
		ids[i] = row.ID.ID
	}
	slots, err := p.Session.storedSlots(ctx, p.Snapshot.Shards, t, ids)
	if err != nil {
		return err
	}
	for _, row := range p.old {
		switch slot, stored := slots[row.ID.ID]; {
		case stored && slot != shard.Slot(row.Key.ID):
			return plan.WouldMove(t, t.Key.Name)
		case !stored && shard.Slot(row.ID.ID) != shard.Slot(row.Key.ID):
			return row.WrongSlot(t)
		}
	}
	return nil
}

// storedSlots returns the slot of each of these children that one of the databases has.
func (s Session) storedSlots(ctx context.Context, databases []*cluster.Database, t *placement.Table, ids []sqltype.ID) (map[sqltype.ID]int, error) {
	return s.slotsBy(ctx, databases, t, t.ID, ids, "")
}

// slotsBy is storedSlots by any of a table's keys, with a query that ends in some text.
func (s Session) slotsBy(ctx context.Context, databases []*cluster.Database, t *placement.Table, column placement.Column, ids []sqltype.ID, end string) (map[sqltype.ID]int, error) {
	slots := map[sqltype.ID]int{}
	if len(databases) == 0 {
		return slots, nil
	}
	d := databases[0].Dialect
	for chunk := range slices.Chunk(ids, 1000) {
		list := make([]string, len(chunk))
		for i, id := range chunk {
			list[i] = id.String()
			if column.Text {
				list[i] = "'" + list[i] + "'"
			}
		}
		text := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %[1]s IN (%[4]s)", d.Quote(column.Name), t.Slot(d), d.QuoteTable(t.Name), strings.Join(list, ",")) + db.NoLimit + end
		found, err := s.ask(ctx, databases, text, nil)
		if err != nil {
			return nil, err
		}
		for _, stored := range found {
			slots[cellID(stored[0])] = int(cellID(stored[1]))
		}
	}
	return slots, nil
}

// routeInsert routes an INSERT by its text.
func (c *Call) routeInsert(ctx context.Context) error {
	s, t := c.Session, c.Plan.Table
	placement := Placement{Session: s, Snapshot: c.Snapshot, Table: t}
	strays := false
	for _, written := range c.Plan.Rows {
		var err error
		switch row := written.In(c.bound.Values); {
		case !c.isInCharge() && !row.Key.Known, s.Pinned == nil || row.Key.Known && (!t.HasID() || row.ID.ID > t.Floor):
			err = placement.Add(row)
		case row.Key.Known: // the application has taken charge of the IDs, as when it loads rows from before a migration
			strays = strays || !row.ID.Known || shard.Slot(row.ID.ID) != shard.Slot(row.Key.ID)
			err = placement.place(row.Key.ID)
		default:
			strays = true
		}
		if err != nil {
			return err
		}
	}
	if strays && t.HasID() && !t.Strays {
		ctx, cancel := s.Aside(ctx)
		defer cancel()
		if err := c.Cluster.MarkStrays(ctx, *t); err != nil {
			return err
		}
	}
	c.slots = placement.slots
	if s.Pinned == nil {
		if err := c.routeBySlots(ctx); err != nil {
			return err
		}
	}
	if c.databases != nil || c.Plan.Claims != nil {
		kept := placement
		c.placement = &kept
	}
	if c.databases != nil {
		if err := c.checkSpread(); err != nil {
			return err
		}
	}
	return placement.CheckOldIDs(ctx)
}

// insertResult gives a split INSERT the last insert ID that one database would have given: none, or the ID of its last
// row. Any other comes from one database's own counter, and says nothing of the rest.
func (c *Call) insertResult(total affected, replies []reply) sql.Result {
	last := len(c.Plan.Rows) - 1
	at := slices.IndexFunc(replies, func(r reply) bool { return slices.Contains(r.rows, last) })
	if at < 0 { // it was passed over
		return inserted{total, 0}
	}
	id, err := replies[at].result.LastInsertId()
	if keys := c.Plan.Rows[last].In(c.bound.Values); err != nil || !slices.Contains([]sqltype.ID{0, keys.Key.ID, keys.ID.ID}, sqltype.ID(id)) {
		return total
	}
	return inserted{total, id}
}

type inserted struct {
	affected
	id int64
}

func (r inserted) LastInsertId() (int64, error) { return r.id, nil }
