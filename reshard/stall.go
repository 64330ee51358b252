package reshard

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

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
