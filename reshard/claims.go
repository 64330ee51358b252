package reshard

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

// A unique index has no claims while one database has every slot. The move that splits that database makes them.

func (s *session) hasOneShard() bool { return len(s.record.Shards()) == 1 }

// judgeUnique lists the unique indexes of a table that will not hold across databases, or that may stop a merge.
func (g *group) judgeUnique(ctx context.Context, src *source, t *engine.Table, found *findings) error {
	place := g.tables[t.Number]
	entry := placement.RulesEntry(place.Name)
	rules, err := placement.Entries{entry: g.home.stored.Entry(entry)}.Rules(place.Name)
	if err != nil {
		return err
	}
	shape, err := unique.ReadShape(ctx, src.Conn, src.Dialect, &place)
	if err != nil {
		return err
	}
	recorded := slices.DeleteFunc(slices.Clone(g.home.stored.Unique), func(u *placement.Unique) bool { return !strings.EqualFold(u.Table, place.Name) })
	wanted, unfit := shape.Judge(rules, recorded)
	if len(g.targets) > 1 {
		for _, e := range unfit {
			found.add(findingOf(verify.UnfitIndex(e), true))
		}
	}
	if len(g.targets) > 1 && !g.hasOneShard() {
		for _, u := range unique.Unrecorded(wanted, recorded) {
			found.add(Finding{"unique index", place.Name + "." + u.Index, "it is not on record, so it holds within each database only", "Run gormflake verify --repair", false})
		}
	}
	for _, index := range shape.Indexes {
		isOn := slices.ContainsFunc(recorded, func(u *placement.Unique) bool { return u.Ready && u.IsOn(index.Columns) })
		if len(g.sources) == 1 || !index.Unique || place.Confines(index.Columns) || isOn {
			continue
		}
		name, columns := place.Name+"."+index.Name, "("+list(index.Columns)+")"
		if index.Deferred {
			found.add(Finding{"unique index", name, "it is deferrable, so the copy could not tell if two sources have the same " + columns, "Make it NOT DEFERRABLE for the time of the move", true})
		} else {
			found.add(Finding{"unique index", name, "the move stops if two sources have the same " + columns + " for one target", "Change or delete one of the two rows, and run the step again", false})
		}
	}
	return nil
}

// splitsOnlyShard is true both before the cut-over and after it.
func (g *group) splitsOnlyShard() bool {
	isOther := func(index int) bool { return index != g.move.From[0] && !slices.Contains(g.move.To, index) }
	return len(g.move.From) == 1 && len(g.move.To) > 1 && !slices.ContainsFunc(g.record.Shards(), isOther)
}

// makeClaims turns the indexes on while there is still one shard.
func (g *group) makeClaims(ctx context.Context) error {
	k, tables, err := g.prepareClaims(ctx)
	if tables == nil {
		return err
	}
	if err := k.Publish(ctx, tables...); err != nil {
		return err
	}
	return g.claimRows(ctx, admin.NewPacer(g.config.limits.Rate))
}

// doubtClaims has the processes look for each value in every shard, until claimRows has run after the cut-over. Up to that moment a
// writer can go past the router, as a process does that was started without shards. Its rows have no claims.
func (g *group) doubtClaims(ctx context.Context) error {
	k, tables, err := g.prepareClaims(ctx)
	if tables == nil {
		return err
	}
	return k.Publish(ctx) // the cut-over itself waits for the open transactions
}

func (g *group) prepareClaims(ctx context.Context) (k cluster.Keeper, tables []string, err error) {
	if !g.splitsOnlyShard() {
		return k, nil, nil
	}
	if k, err = g.keeper(ctx); err == nil {
		tables, err = unique.Prepare(ctx, k)
	}
	return k, tables, err
}

// claimRows gives the stored rows their claims.
func (g *group) claimRows(ctx context.Context, pace *admin.Pacer) error {
	if !g.splitsOnlyShard() {
		return nil
	}
	k, err := g.keeper(ctx)
	if err != nil {
		return err
	}
	return verify.ClaimRows(ctx, k, pace.LargestChunk(), func(u *placement.Unique, rows int) error {
		g.say("listing the unique values of %s in the home database", u)
		if err := pace.Count(ctx, rows); err != nil {
			return err
		}
		return g.waitForReplicas(ctx)
	})
}

// dropClaims turns them off if there is one shard again.
func (s *session) dropClaims(ctx context.Context) error {
	if !s.hasOneShard() {
		return nil
	}
	k, err := s.keeper(ctx)
	if err != nil {
		return err
	}
	return unique.Release(ctx, k)
}

// keeper returns the cluster as an application sees it, on the pools of the step.
func (s *session) keeper(ctx context.Context) (cluster.Keeper, error) {
	home := s.home.Conn.Beside(s.mover.home)
	c, _, err := cluster.Attach(ctx, home, func(name string) (*sql.DB, error) { // the step has compared the records
		pool, err := s.pool(ctx, name)
		if err != nil {
			return nil, err
		}
		return s.home.Conn.Beside(pool), nil
	})
	return cluster.Keeper{Cluster: c}, err
}
