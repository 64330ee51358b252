package reshard_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestSplitTwiceAndMerge(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		s.shop(300)
		sleeper, before := s.start(), s.rows("home", "SELECT * FROM users")
		s.move("home", "a,b")
		must.Equal(s, s.count("items"), 300)
		s.move("a", "c,d")
		s.move("b", "e,f")
		for name, residue := range map[string]string{"c": "0", "e": "1", "d": "2", "f": "3"} {
			must.Equal(s, s.rows(name, "SELECT DISTINCT id % 4 FROM items"), []string{residue})
		}
		s.move("c,d,e,f", "g")
		must.Equal(s, s.rows("g", "SELECT * FROM users"), before)

		must.Get(s.mover().Finish(s.Context()))(s)
		must.Equal(s, len(s.rows("g", "SELECT * FROM items")), 300)
		must.Fail(s, must.Err(s.pool("home").Exec("SELECT * FROM gormflake_old_users")), "gormflake_old_users")
		s.app = sleeper
		must.Equal(s, s.do("DELETE FROM users WHERE id = %d", base+5), 1)
		must.Equal(s, s.verify(), map[string]int64{"users": 299, "orders": 299, "items": 299})
		must.Equal(s, testdb.Value[int](s, sleeper, "SELECT COUNT(*) FROM countries"), 2)
	})
}

func TestStepsOutOfOrderAndTwice(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Durable, func(s *site) {
		m, ctx := s.mover(), s.Context()
		must.Be(s, must.Err(m.Status(ctx)), reshard.ErrRefused, "no placement record", "WithDatabases")
		s.shop(10)
		changed := func(result *reshard.Result, err error) string {
			must.OK(s, err)
			return fmt.Sprint(result.Changed, " ", result.Status.Next)
		}
		must.Be(s, must.Err(m.Switch(ctx)), reshard.ErrRefused, "run copy first")
		must.Be(s, must.Err(m.Finish(ctx)), reshard.ErrRefused, "no move has been switched")
		must.Equal(s, changed(m.Abort(ctx)), "false ")
		for want, names := range map[string][2]string{
			`no shard is called "x"`: {"x", "a"}, "name home is taken": {"home", "home"}, "name A is taken": {"home", "a,A"}, `"a b" does not`: {"home", "a b"},
		} {
			must.Be(s, s.tryCopy(names[0], names[1]), reshard.ErrRefused, want)
		}

		must.Equal(s, changed(m.Copy(ctx, split("0"), split("a,b"))), "true switch")
		must.Equal(s, changed(m.Copy(ctx, split("home"), split("a,b"))), "false switch")
		must.Be(s, s.tryCopy("home", "b,a"), reshard.ErrRefused, "a move from home to a, b is under way")
		must.Be(s, must.Err(m.Finish(ctx)), reshard.ErrRefused, "under way")
		must.Equal(s, changed(m.Switch(ctx)), "true finish")
		must.Equal(s, changed(m.Switch(ctx)), "false finish")
		must.Equal(s, changed(m.Copy(ctx, split("home"), split("a,b"))), "false finish")
		must.Be(s, must.Err(m.Abort(ctx)), reshard.ErrRefused, "The way back is a move")
		must.Be(s, s.tryCopy("a,b", "home"), reshard.ErrRefused, "is taken")

		no := errors.New("no")
		must.Be(s, must.Err(s.mover(reshard.WithConfirm(func(question string, _ *reshard.Plan) error {
			must.Contain(s, question, "in database home", "gormflake_old_users")
			return no
		})).Finish(ctx)), no)
		must.Equal(s, changed(m.Finish(ctx)), "true ")
		must.Equal(s, changed(m.Finish(ctx)), "false ")
	})
}

const countryKey = "ALTER TABLE users ADD CONSTRAINT citizen FOREIGN KEY (country_id) REFERENCES countries (id) ON DELETE CASCADE"

func TestPlanAndAbortLeaveNoTrace(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Durable, func(s *site) {
		s.shop(10, "CREATE TABLE awards (user_id BIGINT, CONSTRAINT winner FOREIGN KEY (user_id) REFERENCES users (id))")
		before := s.objects("home")
		must.Contain(s, s.findings("home", "a,b"), "!foreign key awards.winner")
		must.Equal(s, [][]string{s.objects("home"), s.objects("a")}, [][]string{before, nil})

		s.copy("home", "a,b", reshard.WithDroppedForeignKeys("winner"))
		must.Equal(s, s.rows("home", "SELECT format FROM gormflake_placement WHERE name = 'cluster'"), []string{"2"})
		if s.server != testdb.SQLite { // a switch that gives up has dropped the key already
			holder := must.Get(s.pool("home").Begin())(s)
			must.Get(holder.Exec("DELETE FROM items WHERE id = 0"))(s)
			must.Fail(s, s.trySwitch(reshard.WithLockPatience(0)), "gave up", "long transaction", "abort puts them back: awards.winner")
			must.OK(s, holder.Rollback())
			s.exec("home", "INSERT INTO awards VALUES (1)", "DELETE FROM awards")
		}
		s.abort()
		must.Equal(s, [][]string{s.objects("home"), s.objects("a"), s.objects("b")}, [][]string{before, nil, nil})

		s.move("home", "a,b", reshard.WithCrossingForeignKeysDropped())
		s.do("INSERT INTO awards VALUES (%d)", base+500)
		must.Get(s.mover().Finish(s.Context()))(s)
	})
}

func TestOneMoverAtATime(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		s.shop(10)
		s.pools["home"] = s.database("home").With(map[bool]string{true: "_busy_timeout=1"}[s.server == testdb.SQLite]).Open(s)
		s.copy("home", "a,b", at("copying", func() {
			must.Be(s, must.Err(s.mover().Abort(s.Context())), reshard.ErrBusy)
			status := must.Get(s.mover().Status(s.Context()))(s)
			must.Equal(s, fmt.Sprint(status.Running, status.Move.Stage, status.Next), fmt.Sprint(s.server != testdb.SQLite, reshard.Copying, "copy --from home --to a,b"))
		}))
	})
}

func TestWrongDatabasesAreRefused(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Durable, func(s *site) {
		s.shop(10)
		s.databases["twin"], s.databases["self"] = s.database("a"), s.database("home")
		must.Be(s, s.tryCopy("home", "a,twin"), reshard.ErrRefused, "twin", "same database as a")
		must.Be(s, s.tryCopy("home", "a,self"), reshard.ErrRefused, "same database as home")
		s.exec("used", "CREATE TABLE orders (id INT)")
		must.Be(s, s.tryCopy("home", "a,used"), reshard.ErrRefused, "the target used has such a table")
		must.OK(s, must.Get(shardsql.Open(s.Context(), s.pool("foreign"), shardsql.WithDatabases(s.open)))(s).Close())
		must.Be(s, s.tryCopy("home", "a,foreign"), reshard.ErrRefused, "another cluster")

		none := must.Get(reshard.New(s.pool("home"), func(context.Context, string) (*sql.DB, error) { return nil, nil }))(s)
		must.Be(s, must.Err(none.Copy(s.Context(), split("home"), split("a,b"))), cluster.ErrNotGiven, "a, b")
		s.copy("home", "a,b")
		must.Equal(s, must.Get(none.Status(s.Context()))(s).Next, "status")
		must.Be(s, must.Err(must.Get(reshard.New(s.pool("a"), s.open))(s).Status(s.Context())), reshard.ErrRefused, "is the shard or target a", "The home is home")
		must.Be(s, must.Err(shardsql.Open(s.Context(), s.pool("home"), shardsql.WithShards(s.pool("a"), s.pool("b")))), shardsql.ErrPlacementMismatch, "has not completed")

		s.databases["b"], s.pools["b"] = s.server.New(s), nil // it has gone for good
		must.Be(s, s.trySwitch(), reshard.ErrRefused, "database b", "no placement record")
		must.Fail(s, must.Err(s.mover().Abort(s.Context())), "database b", "--gone NAME")
		must.Get(s.mover(reshard.WithDatabasesGone("b")).Abort(s.Context()))(s)
		s.move("home", "a,b")
		must.Be(s, must.Err(must.Get(reshard.New(s.pool("a"), s.open))(s).Copy(s.Context(), split("a"), split("c,d"))), reshard.ErrRefused, "The home is home")
		s.pools["a"], s.pools["b"] = s.pools["b"], s.pools["a"]
		must.Be(s, s.tryCopy("a,b", "c"), reshard.ErrRefused, "database a", "leads to the cluster's database b")
	})
}

func TestClusterFromAListOfShards(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		listed := func(names string) (*sql.DB, error) {
			var pools []*sql.DB
			for _, name := range split(names) {
				pools = append(pools, s.pool(name))
			}
			return s.tryStart(shardsql.WithShards(pools...), shardsql.WithTables(shopTables[0]))
		}
		s.app, s.unready = must.Get(listed("0,1"))(s), true
		s.do("CREATE TABLE users (id BIGINT PRIMARY KEY)")
		s.do("INSERT INTO users (id) VALUES (%d), (%d), (%d), (%d)", base, base+1, base+2, base+3)
		s.exec("1", "CREATE TABLE notes (id INT)", "INSERT INTO notes VALUES (1)")
		must.Be(s, s.tryCopy("1", "c,d"), reshard.ErrRefused, "notes", "--leave notes")
		s.copy("1", "c,d", reshard.WithTablesLeft("notes"))
		must.Equal(s, testdb.Value[int](s, must.Get(listed("0,1"))(s), fmt.Sprint("SELECT COUNT(*) FROM users WHERE id = ", base+1)), 1)
		must.OK(s, s.trySwitch())

		must.Equal(s, s.do("DELETE FROM users WHERE id = %d", base), 1)
		must.Be(s, must.Err(s.app.Exec(fmt.Sprint("DELETE FROM users WHERE id = ", base+1))), shardsql.ErrMoved, "WithDatabases")
		must.Be(s, must.Err(listed("0,1")), shardsql.ErrMoved)
		s.move("0", "a,b")
		must.Be(s, must.Err(listed("a,b,c,d")), shardsql.ErrPlacementMismatch, "other slots")
		s.app = must.Get(listed("a,c,b,d"))(s)
		must.Equal(s, s.count("users"), 3)
	})
}
