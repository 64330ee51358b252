package reshard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

const (
	// pageEntries is how many entries of the log are applied in one transaction.
	pageEntries = 5_000
	// clashRounds is how often a duplicate has to come back before it is taken for a real one. Each round rules out stale rows.
	clashRounds = 4
)

// isLive reports whether the sources have a log. SQLite has none.
func (g *group) isLive() bool { return !g.home.Traits.Embedded }

// catchUp applies a source's log until it has all been applied as of one moment. The targets then have exactly the source's
// rows of that moment, and then, unless it is nil, runs in a transaction that still sees those.
func (g *group) catchUp(ctx context.Context, src *source, then func() error) error {
	for _, each := range g.sources {
		each.backlog = admin.NewBacklog()
	}
	for stuck, stuckAt := 0, ""; ; {
		p, err := g.pass(ctx, src, then)
		switch {
		case err != nil || p.exact:
			return err
		case p.clash == nil || p.clashAt != stuckAt:
			stuck, stuckAt = 0, p.clashAt
		case stuck == clashRounds:
			return asClash(p.clash)
		default:
			stuck++
		}
		for _, other := range g.sources { // the row in the way may be a stale one of theirs
			if p.clash != nil && other != src {
				if _, err := g.pass(ctx, other, nil); err != nil {
					return err
				}
			}
		}
	}
}

// An outcome is that of one pass through a log.
type outcome struct {
	// exact is true if the whole log was one page, and has been applied.
	exact   bool
	applied int
	// clash is the first duplicate that has kept a page from being applied, and clashAt is that page's first entry.
	clash   error
	clashAt string
}

func (g *group) pass(ctx context.Context, src *source, then func() error) (p outcome, err error) {
	for after := "0"; ; {
		if err := src.backlog.Check(time.Now(), func() (int64, error) { return src.Backlog(ctx) }); err != nil {
			return p, src.blame(err)
		}
		var page rowcopy.Page
		var clash error
		err := g.inSnapshot(ctx, src, func() (err error) {
			if page, clash, err = g.applyPage(ctx, src, after); err != nil {
				return err
			}
			p.exact = after == "0" && len(page.Numbers) < pageEntries && clash == nil
			if p.exact && then != nil {
				return then()
			}
			return nil
		})
		if err == nil && clash == nil {
			p.applied, err = p.applied+len(page.Numbers), src.blame(src.schema.Log.Trim(ctx, src.Conn, page))
		}
		if clash != nil && p.clash == nil {
			p.clash, p.clashAt = clash, page.Numbers[0]
		}
		if err != nil || len(page.Numbers) < pageEntries {
			return p, err
		}
		after = page.Numbers[len(page.Numbers)-1]
		g.say("catching up with database %s: %d changes so far%s", src.Name, p.applied, src.backlog.Trend())
		if err := g.waitForReplicas(ctx); err != nil {
			return p, err
		}
	}
}

func (g *group) inSnapshot(ctx context.Context, src *source, read func() error) error {
	return src.reading(ctx, slices.ContainsFunc(src.schema.Tables, (*engine.Table).HasLongValues), func() error {
		if err := src.Conn.BeginSnapshot(ctx); err != nil {
			return src.blame(err)
		}
		return cmp.Or(read(), src.blame(src.Conn.Exec(ctx, "ROLLBACK")))
	})
}

// applyPage makes the targets' rows what the source's are, for the keys of one page. It deletes them all before it inserts
// any, so that unique values which have changed places do not meet. If a row still clashes, with one that a later page names,
// it only deletes: that is safe while the entries stay in the log, and lets the later page through.
func (g *group) applyPage(ctx context.Context, src *source, after string) (page rowcopy.Page, clash, err error) {
	if !g.isLive() {
		return page, nil, nil
	}
	page, err = src.schema.Log.Read(ctx, src.Conn, after, pageEntries)
	if err != nil || len(page.Numbers) == 0 {
		return page, nil, src.blame(err)
	}
	conditions := map[*engine.Table][]string{}
	var deletions []string
	for number, keys := range page.Keys {
		t := src.schema.Tables[number]
		for some := range slices.Chunk(keys, rowcopy.KeysAtOnce) {
			condition := t.Matching(some)
			conditions[t], deletions = append(conditions[t], condition), append(deletions, g.deletion(src, t, condition))
		}
	}
	remove := func() error { return g.inEachTarget(ctx, deletions...) }
	err = g.inTargets(ctx, func() error {
		err := remove()
		for t, some := range conditions {
			if err == nil {
				_, err = g.transfer(ctx, src, t, some, nil)
			}
			// The checksums of whole tables do not cover what is written after them.
			for i := 0; err == nil && t.IsFragile() && i < len(some); i++ {
				err = g.compare(ctx, src, t, some[i])
			}
		}
		return err
	})
	if rowcopy.IsClash(err) {
		return page, err, g.inTargets(ctx, remove)
	}
	if err != nil {
		return page, nil, err
	}
	return page, nil, g.writeFloors(ctx)
}

// inTargets runs work in a transaction of each target.
func (g *group) inTargets(ctx context.Context, work func() error) error {
	if err := g.inEachTarget(ctx, "BEGIN"); err != nil {
		return err
	}
	if err := work(); err != nil {
		return cmp.Or(g.inEachTarget(ctx, "ROLLBACK"), err)
	}
	return g.inEachTarget(ctx, "COMMIT")
}

// asClash explains a duplicate that is a real one.
func asClash(err error) error {
	if !rowcopy.IsClash(err) {
		return err
	}
	return fmt.Errorf("two rows that would be in one database have the same unique value. Change or delete one of them through the application, and run the step again: %w", err)
}
