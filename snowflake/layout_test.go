package snowflake_test

import (
	"encoding/json"
	"math"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/seeded"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

func TestPublishedIDsDecode(t *testing.T) {
	var vectors []struct {
		Layout, Time   string
		ID             sqltype.ID
		Node, Sequence int64
		Parts          []int64
	}
	must.OK(t, json.Unmarshal(must.Get(os.ReadFile("../testdata/vectors.json"))(t), &vectors))
	must.Equal(t, len(vectors), 3)
	for _, hours := range []int{-11, 0, 8} {
		layouts := map[string]snowflake.Layout{"twitter": snowflake.Twitter(), "discord": snowflake.Discord(), "baidu-readme": {
			Epoch: time.Date(2016, 9, 19, 16, 0, 0, 0, time.UTC), Tick: time.Second,
			TimeBits: 29, NodeBits: 21, SequenceBits: 13, NodeParts: []snowflake.NodePart{{Name: "worker", Bits: 21}},
		}}
		for _, v := range vectors {
			l := layouts[v.Layout]
			l.Epoch = l.Epoch.In(time.FixedZone("", hours*3600))
			p := l.Decode(v.ID)
			must.Equal(t, p.Time.Format(time.RFC3339Nano), v.Time)
			must.Equal(t, []int64{p.Node, p.Sequence}, []int64{v.Node, v.Sequence})
			must.Equal(t, must.Get(l.SplitNode(p.Node))(t), v.Parts)
		}
	}
}

// Lease records store these strings.
func TestPresets(t *testing.T) {
	for want, l := range map[string]snowflake.Layout{
		"time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z":     snowflake.Default(),
		"time=39,node=7,sequence=7,tick=4ms,epoch=2025-01-01T00:00:00Z":       snowflake.JavaScript(),
		"time=41,node=10,sequence=12,tick=1ms,epoch=2010-11-04T01:42:54.657Z": snowflake.Twitter(),
		"time=42,node=10,sequence=12,tick=1ms,epoch=2015-01-01T00:00:00Z":     snowflake.Discord(),
		"time=39,sequence=8,node=16,tick=10ms,epoch=2014-09-01T00:00:00Z":     snowflake.Sonyflake(),
		"time=28,node=22,sequence=13,tick=1000ms,epoch=2016-05-19T16:00:00Z":  snowflake.Baidu(),
	} {
		must.Equal(t, l.String(), want)
	}
	must.Equal(t, snowflake.Sonyflake().Decode(100<<24|3<<16|7), snowflake.Parts{Time: time.Date(2014, 9, 1, 0, 0, 1, 0, time.UTC), Node: 7, Sequence: 3})
	must.Equal(t, snowflake.Default().End().Format(time.DateOnly), "2094-09-07")
}

func TestJavaScriptIDsAreExactAsFloats(t *testing.T) {
	l := snowflake.JavaScript()
	_, last := l.Range(l.Epoch, l.End())
	must.Equal(t, last, 1<<53-1) // Number.MAX_SAFE_INTEGER
	must.Equal(t, l.End().Format(time.DateOnly), "2094-09-07")

	generator := must.Get(snowflake.New(127, snowflake.WithLayout(l)))(t)
	ids := make([]sqltype.ID, 1000)
	must.OK(t, generator.Fill(ids))
	for _, id := range ids {
		must.Equal(t, sqltype.ID(float64(id)), id)
	}
	must.Equal(t, must.Get(generator.NextIn(5))(t)%128, 5)
}

func TestNodeParts(t *testing.T) {
	l := snowflake.Default()
	l.NodeParts = []snowflake.NodePart{{Name: "business", Bits: 4}, {Name: "machine", Bits: 6}}
	must.Equal(t, must.Get(l.ComposeNode(3, 5))(t), 3<<6|5)
	must.Fail(t, must.Err(l.ComposeNode(16, 0)), "business 16 is out of range")
	must.Fail(t, must.Err(l.ComposeNode(1)), "2 node parts")
	must.Fail(t, must.Err(l.SplitNode(1024)), "out of range")
	l.NodeBits = 8
	must.Fail(t, must.Err(l.ComposeNode(1, 1)), "the node has 8")
}

func TestRangeHoldsExactlyTheIDsOfItsTimes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		l := rapid.SampledFrom([]snowflake.Layout{
			snowflake.Default(), snowflake.Discord(), snowflake.Sonyflake(), snowflake.Baidu(),
			{Epoch: snowflake.Default().Epoch, Tick: time.Second, TimeBits: 41, NodeBits: 10, SequenceBits: 12},
		}).Draw(t, "layout")
		id := sqltype.ID(rapid.Int64Min(0).Draw(t, "id"))
		at := l.Decode(id).Time
		near := rapid.Int64Range(-2*int64(l.Tick), 2*int64(l.Tick))
		from, to := at.Add(time.Duration(near.Draw(t, "from"))), at.Add(time.Duration(near.Draw(t, "to")))
		first, last := l.Range(from, to)
		must.Equal(t, first <= id && id <= last, !at.Before(from) && at.Before(to))
	})
	first, last := snowflake.Default().Range(time.Time{}, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
	must.Equal(t, []sqltype.ID{first, last}, []sqltype.ID{0, math.MaxInt64})
}

func FuzzLayout(f *testing.F) {
	f.Add(41, 10, 12, int64(time.Millisecond), int64(1<<40), false)
	f.Add(64, 0, 0, int64(math.MaxInt64), int64(-1), true)
	f.Add(1, -1, 70, int64(0), int64(5), true)
	f.Fuzz(func(t *testing.T, timeBits, nodeBits, sequenceBits int, tick, id int64, above bool) {
		l := snowflake.Layout{
			Epoch: snowflake.Default().Epoch, Tick: time.Duration(tick),
			TimeBits: timeBits, NodeBits: nodeBits, SequenceBits: sequenceBits, SequenceAboveNode: above,
		}
		p := l.Decode(sqltype.ID(id))
		first, last := l.Range(l.Epoch, l.End())
		must.True(t, p.Node >= 0 && p.Sequence >= 0 && first >= 0 && last >= 0, "%v: %+v, %d to %d", l, p, first, last)
		must.True(t, l.Validate() == nil || first > last, "the invalid %v has a range", l)
	})
}
