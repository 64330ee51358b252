package snowflake_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/seeded"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// eachKind runs a test on a fixed and on a leased generator.
func eachKind(t *testing.T, test func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator)) {
	t.Run("fixed", func(t *testing.T) {
		bubble(t, func(t *testing.T) {
			test(t, func(opts ...snowflake.Option) *snowflake.Generator { return must.Get(snowflake.New(5, opts...))(t) })
		})
	})
	t.Run("leased", func(t *testing.T) {
		bubble(t, func(t *testing.T) {
			test(t, func(opts ...snowflake.Option) *snowflake.Generator { return lease(t, new(memstore.Store), opts...) })
		})
	})
}

// Next has a short way of its own, which Fill does not take.
func TestNextIssuesWhatFillWould(t *testing.T) {
	narrow := snowflake.Default()
	narrow.SequenceBits = 7
	eachKind(t, func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator) {
		issue := func(next func(*snowflake.Generator) sqltype.ID) (ids []sqltype.ID) {
			time.Sleep(time.Until(time.Now().Truncate(time.Hour).Add(time.Hour)))
			layout, random := narrow, rand.New(rand.NewPCG(1, 2))
			layout.Epoch = time.Now().Add(-time.Minute)
			g := open(snowflake.WithLayout(layout), snowflake.WithNodeRange(5, 5))
			g.SetSalt(1)
			for range 200_000 {
				switch random.IntN(2000) {
				case 0:
					time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
				case 1, 2, 3:
					must.Get(g.NextIn(random.IntN(shard.Slots)))(t)
				}
				ids = append(ids, next(g))
			}
			must.OK(t, g.Close())
			must.Be(t, must.Err(g.Next()), snowflake.ErrClosed)
			return ids
		}
		byNext := issue(func(g *snowflake.Generator) sqltype.ID { return must.Get(g.Next())(t) })
		byFill := issue(func(g *snowflake.Generator) sqltype.ID { return (&ascending{t: t}).take(g, 1) })
		must.True(t, slices.Equal(byNext, byFill), "Next and Fill issued different IDs")
	})
}

func TestIDsIncreaseUnderAnyLayoutAndClock(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			l := snowflake.Layout{
				Epoch: time.Now().Add(-1000 * time.Hour), Tick: rapid.SampledFrom([]time.Duration{time.Millisecond, 10 * time.Millisecond, time.Second}).Draw(t, "tick"),
				TimeBits: 40, NodeBits: rapid.IntRange(0, 10).Draw(t, "node bits"), SequenceBits: rapid.IntRange(0, 13).Draw(t, "sequence bits"),
				SequenceAboveNode: rapid.Bool().Draw(t, "sequence above node"),
			}
			node, clock := rapid.Int64Range(0, 1<<l.NodeBits-1).Draw(t, "node"), new(hostClock)
			g := must.Get(snowflake.New(node, snowflake.WithLayout(l), clock.option()))(t)
			ids := ascending{t: t}
			t.Repeat(map[string]func(*rapid.T){
				"next": func(t *rapid.T) { must.Equal(t, l.Decode(ids.see(g.Next())).Node, node) },
				"fill": func(t *rapid.T) { ids.take(g, rapid.IntRange(0, 300).Draw(t, "count")) },
				"in": func(t *rapid.T) {
					if slot := rapid.IntRange(0, 127).Draw(t, "slot"); l.Shardable() {
						must.Equal(t, shard.Slot(ids.see(g.NextIn(slot))), slot)
					}
				},
				"step":  func(t *rapid.T) { clock.step(time.Duration(rapid.Int64Range(-1e12, 1e12).Draw(t, "by"))) },
				"sleep": func(t *rapid.T) { time.Sleep(time.Duration(rapid.Int64Range(0, 1e7).Draw(t, "for"))) },
			})
		})
	})
}

func TestConcurrentCallersGetDistinctIDs(t *testing.T) {
	for _, g := range []*snowflake.Generator{must.Get(snowflake.New(1))(t), lease(t, new(memstore.Store), snowflake.WithLeasePeriod(2*time.Second))} {
		batches := make([][]sqltype.ID, 8)
		var wg sync.WaitGroup
		for worker := range batches {
			wg.Go(func() {
				for i := range 1000 {
					ids := make([]sqltype.ID, 12)
					var errs [3]error
					ids[0], errs[0] = g.Next()
					ids[1], errs[1] = g.NextIn(i % shard.Slots)
					errs[2] = g.Fill(ids[2:])
					if errs != [3]error{} {
						t.Error(errs)
						return
					}
					batches[worker] = append(batches[worker], ids...)
				}
			})
		}
		wg.Wait()
		for _, batch := range batches {
			must.True(t, slices.IsSorted(batch), "one caller's IDs went down")
		}
		must.Equal(t, len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(batches...))))), 96_000)
		must.Equal(t, g.Stats().Issued, 96_000)
	}
}

func TestSaturatedGeneratorUsesEveryID(t *testing.T) {
	eachKind(t, func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator) {
		g, ids, perTick := open(), ascending{t: t}, map[sqltype.ID]int{}
		first := ids.see(g.Next()) >> 22
		for range 30 * 4096 {
			perTick[ids.see(g.Next())>>22]++
		}
		for tick := first + 1; tick < first+30; tick++ {
			must.Equal(t, perTick[tick], 4096)
		}
	})
}

func TestBurstLead(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := snowflake.Default()
		l.SequenceBits = 7
		fixed, leased := must.Get(snowflake.New(1, snowflake.WithLayout(l)))(t), lease(t, new(memstore.Store), snowflake.WithLayout(l))
		must.Equal(t, age(fixed, (&ascending{t: t}).take(fixed, 3000*128)), 0)

		start, ids := time.Now(), ascending{t: t}
		ids.take(leased, 900*128)
		must.Equal(t, time.Since(start), 0)
		// More than the first grant holds.
		lead := -age(leased, ids.take(leased, 9000*128))
		must.True(t, lead > 995*time.Millisecond && lead <= time.Second, "the lead is %v", lead)
		must.Equal(t, leased.Stats().Lead, lead)
	})
}

func TestIssuingDoesNotAllocate(t *testing.T) {
	g, batch := must.Get(snowflake.New(1))(t), make([]sqltype.ID, 100)
	must.Equal(t, testing.AllocsPerRun(1000, func() {
		if must.Err(g.Next()) != nil || must.Err(g.NextIn(3)) != nil || g.Fill(batch) != nil {
			t.Fail()
		}
	}), 0)
}

func TestFixedNodeRestartsWithinATick(t *testing.T) {
	restart := func(t *testing.T) {
		ids, slots := ascending{t: t}, map[int]bool{}
		for range 100 {
			slots[shard.Slot(ids.take(must.Get(snowflake.New(1))(t), 200))] = true
		}
		must.True(t, len(slots) > 40, "100 short-lived programs used %d slots", len(slots))
	}
	restart(t)
	bubble(t, restart) // here no time at all passes between two generators
}

func TestClosedGeneratorRefuses(t *testing.T) {
	eachKind(t, func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator) {
		g, ids := open(), []sqltype.ID{1}
		must.Get(g.Next())(t)
		must.OK(t, g.Close())
		must.OK(t, g.Close())
		must.Be(t, must.Err(g.Next()), snowflake.ErrClosed)
		must.Be(t, g.Fill(ids), snowflake.ErrClosed)
		must.Equal(t, ids[0], 0)
	})
}

func TestBadInput(t *testing.T) {
	changed := func(change func(*snowflake.Layout)) snowflake.Option {
		l := snowflake.Default()
		change(&l)
		return snowflake.WithLayout(l)
	}
	for cause, opt := range map[string]snowflake.Option{
		"more than 64 bits":       changed(func(l *snowflake.Layout) { l.TimeBits = 43 }),
		"negative":                changed(func(l *snowflake.Layout) { l.NodeBits = -1 }),
		"tick":                    changed(func(l *snowflake.Layout) { l.Tick = 0 }),
		"no epoch":                changed(func(l *snowflake.Layout) { l.Epoch = time.Time{} }),
		"in the future":           changed(func(l *snowflake.Layout) { l.Epoch = time.Now().Add(time.Hour) }),
		"146 years":               changed(func(l *snowflake.Layout) { l.Epoch, l.Tick = time.Unix(-1e10, 0), time.Second }),
		"last day was 2024-11-20": snowflake.WithLayout(snowflake.Baidu()),
		"lease period":            snowflake.WithLeasePeriod(0),
		"WithClock":               snowflake.WithClock(nil),
		"nil":                     nil,
	} {
		must.Fail(t, must.Err(snowflake.New(0, opt)), cause)
		must.Fail(t, must.Err(snowflake.Lease(t.Context(), new(memstore.Store), opt)), cause)
	}
	must.Fail(t, must.Err(snowflake.New(1024)), "node 1024 is out of range", "0 to 1023")
	must.Fail(t, must.Err(snowflake.New(-1)), "node -1 is out of range")
	must.Fail(t, must.Err(snowflake.Lease(t.Context(), nil)), "needs a store")
	must.Fail(t, must.Err(must.Get(snowflake.New(0))(t).NextIn(128)), "slot 128")
	must.Fail(t, must.Err(must.Get(snowflake.New(0, snowflake.WithLayout(snowflake.Sonyflake())))(t).NextIn(1)), "lowest bits")
}

func TestGeneratorStopsBeforeTheSignBit(t *testing.T) {
	eachKind(t, func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator) {
		l := snowflake.Discord()
		l.Epoch = time.Now().Add(-(1<<41 - 10) * time.Millisecond)
		g, ids := open(snowflake.WithLayout(l)), ascending{t: t}
		ids.take(g, 8*4096)
		must.Be(t, g.Fill(make([]sqltype.ID, 3*4096)), snowflake.ErrLayoutExhausted)
		time.Sleep(time.Second)
		must.Be(t, must.Err(g.Next()), snowflake.ErrLayoutExhausted)
	})
}
