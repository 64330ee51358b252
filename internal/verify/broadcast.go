package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/broadcast"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// commitGap is far longer than a writer without two-phase commit takes from the home's commit to a shard's.
const commitGap = 500 * time.Millisecond

// broadcast compares the copies of a table with the home's.
func (r *run) broadcast(ctx context.Context, t *placement.Table) error {
	before := len(r.report.Findings)
	if _, err := r.compareShapes(ctx, t); err != nil || len(r.report.Findings) > before || r.inDoubt {
		return err
	}
	snapshot := r.cluster.Snapshot()
	found, err := r.differences(ctx, t)
	if err == nil && len(found) > 0 {
		time.Sleep(commitGap)
		if err := r.settle(ctx, r.trusted...); err != nil {
			return err
		}
		earlier := found
		found, err = r.differences(ctx, t)
		for d := range found {
			found[d] = slices.DeleteFunc(found[d], func(now rowcopy.Difference) bool { return !slices.ContainsFunc(earlier[d], now.Equal) })
		}
	}
	r.report.Broadcast = append(r.report.Broadcast, t.Name)
	if err != nil {
		return err
	}
	ahead, err := r.aheadOfHome(ctx, t)
	if err != nil || len(found)+len(ahead) == 0 || r.inDoubt {
		return err
	}
	var failure error
	left := found
	if r.mayRepair() {
		if failure = broadcast.Recopy(ctx, r.cluster, t.Name, r.OverwriteCopies); failure != nil {
			if left, err = r.differences(ctx, t); err != nil {
				return errors.Join(failure, err)
			}
		}
	}
	const mend = "Put what the home database has lost back there, with a plain SQL client, and run verify with --repair. " +
		"Or add --overwrite-copies, which gives the copy the home's rows and deletes its others, with their cascades"
	refused := errors.Is(failure, rowcopy.ErrExtraRows) || errors.Is(failure, broadcast.ErrHomeBehind)
	for _, d := range snapshot.Copies() {
		switch what := describeDifferences(found[d]); {
		case len(found[d]) == 0 && !ahead[d]:
		case r.mayRepair() && (failure == nil || left[d] == nil && (refused || !ahead[d])):
			r.repaired(Copy, d, t.Name, "its copy was out of step with the home database's, and is now equal. %s", what)
		case failure != nil && !refused:
			r.find(Copy, d, t.Name, "its copy differs from the home database's. %s. It could not be repaired: %v", what, failure)
		case ahead[d]:
			r.find(Copy, d, t.Name, "%v, so the table cannot be written. %s. %s", broadcast.ErrHomeBehind, what, mend)
		case slices.ContainsFunc(found[d], rowcopy.Difference.IsExtra):
			r.find(Copy, d, t.Name, "its copy differs from the home database's. %s. The home database has lost the rows that are only here, "+
				"or the copy has missed their deletion. %s", what, mend)
		default:
			r.find(Copy, d, t.Name, "its copy differs from the home database's. %s. Run verify with --repair", what)
		}
	}
	return nil
}

// aheadOfHome returns the shards that have seen more writes of a table than the home. It asks the home last. A write that a shard
// has committed is by then committed at home too, or prepared there.
func (r *run) aheadOfHome(ctx context.Context, t *placement.Table) (map[*cluster.Database]bool, error) {
	home, ahead := r.cluster.Snapshot().Home, map[*cluster.Database]bool{}
	for _, d := range r.trusted {
		own, err := broadcast.WriteCount(ctx, d.In(d.Pool), t.Name, false)
		if err != nil {
			return nil, d.Blame(err)
		}
		if err := r.settle(ctx, home); err != nil {
			return nil, err
		}
		if count, err := broadcast.WriteCount(ctx, home.In(home.Pool), t.Name, false); err != nil {
			return nil, home.Blame(err)
		} else if own > count {
			ahead[d] = true
		}
	}
	return ahead, nil
}

func (r *run) differences(ctx context.Context, t *placement.Table) (map[*cluster.Database][]rowcopy.Difference, error) {
	home := r.cluster.Snapshot().Home
	table, err := rowcopy.Open(ctx, home.Pool, home.Dialect, t.Name)
	if table == nil {
		return nil, home.Blame(cmp.Or(err, cluster.ErrNoTable))
	}
	found := map[*cluster.Database][]rowcopy.Difference{}
	truth, err := table.Read(ctx, home.Pool, rowcopy.Scope{})
	for _, d := range r.trusted {
		if err != nil || d == home {
			continue
		}
		differences, err := table.Compare(ctx, d.Pool, truth)
		if err != nil {
			return nil, d.Blame(err)
		} else if differences != nil {
			found[d] = differences
		}
	}
	return found, home.Blame(err)
}

func describeDifferences(differences []rowcopy.Difference) string {
	if len(differences) == 0 {
		return "No row differs"
	}
	var keys []string
	for _, d := range differences[:min(len(differences), shownIDs)] {
		key := spelledOut(d.Key)
		if d.IsExtra() {
			key += " (only here)"
		}
		keys = append(keys, key)
	}
	return fmt.Sprintf("The first of those rows (%d) are: %s", len(differences), strings.Join(keys, "; "))
}
