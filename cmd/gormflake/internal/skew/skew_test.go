package skew

import (
	"math/rand/v2"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

func TestVerdicts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	report := func(databases, rows int, sequences int64) Report {
		tally := must.Get(New(databases, 22))(t)
		for range rows {
			tally.Add(sqltype.ID(random.Int64N(1<<40)<<22 | random.Int64N(sequences)))
		}
		return tally.Report()
	}
	must.Equal(t, report(4, 0, 128).Verdict, "too few rows to tell")
	must.Equal(t, report(4, 20, 128).Verdict, "too few rows to tell")

	even := report(4, 10_000, 128)
	must.True(t, even.Verdict == "even" && even.SlotsUsed == 128 && even.Remedy == "", "got %+v", even)

	quiet := report(4, 10_000, 1)
	must.True(t, quiet.Verdict == "uneven" && quiet.SlotsUsed == 1 && quiet.Fullest == 4, "got %+v", quiet)
	must.Contain(t, quiet.Remedy, "ByTimestamp(22)")
	must.Contain(t, report(100, 100_000, 128).Remedy, "use a power of two")
}
