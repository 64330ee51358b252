package verify

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/sqltype"
)

// Missing lists what the other databases know that a restored one has lost. It writes nothing, and so takes databases that have not been
// accepted. That is the time for it: afterwards copies catch up, and a value that has no row goes to its next writer.
func Missing(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error), found func(Finding) error) error {
	c, gaps, err := cluster.Inspect(ctx, home, open)
	if err != nil {
		return err
	}
	s := c.Snapshot()
	r := &run{Options: Options{Chunk: defaultChunk}, cluster: cluster.Keeper{Cluster: c}, trusted: s.Databases(), report: new(Report)}
	flush := func() error {
		for _, f := range r.report.Findings {
			if err := found(f); err != nil {
				return err
			}
		}
		r.report.Findings = nil
		return nil
	}
	for _, gap := range gaps {
		r.find(Record, gap.Database, "", "it has lost what was written between %s and %s", roughly(gap.From), roughly(gap.Until))
	}
	for _, t := range append(s.Tables.Broadcast(), s.Tables.All()...) {
		before := len(r.report.Findings)
		if _, err = r.compareShapes(ctx, t); err == nil && len(r.report.Findings) == before {
			err = r.missingIn(ctx, t, flush)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", t.Name, err)
		}
	}
	return flush()
}

func roughly(t time.Time) string {
	if t.IsZero() {
		return "an unknown time"
	}
	return "about " + t.UTC().Format(time.DateTime) + " UTC"
}

// missingIn calls flush after each chunk, since a table may have lost millions of rows.
func (r *run) missingIn(ctx context.Context, t *placement.Table, flush func() error) error {
	s := r.cluster.Snapshot()
	if t.Broadcast {
		differences, err := r.differences(ctx, t)
		for _, d := range s.Copies() {
			for _, row := range differences[d] {
				what := "the home database has another row, or one that this lacks,"
				if row.IsExtra() {
					what = "the home database has no row"
				}
				r.find(Copy, d, t.Name, "%s with %s", what, spelledOut(row.Key))
			}
		}
		return err
	}
	for _, u := range s.Tables.Unique(t) {
		c := indexCheck{run: r, Upkeep: unique.NewUpkeep(r.cluster.Cluster, s, t, u), index: u}
		err := c.walk(ctx, s.Home, u.Claims, placement.SlotColumn, "1 = 1", func(claims []unique.Value) error {
			stale, err := c.Stale(ctx, claims)
			if err != nil {
				return err
			}
			for _, v := range stale {
				r.find(Unique, s.Owner(sqltype.ID(v.Slot)), t.Name, "no row has the %s %s", strings.Join(u.Names(), ", "), spelledOut(strings.Join(v.Literals, ", ")))
			}
			return flush()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
