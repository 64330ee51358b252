package broadcast

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
)

// A Memory keeps for each table a count of writes that every copy was seen to have. Its zero value is ready, and it is safe for concurrent use.
type Memory struct{ copied sync.Map }

// hasMissedWrites reports whether some copy of a table has a lower count than the home's, which is given. It passes over a
// shard that cannot be asked at once. It takes no lock, and sends nothing once it has seen every copy reach that count.
func (m *Memory) hasMissedWrites(ctx context.Context, s *session.Session, table string, count int64) bool {
	if seen, _ := m.copied.Load(table); count == 0 || seen == count {
		return false
	}
	var missed atomic.Bool
	all := s.AskIfFree(ctx, s.Cluster.Snapshot().Copies(), func(ctx context.Context, d *cluster.Database, conn session.Conn) error {
		own, err := WriteCount(ctx, d.In(conn), table, false)
		missed.CompareAndSwap(false, err == nil && own < count)
		return err
	})
	if all && !missed.Load() {
		m.copied.Store(table, count)
	}
	return missed.Load()
}
