package snowflake

import (
	"fmt"
	"math"
	"sync/atomic"

	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

const (
	anySlot = -1

	// sealed is the state of a term that issues no more IDs.
	sealed = math.MaxUint64

	// heldSkipMask bounds the positions skipped before each call while time is held. A plain counter
	// would give two tables that take turns 64 slots each. Any uneven stride cures that, and a short
	// one makes a lease's reserve last.
	heldSkipMask = 7

	// backOffReads of the stopwatch last about two microseconds.
	backOffReads = 64
)

// format turns positions into IDs. A position is an ID without its node: the tick, then the sequence.
// Adding one to the last position of a tick gives sequence 0 of the next.
type format struct {
	sequenceBits, sequenceShift, nodeShift, timeShift uint8
	shardable                                         bool
	maxSequence, maxTick                              int64
}

func formatOf(l Layout) format {
	nodeShift, sequenceShift := l.shifts()
	return format{
		sequenceBits: uint8(l.SequenceBits), sequenceShift: uint8(sequenceShift),
		nodeShift: uint8(nodeShift), timeShift: uint8(l.timeShift()),
		shardable:   l.Shardable(),
		maxSequence: 1<<l.SequenceBits - 1,
		// The bound leaves room to add a batch to any position without overflow.
		maxTick: min(l.maxTick(), (math.MaxInt64-1<<40)>>l.SequenceBits-1),
	}
}

func (f *format) id(node, position int64) sqltype.ID {
	return sqltype.ID(f.tick(position)<<(f.timeShift&63) | node<<(f.nodeShift&63) | position&f.maxSequence<<(f.sequenceShift&63))
}

func (f *format) tick(position int64) int64 { return position >> (f.sequenceBits & 63) }
func (f *format) start(tick int64) int64    { return tick << (f.sequenceBits & 63) }
func (f *format) end(tick int64) int64      { return f.start(tick) | f.maxSequence }

// A term is a generator's time on one node.
type term struct {
	// state is the last position issued, shifted left by one. The low bit says that NextIn or SkipTick chose it.
	state atomic.Uint64
	_     [120]byte // keeps the fields that calls only read out of its cache line

	node  int64
	from  int64        // ticks in (from, until] may be stamped
	until atomic.Int64 // only rises

	// The last look at the wall clock, which serves until the stopwatch reaches fresh.
	fresh atomic.Int64
	floor atomic.Int64 // view.floor shifted left by one, with view.held as the low bit
	limit atomic.Int64

	// Guarded by Generator.mu.
	reserve int64 // the last tick before the lease's reserve
	final   int64 // once sealed, the last tick used
	origin  int64 // the position before the first, plus all that were skipped since
}

func (g *Generator) newTerm(node, from, reserve, until int64) *term {
	t := &term{node: node, from: from, reserve: reserve, origin: g.format.end(from)}
	t.state.Store(uint64(t.origin) << 1)
	t.until.Store(until)
	return t
}

// lastTick returns the highest tick that the term has used, or from. The caller holds g.mu.
func (g *Generator) lastTick(t *term) int64 {
	if state := t.state.Load(); state != sealed {
		return g.format.tick(int64(state >> 1))
	}
	return t.final
}

// seal ends the current term, and returns the last tick that it used.
func (g *Generator) seal() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sealLocked()
}

func (g *Generator) sealLocked() int64 {
	t := g.term.Load()
	if state := t.state.Swap(sealed); state != sealed {
		t.final = g.format.tick(int64(state >> 1))
		g.issuedBefore += t.issued(state)
	}
	return t.final
}

// issued counts the IDs that a term has reserved on its way to a state. A counter of its own would cost
// every call a second atomic write. The caller holds g.mu.
func (t *term) issued(state uint64) uint64 {
	if state == sealed {
		return 0
	}
	return uint64(int64(state>>1) - t.origin)
}

// skip moves a term to a state past some unused positions. It reports false if another call came first.
func (g *Generator) skip(t *term, from, to uint64, unused int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	moved := t.state.CompareAndSwap(from, to)
	if moved {
		t.origin += unused
	}
	return moved
}

// A run is a number of consecutive positions.
type run struct{ node, first, count int64 }

// takeNext is take for the common call: one ID, which directly follows the last and needs no waiting.
func (g *Generator) takeNext() (id sqltype.ID, ok bool) {
	f, t := &g.format, g.term.Load()
	for int64(g.elapsed.read()) < t.fresh.Load() {
		floor, limit := t.floor.Load(), min(t.limit.Load(), t.until.Load())
		state := t.state.Load()
		// The low bits mark held time, NextIn and a sealed term.
		last := int64(state >> 1)
		if (uint64(floor)|state)&1 != 0 || f.tick(last) < floor>>1 || f.tick(last+1) > limit {
			break
		}
		if t.state.CompareAndSwap(state, state+2) {
			return f.id(t.node, last+1), true
		}
		// Cores that take turns spend most of their time passing the cache line, so let the winner run on.
		for range backOffReads {
			g.elapsed.read()
		}
	}
	return 0, false
}

// take reserves from 1 to count positions with one compare-and-swap, and then waits, if it must, for
// their time to come. Reserving first keeps waiting callers in order and leaves no tick half used.
func (g *Generator) take(count int64, slot int) (run, error) {
	f := &g.format
	for {
		t := g.term.Load()
		v, err := g.view(t)
		if err != nil {
			return run{}, err
		}
		state := t.state.Load()
		if state == sealed {
			if g.replaced(t) {
				continue
			}
			return run{}, g.spentError()
		}

		first := f.next(state, g.salt, v, slot)
		room := f.end(t.until.Load()) - first + 1
		if room <= 0 {
			return run{}, g.spentError()
		}
		n := min(count, room)
		next := uint64(first+n-1) << 1
		if slot != anySlot {
			next |= 1
		}
		if unused := first - int64(state>>1) - 1; unused > 0 {
			if !g.skip(t, state, next, unused) {
				continue
			}
		} else if !t.state.CompareAndSwap(state, next) {
			continue
		}

		if tick := f.tick(first + n - 1); tick > v.limit {
			if err := g.await(t, v, max(f.tick(int64(state>>1)), v.floor), tick); err != nil {
				return run{}, err
			}
		}
		return run{t.node, first, n}, nil
	}
}

// next returns the position at which a call starts.
func (f *format) next(state uint64, salt int64, v view, slot int) int64 {
	last := int64(state >> 1)
	position, newTick := last+1, v.floor > f.tick(last)
	if newTick {
		position = f.start(v.floor)
	}
	switch {
	case slot != anySlot:
		return position + (int64(slot)-position)&(shard.Slots-1)
	case !f.shardable:
		return position
	case newTick:
		return position + int64(shard.Mix(v.floor, salt))
	case state&1 != 0:
		// The ID after NextIn(s) would always fall in slot s+1.
		return position + int64(shard.Mix(last, salt))
	case v.held:
		return position + int64(shard.Mix(last, salt)&heldSkipMask)
	}
	return position
}

// replaced reports whether a sealed term has a successor. The lock waits out a change of terms.
func (g *Generator) replaced(t *term) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.term.Load() != t
}

// spentError says why the current term has no position left.
func (g *Generator) spentError() error {
	switch {
	case g.closed.Load():
		return fmt.Errorf("%w: the generator issues no IDs after Close", ErrClosed)
	case g.term.Load().until.Load() == g.format.maxTick && g.term.Load().state.Load() != sealed:
		return g.exhaustedError()
	}
	return g.keeper.expiredError()
}
