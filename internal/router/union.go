package router

import (
	"context"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/unique"
)

// routeUnion finds the slots of each part of a UNION ALL, and the databases of all.
func (c *Call) routeUnion(ctx context.Context) (err error) {
	p := c.Plan
	parts := make([]placement.Slots, len(p.Union.Parts))
	c.Slots = placement.Slots{}
	for i, part := range p.Union.Parts {
		if part.Plan == nil {
			continue
		}
		slots, keyed := part.Plan.Keys.Slots(c.Bound.Values)
		if !keyed && part.Plan.Lookups != nil {
			lookup := c.Statement
			lookup.Plan = part.Plan
			if slots, err = unique.LookUp(ctx, lookup); err != nil {
				return err
			}
		} else if !keyed && !c.Session.All && part.Plan.Others == nil {
			return part.Plan.Unkeyed(c.Bound.Values)
		}
		parts[i] = part.Plan.Together(slots, c.Bound.Values)
		c.Slots = c.Slots.Or(parts[i])
	}
	// A part that has no sharded rows may still give some, and so runs in just one database.
	for i := range parts {
		if parts[i].Len() == 0 && c.Slots.Len() > 0 {
			parts[i] = parts[i].With(c.Slots.Lowest())
		}
	}
	c.Bound.Parts, c.needed = parts, c.Slots
	if c.Database = c.Snapshot.SoleOwner(c.Slots); c.Database == nil {
		c.Databases = c.Snapshot.Owners(c.Slots)
	}
	if len(c.Snapshot.Shards) == 1 {
		return nil
	}
	if err := p.CheckParts(parts, func(slots placement.Slots) bool { return c.Snapshot.SoleOwner(slots) != nil }); err != nil {
		return err
	}
	for i, part := range p.Union.Parts {
		if part.Plan != nil && c.Snapshot.SoleOwner(parts[i]) == nil {
			if err := c.CheckAttached(ctx, part.Plan.Merge.Attached); err != nil {
				return err
			}
		}
	}
	return c.CheckAttached(ctx, p.Attached)
}
