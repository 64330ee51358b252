package exec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/sqltype"
)

// A merger makes one answer of several.
type merger struct {
	plan.Merge
	limit int // -1 for none
	// holdsLocks is true if the rows that are read stay locked.
	holdsLocks bool
}

const lockObstacle = "each database locks rows up to the LIMIT, which is more than are returned"

func (c *Call) merger() (merger, error) {
	p := c.Plan
	m := merger{Merge: p.Merge, limit: -1, holdsLocks: p.Locks && c.Session.Tx != nil}
	if m.Obstacle != "" {
		return m, p.CannotMerge(m.Obstacle)
	}
	if p.Writes || m.Count {
		return m, nil
	}
	if m.Limit != nil {
		limit := m.Limit.In(c.bound.Values)
		if !limit.Known {
			return m, p.CannotMerge("its LIMIT is not a number")
		}
		m.limit = int(limit.ID)
	}
	switch {
	case m.Sort == "" && (!c.Session.PerParent || m.Limit != nil || !p.AsksByShardKey(c.bound.Values)):
		return m, p.CannotMerge(plan.OrderObstacle)
	case m.SkipsLocked && m.holdsLocks && m.limit >= 0 && !c.keyed: // a queue, which would work only while it is nearly empty
		return m, p.CannotMerge(lockObstacle)
	}
	return m, nil
}

// merge sorts, cuts or adds up the concatenated rows. It returns why it cannot, or "".
func (m merger) merge(a *answer) string {
	if m.Count && len(a.rows) > 0 {
		var total sqltype.ID
		for _, row := range a.rows {
			total += cellID(row[0])
		}
		a.rows = [][]any{{total.Int64()}}
	}
	if m.Sort == "" || len(a.columns) == 0 {
		return ""
	}
	if why := m.sort(a); why != "" {
		return why
	}
	a.columns = a.columns[:len(a.columns)-1]
	if m.limit < 0 || m.limit >= len(a.rows) {
		return ""
	}
	if m.holdsLocks && m.SkipsLocked {
		return lockObstacle
	}
	a.rows = a.rows[:m.limit]
	return ""
}

// sort orders the rows by their last column.
func (m merger) sort(a *answer) string {
	last := len(a.columns) - 1
	for _, row := range a.rows {
		var id sqltype.ID
		if id.Scan(row[last]) != nil && m.Ordered {
			return "a row has no ID in " + m.Sort + ", so its place in the order is unknown"
		}
		row[last] = id
	}
	slices.SortStableFunc(a.rows, func(x, y []any) int {
		if m.Descending {
			x, y = y, x
		}
		a, b := x[last].(sqltype.ID), y[last].(sqltype.ID)
		if m.Text {
			return strings.Compare(a.String(), b.String())
		}
		return cmp.Compare(a, b)
	})
	return ""
}

// putInRowOrder gives the RETURNING of a split INSERT the order of the statement's rows, by which callers match them up.
func putInRowOrder(a *answer, order []int) {
	if len(order) != len(a.rows) { // there is no RETURNING, or a trigger has skipped rows
		return
	}
	rows := make([][]any, len(order))
	for i, index := range order {
		rows[index] = a.rows[i]
	}
	a.rows = rows
}

// cellID returns a value that the router's own SQL has made an integer.
func cellID(cell any) sqltype.ID {
	var id sqltype.ID
	_ = id.Scan(cell) // see above
	return id
}
