package reshard

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/shard"
)

// A Balance says what the targets of a move get even shares of.
type Balance string

// The balances. Without one, the targets get the slots in turn.
const (
	BalanceRows  Balance = "rows"
	BalanceBytes Balance = "bytes"
)

// WithBalance has Plan and Copy deal the slots by their measured size, in runs that are key ranges to Vitess.
func WithBalance(by Balance) Option {
	return func(c *config) error {
		if c.balance = by; by != BalanceRows && by != BalanceBytes {
			return fmt.Errorf("a move can be balanced by %s or by %s, and not by %q", BalanceRows, BalanceBytes, by)
		}
		return nil
	}
}

// WithSlots has Plan and Copy give a target these slots and no others. The other targets share the rest.
func WithSlots(target string, slots ...int) Option {
	return func(c *config) error {
		if len(slots) == 0 {
			return fmt.Errorf("the target %q is given no slots", target)
		}
		for _, slot := range slots {
			if slot < 0 || slot >= shard.Slots {
				return fmt.Errorf("there is no slot %d. A row's slot is its shard key modulo %d, from 0 to %d", slot, shard.Slots, shard.Slots-1)
			}
			if earlier, given := c.slots[slot]; given && !strings.EqualFold(earlier, target) {
				return fmt.Errorf("slot %d is given to both %q and %q", slot, earlier, target)
			}
			c.slots[slot] = target
		}
		return nil
	}
}

// A deal is what is left to decide once the operator's own slots have been given.
type deal struct{ slots, targets []int }

// giveSlots gives the operator's slots to their targets, and returns the rest.
func (s *session) giveSlots(m *move) (rest deal, err error) {
	m.Owners, rest.targets = slices.Clone(s.record.Owners), slices.Clone(m.To)
	for slot, owner := range s.record.Owners {
		name, given := s.config.slots[slot]
		target := slices.IndexFunc(m.Names, func(known string) bool { return strings.EqualFold(known, name) })
		switch moves := slices.Contains(m.From, owner); {
		case given && !slices.Contains(m.To, target):
			return rest, refuse("--slots names %q, which is not one of the targets: %s", name, list(m.Names[m.To[0]:]))
		case given && !moves:
			return rest, refuse("slot %d is in shard %s, which is not a source of this move", slot, s.record.NameOf(owner))
		case given:
			m.Owners[slot], rest.targets = target, slices.DeleteFunc(rest.targets, func(other int) bool { return other == target })
		case moves:
			rest.slots = append(rest.slots, slot)
		}
	}
	switch {
	case len(rest.slots) < len(rest.targets) && len(s.config.slots) == 0:
		return rest, refuse("the sources have %d slots, which are too few for %d targets", len(rest.slots), len(rest.targets))
	case len(rest.slots) < len(rest.targets):
		return rest, refuse("--slots leaves %d slots, which are too few for the other %d targets", len(rest.slots), len(rest.targets))
	case len(rest.slots) > 0 && len(rest.targets) == 0:
		return rest, refuse("a move takes all the slots of its sources, and --slots leaves %d with no target. Add one more to --to, which gets the rest", len(rest.slots))
	}
	return rest, nil
}

// checkDeal refuses options that a move under way does not go by. It needs none of them again.
func (s *session) checkDeal() error {
	const advice = "A move keeps the slots that it began with: leave that out to continue, or abort the move"
	if by := s.config.balance; by != "" && by != s.move.Balance {
		return refuse("the move under way was not begun with --balance %s. %s", by, advice)
	}
	for slot, owner := range s.move.Owners {
		has := func(name string) bool { return strings.EqualFold(name, s.record.NameOf(owner)) }
		if name, given := s.config.slots[slot]; given && !has(name) || !given && slices.ContainsFunc(slices.Collect(maps.Values(s.config.slots)), has) {
			return refuse("the move under way has slot %d in %s, unlike --slots. %s", slot, s.record.NameOf(owner), advice)
		}
	}
	return nil
}

// inTurn deals so that powers of two stay id % N.
func (d deal) inTurn(owners []int) {
	for i, slot := range d.slots {
		owners[slot] = d.targets[i%len(d.targets)]
	}
}

// byWeight gives each target one run of slots, in Vitess's order. The heaviest run is as light as it can be, and within that
// bound the runs are as even as they can be.
func (d deal) byWeight(owners []int, weight func(slot int) int64) {
	slots := slices.SortedFunc(slices.Values(d.slots), func(a, b int) int { return cmp.Compare(placement.KeyspaceID(a), placement.KeyspaceID(b)) })
	upTo := make([]float64, len(slots)+1)
	for i, slot := range slots {
		// An empty slot counts a little, so that those are shared too.
		upTo[i+1] = upTo[i] + float64(weight(slot)) + 1.0/(2*shard.Slots)
	}
	heaviest, _ := cheapestRuns(upTo, len(d.targets), math.Max)
	_, starts := cheapestRuns(upTo, len(d.targets), func(cost, run float64) float64 {
		if run > heaviest {
			return math.Inf(1)
		}
		return cost + run*run
	})
	for i, start := range starts {
		for _, slot := range slots[start:] {
			owners[slot] = d.targets[i]
		}
	}
}

// cheapestRuns cuts a row of weights, given as their running totals, into runs that are not empty. Add returns the cost of some
// runs with one more.
func cheapestRuns(upTo []float64, runs int, add func(cost, run float64) float64) (cost float64, starts []int) {
	type cutting struct {
		cost   float64
		starts []int
	}
	// best has the cheapest way to cut each beginning of the row into the runs so far.
	best := slices.Repeat([]cutting{{cost: math.Inf(1)}}, len(upTo))
	best[0].cost = 0
	for range runs {
		for end := len(upTo) - 1; end >= 0; end-- {
			best[end] = cutting{cost: math.Inf(1)}
			for start, before := range best[:end] {
				if cost := add(before.cost, upTo[end]-upTo[start]); cost < best[end].cost {
					best[end] = cutting{cost, append(slices.Clip(before.starts), start)}
				}
			}
		}
	}
	return best[len(upTo)-1].cost, best[len(upTo)-1].starts
}
