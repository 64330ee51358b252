package reshard

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/shard"
)

func rangesOf(owners []int, target int) []string {
	return placement.Record{Owners: owners}.SlotsOf(target).KeyRanges()
}

func TestEvenSlotsAreBalancedAsVitessSplitsThem(t *testing.T) {
	all := deal{targets: []int{0, 1, 2, 3}}
	for slot := range shard.Slots {
		all.slots = append(all.slots, slot)
	}
	for _, weight := range []int64{0, 1, 1e12} {
		owners := make([]int, shard.Slots)
		must.Equal(t, rangesOf(owners, 0), []string{"-"})
		all.byWeight(owners, func(int) int64 { return weight })
		must.Equal(t, owners[:4], []int{0, 2, 1, 3})
		must.Equal(t, slices.Concat(rangesOf(owners, 0), rangesOf(owners, 1), rangesOf(owners, 2), rangesOf(owners, 3)), []string{"-40", "40-80", "80-c0", "c0-"})
	}
}

func TestNoOtherRunsHaveALighterHeaviest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.Int64Range(0, 1e12), 3, 9).Draw(t, "weights")
		d, owners := deal{targets: []int{1, 2, 3}}, make([]int, shard.Slots)
		for i := range weights {
			d.slots = append(d.slots, placement.KeyspaceID(2*i))
		}
		d.byWeight(owners, func(slot int) int64 { return weights[placement.KeyspaceID(slot)/2] })
		got, upTo := make([]int64, 4), []int64{0}
		for i, slot := range d.slots {
			got[owners[slot]], upTo = got[owners[slot]]+weights[i], append(upTo, upTo[i]+weights[i])
		}
		for _, target := range d.targets {
			if ranges := rangesOf(owners, target); len(ranges) != 1 {
				t.Fatalf("target %d has the ranges %v", target, ranges)
			}
		}
		for second := 1; second < len(weights); second++ {
			for third := second + 1; third < len(weights); third++ {
				if other := max(upTo[second], upTo[third]-upTo[second], upTo[len(weights)]-upTo[third]); other < slices.Max(got) {
					t.Fatalf("the runs weigh %v, and need weigh at most %d", got[1:], other)
				}
			}
		}
	})
}

func TestSlotsThatCannotBeGivenAreRefused(t *testing.T) {
	record := placement.Record{Names: []string{"x", "y"}, Owners: make([]int, shard.Slots)}
	record.Owners[1], record.Owners[5], record.Owners[9] = 1, 1, 1
	propose := func(to []string, opts ...Option) (*move, error) {
		c := &config{slots: map[int]string{}}
		for _, opt := range opts {
			if err := opt(c); err != nil {
				return nil, err
			}
		}
		home := &database{}
		home.Database = &cluster.Database{Index: placement.Home}
		return (&session{config: c, record: record, home: home}).propose([]string{"y"}, to)
	}
	two := []string{"a", "b"}
	m := must.Get(propose(two, WithSlots("B", 5), WithSlots("b", 5, 1)))(t)
	must.Equal(t, []int{m.Owners[0], m.Owners[1], m.Owners[5], m.Owners[9]}, []int{0, 3, 3, 2})
	for want, opts := range map[string][]Option{
		"there is no slot 128":                       {WithSlots("a", 128)},
		"there is no slot -1":                        {WithSlots("a", -1)},
		"is given no slots":                          {WithSlots("a")},
		`slot 5 is given to both "a" and "b"`:        {WithSlots("a", 5), WithSlots("b", 5)},
		`"x", which is not one of the targets: a, b`: {WithSlots("x", 5)},
		"slot 2 is in shard x":                       {WithSlots("a", 2)},
		"too few for the other":                      {WithSlots("a", 1, 5, 9)},
		"leaves 1 with no target":                    {WithSlots("a", 1), WithSlots("b", 5)},
		`not by "size"`:                              {WithBalance("size")},
	} {
		must.Fail(t, must.Err(propose(two, opts...)), want)
	}
	must.Fail(t, must.Err(propose([]string{"a", "b", "c", "d"})), "3 slots, which are too few for 4 targets")
}
