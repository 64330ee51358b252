package snowflake

import "time"

// Stats is a generator's state, for monitoring. Counts run from its start.
type Stats struct {
	Node   int64
	Issued uint64 // IDs handed out, or being waited for
	Waits  uint64 // calls that had to wait for the clock

	// ClockSteps counts the times that the generator began to hold its time because the clock went back.
	ClockSteps uint64
	// Lead is how far the generator's time is ahead of the clock, after a burst or a step back.
	Lead time.Duration

	// The rest is zero for a fixed node.

	// Store is the random name that the lease store was given when it was first used.
	Store string
	// ClockCorrection is what the generator adds to a host clock that the store has shown to be wrong.
	ClockCorrection time.Duration
	// LeaseUntil is the last timestamp that the store has granted.
	LeaseUntil time.Time
	// InReserve is true while renewal is overdue and IDs carry stale timestamps. Alert on it.
	InReserve bool

	// NodesLost counts the leases that the store gave to another process or forgot.
	Renewals, RenewalFailures, NodesLost uint64
	// RenewalError is why the last renewal failed, or nil if it succeeded.
	RenewalError error
}

// Stats returns the generator's state.
func (g *Generator) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, c := g.term.Load(), &g.clock
	tick := g.tickOf(g.vouchedFor(g.readClocks()))
	s := Stats{
		Node: t.node, Issued: g.issuedBefore + t.issued(t.state.Load()), Waits: c.waited, ClockSteps: c.steps,
		Lead: time.Duration(max(g.lastTick(t)-tick, 0)) * g.layout.Tick,
	}
	if k := g.keeper; k != nil {
		s.Store, s.ClockCorrection = k.storeIdentity(), c.correction
		s.LeaseUntil = g.layout.timeOf(t.until.Load())
		s.InReserve = tick > t.reserve
		s.Renewals, s.RenewalFailures, s.NodesLost = k.renewals.Load(), k.failures.Load(), k.lost.Load()
		s.RenewalError = k.lastError()
	}
	return s
}
