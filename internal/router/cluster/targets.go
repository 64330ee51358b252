package cluster

import (
	"context"
	"errors"

	"github.com/gormflake/gormflake/internal/placement"
)

// ErrNotOpened stands for the error of the application's own function, whose text may have a DSN in it.
var ErrNotOpened = errors.New("the function given to WithDatabases did not open it")

// TryTarget does for one target of a move what following the move will do, given the record as it will be. The pool is kept for
// then. With reopen, one that has been opened before is given up.
func (c *Cluster) TryTarget(ctx context.Context, next placement.Record, index int, reopen bool) (err error) {
	d := &Database{Name: next.Names[index], Index: index, cluster: c}
	if reopen {
		c.pools.Delete(d.Name)
	}
	if d.Pool, err = c.pool(ctx, d.Name); err != nil {
		return ErrNotOpened
	}
	_, err = d.check(ctx, next, c.Snapshot().Home)
	return err
}
