package route

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A newRow is the keys of a row to be inserted.
type newRow struct{ key, id operand }

// place returns the database of a new row. IDs at or below the floor are left to checkOldIDs.
func (v *view) place(t *table, row newRow) (int, error) {
	switch {
	case !row.key.known:
		return 0, fmt.Errorf("%w for the table %s: a new row has no plain value for %s", ErrNoShardKey, t.Name, t.Key.Name)
	case t.id != "" && !row.id.known:
		return 0, fmt.Errorf("%w for the table %s: a new row has no plain value for %s", ErrNoShardKey, t.Name, t.ID.Name)
	case t.id != "" && row.id.id > t.Floor && shard.Slot(row.id.id) != shard.Slot(row.key.id):
		return 0, wrongSlot(t, row)
	}
	database := v.router.DatabaseOf(row.key.id)
	if v.pin != unpinned && v.pin != database {
		return 0, fmt.Errorf("%w: %s.%s = %d belongs in database %d, and the session is pinned to database %d", ErrWrongShard, t.Name, t.Key.Name, row.key.id, database, v.router.Databases[v.pin].Number)
	}
	return database, nil
}

func wrongSlot(t *table, row newRow) error {
	return fmt.Errorf("%w: %s.%s = %d is in slot %d, and its %s = %d is in slot %d. Leave a new row's ID zero; a stored row cannot change its parent's slot",
		ErrWrongShard, t.Name, t.ID.Name, row.id.id, shard.Slot(row.id.id), t.Key.Name, row.key.id, shard.Slot(row.key.id))
}

// checkOldIDs checks the rows whose own ID says nothing of their place. Each must be a stored row that
// stays in its slot, or a new one in the right slot whose ID no other database has.
func (v *view) checkOldIDs(ctx context.Context, t *table, rows []newRow) error {
	rows = slices.DeleteFunc(rows, func(row newRow) bool { return t.id == "" || row.id.id > t.Floor })
	d := v.router.dialect
	slots := map[sqltype.ID]int{}
	for chunk := range slices.Chunk(rows, 1000) {
		ids := make([]string, len(chunk))
		for i, row := range chunk {
			if ids[i] = row.id.id.String(); t.ID.Text {
				ids[i] = "'" + ids[i] + "'"
			}
		}
		text := fmt.Sprintf("SELECT %s, %s FROM %s WHERE %[1]s IN (%[4]s)", d.Quote(t.ID.Name), t.Slot(d), d.QuoteTable(t.Name), strings.Join(ids, ","))
		found, err := v.ask(ctx, v.router.ownersOf(everySlot), text, nil)
		if err != nil {
			return err
		}
		for _, stored := range found {
			slots[cellID(stored[0])] = int(cellID(stored[1]))
		}
	}
	for _, row := range rows {
		slot, stored := slots[row.id.id]
		if !stored {
			slot = shard.Slot(row.id.id)
		}
		if slot != shard.Slot(row.key.id) && stored {
			return moveError(t, t.Key.Name)
		} else if slot != shard.Slot(row.key.id) {
			return wrongSlot(t, row)
		}
	}
	return nil
}

// routeInsert routes an INSERT in raw SQL.
func (q *query) routeInsert(ctx context.Context) error {
	var rows []newRow
	var databases set
	for _, assignments := range q.shape.Assignments {
		var row newRow
		for _, a := range assignments {
			switch a.Column {
			case q.main.key:
				row.key = q.operand(a.Value)
			case q.main.id:
				row.id = q.operand(a.Value)
			}
		}
		if q.pin != unpinned && (!row.key.known || q.main.id != "" && row.id.id <= q.main.Floor) {
			// The application has taken charge of the IDs, as when it loads rows from before a migration.
			if !row.key.known || !row.id.known || shard.Slot(row.id.id) != shard.Slot(row.key.id) {
				if err := q.markStrays(ctx, q.main); err != nil {
					return err
				}
			}
			if row.id = row.key; !row.key.known {
				continue
			}
		} else {
			rows = append(rows, row)
		}
		var err error
		if q.database, err = q.place(q.main, row); err != nil {
			return err
		}
		databases = databases.with(q.database)
	}
	if databases.len() > 1 {
		return noKey(q.main.Name, "its rows belong in several databases, and only Create can split them")
	}
	return q.checkOldIDs(ctx, q.main, rows)
}

func moveError(t *table, column string) error {
	return fmt.Errorf("%w: the new %s.%s would move a row to another slot: create a new row and delete the old one", ErrWrongShard, t.Name, column)
}

// refuseMoves checks an UPDATE that sets a key. Save sets the shard key to the value that it already has.
func (q *query) refuseMoves(ctx context.Context, slots, databases set) error {
	t, d := q.main, q.router.dialect
	for _, a := range q.shape.Assignments[0] {
		if a.Column != t.key && (a.Column != t.id || t.id == "") {
			continue
		}
		o := q.operand(a.Value)
		var moved string
		switch {
		case o.null && a.Column == t.key && t.id != "":
			// A child that is detached from its parent goes by its own ID, which must be in its slot.
			moved = fmt.Sprintf("%s <> %s", t.Slot(d), t.IDSlot(d))
		case !o.known:
			return fmt.Errorf("%w: %s.%s is set to something other than a plain ID, which could move rows", ErrWrongShard, t.Name, a.Column)
		case a.Column == t.id && o.id <= t.Floor:
			moved = fmt.Sprintf("%s <> %d", t.ID.Number(d), o.id)
		case slots.or(set{}.with(shard.Slot(o.id))).len() == 1:
			continue
		default:
			moved = fmt.Sprintf("%s <> %d", t.Slot(d), shard.Slot(o.id))
		}
		// The conditions do not settle it, so look for a row that would move. The UPDATE then skips any
		// that comes to match between the two statements.
		text, args := q.shape.Probe(moved, q.args)
		found, err := q.ask(ctx, databases, text, args)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			return moveError(t, a.Column)
		}
		q.unmoved = append(q.unmoved, "NOT ("+moved+")")
	}
	return nil
}
