package cluster

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/db"
)

// outages counts the failed connections to a database. A restore or a failover may be behind any of them.
type outages struct {
	seen, checked atomic.Int64
	checks        singleflight.Group
	apart         atomic.Bool // a stand-in has taken its place
}

// Saw is told of an error in the database, or of nil.
func (d *Database) Saw(err error) {
	if (db.IsUnreachable(err) || db.IsMissingDatabase(err)) && d.cluster != nil && !d.unchecked && !d.cluster.Snapshot().IsOneDatabase() {
		d.outages.seen.Add(1)
	}
}

// Connect takes a connection for the application's statements.
func (d *Database) Connect(ctx context.Context) (*sql.Conn, error) {
	if err := d.Recheck(ctx); err != nil {
		return nil, err
	}
	conn, err := d.Pool.Conn(ctx)
	d.Saw(err)
	return conn, err
}

// Recheck compares the beats of a shard that has been away with the home's, or if the home has been away, those of every shard. It fails
// if the database is still away, or is no longer used. If the other side does not answer, that leaves the matter to the next beat.
func (d *Database) Recheck(ctx context.Context) error {
	o := &d.outages
	for tries := 0; tries < 3 && o.seen.Load() != o.checked.Load() && !o.apart.Load(); tries++ { // the pool may still have connections that have died
		conn, err := d.Pool.Conn(ctx)
		if db.IsMissingDatabase(err) {
			return nil // the statement finds out whether a move is the cause
		} else if err != nil {
			return err
		}
		_ = conn.Close()
		select {
		case <-o.checks.DoChan("", d.checkOutages):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if o.apart.Load() {
		return fmt.Errorf("%w: %w", db.ErrUnconnected, refuseCopy(errApart))
	}
	return nil
}

// checkOutages has the form that singleflight asks for, and no result.
func (d *Database) checkOutages() (any, error) {
	seen := d.outages.seen.Load()
	if seen == d.outages.checked.Load() { // the caller was still waiting for the pool during the last check
		return nil, nil
	}
	defer d.outages.checked.Store(seen)
	s, indexes := d.cluster.Snapshot(), []int{d.Index}
	if d == s.Home {
		indexes = s.record.Owners
	}
	ctx, cancel := context.WithTimeout(context.Background(), beatWait)
	defer cancel()
	return abandon.Call(ctx, func() (any, error) { // some drivers wait for a silent server whatever the context says
		d.cluster.CheckRestored(context.Background(), indexes)
		return nil, nil
	})
}
