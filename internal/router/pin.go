package router

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/sqltype"
)

// checkPin refuses a statement whose session may have been pinned by a child's own ID, where that ID is from before a
// migration and has led to another database than the row's. Old IDs were counted for each table, so the same number can
// be a root's too. The statement then has to show that it means that one.
func (c *Call) checkPin(ctx context.Context) error {
	p, s, id := c.Plan, c.Session, c.Session.PinnedBy.ID
	if !s.PinnedBy.Valid || len(c.Snapshot.Shards) == 1 || p.Table == nil && (p.Programs == nil || p.Statement.Asks != 0) {
		return nil
	}
	if _, defines := p.Step.(plan.Definition); defines || !c.Snapshot.Tables.MayBeStray(id) {
		return nil
	}
	tables := c.Snapshot.Tables.All()
	suspects := slices.DeleteFunc(slices.Clone(tables), func(t *placement.Table) bool { return !t.HasID() || !t.Covers(id) })
	own := c.Snapshot.SlotsOf(s.Pinned)
	isBound := p.Table != nil && len(c.Bound.Values) == p.Statement.Arguments
	if isBound && p.StaysIn(own, c.Bound.Values) {
		return nil
	}
	if int64(id) == int64(own.Lowest()) && !p.HasValue(c.Args, id) {
		return nil // that is how shardsql names a database
	}
	isRight, err := c.pinnedHas(ctx, tables)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(c.Snapshot.Shards), func(d *cluster.Database) bool { return d == s.Pinned })
	for _, t := range suspects {
		asksByID := isBound && p.AsksByID(t, c.Bound.Values, id)
		if isRight && (!slices.Contains(p.Sharded, t) || p.ComparesKey(t) && !asksByID) {
			continue
		}
		switch found, err := c.has(ctx, others, t, t.ID, id); {
		case err != nil:
			return err
		case found:
			return fmt.Errorf("%w for the table %s: the ID %d is from before a migration, and does not lead to its row's database. Pin the session by the row's %s, "+
				"and limit the statement to that %[4]s, or leave it unpinned", plan.ErrNoShardKey, t.Name, id, t.Key.Name)
		}
	}
	return nil
}

// pinnedHas reports whether the pinned database has a row with the ID that it was chosen by.
func (c *Call) pinnedHas(ctx context.Context, tables []*placement.Table) (found bool, err error) {
	s := c.Session
	for _, t := range tables {
		column := t.Key
		if t.HasID() {
			column = t.ID
		}
		if t.Pending || t.HasID() && !slices.Contains(c.Plan.Sharded, t) {
			continue
		}
		if found, err = c.has(ctx, []*cluster.Database{s.Pinned}, t, column, s.PinnedBy.ID); found || err != nil {
			break
		}
	}
	return found, err
}

// has reports whether one of some databases has a row with this value in a key.
func (c *Call) has(ctx context.Context, databases []*cluster.Database, t *placement.Table, column placement.Column, id sqltype.ID) (bool, error) {
	d, value := c.Snapshot.Home.Dialect, id.String()
	if column.Text {
		value = "'" + value + "'"
	}
	rows, err := c.Session.Peek(ctx, databases, "SELECT 1 FROM "+d.QuoteTable(t.Name)+" WHERE "+d.Quote(column.Name)+" = "+value+" LIMIT 1", nil)
	return len(rows) > 0, err
}
