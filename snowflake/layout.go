package snowflake

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/gormflake/gormflake/sqltype"
)

// slotBits is the width of shard.Slot.
const slotBits = 7

// A Layout says what the bits of an ID mean. From the top they are the time, the node and the
// sequence. A layout has at most 64 bits; one of 53 keeps IDs exact as JavaScript numbers.
type Layout struct {
	// Epoch is the start of tick 0.
	Epoch time.Time
	// Tick is the unit of the time field.
	Tick time.Duration

	TimeBits, NodeBits, SequenceBits int

	// SequenceAboveNode puts the node in the lowest bits, as Sonyflake does.
	SequenceAboveNode bool
	// NodeParts names the parts of the node field, highest first. Only ComposeNode and SplitNode read it.
	NodeParts []NodePart
}

// Parts are the fields of one ID.
type Parts struct {
	Time           time.Time // the start of the ID's tick, in UTC
	Node, Sequence int64
}

// Validate reports what is wrong with the layout's shape. It does not look at the clock, so a layout
// past its last day is valid, and can still decode.
func (l Layout) Validate() error {
	switch total := l.TimeBits + l.NodeBits + l.SequenceBits; {
	case l.TimeBits < 1 || l.NodeBits < 0 || l.SequenceBits < 0:
		return fmt.Errorf("snowflake: a layout of %d/%d/%d bits: the time needs at least 1 bit, and no field can be negative", l.TimeBits, l.NodeBits, l.SequenceBits)
	case total > 64 || max(l.TimeBits, l.NodeBits, l.SequenceBits) > 64:
		return fmt.Errorf("snowflake: a layout of %d/%d/%d bits has more than 64 bits", l.TimeBits, l.NodeBits, l.SequenceBits)
	case l.timeShift() > 62:
		return errors.New("snowflake: the layout's only time bit is the sign bit")
	case l.Tick <= 0:
		return fmt.Errorf("snowflake: the layout's tick is %v: it must be positive", l.Tick)
	case l.Epoch.IsZero():
		return errors.New("snowflake: the layout has no epoch")
	}
	return nil
}

// Decode splits an ID into its fields. An invalid layout gives the zero Parts.
func (l Layout) Decode(id sqltype.ID) Parts {
	if l.Validate() != nil {
		return Parts{}
	}
	nodeShift, sequenceShift := l.shifts()
	return Parts{
		Time:     l.timeOf(int64(uint64(id) >> l.timeShift() & (1<<l.TimeBits - 1))),
		Node:     int64(id) >> nodeShift & l.maxNode(),
		Sequence: int64(id) >> sequenceShift & (1<<l.SequenceBits - 1),
	}
}

// Range returns the bounds of the IDs whose time is in [from, to), for `id BETWEEN first AND last`.
// Where there are none, or the layout is invalid, first is above last.
func (l Layout) Range(from, to time.Time) (first, last sqltype.ID) {
	if l.Validate() != nil {
		return 1, 0
	}
	start, end := l.firstTickFrom(from), l.firstTickFrom(to)
	if start >= end {
		return 1, 0
	}
	return sqltype.ID(start << l.timeShift()), sqltype.ID(end<<l.timeShift() - 1)
}

// End returns the time at which the layout runs out: the end of the last tick before the sign bit.
func (l Layout) End() time.Time {
	if l.Validate() != nil {
		return time.Time{}
	}
	return l.timeOf(l.maxTick()).Add(l.Tick)
}

// Shardable reports whether a generator can choose the slot of an ID, as NextIn and the even spread
// over id % 128 need: the sequence is in the lowest bits and at least 7 wide.
func (l Layout) Shardable() bool {
	_, sequenceShift := l.shifts()
	return sequenceShift == 0 && l.SequenceBits >= slotBits
}

// String returns the layout in one line, such as "time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z".
// Lease records store it. Two layouts make the same IDs exactly when their strings are equal.
func (l Layout) String() string {
	low := fmt.Sprintf("node=%d,sequence=%d", l.NodeBits, l.SequenceBits)
	if l.SequenceAboveNode {
		low = fmt.Sprintf("sequence=%d,node=%d", l.SequenceBits, l.NodeBits)
	}
	tick := fmt.Sprintf("%dns", l.Tick.Nanoseconds())
	if l.Tick%time.Millisecond == 0 {
		tick = fmt.Sprintf("%dms", l.Tick.Milliseconds())
	}
	return fmt.Sprintf("time=%d,%s,tick=%s,epoch=%s", l.TimeBits, low, tick, l.Epoch.UTC().Format(time.RFC3339Nano))
}

func (l Layout) timeShift() int { return l.NodeBits + l.SequenceBits }

func (l Layout) shifts() (node, sequence int) {
	if l.SequenceAboveNode {
		return 0, l.NodeBits
	}
	return l.SequenceBits, 0
}

func (l Layout) maxNode() int64 { return 1<<l.NodeBits - 1 }

func (l Layout) maxTick() int64 {
	return int64(uint64(1)<<min(l.TimeBits, 63-l.timeShift()) - 1)
}

// timeOf returns the start of a tick. A layout can outlast the 292 years of a Duration.
func (l Layout) timeOf(tick int64) time.Time {
	if tick <= math.MaxInt64/int64(l.Tick) {
		return l.Epoch.Add(time.Duration(tick) * l.Tick).UTC()
	}
	const farFuture = 1 << 60
	nanos := new(big.Int).Mul(big.NewInt(tick), big.NewInt(int64(l.Tick)))
	seconds, nanos := nanos.QuoRem(nanos, big.NewInt(1e9), new(big.Int))
	if seconds.Cmp(big.NewInt(farFuture)) > 0 {
		seconds.SetInt64(farFuture)
	}
	return time.Unix(l.Epoch.Unix()+seconds.Int64(), int64(l.Epoch.Nanosecond())+nanos.Int64()).UTC()
}

// firstTickFrom returns the first tick that starts at or after t, from 0 to one past the last tick.
func (l Layout) firstTickFrom(t time.Time) uint64 {
	nanos := new(big.Int).Sub(big.NewInt(t.Unix()), big.NewInt(l.Epoch.Unix()))
	nanos.Mul(nanos, big.NewInt(1e9)).Add(nanos, big.NewInt(int64(t.Nanosecond()-l.Epoch.Nanosecond())))
	if nanos.Sign() <= 0 {
		return 0
	}
	tick := nanos.Add(nanos, big.NewInt(int64(l.Tick)-1)).Quo(nanos, big.NewInt(int64(l.Tick)))
	if tick.Cmp(big.NewInt(l.maxTick())) > 0 {
		return uint64(l.maxTick()) + 1
	}
	return tick.Uint64()
}
