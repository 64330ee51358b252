package snowflake

import (
	"fmt"
	"math"
	"time"
)

const (
	// clockTolerance is how far the host's clock may be from the store's and still be believed.
	clockTolerance = time.Second

	// maxLead is how far a burst may take a leased generator ahead of the clock.
	maxLead = time.Second

	// wallInterval is the longest that one look at the wall clock serves. That look costs about twice
	// as much as one at the monotonic clock.
	wallInterval = time.Millisecond
)

// clockState is what a generator remembers of the clock. Times are measured from the layout's epoch.
type clockState struct {
	peak    time.Duration // the highest time seen
	hold    int64         // time is held while the clock is below this tick
	cleared int64         // ticks up to this one need no waiting for
	paced   time.Duration // by the stopwatch, when held time last moved on

	// A leased generator ties the host's clock to the store's at each renewal.
	correction time.Duration // added to the host's clock
	origin     time.Duration // the time at which the stopwatch read zero
	jumped     bool          // the host's clock has left that line since

	wasHeld       bool
	steps, waited uint64
}

// A view is what the clock means for the next ID.
type view struct {
	floor int64 // the lowest tick to stamp
	limit int64 // the highest tick to stamp without waiting
	held  bool  // floor does not move with real time
}

// view returns the term's last look at the clock, or takes a new one.
func (g *Generator) view(t *term) (view, error) {
	if int64(time.Since(g.elapsed.start)) < t.fresh.Load() {
		floor := t.floor.Load()
		return view{floor: floor >> 1, limit: t.limit.Load(), held: floor&1 != 0}, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.observe(t)
}

// observe looks at the wall clock. The caller holds g.mu.
func (g *Generator) observe(t *term) (view, error) {
	if g.closed.Load() {
		return view{}, g.spentError()
	}
	c := &g.clock
	host, elapsed := g.readClocks()
	if behind := c.peak - (host + c.correction); g.strict && behind > 0 {
		return view{}, backwardsError(behind)
	}
	now := g.vouchedFor(host, elapsed)
	tick := g.tickOf(now)
	if tick > g.format.maxTick {
		return view{}, g.exhaustedError()
	}

	if tick < g.tickOf(c.peak) && !c.wasHeld {
		c.steps++
		c.hold = max(c.hold, g.lastTick(t))
	}
	c.peak = max(c.peak, now)
	c.hold = max(c.hold, g.tickOf(c.peak))

	v := view{floor: max(min(tick, t.reserve), t.from+1), limit: tick, held: tick < c.hold || tick > t.reserve}
	if g.keeper != nil && !v.held {
		v.limit = max(tick, min(tick+g.tickOf(maxLead), t.reserve))
	}
	v.limit = max(v.limit, c.cleared)
	c.wasHeld = v.held

	if g.wall == nil {
		floor := v.floor << 1
		if v.held {
			floor |= 1
		}
		t.floor.Store(floor)
		t.limit.Store(v.limit)
		t.fresh.Store(int64(elapsed + min(wallInterval, g.layout.Tick-now%g.layout.Tick)))
	}
	return v, nil
}

// vouchedFor returns the time that the generator goes by. After a jump of the host's clock, a leased
// generator keeps to the stopwatch until the store has been asked. The caller holds g.mu.
func (g *Generator) vouchedFor(host, elapsed time.Duration) time.Duration {
	c := &g.clock
	now, expected := host+c.correction, c.origin+elapsed
	if g.keeper == nil || (now-expected).Abs() <= clockTolerance {
		return now
	}
	if !c.jumped {
		c.jumped = true
		g.keeper.hurry()
	}
	return expected
}

// A clockSample is one comparison of the host's clock with the store's.
type clockSample struct {
	host, elapsed time.Duration // read when the store's answer arrived
	store         time.Duration
	roundTrip     time.Duration
}

// correction returns what to add to the host's clock: nothing, unless the store proves it wrong.
func (s clockSample) correction() time.Duration {
	// The store read its clock at some moment of the round trip.
	if s.host >= s.store-clockTolerance && s.host <= s.store+s.roundTrip+clockTolerance {
		return 0
	}
	return s.store - s.host
}

// calibrate ties the generator's time to a sample. It returns that time, and how far the correction moved.
func (g *Generator) calibrate(s clockSample) (now, moved time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := &g.clock
	correction := s.correction()
	now = s.host + correction
	c.origin, c.jumped = now-s.elapsed, false
	if g.strict {
		// A strict generator reports a clock that is behind, rather than correct it.
		correction = min(correction, 0)
	}
	// Keeping a correction that is still about right spares the generator's time the network's jitter.
	moved = correction - c.correction
	if correction == 0 || moved.Abs() > clockTolerance/2 {
		c.correction = correction
	}
	return now, moved
}

// readClocks returns the host's time since the epoch, and the stopwatch.
func (g *Generator) readClocks() (host, elapsed time.Duration) {
	if g.wall != nil {
		return g.sinceEpoch(g.wall()), g.elapsed.read()
	}
	now := time.Now()
	return g.sinceEpoch(now), now.Sub(g.elapsed.start)
}

// sinceEpoch goes by the wall clock even if both times carry a monotonic reading. The bounds, at 146
// years, keep the difference of two results from overflowing.
func (g *Generator) sinceEpoch(t time.Time) time.Duration {
	return min(max(t.Round(0).Sub(g.layout.Epoch), -maxSpan), maxSpan)
}

const maxSpan = time.Duration(math.MaxInt64 / 2)

func (g *Generator) tickOf(d time.Duration) int64 { return int64(d / g.layout.Tick) }

// checkTime reports whether the layout can stamp this time.
func (g *Generator) checkTime(now time.Duration) error {
	switch {
	case now < 0:
		return fmt.Errorf("snowflake: the layout's epoch, %s, is in the future", g.layout.Epoch.UTC().Format(time.RFC3339))
	case g.tickOf(now) >= g.format.maxTick:
		return g.exhaustedError()
	case now == maxSpan:
		return fmt.Errorf("snowflake: the layout's epoch, %s, is more than 146 years ago", g.layout.Epoch.UTC().Format(time.RFC3339))
	}
	return nil
}

func (g *Generator) exhaustedError() error {
	return fmt.Errorf("%w: its last day was %s", ErrLayoutExhausted, g.layout.End().Format(time.DateOnly))
}

func backwardsError(behind time.Duration) error {
	if behind >= time.Millisecond {
		behind = behind.Round(time.Millisecond)
	}
	return fmt.Errorf("%w by %v", ErrClockBackwards, behind)
}
