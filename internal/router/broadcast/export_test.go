package broadcast

import (
	"context"

	"github.com/gormflake/gormflake/internal/router/session"
)

func (m *Memory) HasMissedWrites(ctx context.Context, s *session.Session, table string, count int64) bool {
	return m.hasMissedWrites(ctx, s, table, count)
}
