package snowflake_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// bubble runs a test on synctest's clock, moved from its year 2000 into the default layout's range.
func bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)))
		test(t)
	})
}

// hostClock is the system's clock plus the steps that a test gives it.
type hostClock struct{ offset atomic.Int64 }

func (c *hostClock) now() time.Time           { return time.Now().Add(time.Duration(c.offset.Load())) }
func (c *hostClock) step(by time.Duration)    { c.offset.Add(int64(by)) }
func (c *hostClock) option() snowflake.Option { return snowflake.WithClock(c.now) }

func logTo(log *must.Log) snowflake.Option {
	return snowflake.WithLogger(slog.New(slog.NewTextHandler(log, nil)))
}

func withNodeBits(bits int) snowflake.Option {
	l := snowflake.Default()
	l.NodeBits = bits
	return snowflake.WithLayout(l)
}

func lease(t *testing.T, s snowflake.Store, opts ...snowflake.Option) *snowflake.Generator {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	g := must.Get(snowflake.Lease(ctx, s, append([]snowflake.Option{logTo(new(must.Log))}, opts...)...))(t)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

// ascending checks that the IDs that pass through it strictly increase.
type ascending struct {
	t    must.T
	last sqltype.ID
}

func (a *ascending) see(id sqltype.ID, err error) sqltype.ID {
	if err != nil || id <= a.last {
		a.t.Helper()
		a.t.Fatalf("got %d, %v after %d", id, err, a.last)
	}
	a.last = id
	return id
}

func (a *ascending) take(g *snowflake.Generator, n int) sqltype.ID {
	a.t.Helper()
	ids := make([]sqltype.ID, n)
	must.OK(a.t, g.Fill(ids))
	for _, id := range ids {
		a.see(id, nil)
	}
	return a.last
}

// age returns how long before the true time an ID is stamped.
func age(g *snowflake.Generator, id sqltype.ID) time.Duration {
	return time.Since(g.Layout().Decode(id).Time)
}
