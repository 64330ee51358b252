package cluster

import (
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestListsAgreeForThirtySeconds(t *testing.T) {
	for _, old := range []beats{beatsIn(Note{}).next(0), beatsIn(Note{}).next(0).next(time.Hour).next(0)} {
		list := old
		for lost := 1; lost <= 5; lost++ {
			list = list.next(10 * time.Second)
			must.True(t, list.agree(old) == (lost <= 3) && old.agree(list) == (lost <= 3), "after %d beats: %v and %v", lost, old, list)
		}
		must.Equal(t, len(list), 4)
	}
}

func TestListsThatHaveGoneTheirOwnWaysDisagree(t *testing.T) {
	none := beatsIn(Note{})
	first := none.next(0)
	must.True(t, none.agree(none) && first.agree(none), "a kill between the first two writes would stop the cluster")
	must.True(t, !first.agree(none.next(0)) && !first.next(0).agree(first.next(0)), "two clusters can be mixed")
	rested := first.next(24 * time.Hour)
	must.True(t, rested.agree(first) && !rested.next(0).agree(first) && !rested.next(0).agree(none), "it does not take two beats to leave a dump behind")
	must.True(t, !beatsIn(Note{Body: "damaged"}).agree(first) && !beatsIn(Note{Body: "[]"}).agree(none), "a damaged note passes")
}
