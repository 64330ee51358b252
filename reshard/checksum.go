package reshard

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/reshard/internal/engine"
	"github.com/gormflake/gormflake/shard"
)

// verify compares every table with its copies, each as of a moment of its own, and takes no lock.
func (g *group) verify(ctx context.Context) error {
	native, err := g.hashAlike(ctx)
	if err != nil {
		return err
	}
	for _, src := range g.sources {
		for _, t := range src.schema.Tables {
			t.NativeHashes = native
			g.say("comparing the checksums of %s in database %s", t.Name, src.Name)
			if err := g.catchUp(ctx, src, func() error { return g.compare(ctx, src, t, "1 = 1") }); err != nil {
				return err
			}
		}
	}
	return g.writeFloors(ctx)
}

// hashAlike reports whether all the move's databases are PostgreSQL's, and have the same native hashes.
func (g *group) hashAlike(ctx context.Context) (bool, error) {
	if g.home.Dialect != db.Postgres {
		return false, nil
	}
	var answers []string
	for _, d := range slices.Concat(g.sourceDatabases(), g.targets) {
		answer, err := db.Values[string](ctx, d.Conn, rowcopy.NativeHashQuery)
		if err != nil {
			return false, d.blame(err)
		}
		answers = append(answers, answer...)
	}
	return len(slices.Compact(answers)) == 1, nil
}

// verifyAndNoteStorage notes first where the sources keep their rows, so that a TRUNCATE after the checksums can be seen.
func (g *group) verifyAndNoteStorage(ctx context.Context) (err error) {
	for _, src := range g.sources {
		if src.storage, err = src.engine.Storage(ctx, src.schema); err != nil {
			return src.blame(err)
		}
	}
	return g.verify(ctx)
}

// fewRows is how many rows of a move can be compared again under the lock, in a few milliseconds.
const fewRows = 10_000

// isRebuilt reports whether a source's rows may have changed past the triggers, as by a TRUNCATE, since its storage was noted.
func (src *source) isRebuilt(ctx context.Context) (bool, error) {
	now, err := src.engine.Storage(ctx, src.schema)
	return err == nil && now != src.storage, src.blame(err)
}

// A mismatch is a slot in which a target differs from the source.
type mismatch struct {
	target    *database
	slot      int
	got, want rowcopy.Sum
}

func (g *group) compare(ctx context.Context, src *source, t *engine.Table, condition string) error {
	m, err := g.firstMismatch(ctx, src, t, t.Columns, condition+" AND "+g.from(src, t))
	switch {
	case err != nil || m == nil:
		return err
	case m.slot == engine.NoSlot || m.got.Rows != m.want.Rows:
		return diverged("slot %d of %s should have %d rows in database %s, and has %d. %s", m.slot, t.Name, m.want.Rows, m.target.Name, m.got.Rows, g.unlogged())
	}
	var columns []string
	for _, c := range t.Columns {
		differs, err := g.firstMismatch(ctx, src, t, []rowcopy.Column{c}, condition+" AND "+t.InSlots(placement.Slots{}.With(m.slot)))
		if err != nil {
			return err
		}
		if differs != nil {
			columns = append(columns, c.Name)
		}
	}
	return diverged("in slot %d of %s, database %s has other values than %s (in: %s). %s. So does a value that cannot be copied exactly, "+
		"such as MySQL's JSON with a value of a BIT or BLOB column in it, or a generated column that depends on the time zone", m.slot, t.Name, m.target.Name, src.Name, list(columns), g.unlogged())
}

func (g *group) unlogged() string {
	if !g.isLive() {
		return "A write since the copy began does that, and SQLite moves only while nothing writes"
	}
	return "TRUNCATE does that, or a write to a target, or a target that has lost commits in a crash"
}

// firstMismatch sums the source and the targets at the same time, and returns nil if they agree.
func (g *group) firstMismatch(ctx context.Context, src *source, t *engine.Table, columns []rowcopy.Column, condition string) (*mismatch, error) {
	var want rowcopy.Sums
	var summing errgroup.Group
	summing.Go(func() (err error) {
		want, err = t.Sum(ctx, src.Conn, t.Labels(), columns, condition)
		return src.blame(err)
	})
	got := make([]rowcopy.Sums, len(g.targets))
	for i, d := range g.targets {
		summing.Go(func() (err error) {
			got[i], err = t.Sum(ctx, d.Conn, t.Labels(), columns, condition)
			return d.blame(err)
		})
	}
	if err := summing.Wait(); err != nil {
		return nil, err
	}
	g.raiseFloor(t.Number, want.HighestID)
	for slot := engine.NoSlot; slot < shard.Slots; slot++ {
		for i, d := range g.targets {
			m := mismatch{target: d, slot: slot, got: got[i].ByGroup[slot]}
			if !src.owns(slot) || g.move.Owners[slot] == d.Index {
				m.want = want.ByGroup[slot]
			}
			if m.got != m.want {
				return &m, nil
			}
		}
	}
	return nil, nil
}
