package snowflake

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

const (
	// firstGrant is short, so that a program that never calls Close blocks its node only briefly.
	firstGrant = 5 * time.Second

	// minGrantTicks keeps a tick on each side of the reserve, with room to renew.
	minGrantTicks = 4

	// probes is how many nodes are tried at random before the whole store is read.
	probes = 4

	// lapsePoll is about how often Lease looks again while every node is held.
	lapsePoll = 200 * time.Millisecond
)

// Lease returns a generator on a node that it leases from the store and renews in the background. If
// every node is held, it waits for one to lapse until ctx ends. After Lease returns, ctx has no effect.
func Lease(ctx context.Context, s Store, opts ...Option) (*Generator, error) {
	k, err := newKeeper(s, opts)
	if err != nil {
		return nil, err
	}
	var full error
	for {
		err := k.acquire(ctx)
		switch {
		case err == nil:
			k.warn(ctx)
			k.start()
			return k.g, nil
		case errors.Is(err, ErrNoFreeNode) && !k.freshOnly:
			full = err
		case full == nil || ctx.Err() == nil:
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w, and none lapsed in time: %w", full, ctx.Err())
		case <-time.After(lapsePoll/2 + rand.N(lapsePoll)):
		}
	}
}

func (k *keeper) warn(ctx context.Context) {
	if s, ok := k.store.(interface {
		Warnings(context.Context) []string
	}); ok {
		for _, warning := range s.Warnings(ctx) {
			k.g.log().Warn("snowflake: IDs could repeat, because the lease store can forget what it has acknowledged", "cause", warning)
		}
	}
}

// sampleClock compares the host's clock with the store's.
func (k *keeper) sampleClock(ctx context.Context) (clockSample, error) {
	before := k.g.elapsed.read()
	now, err := k.store.Now(ctx)
	if err != nil {
		return clockSample{}, fmt.Errorf("snowflake: reading the store's clock: %w", err)
	}
	s := clockSample{store: k.g.sinceEpoch(now)}
	s.host, s.elapsed = k.g.readClocks()
	s.roundTrip = s.elapsed - before
	return s, nil
}

// calibrate corrects the generator's clock by a sample, and returns the time.
func (k *keeper) calibrate(s clockSample) time.Duration {
	now, moved := k.g.calibrate(s)
	if by := s.correction(); by != 0 && moved.Abs() > clockTolerance {
		k.g.log().Warn("snowflake: the host's clock disagrees with the store's, so IDs carry the store's time", "host_is_ahead_by", -by.Round(time.Millisecond))
	}
	return now
}

// acquire takes a free node and starts a term on it.
func (k *keeper) acquire(ctx context.Context) error {
	g := k.g
	s, err := k.sampleClock(ctx)
	if err != nil {
		return err
	}
	if behind := s.correction(); g.strict && behind > 0 {
		return fmt.Errorf("%w, by the store's clock", backwardsError(behind))
	}
	if err := g.checkTime(k.calibrate(s)); err != nil {
		return err
	}
	if err := k.join(ctx, g.layout.Epoch.Add(s.store)); err != nil {
		return err
	}

	for attempt := 0; ; attempt++ {
		old, err := k.findFree(ctx, g.tickOf(s.store+g.elapsed.read()-s.elapsed), attempt < probes)
		if err != nil {
			return err
		}
		if won, err := k.claim(ctx, old); won || err != nil {
			return err
		}
	}
}

// join registers the layout with the store, and notes the store's identity.
func (k *keeper) join(ctx context.Context, now time.Time) error {
	header, err := register(ctx, k.store, k.g.layout, k.storeIdentity(), now)
	if err == nil {
		k.identity.Store(&header.Holder)
	}
	return err
}

// findFree returns the record of a free node. It picks at random, so that a store that has forgotten
// its records seldom gives out a node that is still in use.
func (k *keeper) findFree(ctx context.Context, storeTick int64, probe bool) (Record, error) {
	first, last := k.g.nodes[0], k.g.nodes[1]
	for i := 0; probe && i < probes; i++ {
		r, err := k.store.Get(ctx, first+k.random.Int64N(last-first+1))
		if err != nil {
			return r, err
		}
		if r.Until < storeTick && k.mayTake(r) {
			return r, r.checkFormat()
		}
	}

	records, err := k.store.List(ctx)
	if err != nil {
		return Record{}, err
	}
	known := make(map[int64]bool, len(records))
	var lapsed, returned []Record
	for _, r := range records {
		if r.Node < first || r.Node > last {
			continue
		}
		known[r.Node] = true
		switch {
		case !k.mayTake(r):
		case r.Until < storeTick:
			lapsed = append(lapsed, r)
		case r.Holder == "":
			// Handed back with ticks used ahead of the clock: free, but its time would be held.
			returned = append(returned, r)
		}
	}
	for i, node := 0, first+k.random.Int64N(last-first+1); i <= len(known)+1 && int64(i) <= last-first; i++ {
		if r := (Record{Node: node}); !known[node] && k.mayTake(r) {
			lapsed = append(lapsed, r)
		}
		node++
		if node > last {
			node = first
		}
	}
	for _, free := range [][]Record{lapsed, returned} {
		if len(free) > 0 {
			r := free[k.random.IntN(len(free))]
			return r, r.checkFormat()
		}
	}
	if k.freshOnly {
		return Record{}, fmt.Errorf("%w: nodes %d to %d have all been used, and the store never reuses one", ErrNoFreeNode, first, last)
	}
	return Record{}, fmt.Errorf("%w: nodes %d to %d are all held", ErrNoFreeNode, first, last)
}

// mayTake keeps a generator off the node that it has just lost until its own grant is over: a store
// that forgot that grant may have given the same ticks to somebody else.
func (k *keeper) mayTake(r Record) bool {
	if k.freshOnly && r.Version != 0 {
		return false
	}
	return r.Node != k.record.Node || k.record.Version == 0 || r.Until >= k.record.Until || k.g.nowTick() > k.record.Until
}

// claim tries to take the node of a free record.
func (k *keeper) claim(ctx context.Context, old Record) (won bool, err error) {
	g := k.g
	tick := g.nowTick()
	if g.strict && old.Until > tick {
		return false, fmt.Errorf("%w since node %d was last used", backwardsError(time.Duration(old.Until-tick)*g.layout.Tick), old.Node)
	}
	// A fresh tick, above the last holder's and above every ID that this generator has issued.
	from := max(old.Until, tick-1, g.usedTick())
	if from >= g.format.maxTick {
		return false, g.exhaustedError()
	}
	k.grant = min(firstGrant, g.period)
	reserve, until := k.bounds(from + 1)
	host, _ := os.Hostname() // only for people to read
	next := Record{
		Node: old.Node, Version: old.Version + 1, Format: recordFormat, Layout: g.layout.String(), Until: until,
		Holder: cryptorand.Text(), Host: host, Process: os.Getpid(), Since: g.layout.timeOf(tick).Truncate(time.Millisecond),
	}
	won, err = k.store.Swap(ctx, old, next)
	if !won || err != nil {
		return false, err
	}
	k.record, k.firstVersion = next, next.Version
	g.beginTerm(next.Node, from, reserve, until)
	return true, nil
}

// bounds returns where a grant that starts at tick has its reserve, and where it ends.
func (k *keeper) bounds(tick int64) (reserve, until int64) {
	ticks, last := k.grantTicks(), k.g.format.maxTick
	return tick + min(ticks/2, last-tick), tick + min(ticks, last-tick)
}

func (k *keeper) grantTicks() int64 { return max(k.g.tickOf(k.grant), minGrantTicks) }

// nowTick returns the tick by the generator's clock.
func (g *Generator) nowTick() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tickOf(g.vouchedFor(g.readClocks()))
}

// usedTick returns the highest tick that the generator has used.
func (g *Generator) usedTick() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t := g.term.Load(); t != nil {
		return g.lastTick(t)
	}
	return 0
}

// beginTerm moves the generator to a node, above any tick that it used on the last.
func (g *Generator) beginTerm(node, from, reserve, until int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	host, elapsed := g.readClocks()
	now := g.vouchedFor(host, elapsed)
	if g.term.Load() != nil {
		from = max(from, g.sealLocked())
	} else {
		g.clock.peak = now
	}
	if from > g.tickOf(now) {
		g.clock.hold = max(g.clock.hold, from+1)
	}
	g.term.Store(g.newTerm(node, from, reserve, until))
	if g.closed.Load() {
		g.sealLocked()
	}
}

// extendTerm raises the bounds of the current term.
func (g *Generator) extendTerm(reserve, until int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.term.Load()
	t.reserve = max(t.reserve, reserve)
	t.until.Store(until)
	t.fresh.Store(0)
}
