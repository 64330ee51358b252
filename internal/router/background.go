package router

import (
	"context"
	"runtime"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/upkeep"
)

// startUpkeep starts the timer. Nothing that it is given may refer to the router, or one that is dropped would never be stopped.
func (r *Router) startUpkeep(ctx context.Context) {
	chores := []upkeep.Chore{
		func(ctx context.Context, k cluster.Keeper) { k.Beat(ctx) },
	}
	r.Close = upkeep.Start(ctx, r.Cluster, chores)
	runtime.AddCleanup(r, func(stop func()) { go stop() }, r.Close)
}
