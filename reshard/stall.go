package reshard

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// closeIn catches up for as long as each round is much quicker than the last. A round has only what came in during the one
// before, and the cut-over has what came in during the last.
func (g *group) closeIn(ctx context.Context) error {
	for last := time.Duration(math.MaxInt64); ; {
		start := time.Now()
		for _, src := range g.sources {
			if err := g.catchUp(ctx, src, nil); err != nil {
				return err
			}
		}
		took := time.Since(start)
		if took >= last-last/5 {
			return nil
		}
		last = took
	}
}

// definitionsAtOnce returns a hash of a source's sharded tables, for which it asks only once.
func (g *group) definitionsAtOnce(ctx context.Context, src *source) (string, error) {
	lines, err := schema.Definitions(ctx, src.Conn, src.Dialect, g.move.Tables)
	return hash(lines), src.blame(err)
}

// eachSource calls do for all the sources at once.
func (g *group) eachSource(do func(src *source) error) error {
	var running errgroup.Group
	for _, src := range g.sources {
		running.Go(func() error { return do(src) })
	}
	return running.Wait()
}

// estimateStall times what the cut-over will read under its lock, and a request to each server. A plan cannot try the renames,
// so it takes them to be as much slower than usual as reading the definitions is, which is work on the same catalogue.
func (g *group) estimateStall(ctx context.Context, plan *Plan) error {
	var farthest, slowestCheck time.Duration
	for _, d := range g.targets {
		trip, err := roundTrip(ctx, d)
		if err != nil {
			return err
		}
		farthest = max(farthest, trip)
	}
	for _, src := range g.sources {
		trip, err := roundTrip(ctx, src.database)
		if err != nil {
			return err
		}
		reading, err := typicalTime(func() error {
			_, err := g.definitionsAtOnce(ctx, src)
			return err
		})
		if err != nil {
			return err
		}
		lookUps, err := g.timeLookUps(ctx, src)
		if err != nil {
			return src.blame(err)
		}
		slowestCheck = max(slowestCheck, reading)
		const fastest = 0.7 // a quick processor does not make a disk quick
		slowness := max(fastest, float64(reading-trip)/float64(src.Traits.Reading.Of(len(g.tables))))
		plan.Stall += time.Duration(slowness*float64(src.Traits.Stall.Of(len(g.tables)))) + requestsUnderLock*(trip+farthest) + lookUps
	}
	plan.Stall = (plan.Stall + slowestCheck).Round(time.Millisecond)
	return nil
}

// requestsUnderLock is about how many a cut-over sends to a source, and to its targets, if a few tables have changes left.
const requestsUnderLock = 12

// timeLookUps returns how long it takes to find a changed row of each table that has no unique key, in the source and again in a
// target. The server may have to go through all the rows of an owner, so the one with the most is tried.
func (g *group) timeLookUps(ctx context.Context, src *source) (total time.Duration, err error) {
	for _, t := range src.schema.Tables {
		if t.Unique {
			continue
		}
		condition, err := t.MatchingCommonest(ctx, src.Conn)
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if _, err := t.Sum(ctx, src.Conn, rowcopy.Labels{}, nil, condition); err != nil {
			return 0, err
		}
		total += 2 * time.Since(start)
	}
	return total, nil
}

func roundTrip(ctx context.Context, d *database) (time.Duration, error) {
	return typicalTime(func() error { return d.blame(d.Conn.Exec(ctx, "SELECT 1")) })
}

// typicalTime returns the mean of several runs, without the quickest and the slowest. The first has caches to fill.
func typicalTime(work func() error) (time.Duration, error) {
	var times [7]time.Duration
	for i := range times {
		start := time.Now()
		if err := work(); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times[:])
	var sum time.Duration
	for _, took := range times[1 : len(times)-1] {
		sum += took
	}
	return sum / time.Duration(len(times)-2), nil
}
