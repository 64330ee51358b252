package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/reshard"
)

func TestBadSlotListsAreExplained(t *testing.T) {
	for value, want := range map[string]string{"1,5": "not of the form", "a=": "not of the form", "=1": "not of the form", "a=1,,2": `"" is not the number`, "a=1,b=2": "repeat the flag"} {
		must.Fail(t, must.Err((&dealFlags{slots: []string{value}}).options(new(cobra.Command))), want)
	}
}

func TestThePlanDrawsTheShares(t *testing.T) {
	var out strings.Builder
	printDeal(&out, &reshard.Plan{
		Skew:    1.5,
		Targets: []reshard.Share{{Name: "a", Rows: 75, Slots: 1, Ranges: []string{"-40"}}, {Name: "b", Rows: 25, Slots: 3, Ranges: []string{"40-"}}},
		Slots:   []reshard.Slot{{Slot: 0, Target: "a", Rows: 75}, {Slot: 2, Target: "b", Rows: 25}, {Slot: 1, Target: "b"}, {Slot: 3, Target: "b"}},
	})
	for _, want := range []string{"-40         " + strings.Repeat("#", 24) + "  75%", "40-         ######## ", "The largest slots: 0 (75%, to a).", "--balance rows"} {
		must.Contain(t, out.String(), want)
	}
}
