package router

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/broadcast"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/router/replica"
	"github.com/gormflake/gormflake/internal/router/upkeep"
)

// startUpkeep starts the timer. Nothing that it is given may refer to the router, or one that is dropped would never be stopped.
func (r *Router) startUpkeep(ctx context.Context, o Options) {
	r.reporter = presence.NewReporter(r.Cluster, presence.Process{Rehearsal: r.Rehearses(), PartialCommits: o.PartialCommits, SingleDatabase: o.SingleDatabase})
	chores := []upkeep.Chore{func(ctx context.Context, k cluster.Keeper) { k.Beat(ctx) }, catchUpCopies}
	r.Close = upkeep.Start(ctx, r.Cluster, r.reporter, chores)
	if o.Replicas != nil {
		replicas, stop := replica.NewSet(r.Cluster, o.Replicas), r.Close
		r.Replicas, r.Close = replicas, func() {
			replicas.Close()
			stop()
		}
	}
	runtime.AddCleanup(r, func(stop func()) { go stop() }, r.Close)

	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	catchUpCopies(ctx, cluster.Keeper{Cluster: r.Cluster})
}

// catchUpWait is how long a start spends on copies that are behind.
const catchUpWait = 3 * time.Second

// catchUpCopies mends the copies of broadcast tables that a dead writer has left behind. An outage is reported by whoever meets it.
func catchUpCopies(ctx context.Context, k cluster.Keeper) {
	if err := broadcast.CatchUp(ctx, k); db.IsRejection(err) && !db.IsDenied(err) || errors.Is(err, db.ErrCannotEnforce) {
		slog.WarnContext(ctx, "gormflake: a copy of a broadcast table cannot catch up: run gormflake verify", "error", err)
	}
}
