package source

import (
	"context"
	"database/sql"
	"maps"
	"reflect"
	"sync"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/options"
	"github.com/gormflake/gormflake/snowflake"
)

// A lease is one node, shared by all handles that were opened on one pool with the same settings. A program
// that calls gorm.Open for every request would otherwise take every node there is.
type lease struct {
	key   leaseKey
	users int // guarded by leases

	taking    chan struct{} // a lock on the rest, which a context can give up on
	generator *snowflake.Generator
	store     snowflake.Store // nil where no lease is needed
}

type leaseKey struct {
	db       *sql.DB
	store    snowflake.Store
	settings string
}

var leases = struct {
	sync.Mutex
	shared map[leaseKey]*lease
}{shared: map[leaseKey]*lease{}}

// joinLease returns the lease for a pool, which may not have been taken yet. The caller must leave it.
func joinLease(pool *sql.DB, store snowflake.Store, opts []snowflake.Option) *lease {
	l := &lease{users: 1, taking: make(chan struct{}, 1)}
	settings, comparable := settingsOf(opts)
	if pool == nil || !comparable || store != nil && !reflect.ValueOf(store).Comparable() {
		return l
	}
	l.key = leaseKey{pool, store, settings}

	leases.Lock()
	defer leases.Unlock()
	if known := leases.shared[l.key]; known != nil {
		known.users++
		return known
	}
	maps.DeleteFunc(leases.shared, func(key leaseKey, _ *lease) bool { return db.Closed(key.db) })
	leases.shared[l.key] = l
	return l
}

// settingsOf applies options, which cannot be compared, to their package's unexported type, which can
// describe itself.
func settingsOf[Config any, Pointer interface {
	*Config
	Describe() (string, bool)
}, Option ~func(*Config) error](opts []Option) (string, bool) {
	var config Config
	if options.Apply("snowflake", &config, opts) != nil {
		return "", false
	}
	return Pointer(&config).Describe()
}

// take returns the generator, and calls start for it unless an earlier call has succeeded.
func (l *lease) take(ctx context.Context, start starter) (*snowflake.Generator, snowflake.Store, error) {
	select {
	case l.taking <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	defer func() { <-l.taking }()
	if l.generator == nil {
		g, store, err := start(ctx)
		if err != nil {
			return nil, nil, err
		}
		l.generator, l.store = g, store
	}
	return l.generator, l.store, nil
}

// leave hands the node back once its last user has left.
func (l *lease) leave() error {
	leases.Lock()
	l.users--
	last := l.users == 0
	if last && leases.shared[l.key] == l {
		delete(leases.shared, l.key)
	}
	leases.Unlock()
	if !last || l.store == nil {
		return nil
	}
	return l.generator.Close()
}
