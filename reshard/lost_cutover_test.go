package reshard_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// backUp dumps a database, and returns the function that takes it back to this moment.
func (s *site) backUp(name string) (restore func()) {
	s.Helper()
	d := s.database(name)
	dump := d.Dump(s)
	return func() {
		s.pool(name).SetMaxIdleConns(0) // a failover ends the connections
		d.Restore(s, dump)
		s.pool(name).SetMaxIdleConns(2)
		// On a slow machine the beats would be first to show the loss. These tests are about the records.
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, pool := range s.pools {
			if pool != nil {
				_, _ = pool.Exec("DELETE FROM gormflake_notes WHERE name LIKE 'beats:%'") // some have no such table
			}
		}
	}
}

// The statements after which a mover is killed: with its cut-over announced, and with it made but told to nobody.
const (
	afterLock   = `^LOCK TABLE|^BEGIN EXCLUSIVE`
	afterRename = `^RENAME TABLE|^BEGIN NOT ATOMIC|^COMMIT of (ALTER TABLE .* RENAME|CREATE TABLE gormflake_retired)`
)

// processes returns the site as one whose movers are processes.
func (s *site) processes() *liveSite { return &liveSite{site: s, addresses: s.databases} }

// killSwitch runs a switch in a process that outlives some statements of a kind, and is killed after the next.
func (s *site) killSwitch(after string, outlives int32) {
	s.Helper()
	out, err := s.processes().moverCommand(orders{Step: "switch", KillAfter: after, Outlives: outlives}).Output()
	must.True(s, err != nil && len(out) > 0, "the mover was not killed: %v", err)
}

// A moment is one to which the home database can be taken back.
type moment struct {
	stage   string
	restore func()
}

// approachCutOver takes a move as far as its announcement, and backs the home up at each stage.
func (s *site) approachCutOver(from, to string) (moments []moment) {
	s.Helper()
	keep := func(stage string) { moments = append(moments, moment{stage, s.backUp("home")}) }
	keep("before the move")
	s.copy(from, to, reshard.WithCrossingForeignKeysDropped(), reshard.WithProgress(func(p reshard.Progress) {
		if strings.HasPrefix(p.Doing, "making the tables") {
			keep("preparing")
		} else if strings.HasPrefix(p.Doing, "copying orders") && len(moments) == 2 {
			keep("copying")
		}
	}))
	if s.server != testdb.SQLite { // which has no log
		s.do("UPDATE users SET n = n + 1")
	}
	keep("copied")
	s.killSwitch(afterLock, 0)
	keep("switching")
	must.Equal(s, len(moments), 5)
	return moments
}

// serve changes every row, adds some, and returns the users as they are then.
func (s *site) serve(shards string) []string {
	s.Helper()
	s.do("UPDATE users SET n = n + 100")
	for n := range 4 {
		s.do("INSERT INTO users (id, email, n) VALUES (%d, 'new%d', 0)", int(base)+1000+n, n)
	}
	return s.rows(shards, "SELECT * FROM users")
}

// forgetUse leaves some targets as processes do that may not write their records.
func (s *site) forgetUse(targets string) {
	s.Helper()
	for _, name := range split(targets) {
		s.exec(name, `UPDATE gormflake_placement SET body = replace(body, '"active"', '"filling"') WHERE name = 'cluster'`)
	}
}

// contents returns the records and the users of some databases.
func (s *site) contents(names string) []string {
	s.Helper()
	return append(s.rows(names, "SELECT * FROM gormflake_placement"), s.rows(names, "SELECT * FROM users")...)
}

// refusesEveryStep checks that no step changes the shards, and that each one which can know of the lost cut-over says so.
func (s *site) refusesEveryStep(stage, from, to, shards string) {
	s.Helper()
	before, record := s.contents(shards), s.rows("home", "SELECT * FROM gormflake_placement")
	for step, err := range s.everyStep(s.mover(), from, to) {
		// A home that was the only database knows no other's name then, until a step gives it some.
		if stage != "before the move" || from != "home" || step == "plan" || step == "copy" {
			must.True(s, errors.Is(err, reshard.ErrRefused), "%s with the home %s: got %v", step, stage, err)
			must.Fail(s, err, "back at a moment before a cut-over", "gormflake reshard rejoin --to "+to)
		}
	}
	must.Equal(s, s.contents(shards), before)
	must.Equal(s, s.rows("home", "SELECT * FROM gormflake_placement"), record)
}

// rejoin follows the refusal's advice, and checks that a process which starts then has these users.
func (s *site) rejoin(to string, users []string, opts ...reshard.Option) {
	s.Helper()
	status := must.Get(s.mover(opts...).Rejoin(s.Context(), split(to)))(s).Status
	must.True(s, status.Move == nil && status.Next == "finish", "%+v", status)
	var shards []string
	for _, shard := range status.Shards {
		shards = append(shards, shard.Name)
	}
	must.Equal(s, s.rows(strings.Join(shards, ","), "SELECT * FROM users"), users)
	s.app = s.start()
	must.Equal(s, s.count("users"), len(users))
	must.Equal(s, s.verify()["users"], int64(len(users)))
	must.True(s, must.Err(s.pool("home").Exec("DELETE FROM users")) != nil, "the home has a table of users")
}

const awards = "CREATE TABLE awards (user_id BIGINT, CONSTRAINT winner FOREIGN KEY (user_id) REFERENCES users (id))"

// quickServers are enough where only the records matter. scripts/test-reshard takes them all.
func quickServers() []testdb.Server {
	if os.Getenv("GORMFLAKE_SOAK") != "" {
		return testdb.Durable
	}
	return []testdb.Server{testdb.SQLite, testdb.Postgres}
}

// eachKindOfMove runs a test on a shop that is ready for a move. Shards are those that it has after that move.
func eachKindOfMove(t *testing.T, firstSplitOn []testdb.Server, test func(s *site, from, to, shards string)) {
	t.Parallel()
	for name, c := range map[string]struct{ from, to, shards string }{
		"first split": {"home", "a,b", "a,b"}, "second split": {"a", "c,d", "b,c,d"}, "merge": {"a,b", "c", "c"},
	} {
		t.Run(name, func(t *testing.T) {
			servers := quickServers()
			if c.from == "home" {
				servers = firstSplitOn
			}
			eachSite(t, servers, func(s *site) {
				s.shop(8, awards)
				if c.from != "home" {
					s.move("home", "a,b", reshard.WithCrossingForeignKeysDropped())
				}
				test(s, c.from, c.to, c.shards)
			})
		})
	}
}

func TestHomeBackBeforeACutOver(t *testing.T) {
	testdb.Long(t)
	eachKindOfMove(t, testdb.Durable, func(s *site, from, to, shards string) {
		moments := s.approachCutOver(from, to)
		must.OK(s, s.trySwitch())
		users := s.serve(shards)
		must.Get(s.mover().Finish(s.Context()))(s)
		served := s.contents(shards)
		for _, m := range moments {
			m.restore()
			s.refusesEveryStep(m.stage, from, to, shards)
			s.rejoin(to, users)
			must.Equal(s, s.contents(shards), served)
			s.do("INSERT INTO awards VALUES (%d)", base+1000)
		}
		must.Get(s.mover().Finish(s.Context()))(s)
		must.Be(s, must.Err(s.mover().Rejoin(s.Context(), split(to))), reshard.ErrRefused, "no database shows a cut-over")
	})
}

func TestHomeBackBeforeACutOverThatWasNotPublished(t *testing.T) {
	testdb.Long(t)
	eachKindOfMove(t, quickServers(), func(s *site, from, to, shards string) {
		moments := s.approachCutOver(from, to)
		s.killSwitch(afterRename, int32(strings.Count(from, ",")))
		users := s.serve(shards)
		s.forgetUse(to)
		for _, m := range moments[:4] {
			m.restore()
			s.refusesEveryStep(m.stage, from, to, shards)
		}
		moments[4].restore()
		if from != "home" { // the home has lost nothing that matters
			must.OK(s, s.trySwitch())
			must.Equal(s, s.rows(shards, "SELECT * FROM users"), users)
			return
		}
		s.refusesEveryStep(moments[4].stage, from, to, shards)
		s.rejoin(to, users)
	})
}

func TestHomeThatFailsJustAfterItsRename(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.Postgres}, func(s *site) {
		s.shop(8).copy("home", "a,b")
		s.killSwitch(afterLock, 0)
		restore := s.backUp("home")
		s.databases["home"] = s.databases["home"].With("application_name=" + s.databases["home"].Schema)
		err := s.processes().interrupt(orders{Step: "switch", KillAfter: afterRename}, func() {
			s.exec("home", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = current_schema()")
		})
		must.True(s, err != nil, "the switch has ended without its home")
		users := s.serve("a,b")

		restore() // to a replica that has everything but the rename
		s.exec("home", `UPDATE gormflake_placement SET body = replace(body, '"attempts":1', '"attempts":99')`)
		s.refusesEveryStep("switching", "home", "a,b", "a,b")
		s.rejoin("a,b", users)
	})
}

// The home then looks as if the mover had been killed before its rename. Only a process has seen otherwise.
func TestHomeThatFailsTogetherWithItsMover(t *testing.T) {
	eachSite(t, quickServers(), func(s *site) {
		s.shop(8).copy("home", "a,b")
		s.killSwitch(afterLock, 0)
		restore := s.backUp("home")
		s.killSwitch(afterRename, 0)
		if s.server == testdb.Postgres { // a process that may only read follows all the same
			open := func(_ context.Context, name string) (*sql.DB, error) {
				return s.database(name).With("default_transaction_read_only=on").Open(s), nil
			}
			reader := must.Get(s.tryStart(shardsql.WithDatabases(open)))(s)
			must.Equal(s, testdb.Value[string](s, reader, "SELECT email FROM users WHERE id = $1", base), "u0")
			must.OK(s, reader.Close())
		}
		users := s.serve("a,b")
		restore()
		s.exec("home", `UPDATE gormflake_placement SET body = replace(body, '"attempts":1', '"attempts":2')`)
		s.refusesEveryStep("switching", "home", "a,b", "a,b")
		must.Fail(s, must.Err(s.tryStart(shardsql.WithDatabases(s.open))), "back at a moment before a cut-over")

		// The manual gives this way out where no process could leave its sign.
		s.forgetUse("a,b")
		must.Be(s, must.Err(s.mover().Rejoin(s.Context(), split("a,b"))), reshard.ErrRefused, "no database shows")
		s.exec("home", "DELETE FROM gormflake_placement WHERE name = 'move'")
		s.rejoin("a,b", users)
	})
}

func TestHomeBackBeforeTwoCutOvers(t *testing.T) {
	testdb.Long(t)
	eachSite(t, quickServers(), func(s *site) {
		s.club().copy("home", "a,b")
		restore := s.backUp("home")
		must.OK(s, s.trySwitch())
		s.app = s.start(shardsql.WithTables(shopTables[0]))
		s.do("CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(20), n INT)")
		s.move("a", "c,d")
		users := s.serve("b,c,d")
		restore()
		s.exec("home", "INSERT INTO members VALUES (1, 'late', 1)")
		must.Be(s, s.trySwitch(), reshard.ErrRefused, "generation 3, with the shards b, c, d", "rejoin --to a,b,c,d")

		s.databases["a"], s.pools["a"] = s.server.New(s), nil // it was dropped once it had been retired
		must.Fail(s, must.Err(s.mover().Rejoin(s.Context(), split("a,b"))), "database a", "--gone NAME")
		no := errors.New("no")
		must.Be(s, must.Err(s.mover(reshard.WithDatabasesGone("a"), reshard.WithConfirm(func(question string, _ *reshard.Plan) error {
			must.Contain(s, question, "in database home will be renamed", "the shards are b, c, d")
			return no
		})).Rejoin(s.Context(), split("a,b"))), no)
		s.rejoin("a,b", users, reshard.WithDatabasesGone("a"))
		must.Equal(s, s.rows("home", "SELECT email FROM gormflake_old_members WHERE id = 1"), []string{"late"})

		must.Equal(s, s.do("DELETE FROM plans WHERE id = 1"), 1)
		must.Equal(s, s.count("members"), 4)
		s.move("b,c,d", "e")
		must.Get(s.mover().Finish(s.Context()))(s)
	})
}

// The home is the first source, the last, or none.
func TestHomeBackInAClusterFromAList(t *testing.T) {
	testdb.Long(t)
	for _, shards := range []string{"home,other", "other,home", "one,other"} {
		t.Run(shards, func(t *testing.T) {
			eachSite(t, quickServers(), func(s *site) {
				first, second, _ := strings.Cut(shards, ",")
				s.databases["0"], s.databases["1"] = s.database(first), s.database(second)
				s.app = must.Get(s.tryStart(shardsql.WithShards(s.pool(first), s.pool(second)), shardsql.WithTables(shopTables[0])))(s)
				s.do("CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(20), n INT)")
				must.OK(s, s.app.Close())
				s.exec("home", "DELETE FROM gormflake_notes") // as if that was long ago
				s.app = s.start()
				s.copy("0,1", "c")
				restore := s.backUp("home")

				s.killSwitch(afterRename, 1)
				users := s.serve("c")
				restore()
				s.refusesEveryStep("copied", "0,1", "c", "c")
				s.rejoin("c", users)
			})
		})
	}
}

func TestHomeThatHasAViewBack(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.SQLite, testdb.Postgres}, func(s *site) {
		restore := s.shop(8, "CREATE VIEW emails AS SELECT email FROM users").backUp("home")
		s.exec("home", "DROP VIEW emails")
		s.move("home", "a,b")
		users := s.serve("a,b")
		restore()
		must.Be(s, must.Err(s.mover().Rejoin(s.Context(), split("a,b"))), reshard.ErrRefused, "view emails")
		s.exec("home", "DROP VIEW emails")
		s.rejoin("a,b", users)
	})
}

func TestAbortDoesNotDropAServingTargetThatItCouldNotAskAtFirst(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.SQLite, testdb.Postgres}, func(s *site) {
		s.shop(8).copy("home", "a,b")
		restore := s.backUp("home")
		must.OK(s, s.trySwitch())
		users := s.serve("a,b")
		restore()

		down := errors.New("it is down")
		alone := must.Get(reshard.New(s.pool("home"), func(context.Context, string) (*sql.DB, error) { return nil, down }))(s)
		status := must.Get(alone.Status(s.Context()))(s)
		must.Equal(s, status.Unreached, split("a,b"))
		must.Equal(s, status.Next, "status")
		home := func() []string { return append(s.objects("home"), s.contents("home")...) }
		before := home()
		must.Be(s, must.Err(alone.Abort(s.Context())), down)
		empty := map[string]*sql.DB{"a": s.pool("x"), "b": s.pool("y")}
		for _, others := range []map[string]*sql.DB{nil, empty} {
			for _, gone := range [][]string{nil, {"a"}} {
				open := func(_ context.Context, name string) (*sql.DB, error) { return others[name], nil }
				m := must.Get(reshard.New(s.pool("home"), open, reshard.WithDatabasesGone(gone...)))(s)
				must.Be(s, must.Err(m.Abort(s.Context())), reshard.ErrRefused, "may hold the live rows")
			}
		}
		must.Equal(s, home(), before)
		s.refusesEveryStep("aborting", "home", "a,b", "a,b")
		must.Be(s, must.Err(s.mover(reshard.WithDatabasesGone("a", "b")).Abort(s.Context())), reshard.ErrRefused, "rejoin")
		s.rejoin("a,b", users)
	})
}

func TestRejoinRefusesWrongArguments(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.SQLite}, func(s *site) {
		restore := s.shop(8).backUp("home")
		s.move("home", "a,b")
		users := s.serve("a,b")
		must.Be(s, must.Err(s.mover(reshard.WithDatabasesGone("b")).Finish(s.Context())), reshard.ErrRefused, "--gone names b", "live rows")
		restore()
		before := s.contents("home")
		for _, to := range []string{"b,a", "b"} {
			for _, err := range []error{must.Err(s.mover().Rejoin(s.Context(), split(to))), s.tryCopy("home", to)} {
				must.Be(s, err, reshard.ErrRefused, "wrong order", "rejoin --to a,b")
				must.True(s, !strings.Contains(err.Error(), "DSN") && !strings.Contains(err.Error(), "--gone"), "%v", err)
			}
		}
		must.Be(s, must.Err(s.mover(reshard.WithDatabasesGone("b")).Rejoin(s.Context(), split("a,b"))), reshard.ErrRefused, "--gone names b", "live rows")
		must.Equal(s, s.contents("home"), before)
		s.rejoin("a,b", users)
	})
}

func TestCutOverDuringAStatusIsNoFailover(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.Postgres}, func(s *site) {
		s.shop(8).copy("home", "a,b")
		m := must.Get(reshard.New(s.pool("home"), func(ctx context.Context, name string) (*sql.DB, error) {
			must.OK(s, s.trySwitch())
			return s.open(ctx, name)
		}))(s)
		must.Get(m.Status(s.Context()))(s)
	})
}

func TestKilledSwitchIsNoFailover(t *testing.T) {
	testdb.Long(t)
	eachSite(t, []testdb.Server{testdb.Postgres}, func(s *site) {
		s.shop(8).copy("home", "a,b")
		s.killSwitch(`^COMMIT of INSERT INTO gormflake_placement.*cut_over`, 0)
		s.do("UPDATE users SET n = 1")
		must.OK(s, s.trySwitch())

		// With the targets, the source and the shard that stays told, and the home not yet.
		s.copy("a", "c,d")
		s.killSwitch(`^COMMIT of UPDATE gormflake_placement.*cluster$`, 5)
		must.Equal(s, s.rows("home,a,b,c,d", "SELECT body::json->>'generation' FROM gormflake_placement WHERE name = 'cluster'"), split("2,3,3,3,3"))
		must.OK(s, s.trySwitch())
		must.Equal(s, s.rows("b,c,d", "SELECT SUM(n) FROM users"), split("2,2,4"))
	})
}
