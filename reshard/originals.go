package reshard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A move that is rehearsed on a restored home has the original's records, and may be given one of the original's addresses.

// checkOriginal refuses a database with a record of this cluster that does not belong with this home.
func (s *session) checkOriginal(ctx context.Context, d *database) (err error) {
	own := d.stored.Record
	switch {
	case own == nil:
	case d == s.home:
		err = d.CheckName(ctx)
	case s.rejoining:
		d.accept, err = cluster.CheckRejoin(ctx, s.home.Access, d.Access, s.record.ID)
	default:
		err = cluster.CheckOriginal(ctx, s.home.Access, d.Access)
		if errors.Is(err, cluster.ErrCopy) && usedNames(*own) > usedNames(s.record) {
			err = fmt.Errorf("%w. If the home database is back at a moment before a cut-over, run instead: gormflake reshard rejoin --to %s", err, lostTargets(s.record, *own))
		}
	}
	if errors.Is(err, cluster.ErrMismatch) || errors.Is(err, cluster.ErrInUse) {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

// markOriginals sets the open databases apart from the dumps that have been made of them so far. No process does that for a target.
func (g *group) markOriginals(ctx context.Context) error {
	g.marked = time.Now()
	for _, d := range g.databases {
		if err := cluster.MarkOriginal(ctx, g.home.Access, d.Access); err != nil {
			return d.blame(err)
		}
	}
	return nil
}

// keepMarking is markOriginals at the pace of a process.
func (g *group) keepMarking(ctx context.Context) error {
	if time.Since(g.marked) < 10*time.Second {
		return nil
	}
	return g.markOriginals(ctx)
}

// grantNotes follows complete, since on PostgreSQL the table gets the rights that a target's placement record has by then.
func (g *group) grantNotes(ctx context.Context) error {
	return g.eachTarget(func(d *database) error { return d.MakeNotes(ctx) })
}

// forgetBeats is for a target that has no record. Another database may have had its index, and it may have been a target before.
func (s *session) forgetBeats(ctx context.Context, d *database) error {
	return errors.Join(s.home.ForgetBeats(ctx, s.record.ID, d.Index), d.ForgetBeats(ctx, s.record.ID, d.Index))
}
