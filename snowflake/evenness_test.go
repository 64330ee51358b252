package snowflake_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

var everyPeriod = flag.Bool("every-period", false, "run the generator at every period from 1 ms to 5 s (a minute or two)")

// spread issues 128,000 IDs for each table, the tables taking turns, and checks each table's slots.
func spread(t *testing.T, g *snowflake.Generator, tables int, before func()) {
	t.Helper()
	const mean = 1000
	counts, ids := make([][shard.Slots]int, tables), ascending{t: t}
	for i := range tables * mean * shard.Slots {
		before()
		counts[i%tables][shard.Slot(ids.see(g.Next()))]++
	}
	for table := range counts {
		emptiest, fullest := slices.Min(counts[table][:]), slices.Max(counts[table][:])
		must.True(t, emptiest >= mean*0.8 && fullest <= mean*1.2, "table %d: slots hold from %d to %d", table, emptiest, fullest)
	}
}

func TestSlotsAreEven(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	every := func(d time.Duration) func() time.Duration { return func() time.Duration { return d } }
	type pattern struct {
		tables int
		gap    func() time.Duration
		busy   bool
	}
	patterns := map[string]pattern{
		"random, 20 a second":          {tables: 1, gap: func() time.Duration { return time.Duration(random.ExpFloat64() * 50e6) }},
		"one a second":                 {tables: 1, gap: every(time.Second)},
		"one a minute":                 {tables: 1, gap: every(time.Minute)},
		"one every 128 ms":             {tables: 1, gap: every(128 * time.Millisecond)},
		"two tables in turn":           {tables: 2, gap: every(time.Millisecond)},
		"two tables within each tick":  {tables: 2, gap: every(250 * time.Microsecond)},
		"beside a busy slot":           {tables: 2, gap: every(time.Millisecond), busy: true},
		"beside a slot that saturates": {tables: 1, gap: every(time.Microsecond), busy: true},
	}
	for ms := 1; *everyPeriod && ms <= 5000; ms++ {
		patterns[fmt.Sprint("every ", ms, " ms")] = pattern{tables: 1, gap: every(time.Duration(ms) * time.Millisecond)}
	}
	for name, p := range patterns {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				clock := new(hostClock)
				g := must.Get(snowflake.New(7, clock.option()))(t)
				spread(t, g, p.tables, func() {
					clock.step(p.gap())
					if p.busy {
						must.Get(g.NextIn(5))(t)
					}
				})
			})
		})
	}
}

func TestGeneratorsOnOneNodeSeldomStartATickAlike(t *testing.T) {
	bubble(t, func(t *testing.T) {
		one, other := must.Get(snowflake.New(7))(t), must.Get(snowflake.New(7))(t)
		const ticks = 12_800
		repeats := 0
		for range ticks {
			time.Sleep(2 * time.Millisecond)
			if must.Get(one.Next())(t) == must.Get(other.Next())(t) {
				repeats++
			}
		}
		must.True(t, repeats < 2*ticks/shard.Slots, "%d of %d ticks began with the same ID", repeats, ticks)
	})
}

func TestSlotsAreEvenWhileTimeIsHeld(t *testing.T) {
	bubble(t, func(t *testing.T) {
		clock := new(hostClock)
		g := must.Get(snowflake.New(7, clock.option()))(t)
		clock.step(-time.Hour)
		spread(t, g, 2, func() {})
		spread(t, g, 1, func() { must.Get(g.NextIn(5))(t) })

		store := new(memstore.Store)
		g = lease(t, store)
		store.Fail(errDown, false)
		time.Sleep(time.Minute)
		spread(t, g, 2, func() {})
	})
}

func TestSkipTickKeepsTheSlotsEven(t *testing.T) {
	eachKind(t, func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator) {
		g := open()
		spread(t, g, 1, func() { g.SkipTick(must.Get(g.Next())(t)) })

		issued, earlier := g.Stats().Issued, must.Get(g.Next())(t)
		g.SkipTick(earlier)
		later := must.Get(g.Next())(t)
		must.Equal(t, later>>22, earlier>>22+1)
		g.SkipTick(earlier) // that tick is over
		must.Equal(t, must.Get(g.Next())(t), later+1)
		must.Equal(t, g.Stats().Issued, issued+3)
	})
}
