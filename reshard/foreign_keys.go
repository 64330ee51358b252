package reshard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

// crossing says why a foreign key cannot hold after the move, or returns "". Rows that one target gets stay together.
func (g *group) crossing(s *engine.Schema, k engine.ForeignKey) (why, remedy string) {
	child, parent := s.Table(k.Child), s.Table(k.Parent)
	switch {
	case child == nil && parent == nil:
		return "", ""
	case child == nil:
		return k.Child + " stays where it is, and " + k.Parent + " moves", "Shard " + k.Child + " too, or check the reference in the application"
	case parent == nil:
		return k.Child + " moves, and " + k.Parent + " stays where it is", "Check the reference in the application"
	case len(g.targets) == 1:
		return "", ""
	}
	childPlace, parentPlace := g.tables[child.Number], g.tables[parent.Number]
	why, remedy = "the rows of "+k.Child+" are placed by "+childPlace.Key.Name+", which need not lead to the row of "+k.Parent, "Check the reference in the application"
	for i, column := range k.Columns {
		switch {
		case !childPlace.Locates(column):
		case parentPlace.Locates(k.ParentColumns[i]):
			return "", ""
		case parentPlace.ID.Is(k.ParentColumns[i]):
			why = "rows of " + k.Parent + " have kept IDs from before a migration, which do not lead to their database, and " + k.Child + " is placed by those"
			remedy = grandchildRemedy(k.Child, parent)
		}
	}
	return why, remedy
}

func grandchildRemedy(child string, parent *engine.Table) string {
	return fmt.Sprintf("To keep them together, give %s a column %s, fill it, and make it the shard key: see \"Changing a shard key\" in docs/resharding.md", child, parent.Placement.Key.Name)
}

// accepts reports whether the operator has given a key up, now or when the move began.
func (g *group) accepts(src *source, k engine.ForeignKey, used map[string]bool) bool {
	if g.move.Shapes != nil {
		return k.In(g.move.lost(src.database))
	}
	accepted := g.config.dropAllKeys
	for _, name := range g.config.dropKeys {
		if strings.EqualFold(name, k.ID()) || strings.EqualFold(name, k.Name) {
			accepted, used[name] = true, true
		}
	}
	return accepted
}

// judgeForeignKeys returns the keys of a source that the operator has given up.
func (g *group) judgeForeignKeys(src *source, found *findings, used map[string]bool) (lost []lostKey) {
	s := src.schema
	for _, k := range s.ForeignKeys {
		why, remedy := g.crossing(s, k)
		if why == "" && k.Outside && src.Dialect == dialect.MySQL && s.CascadesToShards(k) {
			found.add(Finding{"foreign key", k.ID(), "its cascade starts in another database and reaches a sharded table, which fires no trigger and so cannot be logged",
				"Make it RESTRICT, or drop the foreign key by which it goes on", true})
		}
		if why == "" {
			continue
		}
		f := Finding{"foreign key", k.ID(), "it would cross databases, because " + why, remedy, true}
		if k.Acts() {
			f.Problem, f.Remedy = f.Problem+", and its cascade would stop", f.Remedy+", and do there what the cascade does"
		}
		switch {
		case k.Outside:
			f.Remedy += ". It is between two schemas, so drop it yourself"
		case !g.accepts(src, k, used):
			f.Remedy += ". To go on without it, pass --drop-foreign-key " + k.ID() + " to copy, or --drop-crossing-foreign-keys for all of these"
		default:
			f.Blocks, f.Remedy = false, f.Remedy+". It will be dropped, as you have asked"
			if lost = append(lost, lostKey{ForeignKey: k}); s.Table(k.Child) == nil || s.Table(k.Parent) == nil {
				lost[len(lost)-1].Drop = atSwitch
			}
		}
		found.add(f)
	}
	if src.Dialect != dialect.MySQL {
		return lost
	}
	for _, cycle := range s.Cycles() {
		if at := slices.IndexFunc(lost, func(k lostKey) bool { return k.In(cycle) }); at >= 0 {
			lost[at].Drop = atCopy
		} else if !slices.ContainsFunc(cycle, func(k engine.ForeignKey) bool { why, _ := g.crossing(s, k); return why != "" }) {
			found.add(Finding{"foreign key", cycle[0].ID(), "its cascade can go round in a circle, which fires no trigger and so cannot be logged",
				"Make it ON DELETE RESTRICT for the time of the move", true})
		}
	}
	return lost
}

func (g *group) decideForeignKeys(_ context.Context, found *findings) error {
	used := map[string]bool{}
	g.move.Lost = map[int][]lostKey{}
	for _, src := range g.sources {
		if lost := g.judgeForeignKeys(src, found, used); lost != nil {
			g.move.Lost[src.Index] = lost
		}
	}
	for _, name := range g.config.dropKeys {
		if !used[name] {
			return refuse("%q was named to be dropped, and no foreign key of that name would cross databases. The plan lists those that would", name)
		}
	}
	return nil
}
