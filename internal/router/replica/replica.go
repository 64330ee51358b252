// Package replica knows which replicas of a database are fresh enough for a read.
//
// A process looks at a note in the primary five times in each bound, and writes a new random word there if nobody has since its last
// look. A word that was not there at one look was written after that look began. So a replica that shows the word has every commit from
// before that moment, and may be read until the bound has passed since. No clocks are compared, and a copy of another database never
// has the word.
package replica

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// An Opener returns the pools of a database's replicas by its name.
type Opener func(ctx context.Context, name string) ([]*sql.DB, error)

// periods are the times between two looks. Each has a note of its own, so that a process with a short bound does not replace the
// words before one with a long bound has seen them.
var periods = [...]time.Duration{time.Second, 500 * time.Millisecond, 200 * time.Millisecond, 100 * time.Millisecond, 50 * time.Millisecond, 20 * time.Millisecond}

const looksPerBound = 5

// periodFor returns the period that serves a bound, or 0 if that is too short for any.
func periodFor(maxLag time.Duration) time.Duration {
	for _, period := range periods {
		if looksPerBound*period <= maxLag {
			return period
		}
	}
	return 0
}

// A Set has the replicas of some databases. It does nothing for one until a read asks. It is safe for concurrent use.
type Set struct {
	// Close ends its work in the background.
	Close func()

	running context.Context
	cluster *cluster.Cluster // nil without shards
	watches sync.Map         // a watchKey to its *watch

	opening sync.Mutex // the application's function need not be safe for concurrent use
	open    Opener
	opened  map[string][]*cluster.Database // by the primary's name
}

type watchKey struct {
	primary *cluster.Database
	period  time.Duration
}

// NewSet returns the set of a cluster, or with nil that of a database without shards.
func NewSet(c *cluster.Cluster, open Opener) *Set {
	s := &Set{cluster: c, open: open, opened: map[string][]*cluster.Database{}}
	s.running, s.Close = context.WithCancel(context.Background())
	return s
}

// watch returns the watch of a database for a period, and starts it if it is new.
func (s *Set) watch(primary *cluster.Database, period time.Duration) *watch {
	key := watchKey{primary, period}
	stored, known := s.watches.Load(key)
	if !known {
		w := newWatch(primary, period)
		if stored, known = s.watches.LoadOrStore(key, w); !known {
			go func() {
				defer s.watches.Delete(key)
				w.run(s)
			}()
		}
	}
	return stored.(*watch)
}

// isInUse is false of a database that has been closed, or that a move has retired.
func (s *Set) isInUse(d *cluster.Database) bool {
	return !db.Closed(d.Pool) && (s.cluster == nil || slices.Contains(s.cluster.Snapshot().Databases(), d))
}

// replicasOf calls the application's function, unless that has succeeded before.
func (s *Set) replicasOf(primary *cluster.Database) ([]*cluster.Database, error) {
	s.opening.Lock()
	defer s.opening.Unlock()
	if replicas, known := s.opened[primary.Name]; known {
		return replicas, nil
	}
	ctx, cancel := context.WithTimeout(s.running, answerWait)
	defer cancel()
	pools, err := s.open(ctx, primary.Name)
	if err != nil {
		return nil, err
	}
	var replicas []*cluster.Database
	for i, pool := range pools {
		if pool != nil {
			replicas = append(replicas, &cluster.Database{Name: primary.Name, Replica: i + 1, Pool: pool, Dialect: primary.Dialect})
		}
	}
	s.opened[primary.Name] = replicas
	return replicas, nil
}
