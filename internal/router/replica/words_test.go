package replica

import (
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestAWordProvesOnlyWhatCameBeforeIt(t *testing.T) {
	var w words
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	asOf := func(body string) int64 {
		if moment, known := w.asOf(body); known {
			return moment.Unix()
		}
		return 0
	}
	must.Equal(t, w.saw("B A", at(1)), false) // it may be years old
	must.Equal(t, w.saw("B A", at(2)), false)
	must.Equal(t, w.saw("C B", at(3)), true)
	w.wrote("D C", at(4))
	must.Equal(t, w.saw("D C", at(5)), false)
	must.Equal(t, w.saw("C B", at(6)), false) // a failover has lost a write
	must.Equal(t, []int64{asOf(""), asOf("B A"), asOf("C B"), asOf("D C"), asOf("E D"), asOf("Y X")}, []int64{0, 0, 2, 4, 4, 0})
}

func TestPeriodFor(t *testing.T) {
	for maxLag, want := range map[time.Duration]time.Duration{
		-time.Second: 0, 0: 0, 99 * time.Millisecond: 0, 100 * time.Millisecond: 20 * time.Millisecond,
		time.Second: 200 * time.Millisecond, 2 * time.Second: 200 * time.Millisecond, 1<<63 - 1: time.Second,
	} {
		must.Equal(t, periodFor(maxLag), want)
	}
}
