package session

import (
	"context"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/sqltype"
)

// stragglerWait is how long the other databases may still take once every row has been found. A question that is cancelled costs its connection.
const stragglerWait = 100 * time.Millisecond

// FindOldIDs narrows a query by old IDs to the databases that have their rows, so that it does not depend on the others. An ID has one
// row in the whole cluster, and that never changes its slot. An ID that is not found leaves the query to every database, where it
// meets whatever has failed here.
func (c *Statement) FindOldIDs(ctx context.Context) error {
	s := c.Session
	t, ids := c.Plan.Keys.OldIDs(c.Bound.Values)
	if !c.Keyed || t == nil || len(ids) > idsAtOnce {
		return nil
	}
	var own, others []*cluster.Database
	var joined placement.Slots // where the transaction may have rows that no other connection sees
	for _, d := range c.Databases {
		held := s.Link != nil && s.Link.Holds(d)
		if s.Tx != nil && s.Tx.In(d) != nil {
			held, joined = true, joined.Or(c.Snapshot.SlotsOf(d))
		}
		switch {
		case held && !c.Plan.Locks: // ahead of a lock, the question would take the transaction's snapshot too early
			own = append(own, d)
		case !held || !db.IsFull(d.Pool):
			others = append(others, d)
		}
	}
	stored, err := s.SlotsBy(ctx, own, t, t.ID, ids, "")
	if err != nil {
		return err
	}
	found := findRows(ctx, Session{Cluster: s.Cluster, reading: s.reading.Apart()}, others, t, ids, stored)
	slots, _ := c.Plan.Keys.SlotsGiven(c.Bound.Values, t, found)
	if slots = c.Slots.And(slots.Or(joined)); slots.Len() > 0 {
		c.Slots, c.Databases = slots, c.Snapshot.Owners(slots)
	}
	return ctx.Err()
}

// findRows asks some databases at once for the slots of the rows with some IDs, and adds those that are known already. It passes over
// a database that fails or is silent.
func findRows(ctx context.Context, s Session, databases []*cluster.Database, t *placement.Table, ids []sqltype.ID, known map[sqltype.ID]int) map[sqltype.ID]placement.Slots {
	ctx, cancel := context.WithTimeout(ctx, cluster.SilenceWait)
	defer cancel()
	answers := make(chan map[sqltype.ID]int, len(databases)+1)
	answers <- known
	for _, d := range databases {
		go func() {
			stored, _ := s.SlotsBy(ctx, []*cluster.Database{d}, t, t.ID, ids, "") // a failure finds nothing
			answers <- stored
		}()
	}
	found := map[sqltype.ID]placement.Slots{}
	var enough <-chan time.Time
	for range cap(answers) {
		select {
		case stored := <-answers:
			for id, slot := range stored {
				found[id] = found[id].With(slot)
			}
		case <-enough:
			return found
		case <-ctx.Done():
			return found
		}
		if enough == nil && len(found) == len(ids) {
			enough = time.After(stragglerWait)
		}
	}
	return found
}
