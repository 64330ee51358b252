package broadcast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// CatchUp gives the copies what they have missed, as they do when a writer dies between its commits. It costs one query in each
// database unless a copy is behind. One that is ahead of the home is left alone, and so is a restored one until it has been accepted.
func CatchUp(ctx context.Context, k cluster.Keeper) error {
	s := k.Snapshot()
	tables := s.Tables.Broadcast()
	if len(tables) == 0 || len(s.Copies()) == 0 {
		return nil
	}
	// The home is read first, so that a write which ends in between makes no copy look behind.
	truth, err := writeCounts(ctx, k.Home())
	if err != nil {
		return s.Home.Blame(err)
	}
	var mu sync.Mutex
	var failures []error
	behind := map[string][]*cluster.Database{}
	_ = cluster.Each(s.Copies(), func(_ int, d *cluster.Database) error { // a shard that is down must not stop the others
		own, err := writeCounts(ctx, k.At(d))
		isBehind := func(t *placement.Table) bool {
			return !t.Pending && own[WriteCountEntry(t.Name)] < truth[WriteCountEntry(t.Name)]
		}
		if err == nil && slices.ContainsFunc(tables, isBehind) {
			err = cluster.CheckOriginal(ctx, k.Home(), k.At(d))
		}
		mu.Lock()
		defer mu.Unlock()
		failures = append(failures, d.Blame(err))
		for _, t := range tables {
			if err == nil && isBehind(t) {
				behind[t.Name] = append(behind[t.Name], d)
			}
		}
		return nil
	})
	for _, t := range tables {
		if behind[t.Name] == nil {
			continue
		}
		if err := recopy(ctx, k, t.Name, slices.SortedFunc(slices.Values(behind[t.Name]), cluster.Compare), rowcopy.Keep); err != nil {
			failures = append(failures, fmt.Errorf("table %s: %w", t.Name, err))
		}
	}
	return errors.Join(failures...)
}
