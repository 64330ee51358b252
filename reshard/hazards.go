package reshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jinzhu/inflection"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

// findHazards lists what else stops holding, apart from foreign keys.
func (g *group) findHazards(ctx context.Context, found *findings) error {
	if g.record.Generation == 1 && g.home.Name != placement.HomeName {
		found.add(Finding{"caution", "about the home", "database " + g.home.Name + " is taken for the home database, for good", "If applications give gorm.Open or shardsql.Open another, give that as --dsn", false})
	}
	for _, src := range g.sources {
		for _, t := range src.schema.Tables {
			if err := g.judgeUnique(ctx, src, t, found); err != nil {
				return src.blame(err)
			}
			g.judgeColumns(t, found)
			g.judgeOldIDs(src.schema, t, found)
		}
		for _, p := range src.schema.Programs {
			g.judgeProgram(src, p, found)
		}
		for _, c := range src.schema.Concerns {
			c.Name = cmp.Or(c.Name, "in database "+src.Name)
			found.add(g.weigh(c))
		}
		if err := g.judgeLeftovers(ctx, src, found); err != nil {
			return src.blame(err)
		}
	}
	return nil
}

// foresee lists what would be otherwise in the targets, or would not arrive there.
func (g *group) foresee(ctx context.Context, found *findings) error {
	var targets []engine.Target
	for _, d := range g.targets {
		targets = append(targets, engine.Target{Name: d.Name, Engine: d.engine})
	}
	for _, src := range g.sources {
		concerns, err := src.engine.Foresee(ctx, src.schema, targets)
		if err != nil {
			return src.blame(err)
		}
		for _, c := range concerns {
			found.add(g.weigh(c))
		}
	}
	return nil
}

func (g *group) judgeColumns(t *engine.Table, found *findings) {
	place := g.tables[t.Number]
	for _, c := range t.Columns {
		isKey := place.Confines([]string{c.Name})
		if f, counted := verify.Counter(&place, c.Column); counted && !t.Switched && (!isKey || g.isLive()) {
			found.add(findingOf(f, !isKey))
		}
	}
	if !t.Indexed {
		found.add(Finding{"table", t.Name, "it has no primary key and no index on " + place.Key.Name + ", so each catch-up scans it, also during the cut-over", "Add an index first", false})
	}
}

func (g *group) judgeOldIDs(s *engine.Schema, t *engine.Table, found *findings) {
	place := g.tables[t.Number]
	if !place.Strays || len(g.targets) == 1 {
		return
	}
	found.add(Finding{"old IDs", t.Name, fmt.Sprintf("some IDs are from before a migration, and not in the slot of their %s, so a statement by such an ID asks every shard, and joins by %s.%s are refused", place.Key.Name, t.Name, place.ID.Name),
		"Add " + place.Key.Name + " to those statements and joins", false})
	for _, child := range s.Tables {
		declared := slices.ContainsFunc(s.ForeignKeys, func(k schema.ForeignKey) bool {
			return k.Child == child.Name && k.Parent == t.Name && child.Placement.Key.Is(k.Columns[0])
		})
		if child != t && (declared || child.Placement.Key.Is(inflection.Singular(t.Name)+"_id") && !place.Key.Is(child.Placement.Key.Name)) {
			found.add(Finding{"old IDs", child.Name, "it is placed by an ID of " + t.Name + ", so its old rows will be in other databases than their parents, and the two cannot be joined", verify.GrandchildRemedy(child.Name, &place), false})
		}
	}
}

func (g *group) judgeProgram(src *source, p schema.Program, found *findings) {
	s := src.schema
	reached, _ := s.Reach(src.Dialect, p)
	var moving, staying []string
	for _, name := range slices.Concat(reached, p.Bound) {
		// A name with its schema would go on leading to this database.
		if s.Placement(name) == nil {
			staying = append(staying, name)
		}
		if bare := strings.TrimPrefix(name, s.Name+"."); s.Table(bare) != nil && !slices.Contains(moving, bare) {
			moving = append(moving, bare)
		}
	}
	if p.Kind == schema.Trigger && src.Traits.SilentCascades {
		for _, name := range reached {
			if name != p.Table && s.LocksOnDelete(name, p.Table) && strings.Contains(strings.ToLower(p.Body), "delete") {
				found.add(Finding{p.Kind, p.Name, "it may delete from " + name + ", whose cascade goes through " + p.Table + ". While that is logged, such a delete fails with error 1442",
					"Do its work in the application, and drop it", true})
			}
		}
	}
	var writer cluster.TriggerError
	if errors.As(cluster.CheckTrigger(src.Dialect, p, s.Programs, src.Knowing(g.home.stored.Broadcast...)), &writer) {
		found.add(Finding{p.Kind, p.Name, "it writes the broadcast table " + writer.Writes + ", whose copies would then differ", "Do its work in the application, and drop it", true})
	}
	switch own := s.Table(p.Table); {
	case own != nil && staying != nil:
		found.add(Finding{p.Kind, p.Name, "it is on " + p.Table + ", which moves, and uses " + list(staying) + " of this database, so writes would fail or go astray", "Do its work in the application, and drop it", true})
	case own != nil, s.IsCalledByTrigger(src.Dialect, p):
		if moving != nil && len(g.targets) > 1 {
			found.add(g.weigh(engine.Concern{Kind: p.Kind, Name: p.Name, Problem: "it uses " + list(moving) + ", and will see and write its own database only",
				Remedy: "Do its work in the application, unless it touches only rows with the same shard key", Weight: engine.BlocksUnlessAccepted}))
		}
	case moving == nil:
	case p.Kind == schema.Trigger:
		found.add(Finding{p.Kind, p.Name, "it is on " + p.Table + ", which stays, and uses " + list(moving) + ", so writes to " + p.Table + " would fail", "Do its work in the application, and drop it", true})
	case p.Bound != nil:
		found.add(Finding{p.Kind, p.Name, "it would follow " + list(moving) + " through the rename, and go on reading the old rows", "Drop it. Afterwards you can make it in each shard, for pinned statements", true})
	default:
		found.add(Finding{p.Kind, p.Name, "it uses " + list(moving) + ", and will fail here after the switch", "Drop it, or make it in each shard and pin the statements that use it", false})
	}
}

// judgeLeftovers looks at a shard's tables that are not on record. One may be sharded, and no process has used it yet.
func (g *group) judgeLeftovers(ctx context.Context, src *source, found *findings) error {
	if src.database == g.home {
		return nil
	}
	for _, table := range src.schema.Others {
		if src.schema.Placement(table) != nil {
			continue
		}
		rows, err := db.Texts(ctx, src.Conn, "SELECT 1 FROM "+src.Dialect.Quote(table)+" LIMIT 1")
		if err != nil {
			return err
		}
		if len(rows) > 0 && !slices.Contains(g.move.Left, table) {
			found.add(Finding{"table", table, "database " + src.Name + " has rows of it, and it is not on record as sharded, so they would stay behind",
				"If it is sharded, pass its model to gormflake.Check. If this is the home database, give it as --dsn. Otherwise pass --leave " + table + " to copy", true})
		}
	}
	return nil
}
