package reshard

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

// crossing returns the finding on a foreign key that cannot hold after the move. Rows that one target gets stay together.
func (g *group) crossing(s *engine.Schema, k schema.ForeignKey) (verify.Violation, bool) {
	place := func(name string) *placement.Table {
		if t := s.Table(name); t != nil {
			return &g.tables[t.Number] // with the floor that the move has found
		}
		return s.Placement(name)
	}
	f, crosses := verify.Reference{ForeignKey: k, From: place(k.Child), To: place(k.Parent)}.Crossing()
	return f, crosses && (len(g.targets) > 1 || s.Table(k.Child) == nil || s.Table(k.Parent) == nil)
}

// accepts reports whether the operator has given a key up, now or when the move began.
func (g *group) accepts(src *source, k schema.ForeignKey, used map[string]bool) bool {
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
		crossing, crosses := g.crossing(s, k)
		if !crosses && k.Outside && src.Traits.SilentCascades && s.CascadesToShards(k) {
			found.add(Finding{"foreign key", k.ID(), "its cascade starts in another database and reaches a sharded table, which fires no trigger and so cannot be logged",
				"Make it RESTRICT, or drop the foreign key by which it goes on", true})
		}
		if !crosses {
			continue
		}
		f := findingOf(crossing, true)
		switch {
		case k.Outside:
			f.Remedy += ". It is between two schemas, so drop it yourself"
		case !g.accepts(src, k, used):
			f.Remedy += ". To go on without it, pass --drop-foreign-key " + k.ID() + " to copy, or --drop-crossing-foreign-keys for all of these"
		default:
			f.Blocks, f.Remedy = false, f.Remedy+". It will be dropped, as you have asked"
			lost = append(lost, lostKey{ForeignKey: k})
			if s.Table(k.Child) == nil || s.Table(k.Parent) == nil {
				lost[len(lost)-1].Drop = atSwitch
			}
		}
		found.add(f)
	}
	if !src.Traits.SilentCascades {
		return lost
	}
	for _, cycle := range s.Cycles() {
		if at := slices.IndexFunc(lost, func(k lostKey) bool { return k.In(cycle) }); at >= 0 {
			lost[at].Drop = atCopy
		} else if !slices.ContainsFunc(cycle, func(k schema.ForeignKey) bool { _, crosses := g.crossing(s, k); return crosses }) {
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

// recordDroppedKeys tells applications and verify which keys the operator has given up. That outlasts the move.
func (g *group) recordDroppedKeys(ctx context.Context) error {
	var keys []placement.DroppedKey
	for _, src := range g.sources {
		for _, k := range g.move.lost(src.database) {
			if !slices.ContainsFunc(keys, func(known placement.DroppedKey) bool { return known.Is(k) }) {
				keys = append(keys, placement.DroppedKey{Name: k.Name, Child: k.Child, Columns: k.Columns, Parent: k.Parent, ParentColumns: k.ParentColumns})
			}
		}
	}
	return writeEntry(ctx, g.home, placement.DroppedEntry(g.move.Generation), keys)
}
