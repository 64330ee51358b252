package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/router/copies"
	"github.com/gormflake/gormflake/internal/router/topology"
)

// commitGap is far longer than a writer takes from the home's commit to a shard's.
const commitGap = 500 * time.Millisecond

// broadcast compares the copies of a table with the home's.
func (r *run) broadcast(ctx context.Context, t *topology.Table) error {
	before := len(r.report.Findings)
	if _, err := r.compareShapes(ctx, t); err != nil || len(r.report.Findings) > before {
		return err
	}
	snapshot := r.cluster.Snapshot()
	found, err := r.differences(ctx, t)
	if err == nil && len(found) > 0 {
		time.Sleep(commitGap)
		earlier := found
		found, err = r.differences(ctx, t)
		for d := range found {
			found[d] = slices.DeleteFunc(found[d], func(now copies.Difference) bool { return !slices.ContainsFunc(earlier[d], now.Equal) })
		}
	}
	r.report.Broadcast = append(r.report.Broadcast, t.Name)
	if err != nil || len(found) == 0 {
		return err
	}
	var failure error
	left := found
	if r.mayRepair() {
		_, failure = snapshot.Recopy(ctx, t.Name, true)
		if failure == nil {
			left = nil
		} else if left, err = r.differences(ctx, t); err != nil {
			return errors.Join(failure, err)
		}
	}
	for _, d := range snapshot.Copies() {
		switch what := describeDifferences(found[d]); {
		case len(found[d]) == 0:
		case left[d] == nil:
			r.repaired(Copy, d, t.Name, "its copy differed from the home database's, and is now equal. %s", what)
		case failure != nil:
			r.find(Copy, d, t.Name, "its copy differs from the home database's. %s. It could not be repaired: %v", what, failure)
		case slices.ContainsFunc(found[d], copies.Difference.IsExtra):
			r.find(Copy, d, t.Name, "its copy differs from the home database's. %s. Verify with --repair deletes the rows that the home database lacks, "+
				"with their cascades. If the home database has lost them, put them back there first", what)
		default:
			r.find(Copy, d, t.Name, "its copy differs from the home database's. %s. Run verify with --repair", what)
		}
	}
	return nil
}

func (r *run) differences(ctx context.Context, t *topology.Table) (map[*topology.Database][]copies.Difference, error) {
	home := r.cluster.Snapshot().Home
	table, err := copies.Open(ctx, home.Pool, home.Dialect, t.Name)
	if table == nil {
		return nil, home.Blame(cmp.Or(err, topology.ErrNoTable))
	}
	found := map[*topology.Database][]copies.Difference{}
	truth, err := table.Read(ctx, home.Pool, copies.Scope{})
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

func describeDifferences(differences []copies.Difference) string {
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
