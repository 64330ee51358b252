package snowflake_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/snowflake"
)

var stepsBack = []time.Duration{time.Millisecond, 5 * time.Second, time.Hour}

func TestClockStepsBackWhileRunning(t *testing.T) {
	for _, step := range stepsBack {
		eachKind(t, func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator) {
			clock, ids := new(hostClock), ascending{t: t}
			g := open(clock.option())
			ids.take(g, 10)
			clock.step(-step)
			start := time.Now()
			for range 10 {
				ids.take(g, 4096)
			}
			must.True(t, time.Since(start) <= 15*time.Millisecond, "10 ticks of IDs took %v", time.Since(start))
			must.True(t, age(g, ids.last) >= -15*time.Millisecond, "time ran %v ahead", -age(g, ids.last))

			time.Sleep(step + time.Second)
			must.Equal(t, age(g, ids.take(g, 1)), step-g.Stats().ClockCorrection)
		})
	}
}

func TestHeldTimeIsNoFasterThanRealTime(t *testing.T) {
	bubble(t, func(t *testing.T) {
		clock, ids := new(hostClock), ascending{t: t}
		g := must.Get(snowflake.New(1, clock.option()))(t)
		ids.take(g, 1)
		clock.step(-time.Hour)
		for range 100 {
			lead := -age(g, ids.take(g, 3000))
			must.True(t, lead <= time.Millisecond, "held time is %v ahead of real time", lead)
		}
		must.Equal(t, g.Stats().ClockSteps, 1)
	})
}

func TestClockThatStandsStill(t *testing.T) {
	eachKind(t, func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator) {
		frozen := time.Now()
		g := open(snowflake.WithClock(func() time.Time { return frozen }), snowflake.WithStrictClock())
		(&ascending{t: t}).take(g, 3*4096)
	})
}

// With one node, every start gets the same one. The store's clock steps back too where it is the host's.
func TestClockStepsBackAcrossARestart(t *testing.T) {
	for _, step := range stepsBack {
		for _, storeToo := range []bool{false, true} {
			bubble(t, func(t *testing.T) {
				clock, store, ids := new(hostClock), new(memstore.Store), ascending{t: t}
				if storeToo {
					store.Clock = clock.now
				}
				g := lease(t, store, withNodeBits(0), clock.option())
				ids.take(g, 100)
				must.OK(t, g.Close())

				clock.step(-step)
				_, err := snowflake.Lease(t.Context(), store, withNodeBits(0), clock.option(), snowflake.WithStrictClock())
				must.Be(t, err, snowflake.ErrClockBackwards, step.String())

				start := time.Now()
				g = lease(t, store, withNodeBits(0), clock.option())
				ids.take(g, 10_000)
				must.True(t, time.Since(start) < 10*time.Millisecond, "the restart took %v", time.Since(start))
				for range 20 { // outlast several grants
					time.Sleep(10 * time.Second)
					ids.take(g, 10_000)
				}
			})
		}
	}
}

func TestStrictClock(t *testing.T) {
	for _, step := range stepsBack {
		eachKind(t, func(t *testing.T, open func(...snowflake.Option) *snowflake.Generator) {
			clock, ids := new(hostClock), ascending{t: t}
			g := open(clock.option(), snowflake.WithStrictClock())
			ids.see(g.Next())
			clock.step(-step)
			must.Be(t, must.Err(g.Next()), snowflake.ErrClockBackwards, "by "+step.String())
			clock.step(step)
			ids.see(g.Next())
		})
	}
}

func TestFixedNodeFollowsAJumpForward(t *testing.T) {
	bubble(t, func(t *testing.T) {
		clock := new(hostClock)
		g := must.Get(snowflake.New(1, clock.option()))(t)
		clock.step(24 * time.Hour)
		must.Equal(t, age(g, must.Get(g.Next())(t)), -24*time.Hour)
	})
}

func TestLeasedNodeFollowsOnlyAJumpThatTheStoreConfirms(t *testing.T) {
	bubble(t, func(t *testing.T) {
		host, server, log := new(hostClock), new(hostClock), new(must.Log)
		g := lease(t, &memstore.Store{Clock: server.now}, host.option(), logTo(log))
		ageNow := func() time.Duration {
			defer synctest.Wait()
			return age(g, must.Get(g.Next())(t))
		}
		host.step(24 * time.Hour)
		must.Equal(t, []time.Duration{ageNow(), ageNow()}, []time.Duration{0, 0})
		must.Contain(t, log.String(), "host_is_ahead_by=24h0m0s")

		host.step(time.Hour) // as after a suspend
		server.step(time.Hour)
		must.Equal(t, []time.Duration{ageNow(), ageNow()}, []time.Duration{0, -time.Hour})
	})
}

func TestHostBootsADayOff(t *testing.T) {
	for _, off := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		bubble(t, func(t *testing.T) {
			clock := new(hostClock)
			clock.step(off)
			g := lease(t, new(memstore.Store), clock.option())
			must.Equal(t, age(g, must.Get(g.Next())(t)), 0)
			clock.step(-off) // its first NTP sync
			time.Sleep(time.Second)
			must.Equal(t, age(g, must.Get(g.Next())(t)), 0)
		})
	}
}
