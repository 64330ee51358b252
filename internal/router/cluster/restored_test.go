package cluster

import (
	"context"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// The server may allow no more connections than the pool does, and its refusal would fail a statement that only has to wait.
func TestAStatementAfterAnOutageWaitsForAFullPool(t *testing.T) {
	t.Parallel()
	d := &Database{Pool: testdb.Postgres.New(t).Open(t)}
	d.Pool.SetMaxOpenConns(1)
	held := must.Get(d.Pool.Conn(t.Context()))(t)
	defer held.Close()
	d.outages.seen.Add(1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	must.Be(t, d.Recheck(ctx), context.DeadlineExceeded)
}
