package admin

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

// The clock is a fake one.
func TestPacerKeepsToItsRate(t *testing.T) {
	for _, rate := range []int{1, 3, 180, 20_000} {
		synctest.Test(t, func(t *testing.T) {
			p := NewPacer(rate)
			timeOf := func(rows int) time.Duration {
				start := time.Now()
				for range rows {
					must.OK(t, p.Count(t.Context(), 1))
				}
				return time.Since(start).Round(50 * time.Millisecond)
			}
			must.Equal(t, timeOf(4*rate), 4*time.Second)
			time.Sleep(time.Hour)
			must.Equal(t, timeOf(max(1, rate/4)+4*rate), 4*time.Second) // a pause earns a quarter of a second

			ended, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			var err error
			for i := 0; err == nil && i < rate; i++ {
				err = p.Count(ended, 1)
			}
			must.Be(t, err, context.DeadlineExceeded)
		})
	}
}

func TestCatchingUpEndsUnlessTheLogShrinks(t *testing.T) {
	h := NewBacklog()
	start := h.counted
	check := func(minutes int, backlog int64) error {
		return h.Check(start.Add(time.Duration(minutes)*time.Minute), func() (int64, error) { return backlog, nil })
	}
	must.Equal(t, h.Trend(), "")
	must.OK(t, check(10, 900))
	must.OK(t, check(19, 5000))
	must.Contain(t, h.Trend(), "losing ground. The log has gone from 900 changes to 5000, and the step gives up in 1m0s")
	must.OK(t, check(20, 899))
	must.Equal(t, h.Trend(), ", and about 899 to go")
	must.OK(t, check(25, 7000))
	must.OK(t, check(26, 6000)) // up and down is no progress
	must.Fail(t, check(30, 899), "899 changes", "has not shrunk in 10m")
}
