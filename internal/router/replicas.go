package router

import (
	"context"
	"slices"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
)

// allowReplicas lets a query read replicas where that gives an answer which has been true.
func (c *Call) allowReplicas(ctx context.Context) {
	primaries, routed := c.Session, c
	if !c.AllowReplicas(ctx) {
		return
	}
	if c.counted != nil {
		routed = c.counted
	}
	if len(c.Snapshot.Shards) > 1 && c.Session.Pinned == nil && !c.replicaAgrees(ctx, routed) {
		c.Session = primaries
	}
	routed.Session = c.Session
}

// replicaAgrees is for a query that has found its database by a unique value. The home database says where the value is now, and
// a replica there may be from when a row in another database had it. So that replica has to show the value first.
func (c *Call) replicaAgrees(ctx context.Context, routed *Call) bool {
	p := routed.Plan
	switch {
	case p.Union != nil:
		return !slices.ContainsFunc(p.Union.Parts, func(part plan.Part) bool { return part.Plan != nil && part.Plan.Lookups != nil })
	case routed.Keyed || p.Lookups == nil:
		return true
	case len(p.Lookups) > 1 || !p.Lookups[0].OneValue || c.Databases != nil:
		return false
	}
	var found session.Answer
	text, args := p.RowsQuery(p.Lookups[0], routed.Bound)
	done, err := c.Session.FromReplica(ctx, c.Database, func(conn session.Conn) error { return found.Read(conn.QueryContext(ctx, text, args...)) })
	if done && err == nil && len(found.Rows) == 1 {
		return true
	}
	c.Session.Asked.Used(c.Database, nil)
	return false
}
