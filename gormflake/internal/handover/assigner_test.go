package handover

import (
	"testing"
	"time"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/snowflake"
)

func TestWhoAssignsTheIDsOfATableWithACounter(t *testing.T) {
	now := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
	ordinary, seen := catalog.Counter{Next: 500}, catalog.Counter{Next: 1 << 57}
	for name, c := range map[string]struct {
		facts tableFacts
		want  Mode
	}{
		"ordinary":             {tableFacts{counter: ordinary, canHandOver: true}, ByDatabase},
		"unused":               {tableFacts{counter: catalog.Counter{Next: 1}, canHandOver: true}, BesideCounter},
		"has seen a snowflake": {tableFacts{counter: seen, canHandOver: true}, BesideCounter},
		"WithHandover":         {tableFacts{counter: seen, canHandOver: true, handover: true}, ByDatabase},
		"sharded":              {tableFacts{counter: ordinary}, BesideCounter},
		"fence":                {tableFacts{counter: catalog.Counter{Next: 500, Fenced: true}, canHandOver: true, handover: true}, BehindFence},
		"hidden fence":         {tableFacts{counter: seen, canHandOver: true, wasFenced: true}, BehindFence},
		"guard":                {tableFacts{counter: catalog.Counter{Next: 1 << 57, Guarded: true}, canHandOver: true, wasFenced: true}, ByDatabase},
	} {
		t.Run(name, func(t *testing.T) { must.Equal(t, c.facts.mode(snowflake.Default(), now), c.want) })
	}
}

func TestOrdinaryCounterInAnyLayout(t *testing.T) {
	now := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
	young := snowflake.Default()
	young.Epoch = now.Add(-10 * time.Minute)
	for _, layout := range []snowflake.Layout{snowflake.Default(), snowflake.JavaScript(), snowflake.Twitter(), snowflake.Sonyflake(), young} {
		recent, _ := layout.Range(now.Add(-time.Minute), now)
		must.True(t, isOrdinary(5_000_000_000, layout, now), "5 billion is taken for a snowflake of %v", layout)
		must.True(t, !isOrdinary(uint64(recent), layout, now), "%d is not taken for a snowflake of %v", recent, layout)
	}
}
