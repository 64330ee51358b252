package reshard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
)

// attempt is one try at the cut-over. It does all that it can before it locks anything, and returns how long it held the locks.
func (g *group) attempt(ctx context.Context, wait time.Duration) (stall time.Duration, err error) {
	// The last try may have failed between two renames, or have been interrupted just after the last.
	if happened, err := g.hasHappened(ctx); happened || err != nil {
		return 0, err
	}
	if err := g.unretire(ctx); err != nil {
		return 0, err
	}
	if err := g.prepareLocks(ctx, wait); err != nil {
		return 0, err
	}
	if err := g.announce(ctx, &g.move.Move); err != nil {
		return 0, err
	}
	g.move.Attempts++
	if err := g.save(ctx); err != nil {
		return 0, err
	}
	if err := g.copyBroadcast(ctx); err != nil {
		return 0, err
	}
	if err := g.closeIn(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	err = g.cutOver(ctx, wait)
	happened := err == nil
	for _, src := range g.sources {
		err = errors.Join(err, src.blame(src.engine.Unlock(ctx)))
	}
	stall = time.Since(start)
	if happened { // the targets learn of it at once, whatever becomes of the sources. Publishing repeats this, and reports a failure
		_ = g.eachTarget(func(d *database) error { return g.write(ctx, []*database{d}, g.record.After(&g.move.Move)) })
	}
	return stall, err
}

// prepareLocks does what can be done ahead of them, and notes what has to be the same once they are held.
func (g *group) prepareLocks(ctx context.Context, wait time.Duration) (err error) {
	// A key's cascades are logged until it is dropped, and the check of that needs it to be there.
	if err := g.inspect(ctx); err != nil {
		return err
	}
	for _, src := range g.sources {
		rebuilt, err := src.isRebuilt(ctx)
		if rebuilt {
			err = g.verifyAndNoteStorage(ctx)
		}
		if err != nil {
			return err
		}
		if err := src.engine.DropForeignKeys(ctx, g.move.lost(src.database, atCopy, atSwitch), wait); err != nil {
			return src.blame(err)
		}
		if err := src.engine.PrepareLock(ctx, src.schema, wait); err != nil {
			return src.blame(err)
		}
		if src.definitions, err = g.definitionsAtOnce(ctx, src); err != nil {
			return err
		}
	}
	// Any change is now either found here, or differs from those definitions.
	return g.checkReady(ctx)
}

func (g *group) cutOver(ctx context.Context, wait time.Duration) error {
	// A live mover keeps its locks, so applications would wait for as long as some database is stuck.
	limit := 10*time.Second + 20*g.home.Traits.Stall.Of(len(g.move.Tables)*len(g.sources))
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if !g.isLive() {
		limited = ctx
	}
	if err := g.lockAndComplete(limited, wait); err != nil && limited.Err() != nil {
		return fmt.Errorf("the cut-over has held the tables for %v without coming to the renames, and has let them go. "+
			"Look for a lock, a heavy load or a bad network at this database, and run switch again: %w", limit, err)
	} else if err != nil {
		return admin.AsLocked(err) // every statement waits only briefly under the lock, even for the catalogue
	}
	for _, src := range g.sources {
		if err := src.engine.Retire(ctx, g.move.Tables); err != nil {
			return src.blame(err)
		}
	}
	return nil
}

// lockAndComplete does all that comes before the renames.
func (g *group) lockAndComplete(ctx context.Context, wait time.Duration) error {
	for _, src := range g.sources {
		if err := src.engine.Lock(ctx, src.schema, wait); err != nil {
			return src.blame(err)
		}
	}
	if err := g.eachSource(func(src *source) error { return g.checkUnchanged(ctx, src) }); err != nil {
		return err
	}
	if err := g.applyLast(ctx); err != nil {
		return err
	}
	for _, src := range g.sources {
		if err := g.checkComplete(ctx, src); err != nil {
			return err
		}
	}
	// The home's own rename makes this cut-over final. Should the home lose that, nothing else would show it until the targets are told.
	if g.sources[len(g.sources)-1].database == g.home {
		note := func(d *database) error { return d.SetEntry(ctx, cutOverEntry, strconv.Itoa(g.move.Attempts)) }
		return g.eachTarget(note)
	}
	return nil
}

// checkUnchanged gives up the attempt if there has been DDL. The next one says what it was.
func (g *group) checkUnchanged(ctx context.Context, src *source) error {
	now, err := g.definitionsAtOnce(ctx, src)
	if err != nil {
		return err
	}
	stored, err := src.In(src.Conn).Stored(ctx)
	if err != nil {
		return src.blame(err)
	}
	if src.rebuilt, err = src.isRebuilt(ctx); err != nil {
		return err
	}
	if src.rebuilt && g.move.Rows > fewRows {
		return fmt.Errorf("%w: a table may have been truncated or altered since the checksums. "+
			"On MySQL and MariaDB, an account without the PROCESS privilege has to count that of any table of the server", admin.ErrLocked)
	}
	if now != src.definitions || stored.Changing || len(stored.Tables) > len(g.tables) {
		return fmt.Errorf("%w: its schema is being changed", admin.ErrLocked)
	}
	return nil
}

// applyLast applies the locked sources' logs. It leaves the entries there: if the renames do not follow, they are applied again.
func (g *group) applyLast(ctx context.Context) error {
	left := slices.Clone(g.sources)
	for round := 0; len(left) > 0; round++ {
		var clashing []*source
		for _, src := range left {
			switch page, clash, err := g.applyPage(ctx, src, "0"); {
			case err != nil:
				return err
			case len(page.Numbers) == pageEntries:
				return fmt.Errorf("%w: a large transaction has just ended", admin.ErrLocked)
			case clash != nil && round > 0: // every stale row has been deleted by now
				return asClash(clash)
			case clash != nil:
				clashing = append(clashing, src)
			}
		}
		left = clashing
	}
	return nil
}

func (g *group) checkComplete(ctx context.Context, src *source) error {
	if g.isLive() && !src.rebuilt {
		return nil
	}
	for _, t := range src.schema.Tables {
		if err := g.compare(ctx, src, t, "1 = 1"); err != nil {
			return err
		}
	}
	return nil
}
