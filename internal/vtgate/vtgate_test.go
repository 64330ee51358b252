package vtgate

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestOneLeaseTableIsChosen(t *testing.T) {
	for _, c := range []struct {
		places        leasePlaces
		want, refusal string
	}{
		{places: leasePlaces{hasHome: true}, want: "home"},
		{places: leasePlaces{hasHome: true, declared: true, routed: "app"}, want: "home"},
		{places: leasePlaces{hasHome: true, routed: "main"}, want: "main"},
		{places: leasePlaces{hasHome: true, declared: true, routed: "app", recorded: "main"}, want: "main"},
		{places: leasePlaces{declared: true, routed: "app"}, want: "app"},
		{places: leasePlaces{inShards: true, declared: true, routed: "app", hasHome: true}, want: "app"},
		{places: leasePlaces{inShards: true, routed: "app", hasHome: true}, refusal: "no longer declares it"},
		{places: leasePlaces{inShards: true, declared: true, routed: "home"}, refusal: "remove the rule"},
		{places: leasePlaces{inShards: true, routed: "home", recorded: "home"}, refusal: "second lease table"},
		{refusal: "a routing rule from app.nodes"},
	} {
		c.places.keyspace, c.places.table = "app", "nodes"
		got, err := c.places.choose()
		must.Equal(t, got, c.want)
		if c.refusal != "" {
			must.Fail(t, err, c.refusal)
		}
	}
}

func TestRangesThatSplitASlot(t *testing.T) {
	for name, splits := range map[string]bool{"0": false, "-": false, "-02": false, "FE-": false, "4000-8000": false, "-01": true, "7f-80": true, "80-8080": true} {
		must.Equal(t, splitsSlot(name), splits)
	}
}
