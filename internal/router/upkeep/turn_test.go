package upkeep

import (
	"testing"
	"time"
)

func TestWhoWritesTheTurn(t *testing.T) {
	self := holder{ID: "self", Generation: 2}
	for name, c := range map[string]struct {
		holder          holder
		age             time.Duration
		hasFailed, want bool
	}{
		"its own":                   {holder: self, want: true},
		"given up":                  {want: true},
		"another's":                 {holder: holder{ID: "other", Generation: 2}, age: Tick},
		"lapsed":                    {holder: holder{ID: "other", Generation: 3}, age: lapse, hasFailed: true, want: true},
		"from the future":           {holder: holder{ID: "other", Generation: 2}, age: -time.Hour, want: true},
		"from before a move":        {holder: holder{ID: "other", Generation: 1}, hasFailed: true, want: true},
		"failing":                   {holder: holder{ID: "other", Generation: 2, Failing: true}, want: true},
		"failing, as this one did":  {holder: holder{ID: "other", Generation: 2, Failing: true}, hasFailed: true},
		"failing, but after a move": {holder: holder{ID: "other", Generation: 3, Failing: true}},
	} {
		if got := c.holder.yieldsTo(self, c.age, c.hasFailed); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
