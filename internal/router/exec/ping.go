package exec

import (
	"cmp"
	"context"
	"errors"

	"github.com/gormflake/gormflake/internal/router/cluster"
)

// Ping asks every database. Its error names each that has not answered.
func (s *Session) Ping(ctx context.Context, c *cluster.Cluster) error {
	unfollowed := s.Refresh(ctx, c) // a retired one may be gone
	databases := c.Snapshot().Databases()
	failures := make([]error, len(databases))
	_ = cluster.Each(databases, func(i int, d *cluster.Database) error { // the failures are in the list
		ping := d.Pool.PingContext
		if s.Link != nil && s.Link.Held(d) != nil {
			ping = s.Link.Held(d).PingContext
		}
		failures[i] = d.Blame(ping(ctx))
		return nil
	})
	return cmp.Or(errors.Join(failures...), unfollowed)
}
