package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// A shard whose beats no longer agree with the home's has been restored under a running process, or the home has. It gets a stand-in,
// as one that was down at the start does, and so is used again once gormflake accept has let it pass the checks.

// stopUsing puts a stand-in in the place of such a shard.
func (c *Cluster) stopUsing(ctx context.Context, old *Database) {
	d := &Database{Name: old.Name, Index: old.Index, number: old.number, Pool: old.Pool, cluster: c, restored: true}
	_ = c.Change(ctx, func(s *Snapshot, tables *placement.Tables) error { // the next beat tries again
		if at := slices.Index(s.Shards, old); at >= 0 && !old.retired.Load() {
			slog.ErrorContext(ctx, "gormflake: a shard is no longer used", "database", d.Name, "error", refuseCopy(errApart))
			d.standIn(s.Home, refuseCopy(errApart))
			old.outages.apart.Store(true)
			*s = *s.with(s.record, slices.Replace(slices.Clone(s.Shards), at, at+1, d), tables, nil)
		}
		return nil
	})
}

// Restored returns the indexes of the shards that this process has stopped using.
func (s *Snapshot) Restored() (indexes []int) {
	for _, d := range s.Shards {
		if d.restored {
			indexes = append(indexes, d.Index)
		}
	}
	return indexes
}

// CheckRestored stops using those of some shards that disagree with the home. Another process's word is no verdict, since it may have a wrong address.
func (c *Cluster) CheckRestored(ctx context.Context, indexes []int) {
	s := c.Snapshot()
	suspects := slices.DeleteFunc(s.Copies(), func(d *Database) bool { return d.unchecked || !slices.Contains(indexes, d.Index) })
	_ = Each(suspects, func(_ int, d *Database) error { // one that does not answer is asked again
		ctx, cancel := context.WithTimeout(ctx, beatWait)
		defer cancel()
		if errors.Is(newPair(s.Home.On(nil), d.On(nil), s.ID(), d.Index).read(ctx), errApart) {
			c.stopUsing(ctx, d)
		}
		return nil
	})
}

// MissesTable is told that a shard lacks a table, as one does while it is being restored. It checks that in the background.
func (d *Database) MissesTable() {
	if d.cluster != nil && d.Dialect != db.SQLite && d.checking.CompareAndSwap(false, true) {
		go func() {
			defer d.checking.Store(false)
			d.cluster.CheckRestored(context.Background(), []int{d.Index})
		}()
	}
}

// A Gap is the time that a restored database has lost, as far as the beats show. Either end is zero if that side has had none.
type Gap struct {
	Database    *Database
	From, Until time.Time
}

// Inspect is Attach for a caller that writes nothing. It takes databases that have been restored or renamed.
func Inspect(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error)) (*Cluster, []Gap, error) {
	c, disagreements, err := attach(ctx, home, open, func(context.Context, Access, Access) error { return nil })
	if err != nil {
		return nil, nil, err
	}
	if at := slices.IndexFunc(disagreements, func(d Disagreement) bool { return d.Foreign }); at >= 0 {
		return nil, nil, fmt.Errorf("%w: %w", ErrMismatch, disagreements[at].Database.Blame(errors.New(disagreements[at].What)))
	}
	s := c.Snapshot()
	var gaps []Gap
	for _, d := range s.Copies() {
		p := newPair(s.Home.On(nil), d.On(nil), s.ID(), d.Index)
		switch err := p.read(ctx); {
		case err == nil:
		case !errors.Is(err, errApart):
			return nil, nil, d.Blame(err)
		case p.own.Written.Before(p.copied.Written):
			gaps = append(gaps, Gap{d, p.own.Written, p.copied.Written})
		case !slices.ContainsFunc(gaps, func(g Gap) bool { return g.Database == s.Home }):
			gaps = append(gaps, Gap{s.Home, p.copied.Written, p.own.Written})
		}
	}
	return c, gaps, nil
}
