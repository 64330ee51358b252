package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/sqlparse"
	"github.com/gormflake/gormflake/internal/router/topology"
	"github.com/gormflake/gormflake/shard"
)

// write plans what an UPDATE and a DELETE have in common.
func (p *Plan) write(with []sqlparse.Body, sources []*sqlparse.Source, where *sqlparse.Expr, tail sqlparse.Tail) (obstacle string) {
	joins := p.from(sources)
	p.where, p.Keys = where, p.condition(where)
	switch {
	case p.HasSubquery():
		return SubqueryObstacle
	case len(with) > 0:
		return "it has a WITH"
	case len(sources) > 1:
		return unplainTables
	case joins != "":
		return joins
	}
	if tail.Limit != nil || tail.Order != nil || tail.Skips {
		p.Merge.Obstacle = "each database would apply its LIMIT"
	} else if p.countsRows(where) {
		p.Merge.Obstacle = rowNumberObstacle
	}
	return ""
}

// A Move is an assignment to a key, which must leave every row in its slot.
type Move struct {
	Column string
	Value  Value
}

func (p *Plan) update(u *sqlparse.Update) (obstacle string) {
	if obstacle := p.write(u.With, u.Sources, u.Where, u.Tail); obstacle != "" {
		return obstacle
	}
	p.whereAt = u.SetEnd
	for _, a := range u.Set {
		switch {
		case p.Table.Key.Is(a.Column) || p.Table.ID.Is(a.Column):
			p.Moves = append(p.Moves, Move{a.Column, p.valueOf(a.Value)})
		case IsRowID(p.Statement.Dialect, a.Column):
			p.Moves = append(p.Moves, Move{Column: a.Column})
		}
	}
	return ""
}

// IsRowID reports whether a column may be another name for the primary key.
func IsRowID(d dialect.Dialect, column string) bool {
	column = strings.ToLower(column)
	return d == dialect.MySQL && column == "_rowid" || d == dialect.SQLite && (column == "rowid" || column == "_rowid_")
}

// Moved returns the SQL condition of the rows that an assignment would move, or "" if there can be none among these slots.
// Save sets the shard key to the value that it already has.
func (p *Plan) Moved(m Move, args []any, slots topology.Slots) (string, error) {
	t, d, o := p.Table, p.Statement.Dialect, m.Value.In(args)
	switch {
	case o.Null && t.Key.Is(m.Column) && t.HasID():
		// A child that is detached from its parent goes by its own ID, which must be in its slot.
		return fmt.Sprintf("%s <> %s", t.Slot(d), t.IDSlot(d)), nil
	case !o.Known:
		return "", fmt.Errorf("%w: %s.%s is set to something other than a plain decimal ID, which could move rows", ErrWrongShard, t.Name, m.Column)
	case t.ID.Is(m.Column) && o.ID <= t.Floor:
		return fmt.Sprintf("%s <> %d", t.ID.Number(d), o.ID), nil
	case slots.Or(topology.SlotOf(o.ID)) == topology.SlotOf(o.ID):
		return "", nil
	}
	return fmt.Sprintf("%s <> %d", t.Slot(d), shard.Slot(o.ID)), nil
}

// A Row is one row of an INSERT in the text.
type Row struct{ Key, ID Value }

func (p *Plan) insert(s *sqlparse.Insert) (obstacle string) {
	t := p.sharded(s.Table)
	switch {
	case p.HasSubquery() || t == nil:
		return SubqueryObstacle
	case s.Rows == nil || s.With != nil || slices.ContainsFunc(s.Rows, func(row *sqlparse.Expr) bool { return len(row.Args) != len(s.Columns) }):
		return "it is not of the form INSERT INTO table (columns) VALUES (row)"
	}
	key, id := slices.IndexFunc(s.Columns, t.Key.Is), slices.IndexFunc(s.Columns, t.ID.Is)
	for i, column := range s.Columns {
		if t.Key.Is(column) && i != key || t.ID.Is(column) && i != id || IsRowID(p.Statement.Dialect, column) {
			return "it names a key twice, or by another name"
		}
	}
	p.Rows = make([]Row, len(s.Rows))
	for i, row := range s.Rows {
		if key >= 0 {
			p.Rows[i].Key = p.valueOf(row.Args[key])
		}
		if id >= 0 {
			p.Rows[i].ID = p.valueOf(row.Args[id])
		}
	}
	if s.Upsert {
		return "it is an upsert in raw SQL, which may meet a row in another database"
	}
	return ""
}

// Keys are those of a new row.
type Keys struct{ Key, ID Operand }

// In returns the row's keys for a statement's arguments.
func (r Row) In(args []any) Keys { return Keys{r.Key.In(args), r.ID.In(args)} }

// Check says why a new row cannot go in the slot of its key. IDs at or below the floor need a look at the stored rows too.
func (k Keys) Check(t *topology.Table) error {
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

func lacksValue(t *topology.Table, column topology.Column, o Operand) error {
	if o.Text {
		return fmt.Errorf("%w for the table %s: %s must be a decimal ID, and a new row has other text there", ErrNoShardKey, t.Name, column.Name)
	}
	return fmt.Errorf("%w for the table %s: a new row has no plain value for %s", ErrNoShardKey, t.Name, column.Name)
}

// WrongSlot returns the refusal of a child whose ID is not in the slot of its shard key.
func (k Keys) WrongSlot(t *topology.Table) error {
	return fmt.Errorf("%w: %s.%s = %d is in slot %d, and its %s = %d is in slot %d. Leave a new row's ID zero for the plugin to fill, "+
		"or take it from Generator.NextIn; a stored row cannot change its parent's slot",
		ErrWrongShard, t.Name, t.ID.Name, k.ID.ID, shard.Slot(k.ID.ID), t.Key.Name, k.Key.ID, shard.Slot(k.Key.ID))
}
