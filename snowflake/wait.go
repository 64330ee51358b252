package snowflake

import (
	"runtime"
	"time"
)

// timerSlack is how late a sleep may wake. A fixed node that overslept would leave a tick unused.
const timerSlack = 1200 * time.Microsecond

// leadShare is the part of its lead that a caller sleeps for at least, 4 ms of a second. Waking costs CPU,
// and the lead makes up for the ticks that pass meanwhile.
const leadShare = 250

// A stopwatch measures real time, whatever happens to the wall clock.
type stopwatch struct{ start time.Time }

func (s *stopwatch) read() time.Duration { return time.Since(s.start) }

// await returns once a call that moved the term from one tick to another may have its IDs: when the
// clock gets there, or, if the clock is behind or stands still, when enough real time has passed.
func (g *Generator) await(t *term, v view, from, tick int64) error {
	if v.held && tick == from {
		return nil
	}
	deadline := g.waitDeadline(v, from, tick)
	for previous := time.Duration(-1); ; {
		v, err := g.view(t)
		if err != nil || tick <= v.limit {
			return err
		}
		now := g.elapsed.read()
		if now >= deadline {
			g.clear(t, v, tick)
			return nil
		}
		// The clock's tick is partly over, so up to one tick less than the gap remains.
		gap := time.Duration(tick-v.limit) * g.layout.Tick
		pause := min(deadline-now, max(gap-g.layout.Tick, g.layout.Tick/16, time.Millisecond))
		if g.keeper != nil && !v.held {
			pause = max(pause, min(time.Duration(v.limit-v.floor)*g.layout.Tick, maxLead)/leadShare)
		}
		// Only a fixed node spins, as it has no lead to absorb a late wake-up. It sleeps too where the
		// stopwatch is too coarse to move between two turns.
		if g.keeper == nil && !v.held && gap <= timerSlack && now != previous {
			runtime.Gosched()
		} else {
			time.Sleep(pause)
		}
		previous = now
	}
}

func (g *Generator) waitDeadline(v view, from, tick int64) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	c, now := &g.clock, g.elapsed.read()
	c.waited++
	if !v.held {
		// One tick more than a running clock needs.
		return now + time.Duration(tick-v.limit+1)*g.layout.Tick
	}
	c.paced = max(c.paced, now-g.layout.Tick) + time.Duration(tick-from)*g.layout.Tick
	return c.paced
}

// clear lets the term's callers have a tick that the clock has not reached.
func (g *Generator) clear(t *term, v view, tick int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.clock.cleared = max(g.clock.cleared, tick)
	if v.held {
		g.clock.hold = max(g.clock.hold, tick)
	}
	t.fresh.Store(0)
}
