package session

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestPositionsOfTheColumnsFromBeforeAChange(t *testing.T) {
	for lists, want := range map[string][]int{
		"id a new/id a":           {0, 1},
		"new id other a/id a":     {1, 3},
		"id a id a/id id a":       {0, 2, 3},
		"id id new/id id":         {0, 1},
		"id a a/id a":             nil,
		"a id new/id a":           nil,
		"id b/id a":               nil,
		"id a b a b/id a b":       nil,
		"id a new id new/id a id": {0, 1, 3},
	} {
		after, before, _ := strings.Cut(lists, "/")
		must.Equal(t, positionsIn(strings.Fields(after), strings.Fields(before)), want)
	}
}
