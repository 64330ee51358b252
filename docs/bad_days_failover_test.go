package docs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// A shard's replica has every commit, and the home's has lagged.
func TestBadDaysFailover(t *testing.T) {
	testdb.Soak(t)
	testdb.NoStandIn(t) // MariaDB cannot commit atomically with a binary log
	quickTicks(t)
	program := child.Build(t, "../cmd/gormflake")
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		for name, variable := range map[string]string{"shop_b": "GORMFLAKE_DSN_B", "shop_home": "GORMFLAKE_DSN"} {
			t.Run(name, func(t *testing.T) {
				source := server.StartSource(t)
				replica := server.StartReplica(t, source, 0)
				s := newShop(t, server, program)
				s.moved.Store(name, bare(source.Address))
				s.sh(fmt.Sprintf("export REPLICA=%q %s=%q\n%s", bare(replica.Address), variable, s.address(name)+"/"+name, s.client("_replica", bare(replica.Address))))
				a := s.setUp()
				s.sh("export GORMFLAKE_DATABASES=\"$SERVER/shop_{name}\"\n" + split)

				standby := testdb.Database{Server: server, DSN: bare(replica.Address) + "/" + s.prefix + name}.Open(t)
				testdb.Exec(t, s.open(name), "CREATE TABLE caught_up (id INT PRIMARY KEY)")
				must.Eventually(t, "the replica", func() bool { return must.Err(standby.ExecContext(t.Context(), "SELECT id FROM caught_up")) == nil })
				lags := name == "shop_home"
				if lags && server == testdb.Postgres {
					replica.Kill()
				} else if lags {
					testdb.Exec(t, standby, "STOP REPLICA")
				}
				if lags {
					must.OK(t, a.signUp(1, "late"))
					s.passADay()
				}
				source.Kill()
				if lags && server == testdb.Postgres {
					replica.Restart()
				}

				s.follow(failOver, s.variant())
				s.sh(strings.NewReplacer("GORMFLAKE_DSN_B", variable, "shop_b", name).Replace(s.steps[failOver][2].script))
				s.moved.Store(name, bare(replica.Address))
				if !lags {
					must.Eventually(t, "the running application to find the shard", func() bool { return must.Err(a.count("users")) == nil })
					must.OK(t, a.signUp(1, "late"))
					s.sh("gormflake verify")
				} else {
					a.stop()
					must.Be(t, must.Err(s.tryStart("shop")), shardsql.ErrPlacementMismatch, "gormflake accept")
					must.Contain(t, s.sh(s.steps[loseShard][1].script), "it has lost what was written")
					s.age(time.Minute, clusterNames...)
					must.Contain(t, s.follow(loseShard, 2), "rows were missing from the list of unique values for their email (1), and are now in it")
					a = s.start()
				}
				a.has("users", 3)
				must.True(t, a.signUp(0, "late") != nil, "an address was taken twice")
			})
		}
	})
}
