package plan

import (
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/shard"
)

// write plans what an UPDATE and a DELETE have in common.
func (p *Plan) write(sources []*sqlparse.Source, where *sqlparse.Expr, set []sqlparse.Assignment, tail sqlparse.Tail) error {
	a := p.analyse()
	sc := &scope{outer: a.withs(p.Statement.With, nil)}
	a.from(sources, sc)
	a.where(where, sc)
	for _, assignment := range set {
		a.visit(assignment.Value, sc, false)
	}
	for _, term := range tail.Order {
		a.visit(term.Expr, sc, false)
	}
	p.where, p.scope, p.Involved = where, sc, p.Involved || p.Statement.With != nil || len(sc.sources) > 1
	switch r := a.anchored(sc.joined()); {
	case len(r.carriers) == 0:
		p.Merge.Obstacle = r.why
	case tail.Paging != nil || tail.Order != nil:
		p.Merge.Obstacle = "each database would apply its LIMIT"
	case p.countsRows(where):
		p.Merge.Obstacle = rowNumberObstacle
	default:
		p.Merge.Attached = withTables(nil, r.carriers[0].unlessDetached)
	}
	return a.conclude()
}

// A Move is an assignment to a key, which must leave every row in its slot.
type Move struct {
	Column string
	Value  Value
}

func (p *Plan) update(u *sqlparse.Update) error {
	if err := p.write(u.Sources, u.Where, u.Set, u.Tail); err != nil {
		return err
	}
	sources := p.scope.sources
	p.whereAt = u.SetEnd
	targets := sources[:1]
	if p.server.writesJoinedTables {
		targets = sources
	}
	for _, a := range u.Set {
		isKey := p.server.isRowID(a.Column) || slices.ContainsFunc(targets, func(s *source) bool {
			r, _ := s.named(a.Column)
			return r.node != nil
		})
		switch {
		case !isKey:
		case len(sources) > 1 || p.Statement.With != nil:
			return p.NoKey("it sets " + a.Column + ", by which rows are placed, through a join or a WITH, so the router cannot check that they stay in their slots")
		case p.server.isRowID(a.Column):
			p.Moves = append(p.Moves, Move{Column: a.Column})
		default:
			p.Moves = append(p.Moves, Move{a.Column, p.valueOf(a.Value)})
		}
	}
	return nil
}

// Moved returns the SQL condition of the rows that an assignment would move, or "" if there can be none among these slots.
// Save sets the shard key to the value that it already has.
func (p *Plan) Moved(m Move, args []any, slots placement.Slots) (string, error) {
	t, d, o := p.Table, p.Statement.Dialect, m.Value.In(args)
	switch {
	case o.Null && t.Key.Is(m.Column) && t.HasID():
		// A child that is detached from its parent goes by its own ID, which must be in its slot.
		return fmt.Sprintf("%s <> %s", t.Slot(d), t.IDSlot(d)), nil
	case !o.Known:
		return "", fmt.Errorf("%w: %s.%s is set to something other than a plain decimal ID, which could move rows", ErrWrongShard, t.Name, m.Column)
	case t.ID.Is(m.Column) && o.ID <= t.Floor:
		return fmt.Sprintf("%s <> %d", t.ID.Number(d), o.ID), nil
	case slots.Or(placement.SlotOf(o.ID)) == placement.SlotOf(o.ID):
		return "", nil
	}
	return fmt.Sprintf("%s <> %d", t.Slot(d), shard.Slot(o.ID)), nil
}
