package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Row is one row of an INSERT in the text.
type Row struct{ Key, ID Value }

func (p *Plan) insert(s *sqlparse.Insert) error {
	t := p.sharded(s.Table)
	if t == nil {
		return p.Apart("it fills "+s.Table.Name+", which is in the home database", "")
	}
	a := p.analyse()
	p.Table, a.seen[s.Table.At], p.Involved = t, true, p.Involved || s.Query != nil || p.Statement.With != nil
	key, id := slices.IndexFunc(s.Columns, t.Key.Is), slices.IndexFunc(s.Columns, t.ID.Is)
	for i, column := range s.Columns {
		if t.Key.Is(column) && i != key || t.ID.Is(column) && i != id || p.server.isRowID(column) {
			return p.NoKey("it names a key twice, or by another name")
		}
	}
	sc := &scope{outer: a.withs(p.Statement.With, nil)}
	var err error
	if s.Query != nil {
		err = p.insertSelected(a, s, sc, key, id)
	} else {
		err = p.insertValues(a, s, sc, key, id)
	}
	for _, update := range s.Updates {
		a.visit(update.Value, sc, false)
	}
	return cmp.Or(err, a.conclude(), p.upsert(s))
}

const columnsUnnamed = "it does not have one value or item for each column: name the columns"

func (p *Plan) insertValues(a *analysis, s *sqlparse.Insert, sc *scope, key, id int) error {
	if slices.ContainsFunc(s.Rows, func(row *sqlparse.Expr) bool { return len(row.Args) != len(s.Columns) }) {
		return p.NoKey(columnsUnnamed)
	}
	p.Rows = make([]Row, len(s.Rows))
	for i, row := range s.Rows {
		if key >= 0 {
			p.Rows[i].Key = p.valueOf(row.Args[key])
		}
		if id >= 0 {
			p.Rows[i].ID = p.valueOf(row.Args[id])
		}
		if p.Involved {
			a.visit(row, sc, false)
		}
	}
	return nil
}

// insertSelected plans INSERT ... SELECT. Each key is a value, or a key of the rows that are read, which then stay in their database.
func (p *Plan) insertSelected(a *analysis, s *sqlparse.Insert, sc *scope, key, id int) error {
	t, items := p.Table, s.Query.Selects[0].Items
	r := a.query(s.Query, sc)
	if r.starred || len(r.columns) != len(s.Columns) || len(items) != len(s.Columns) {
		return p.NoKey(columnsUnnamed)
	}
	if key < 0 {
		return lacksValue(t, t.Key, Operand{})
	} else if t.HasID() && id < 0 {
		return lacksValue(t, t.ID, Operand{})
	}
	var values []Value
	var copied []ref
	for _, at := range []int{key, id} {
		if at < 0 {
			continue
		}
		switch value, from := p.valueOf(items[at].Expr), r.columns[at].ref; {
		case value != Value{}:
			values = append(values, value)
		case !from.locates() || from.nullable || at == id && t.Strays:
			return fmt.Errorf("%w: the new %s.%s is neither a value nor a key of the rows that are read, so the rows may belong elsewhere. Read them, and insert them with their keys", ErrWrongShard, t.Name, s.Columns[at])
		default:
			copied = append(copied, from)
			if from.mayBeDetached() {
				p.Attached = appendNew(p.Attached, from.node.table)
			}
		}
	}
	switch {
	case copied == nil:
		p.Rows = []Row{{Key: values[0], ID: values[len(values)-1]}}
	case values != nil:
		p.SameSlot = &values[0]
	case !copied[0].node.reaches(copied[len(copied)-1].node) && !copied[len(copied)-1].node.reaches(copied[0].node):
		return fmt.Errorf("%w: the new %s.%s and %s come from rows that may be in different slots", ErrWrongShard, t.Name, t.Key.Name, t.ID.Name)
	}
	r = a.anchored(r)
	if len(r.carriers) == 0 {
		p.Merge.Obstacle = r.why
	} else {
		p.Merge.Attached = withTables(nil, r.carriers[0].unlessDetached)
	}
	return nil
}

// CheckSameSlot refuses new rows that get a value for one key, unless the rows that are read are all in its slot.
func (p *Plan) CheckSameSlot(read placement.Slots, args []any) error {
	t := p.Table
	if value := p.SameSlot.In(args); !value.Known || value.ID <= t.Floor || read.Without(placement.SlotOf(value.ID)).Len() > 0 {
		return fmt.Errorf("%w: the new %s.%s and %s have to be in one slot, and one is a value while the other is read from rows that may be in another", ErrWrongShard, t.Name, t.Key.Name, t.ID.Name)
	}
	return nil
}

// keepsValue reports whether an upsert gives a column the value that it has, or the one in the new row.
func keepsValue(a sqlparse.Assignment, s *sqlparse.Insert) bool {
	if isUnchanged(a, s.Table.Name) {
		return true
	}
	e := a.Value
	if e != nil && e.Kind == sqlparse.Call && (e.Name == "values" || e.Name == "value") && len(e.Args) == 1 {
		e = e.Args[0]
	}
	return e != nil && e.Kind == sqlparse.Column && e.Name == a.Column && slices.Contains([]string{"", "excluded", s.NewRow, s.Table.Name}, e.Table)
}

// Keys are those of a new row.
type Keys struct{ Key, ID Operand }

// In returns the row's keys for a statement's arguments.
func (r Row) In(args []any) Keys { return Keys{r.Key.In(args), r.ID.In(args)} }

// Check says why a new row cannot go in the slot of its key. IDs at or below the floor need a look at the stored rows too.
func (k Keys) Check(t *placement.Table) error {
	switch {
	case !k.Key.Known:
		return lacksValue(t, t.Key, k.Key)
	case !t.HasID():
	case !k.ID.Known:
		return lacksValue(t, t.ID, k.ID)
	case k.ID.ID > t.Floor && shard.Slot(k.ID.ID) != shard.Slot(k.Key.ID):
		return k.WrongSlot(t)
	}
	return nil
}

func lacksValue(t *placement.Table, column placement.Column, o Operand) error {
	if o.Text {
		return fmt.Errorf("%w for the table %s: %s must be a decimal ID, and a new row has other text there", ErrNoShardKey, t.Name, column.Name)
	}
	return fmt.Errorf("%w for the table %s: a new row has no plain value for %s, by which its rows are found. Give that column a literal or an argument", ErrNoShardKey, t.Name, column.Name)
}

// WrongSlot returns the refusal of a child whose ID is not in the slot of its shard key.
func (k Keys) WrongSlot(t *placement.Table) error {
	return fmt.Errorf("%w: %s.%s = %d is in slot %d, and its %s = %d is in slot %d. Take a new row's ID from Generator.NextIn, "+
		"or under GORM leave it zero. A stored row cannot change its parent's slot",
		ErrWrongShard, t.Name, t.ID.Name, k.ID.ID, shard.Slot(k.ID.ID), t.Key.Name, k.Key.ID, shard.Slot(k.Key.ID))
}

// CheckOldIDs passes the stored rows that stay in their slots, and the new ones whose IDs are in the slots of their shard keys.
// Stored has the slot of each row that exists, by its ID.
func CheckOldIDs(t *placement.Table, rows []Keys, stored map[sqltype.ID]int) error {
	for _, row := range rows {
		switch slot, exists := stored[row.ID.ID]; {
		case exists && slot != shard.Slot(row.Key.ID):
			return WouldMove(t, t.Key.Name)
		case !exists && shard.Slot(row.ID.ID) != shard.Slot(row.Key.ID):
			return row.WrongSlot(t)
		}
	}
	return nil
}

// CheckSubqueries refuses an INSERT whose rows a front has placed in one database, unless its subqueries read only that one's slots.
func (p *Plan) CheckSubqueries(own placement.Slots, args []any) error {
	if !p.Involved && p.Statement.Body != nil {
		return nil
	} else if p.Refusal != nil {
		return p.Refusal
	}
	bound, err := p.Bind(args)
	if err == nil && p.Together(placement.Slots{}, bound.Values).Without(own).Len() > 0 {
		return p.NotTogether()
	}
	return err
}
