package reshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/router/broadcast"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// A broadcast table needs no log. Nobody can write one while a cut-over is announced, so the targets get their rows then.

// copyBroadcast makes the targets' copies equal to the home database's. No cascade fires there: those of the sources are logged.
func (g *group) copyBroadcast(ctx context.Context) error {
	if g.sources[0].schema.Copied != nil { // the home's part of a write may be prepared, while a shard's has been committed
		if err := g.settle(ctx, g.home); err != nil {
			return err
		}
	}
	stored, err := g.home.In(g.home.Conn).Stored(ctx)
	if err != nil {
		return g.home.blame(err)
	} else if len(stored.Broadcast) != len(g.sources[0].schema.Copied) {
		return diverged("a table has been made a broadcast one, or dropped, since the move began")
	}
	for _, name := range g.sources[0].schema.Copied {
		for _, src := range g.sources { // whose records were read before the home's
			if broadcast.StoredCount(src.stored, name) > broadcast.StoredCount(stored, name) {
				return refuse("database %s, table %s: %v. Run gormflake verify", src.Name, name, broadcast.ErrHomeBehind)
			}
		}
		t, err := rowcopy.Open(ctx, g.home.Conn, g.home.Dialect, name)
		if t == nil {
			return g.home.blame(fmt.Errorf("reading %s: %w", name, cmp.Or(err, cluster.ErrNoTable)))
		}
		truth, err := t.Read(ctx, g.home.Conn, rowcopy.Scope{})
		if err != nil {
			return g.home.blame(err)
		}
		err = g.eachTarget(func(d *database) error {
			err := d.Conn.Transact(ctx, func() error {
				_, err := t.Copy(ctx, d.Conn, truth, rowcopy.Always(rowcopy.Delete))
				return err
			})
			if err != nil {
				return err
			}
			return d.SetEntry(ctx, broadcast.WriteCountEntry(name), stored.Entry(broadcast.WriteCountEntry(name)))
		})
		if err != nil {
			return fmt.Errorf("copying %s: %w", name, err)
		}
	}
	return nil
}

// admitWriters withdraws the announcement of an attempt that has not got its locks. The transaction that holds them may be waiting to
// write a broadcast table.
func (g *group) admitWriters(ctx context.Context, failure error) error {
	if !errors.Is(failure, admin.ErrLocked) || g.sources[0].schema.Copied == nil {
		return nil
	}
	if happened, err := g.hasHappened(ctx); happened || err != nil {
		return err
	}
	return g.withdraw(ctx)
}
