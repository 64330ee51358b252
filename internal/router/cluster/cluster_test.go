package cluster_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

var (
	users  = placement.Table{Name: "users", Key: placement.Column{Name: "id"}}
	orders = placement.Table{Name: "orders", Key: placement.Column{Name: "user_id"}, ID: placement.Column{Name: "id"}}
)

func twoShards(t *testing.T) []*sql.DB {
	pools := []*sql.DB{testdb.SQLite.New(t).Open(t), testdb.SQLite.New(t).Open(t)}
	for _, pool := range pools {
		testdb.Exec(t, pool, "CREATE TABLE users (id BIGINT PRIMARY KEY)", "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)")
	}
	return pools
}

// open starts a process whose home database is the first of its shards.
func open(t *testing.T, pools ...*sql.DB) (*cluster.Cluster, error) {
	listed := must.Get(shard.NewCluster(must.Get(shard.Modulo(len(pools)))(t), pools...))(t)
	return cluster.Open(t.Context(), cluster.Config{Cluster: listed, Home: pools[0], Layout: snowflake.Default()})
}

func TestRecordIsWrittenInTheNewestFormatAndChecked(t *testing.T) {
	pools := twoShards(t)
	first := must.Get(open(t, pools...))(t)
	must.Get(cluster.Keeper{Cluster: first}.Adopt(t.Context(), users, nil))(t)
	for _, pool := range pools {
		must.Equal(t, testdb.Column[string](t, pool, "SELECT name || ' ' || format FROM gormflake_placement ORDER BY name"), []string{"cluster 2", "table:users 2"})
	}
	s := must.Get(open(t, pools...))(t).Snapshot()
	must.True(t, s.Home == s.Owner(4) && s.Owner(5).Pool == pools[1] && len(s.Tables.All()) == 1, "a second process has another picture")
	must.Be(t, must.Err(open(t, pools[1], pools[0])), cluster.ErrMismatch, "recorded as database 1")
	must.Be(t, must.Err(open(t, pools[0], twoShards(t)[0])), cluster.ErrMismatch, "no record")
}

func TestAdoptionChecksEveryRowAndFindsTheFloor(t *testing.T) {
	pools := twoShards(t)
	testdb.Exec(t, pools[1], "INSERT INTO users VALUES (2)", "INSERT INTO orders VALUES (72057594037927936, 1)")
	c := must.Get(open(t, pools...))(t)
	must.Be(t, must.Err(cluster.Keeper{Cluster: c}.Adopt(t.Context(), users, nil)), cluster.ErrMismatch, "database 1", "id = 2")
	_, match := c.Snapshot().Tables.Named("users")
	must.Equal(t, match, placement.Unclaimed)

	adopted := must.Get(cluster.Keeper{Cluster: c}.Adopt(t.Context(), orders, nil))(t)
	must.True(t, adopted.Covers(1<<56) && !adopted.Covers(1<<56+1), "the floor is %d", adopted.Floor)
}

func TestOneTablesScanHoldsUpNoOtherTable(t *testing.T) {
	pools := twoShards(t)
	c := must.Get(open(t, pools...))(t)
	adopted := make(chan error, 1)
	_, err := c.AdoptIn(t.Context(), users, func(*cluster.Database) (db.Conn, error) {
		adopted <- must.Err(cluster.Keeper{Cluster: c}.Adopt(t.Context(), orders, nil)) // in the midst of the scan
		return nil, context.Canceled
	})
	must.Be(t, err, context.Canceled)
	must.OK(t, <-adopted)
}

func TestInterruptedAdoptionOfABroadcastTableGetsItsSecondPass(t *testing.T) {
	t.Parallel()
	pools, passes, failure := twoShards(t), []bool{}, context.Canceled
	adopt := func(c *cluster.Cluster) error {
		return must.Err(cluster.Keeper{Cluster: c}.Adopt(t.Context(), placement.Table{Name: "users", Broadcast: true}, func(again bool) error {
			if passes = append(passes, again); again {
				return failure
			}
			return nil
		}))
	}
	first := must.Get(open(t, pools...))(t)
	must.Be(t, adopt(first), failure)
	must.Be(t, adopt(first), failure)
	failure = nil
	second := must.Get(open(t, pools...))(t)
	must.OK(t, adopt(second))
	must.OK(t, adopt(second))
	must.OK(t, adopt(must.Get(open(t, pools...))(t)))
	must.Equal(t, passes, []bool{false, true, true, true})
}

func TestNoNoteIsAddedWhileARestoreLoads(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		pool := server.New(t).Open(t)
		home := cluster.Keeper{Cluster: must.Get(open(t, pool))(t)}.Home()
		must.OK(t, home.SetNote(t.Context(), "mine", "1"))
		must.OK(t, home.SetNote(t.Context(), "mine", "2"))
		must.Equal(t, testdb.Column[string](t, pool, "SELECT body FROM gormflake_notes WHERE name = 'mine'"), []string{"2"})
		addsNone := func(a cluster.Access) {
			must.Fail(t, a.SetNote(t.Context(), "mine", "3"))
			must.Fail(t, must.Err(a.PutNote(t.Context(), cluster.Note{Name: "turn"}, "3")))
		}
		// Over a live database, the record stays while the notes are dropped, created and filled.
		testdb.Exec(t, pool, "DROP TABLE gormflake_notes")
		addsNone(home)
		testdb.Exec(t, pool, "CREATE TABLE gormflake_notes (name VARCHAR(191), format INT, body TEXT, written BIGINT)")
		addsNone(home)
		testdb.Exec(t, pool, "INSERT INTO gormflake_notes VALUES ('loaded', 1, '', 1)")
		if server == testdb.Postgres {
			addsNone(home)
		}
		testdb.Exec(t, pool, "ALTER TABLE gormflake_notes ADD PRIMARY KEY (name)")
		must.OK(t, home.SetNote(t.Context(), "mine", "4"))

		for _, step := range []string{"DELETE FROM gormflake_placement", "DROP TABLE gormflake_placement"} {
			testdb.Exec(t, pool, step)
			must.Fail(t, must.Err(home.PutNote(t.Context(), cluster.Note{Name: "turn"}, "3")))
		}
		must.Equal(t, testdb.Value[int](t, pool, "SELECT COUNT(*) FROM gormflake_notes WHERE name = 'turn'"), 0)
	})
}
