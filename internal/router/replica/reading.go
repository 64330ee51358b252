package replica

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A Reading is one statement's leave to read replicas. It keeps to one server in each database, so that nothing which the statement
// reads there is older than what it has read before. It is safe for concurrent use.
type Reading struct {
	set    *Set
	maxLag time.Duration
	period time.Duration
	parent *Reading

	mu   sync.Mutex
	used []use
}

// A use is the server that has answered for a database. The replica is nil for the primary.
type use struct{ primary, replica *cluster.Database }

// Begin returns the reading of a statement with a bound, or nil if only a primary will do. The set may be nil.
//
// A preload has a parent, whose rows must not be newer than its own: they would refer to rows that it does not find. So it reads
// only the replicas that the parent has read.
func (s *Set) Begin(maxLag time.Duration, parent *Reading) *Reading {
	period := periodFor(maxLag)
	if s == nil || period == 0 {
		return nil
	}
	return &Reading{set: s, maxLag: maxLag, period: period, parent: parent}
}

// Apart returns a reading with the same bound, for a question that does not tie the statement to any server. It may be called on nil.
func (r *Reading) Apart() *Reading {
	if r == nil {
		return nil
	}
	return r.set.Begin(r.maxLag, nil)
}

// Choose returns a replica that is fresh enough, or nil. The context ends if that is found to be silent or down.
func (r *Reading) Choose(ctx context.Context, primary *cluster.Database) (*Server, context.Context) {
	only, bound := r.serverIn(primary)
	if !bound && r.parent != nil {
		only, _ = r.parent.serverIn(primary)
		bound = true
	}
	if bound && only == nil || primary.IsUnchecked() {
		return nil, nil
	}
	w := r.set.watch(primary, r.period)
	w.awaitStart(ctx)
	servers := w.servers.Load()
	if servers == nil {
		return nil, nil
	}
	var chosen *Server
	var answering context.Context
	fresh := 0
	for _, s := range *servers {
		if known := s.within(r.maxLag); known != nil && (!bound || s.Database == only) {
			if fresh++; rand.IntN(fresh) == 0 { //nolint:gosec // it only spreads the load
				chosen, answering = s, known.answering
			}
		}
	}
	return chosen, answering
}

// Used notes the replica that has answered for a database, or with nil that the primary has to.
func (r *Reading) Used(primary, replica *cluster.Database) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.used {
		if r.used[i].primary == primary {
			r.used[i].replica = replica
			return
		}
	}
	r.used = append(r.used, use{primary, replica})
}

func (r *Reading) serverIn(primary *cluster.Database) (replica *cluster.Database, used bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, u := range r.used {
		if u.primary == primary {
			return u.replica, true
		}
	}
	return nil, false
}
