package cluster

import (
	"context"
	"database/sql"

	"github.com/gormflake/gormflake/internal/router/trace"
	"github.com/gormflake/gormflake/shard"
)

// Tracers returns the application's.
func (c *Cluster) Tracers() []shard.Tracer { return c.tracers }

// Traced returns the statement that is being traced in a context, or nil. It does not look unless there is a tracer.
func (c *Cluster) Traced(ctx context.Context) *trace.Statement {
	if c == nil || c.tracers == nil {
		return nil
	}
	return trace.In(ctx)
}

// showTracers tells them of a snapshot's databases.
func (c *Cluster) showTracers(s *Snapshot) {
	for _, t := range c.tracers {
		if t, wants := t.(shard.ClusterTracer); wants {
			pools := map[string]*sql.DB{}
			for _, d := range s.Databases() {
				pools[d.Name] = d.Pool
			}
			t.TraceCluster(s.Generation(), pools)
		}
	}
}
