package reshard

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

// A Plan is what a move would do.
type Plan struct {
	From    []string `json:"from"`
	Targets []Share  `json:"targets"`
	Tables  []Share  `json:"tables"`
	// Slots are those that move, in the order of Vitess's key ranges.
	Slots   []Slot  `json:"slots"`
	Balance Balance `json:"balance,omitempty"`
	// Skew is the rows of the fullest target divided by the mean, or its bytes if those are balanced.
	Skew float64 `json:"skew"`
	// Stall is about how long the cut-over holds up every statement on a sharded table.
	Stall    time.Duration `json:"stall_ns"`
	Findings []Finding     `json:"findings"`
	// Ready is false if a finding blocks the move.
	Ready bool `json:"ready"`
}

// A Share is the part of the rows that one target gets, or that one table has. Bytes is the server's estimate, with indexes.
type Share struct {
	Name  string `json:"name"`
	Slots int    `json:"slots,omitempty"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
	// Ranges are a target's slots as key ranges of Vitess, such as "40-80".
	Ranges []string `json:"ranges,omitempty"`
}

// A Slot is one that moves, with its size and its target.
type Slot struct {
	Slot   int    `json:"slot"`
	Target string `json:"target"`
	Rows   int64  `json:"rows"`
	Bytes  int64  `json:"bytes"`
}

// A Finding is something that will stop holding, or that stands in the way.
type Finding struct {
	// Kind is "foreign key", "unique index", "old IDs", "counter", "view", "routine", "trigger", "event", "policy", "table", "rows",
	// "rights", "setting", "commits", "process" or "caution".
	Kind string `json:"kind"`
	// Name is that of the constraint, program, process or table.
	Name    string `json:"name"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	// Blocks is true if the copy refuses to begin.
	Blocks bool `json:"blocks"`
}

func (f Finding) String() string {
	return verify.Violation{Kind: f.Kind, Name: f.Name, Problem: f.Problem, Remedy: f.Remedy}.String()
}

func findingOf(f verify.Violation, blocks bool) Finding {
	return Finding{f.Kind, f.Name, f.Problem, f.Remedy, blocks}
}

// weigh makes a finding of a concern, which the operator may have accepted.
func (s *session) weigh(c engine.Concern) Finding {
	f := Finding{c.Kind, c.Name, c.Problem, c.Remedy, c.Weight == engine.Blocks}
	if c.Weight == engine.BlocksUnlessAccepted && !s.move.isOfEarlierRelease() && !slices.Contains(slices.Concat(s.move.Accepted, s.config.accepted), c.Name) {
		f.Remedy, f.Blocks = c.Remedy+". To move all the same, pass --accept "+c.Name, true
	}
	return f
}

// findings has each only once, since the sources mostly say the same.
type findings []Finding

func (list *findings) add(f Finding) {
	if !slices.Contains(*list, f) {
		*list = append(*list, f)
	}
}

func (list findings) refusal() error {
	var lines []string
	for _, f := range list {
		if f.Blocks {
			lines = append(lines, "\n- "+f.String())
		}
	}
	if lines == nil {
		return nil
	}
	return refuse("this stands in the way:%s", strings.Join(lines, ""))
}

// Plan says what a move from some shards to some new databases would do. It only reads. It scans each sharded table
// once, and again for a balance of bytes or if the table has no unique key.
func (m *Mover) Plan(ctx context.Context, from, to []string) (*Plan, error) {
	return run(ctx, m, false, func(ctx context.Context, s *session) (*Plan, error) {
		if s.move != nil {
			return nil, refuse("a move from %s to %s is under way: see status", list(s.names(s.move.From)), list(s.names(s.move.To)))
		}
		_, plan, err := s.plan(ctx, from, to)
		return plan, err
	})
}

// plan gives the session a move, which is not on record yet.
func (s *session) plan(ctx context.Context, from, to []string) (g *group, plan *Plan, err error) {
	if s.move, err = s.propose(from, to); err != nil {
		return nil, nil, err
	}
	s.record.Names = s.move.Names
	if err := s.checkHome(ctx); err != nil { // now that the targets are known
		return nil, nil, err
	}
	if g, err = s.group(ctx); err != nil {
		return nil, nil, err
	}
	if err := g.describe(ctx); err != nil {
		return nil, nil, err
	}
	if len(g.tables) == 0 {
		return nil, nil, refuse("no table is on record as sharded. Pass the tagged models to AutoMigrate or gormflake.Check, or name the tables in shardsql.WithTables")
	}
	plan = &Plan{From: s.names(s.move.From)}
	found := findings{}
	g.findObstacles(&found)
	if found.refusal() == nil {
		s.move.Tables = g.sources[0].schema.Names()
		for _, survey := range []func(context.Context, *findings) error{
			func(ctx context.Context, found *findings) error { return g.count(ctx, plan, found) },
			func(ctx context.Context, _ *findings) error { return g.estimateStall(ctx, plan) },
			g.decideForeignKeys, g.findHazards, g.compareSources, g.checkTargets, g.foresee, g.checkRights, g.checkCommits, g.checkProcesses,
		} {
			if err := survey(ctx, &found); err != nil {
				return nil, nil, err
			}
		}
	}
	plan.Findings, plan.Ready = found, found.refusal() == nil
	return g, plan, nil
}

func (g *group) findObstacles(found *findings) {
	for _, src := range g.sources {
		for _, t := range src.schema.Tables {
			for _, obstacle := range t.Obstacles {
				found.add(Finding{"table", t.Name, obstacle, "Change that first", true})
			}
		}
		for _, table := range src.schema.Lacking {
			found.add(Finding{"table", table, "it is on record as a broadcast table, and database " + src.Name + " has none of that name",
				"Create it there, and run gormflake verify --repair. A move takes only tables that are named without a schema", true})
		}
		if src.stored.Changing {
			found.add(Finding{"table", "", "a schema change is running, or has failed halfway", "Let it end, or run it again", true})
		}
	}
}

func (src *source) owns(slot int) bool { return slot != engine.NoSlot && src.slots.Has(slot) }

func (g *group) compareSources(ctx context.Context, found *findings) error {
	if err := g.writeScripts(ctx); err != nil {
		return err
	}
	first := g.sources[0]
	g.move.Shapes = map[int]shape{}
	for _, src := range g.sources {
		g.move.Shapes[src.Index] = shapeOf(src.script, true)
		for _, name := range shapeOf(src.script, false).differences(shapeOf(first.script, false)) {
			kind, name, _ := strings.Cut(name, " ")
			found.add(Finding{kind, name, "it differs between databases " + first.Name + " and " + src.Name, "Make them the same. gormflake verify shows how tables differ", true})
		}
	}
	return nil
}

func (g *group) checkTargets(ctx context.Context, found *findings) error {
	for _, d := range g.targets {
		if d.stored.Record != nil {
			return d.blame(refuse("it has the record of an earlier move. Use another database, or drop its tables if no application uses them"))
		}
		for _, table := range g.sources[0].schema.Made() {
			if lines, err := d.In(d.Conn).Definition(ctx, table); err != nil {
				return d.blame(err)
			} else if len(lines) > 0 {
				found.add(Finding{"table", table, "the target " + d.Name + " has such a table already", "Give the move empty databases: it makes the tables itself", true})
			}
		}
	}
	return nil
}

func (g *group) checkRights(ctx context.Context, found *findings) error {
	check := func(d *database, s *engine.Schema, isSource bool) error {
		missing, err := d.engine.MissingRights(ctx, s, isSource)
		if missing != nil {
			found.add(Finding{"rights", "in database " + d.Name, "the account lacks " + strings.Join(missing, "; "), "Grant that, or use another account", true})
		}
		return d.blame(err)
	}
	for _, src := range g.sources {
		if err := check(src.database, src.schema, true); err != nil {
			return err
		}
	}
	for _, d := range g.targets {
		if err := check(d, g.sources[0].schema, false); err != nil {
			return err
		}
	}
	return nil
}
