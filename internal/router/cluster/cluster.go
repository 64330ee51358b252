package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Cluster holds the current snapshot. It is safe for concurrent use.
type Cluster struct {
	current  atomic.Pointer[Snapshot]
	changing chan struct{} // a lock on changes, which a context can give up on
	adopting sync.Map      // the name of a table's entry to a channel that is closed when its adoption ends
	floor    sqltype.ID
	tracers  []shard.Tracer
	budget   int // of connections, or 0

	Commits Commits
	looks   looks
	// founded is true if this process has set the cluster up.
	founded bool
	guest   bool
	retired sync.Map // an index to the *Database that Find has opened for it
	find    Opener   // for Find, or nil

	opening sync.Mutex // the application's function need not be safe for concurrent use
	open    Opener     // nil if the databases were given as a list
	pools   sync.Map   // a name to the *sql.DB that open has returned

	reopened time.Time // when a move last gave a pool up. Only a Change uses it
}

func newCluster(s *Snapshot, floor sqltype.ID) *Cluster {
	c := &Cluster{changing: make(chan struct{}, 1), floor: floor}
	for _, d := range s.Databases() {
		d.cluster = c
	}
	c.current.Store(s)
	c.looks.note(time.Now())
	return c
}

// Snapshot returns the cluster as it is now.
func (c *Cluster) Snapshot() *Snapshot { return c.current.Load() }

// Change lets edit work on a copy of the tables, which then takes their place, whatever edit returns.
func (c *Cluster) Change(ctx context.Context, edit func(s *Snapshot, tables *placement.Tables) error) error {
	select {
	case c.changing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-c.changing }()
	next := *c.Snapshot()
	next.Tables = next.Tables.Clone()
	defer c.current.Store(&next)
	return edit(&next, next.Tables)
}

// LoadHome gives the tables the broadcast tables and the unique indexes that the home database has on record.
func (k Keeper) LoadHome(ctx context.Context, tables *placement.Tables) error {
	found, err := k.Home().Read(ctx)
	if err == nil {
		err = tables.Load(found)
	}
	return k.Home().Blame(err)
}
