// Package storetest is the conformance suite for a snowflake.Store. Every store of this module passes it, and
// one of your own should:
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) snowflake.Store { return newEmptyStore(t) })
//	}
//
// It cannot check that the store keeps its writes through a crash.
package storetest

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/snowflake"
)

// Run runs the suite. Each of its subtests calls newStore for an empty store.
func Run(t *testing.T, newStore func(t *testing.T) snowflake.Store) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, snowflake.Store)
	}{
		{"keeps records whole", keepsRecords}, {"compares version and holder", compares}, {"has one winner", oneWinner},
		{"has a clock", hasClock}, {"serves generators", servesGenerators},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, newStore(t)) })
	}
}

func record(node, version int64, holder string) snowflake.Record {
	return snowflake.Record{
		Node: node, Version: version, Format: 1, Layout: snowflake.Default().String(), Until: math.MaxInt64 - 1,
		Holder: holder, Host: `hôte '"\`, Process: 1 << 22, Since: time.UnixMilli(1_800_000_000_123).UTC(),
	}
}

func get(t *testing.T, s snowflake.Store, node int64) snowflake.Record {
	t.Helper()
	r := must.Get(s.Get(t.Context(), node))(t)
	r.Since = r.Since.UTC()
	return r
}

func swap(t *testing.T, s snowflake.Store, old, next snowflake.Record, want bool) {
	t.Helper()
	got := must.Get(s.Swap(t.Context(), old, next))(t)
	must.True(t, got == want, "Swap from version %d and holder %q: got %v, want %v", old.Version, old.Holder, got, want)
}

func keepsRecords(t *testing.T, s snowflake.Store) {
	must.Equal(t, len(must.Get(s.List(t.Context()))(t)), 0)
	for _, node := range []int64{-1, 0, 1<<53 + 1} {
		must.Equal(t, get(t, s, node), snowflake.Record{Node: node})
		swap(t, s, snowflake.Record{Node: node}, record(node, 1, "a"), true)
		must.Equal(t, get(t, s, node), record(node, 1, "a"))
	}
	records := must.Get(s.List(t.Context()))(t)
	must.Equal(t, len(records), 3)
	for _, r := range records {
		r.Since = r.Since.UTC()
		must.Equal(t, r, record(r.Node, 1, "a"))
	}
}

func compares(t *testing.T, s snowflake.Store) {
	const large = 1 << 53 // neighbours are one double
	swap(t, s, record(7, 1, "a"), record(7, 2, "a"), false)
	swap(t, s, snowflake.Record{Node: 7}, record(7, large, "a"), true)
	for _, old := range []snowflake.Record{{Node: 7}, record(7, large+1, "a"), record(7, large, "b"), record(7, large, "")} {
		swap(t, s, old, record(7, 9, "c"), false)
	}
	swap(t, s, record(7, large, "a"), record(7, large+1, ""), true)
	must.Equal(t, get(t, s, 7), record(7, large+1, ""))
}

func oneWinner(t *testing.T, s snowflake.Store) {
	for range 5 {
		old := get(t, s, 1)
		var winners atomic.Int64
		var group errgroup.Group
		for i := range 16 {
			group.Go(func() error {
				won, err := s.Swap(t.Context(), old, record(1, old.Version+1, fmt.Sprint(i)))
				if won {
					winners.Add(1)
				}
				return err
			})
		}
		must.OK(t, group.Wait())
		must.Equal(t, winners.Load(), 1)
	}
}

func hasClock(t *testing.T, s snowflake.Store) {
	first := must.Get(s.Now(t.Context()))(t)
	must.True(t, time.Since(first).Abs() < time.Minute, "the store's time is %v", first)
	time.Sleep(20 * time.Millisecond)
	must.True(t, must.Get(s.Now(t.Context()))(t).After(first), "the store's clock is coarser than 20 ms")
}

func servesGenerators(t *testing.T, s snowflake.Store) {
	lease := func(ctx context.Context, opts ...snowflake.Option) (*snowflake.Generator, error) {
		g, err := snowflake.Lease(ctx, s, append(opts, snowflake.WithNodeRange(4, 5), snowflake.WithLogger(slog.New(slog.DiscardHandler)))...)
		if err == nil {
			t.Cleanup(func() { must.OK(t, g.Close()) })
		}
		return g, err
	}
	first, second := must.Get(lease(t.Context()))(t), must.Get(lease(t.Context()))(t)
	must.Equal(t, first.Node()+second.Node(), 4+5)
	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	must.Be(t, must.Err(lease(brief)), snowflake.ErrNoFreeNode)
	must.Be(t, must.Err(lease(t.Context(), snowflake.WithLayout(snowflake.Twitter()))), snowflake.ErrLayoutMismatch)

	must.Eventually(t, "a renewal", func() bool { return first.Stats().Renewals > 0 })
	last := must.Get(first.Next())(t)
	must.OK(t, first.Close())
	holders := must.Get(snowflake.Holders(t.Context(), s))(t)
	must.True(t, len(holders) == 1 && holders[0].Node == second.Node() && holders[0].Process == os.Getpid() && holders[0].Until.After(holders[0].Since), "the holders are %+v", holders)

	next := must.Get(lease(t.Context()))(t)
	must.True(t, next.Node() == first.Node() && must.Get(next.Next())(t) > last, "the node's next holder did not start above the last")
}
