package snowflake

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Generator issues positive, strictly increasing IDs. It is safe for concurrent use. Issuing an ID
// does no I/O and allocates nothing; a caller that asks for more than the layout holds in a tick waits.
type Generator struct {
	term   atomic.Pointer[term]
	closed atomic.Bool

	settings
	format  format
	elapsed stopwatch
	keeper  *keeper // nil for a fixed node
	// salt is random, so that two generators that share a node by mistake seldom start a tick at the same ID.
	salt int64

	mu           sync.Mutex // guards what follows, and every change to a term but taking its next positions
	clock        clockState
	issuedBefore uint64 // by the terms that are sealed
}

// New returns a generator on a fixed node.
//
// Two live generators on one node repeat IDs. A fixed node also has no memory: it never runs ahead of
// the clock and starts on a fresh tick, so an ordinary restart is safe, but a restart while the clock
// is behind is not. Lease has neither limit.
func New(node int64, opts ...Option) (*Generator, error) {
	g, err := newGenerator(opts)
	if err != nil {
		return nil, err
	}
	if err := g.layout.checkNode(node); err != nil {
		return nil, err
	}
	now, _ := g.readClocks()
	if err := g.checkTime(now); err != nil {
		return nil, err
	}
	g.clock.peak = now
	g.term.Store(g.newTerm(node, g.tickOf(now), g.format.maxTick, g.format.maxTick))
	return g, nil
}

func newGenerator(opts []Option) (*Generator, error) {
	c, err := configure(opts)
	if err != nil {
		return nil, err
	}
	return &Generator{settings: c, format: formatOf(c.layout), elapsed: stopwatch{start: time.Now()}, salt: rand.Int64()}, nil
}

// Next returns a new ID. Over time its slot, id % 128, is even for any pattern of calls.
func (g *Generator) Next() (sqltype.ID, error) {
	if id, ok := g.takeNext(); ok {
		return id, nil
	}
	r, err := g.take(1, anySlot)
	if err != nil {
		return 0, err
	}
	return g.format.id(r.node, r.first), nil
}

// NextIn returns a new ID in the given slot, from 0 to 127, so that a row can live with its parent.
// One slot has a 128th of each tick: 32 IDs a millisecond in the default layout.
func (g *Generator) NextIn(slot int) (sqltype.ID, error) {
	if !g.format.shardable {
		return 0, fmt.Errorf("snowflake: NextIn needs a sequence of at least %d bits in the lowest bits, and the layout is %v", slotBits, g.layout)
	}
	if slot < 0 || slot >= shard.Slots {
		return 0, fmt.Errorf("snowflake: slot %d is out of range: slots are 0 to %d", slot, shard.Slots-1)
	}
	r, err := g.take(1, slot)
	if err != nil {
		return 0, err
	}
	return g.format.id(r.node, r.first), nil
}

// Fill sets ids to new IDs, in increasing order. It takes one reservation for the batch, unless the
// batch outruns the lease's grant. After an error ids is all zero.
func (g *Generator) Fill(ids []sqltype.ID) error {
	for rest := ids; len(rest) > 0; {
		r, err := g.take(int64(len(rest)), anySlot)
		if err != nil {
			clear(ids)
			return err
		}
		f := g.format
		for i := range rest[:r.count] {
			rest[i] = f.id(r.node, r.first+int64(i))
		}
		rest = rest[r.count:]
	}
	return nil
}

// SkipTick makes every later ID belong to a later tick than id, which the generator has issued. That puts it millions above id,
// where a counter that goes on from id does not reach. A caller that skips more ticks than pass soon waits for the clock.
func (g *Generator) SkipTick(id sqltype.ID) {
	f := &g.format
	tick := id.Int64() >> f.timeShift
	for {
		t := g.term.Load()
		state := t.state.Load()
		last := int64(state >> 1)
		// The low bit has the next call start at a hash, as after NextIn.
		if state == sealed || f.tick(last) != tick || g.skip(t, state, uint64(f.end(tick))<<1|1, f.end(tick)-last) {
			return
		}
	}
}

// Node returns the generator's node. A leased generator moves to another when it loses its own.
func (g *Generator) Node() int64 { return g.term.Load().node }

// Layout returns the generator's layout.
func (g *Generator) Layout() Layout {
	l := g.layout
	l.NodeParts = slices.Clone(l.NodeParts)
	return l
}

// Close stops the generator, and then hands the unused part of its lease back. An error means only
// that the node stays blocked until the grant lapses. Closing again does nothing.
func (g *Generator) Close() error {
	if g.closed.Swap(true) {
		return nil
	}
	g.seal()
	if g.keeper == nil {
		return nil
	}
	return g.keeper.stop()
}
