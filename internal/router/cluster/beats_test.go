package cluster

import (
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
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

// withShards opens a cluster whose home is no shard.
func withShards(t *testing.T, n int) Keeper {
	pools := make([]*sql.DB, n)
	for i := range pools {
		pools[i] = testdb.Postgres.New(t).Open(t)
	}
	listed := must.Get(shard.NewCluster(must.Get(shard.Deal(n))(t), pools...))(t)
	return Keeper{Cluster: must.Get(Open(t.Context(), Config{Cluster: listed, Home: testdb.Postgres.New(t).Open(t), Layout: snowflake.Default()}))(t)}
}

const anHourPasses = "UPDATE gormflake_notes SET written = written - 3600000000"

func TestRivalBeatsNeverPartAShardFromItsHome(t *testing.T) {
	t.Parallel()
	k := withShards(t, 1)
	d := k.Snapshot().Shards[0]
	var rivals sync.WaitGroup
	var seen sync.Map
	for range 4 {
		rivals.Go(func() {
			for range 15 {
				testdb.Exec(t, d.Pool, anHourPasses)
				k.Beat(t.Context())
				seen.Store(testdb.Value[string](t, d.Pool, "SELECT body FROM gormflake_notes"), true)
				if err := CheckOriginal(t.Context(), k.Home(), k.At(d)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	rivals.Wait()
	lists := 0
	for range seen.Range {
		lists++
	}
	must.True(t, lists > 2, "there were only %d beats", lists)
}

func TestSilentShardsHoldUpNoBeat(t *testing.T) {
	t.Parallel()
	k := withShards(t, Parallel/4+1)
	shards := k.Snapshot().Shards
	last := shards[len(shards)-1]
	for _, d := range shards[:len(shards)-1] {
		tx := must.Get(d.Pool.Begin())(t)
		defer func() { must.OK(t, tx.Rollback()) }()
		must.Get(tx.Exec("LOCK TABLE gormflake_notes"))(t)
	}
	testdb.Exec(t, last.Pool, anHourPasses)
	const query = "SELECT body FROM gormflake_notes WHERE name LIKE '%:4:'"
	before := testdb.Value[string](t, k.Home().Pool, query)
	go k.Beat(t.Context())
	must.Eventually(t, "a beat of the shard that answers", func() bool { return testdb.Value[string](t, k.Home().Pool, query) != before })
	must.True(t, shards[0].Pool.Stats().InUse == 2, "the beat has waited until a silent shard was given up")
}
