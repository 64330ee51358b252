package reshard_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// club has members whose e-mail is unique, and whose plan is in a broadcast table. That refers to a table of the home database.
func (s *site) club() *site {
	s.exec("home",
		"CREATE TABLE currencies (id INT PRIMARY KEY)", "INSERT INTO currencies VALUES (1)",
		"CREATE TABLE plans (id INT PRIMARY KEY, price INT, currency_id INT, CONSTRAINT priced FOREIGN KEY (currency_id) REFERENCES currencies (id))",
		"CREATE TABLE members (id BIGINT PRIMARY KEY, email VARCHAR(20), plan_id INT, CONSTRAINT one_email UNIQUE (email), CONSTRAINT booked FOREIGN KEY (plan_id) REFERENCES plans (id) ON DELETE CASCADE)",
		"CREATE TABLE offers (member_id BIGINT PRIMARY KEY, plan_id INT, CONSTRAINT offered FOREIGN KEY (plan_id) REFERENCES plans (id))")
	s.app = s.start(shardsql.WithTables(shardsql.Table{Name: "plans", Broadcast: true},
		shardsql.Table{Name: "members", Key: "id"}, shardsql.Table{Name: "offers", Key: "member_id"}))
	s.do("INSERT INTO plans (id, price, currency_id) VALUES (1, 0, 1), (2, 0, 1), (3, 0, 1)")
	for n := range sqltype.ID(8) {
		s.do("INSERT INTO members (id, email, plan_id) VALUES (%d, 'm%d', %d)", base+n, n, 1+n%2)
	}
	s.do("INSERT INTO offers (member_id, plan_id) VALUES (%d, 3)", base)
	return s
}

func (s *site) hasEqualCopies(names string) {
	s.Helper()
	for _, name := range split(names) {
		must.Equal(s, s.rows(name, "SELECT * FROM plans"), s.rows("home", "SELECT * FROM plans"))
	}
}

func TestConstraintsSurviveMoves(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Durable, func(s *site) {
		s.club()
		must.True(s, !strings.Contains(s.findings("home", "a,b"), "unique index"), "%s", s.findings("home", "a,b"))
		before := s.objects("a")
		s.copy("home", "a,b")
		s.abort()
		must.Equal(s, s.objects("a"), before)

		s.copy("home", "a,b")
		s.do("UPDATE plans SET price = 5")
		if s.server != testdb.SQLite { // whose sharded rows must not change during a move
			s.do("DELETE FROM plans WHERE id = 2")
		}
		must.OK(s, s.trySwitch())
		s.hasEqualCopies("a,b")
		s.do("DELETE FROM offers")
		s.do("DELETE FROM plans WHERE id > 1") // the old tables do not stand in the way
		must.Equal(s, s.verify(), map[string]int64{"members": 4, "offers": 0})

		s.move("a,b", "c,d,e")
		must.Get(s.mover().Finish(s.Context()))(s)
		s.do("INSERT INTO plans (id, price, currency_id) VALUES (4, 0, 1)")
		s.hasEqualCopies("c,d,e")
		s.do("INSERT INTO members (id, email, plan_id) VALUES (%d, 'm1', 4)", base+100)
		for n := range sqltype.ID(3) {
			must.True(s, db.IsDuplicate(must.Err(s.app.Exec(fmt.Sprintf("INSERT INTO members (id, email) VALUES (%d, 'm2')", base+101+n)))), "a duplicate has got in")
		}
		must.Equal(s, testdb.Value[int](s, s.app, "SELECT price FROM members m JOIN plans p ON p.id = m.plan_id WHERE email = 'm2'"), 5)
		must.Fail(s, must.Err(s.app.Exec("INSERT INTO plans (id, currency_id) VALUES (5, 9)")))
		must.Fail(s, must.Err(s.app.Exec(fmt.Sprintf("INSERT INTO members (id, plan_id) VALUES (%d, 9)", base+110))))
	})
}

func TestBroadcastWritersGoOnThroughASplit(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		s.club()
		ctx, stop := context.WithCancel(s.Context())
		defer stop()
		var writers errgroup.Group
		var raises atomic.Int64
		for w := range 2 {
			app := s.start()
			writers.Go(func() error {
				for n := 100 + w; ctx.Err() == nil; n += 2 {
					for _, statement := range []string{
						fmt.Sprintf("INSERT INTO plans (id, price) VALUES (%d, 0)", n),
						fmt.Sprintf("INSERT INTO members (id, email, plan_id) VALUES (%d, 'w%d', %[2]d)", base+sqltype.ID(n), n),
						"UPDATE plans SET price = price + 1 WHERE id = 1",
						fmt.Sprintf("DELETE FROM plans WHERE id = %d", n),
					} {
						_, err := app.Exec(statement)
						for db.IsConflict(err) {
							_, err = app.Exec(statement)
						}
						if err != nil {
							return fmt.Errorf("%s: %w", statement, err)
						}
					}
					raises.Add(1)
					time.Sleep(20 * time.Millisecond)
				}
				return nil
			})
		}
		s.move("home", "a,b")
		s.move("a", "c,d")
		stop()
		must.OK(s, writers.Wait())
		s.hasEqualCopies("b,c,d")
		must.Equal(s, testdb.Value[int64](s, s.app, "SELECT price FROM plans WHERE id = 1"), raises.Load())
		must.Equal(s, s.verify()["members"], 8)
	})
}

// broadcaster runs a statement, and is killed once the home database has committed it. Its last argument is "partial" or "atomic".
func broadcaster(args []string) error {
	t := &trap{}
	if err := json.Unmarshal([]byte(args[0]), &t.Databases); err != nil {
		return err
	}
	db, err := connect(false, args[2] == "partial", t.Databases["home"].Server, t.open, nil)
	if err != nil {
		return err
	}
	t.afterHome = func() {
		_ = syscall.Kill(syscall.Getpid(), syscall.SIGKILL) // the test sees if it has not
		select {}
	}
	return db.Exec(args[1]).Error
}

func TestVerifyRepairsTheCopiesAfterAKill(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		must.OK(s, s.club().app.Close())
		s.move("home", "a,b")
		all := string(must.Get(json.Marshal(addresses{"home": s.database("home"), "a": s.database("a"), "b": s.database("b")}))(s))
		// Each start mends what the process before it has left.
		for _, statement := range []string{"INSERT INTO plans (id) VALUES (4)", "UPDATE plans SET price = 9 WHERE id = 1", "DELETE FROM plans WHERE id = 2"} {
			must.Fail(s, child.Command(s, "broadcaster", all, statement, "partial").Run(), "killed")
		}
		found := s.check(verify.Options{})
		must.Equal(s, found.Open(), 2)
		must.Contain(s, found.Findings[0].String(), "database a, table plans: its copy differs", "(1)", "(only here)")
		must.Equal(s, s.repair().Open(), 0)
		s.hasEqualCopies("a,b")
		must.Equal(s, s.verify()["members"], 4)
	})
}

func TestVerifyFinishesAnAtomicBroadcastAfterAKill(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		must.OK(s, s.club().app.Close())
		s.move("home", "a,b")
		all := string(must.Get(json.Marshal(addresses{"home": s.database("home"), "a": s.database("a"), "b": s.database("b")}))(s))
		must.Fail(s, child.Command(s, "broadcaster", all, "DELETE FROM plans WHERE id = 2", "atomic").Run(), "killed")
		report := s.check(verify.Options{})
		must.Equal(s, fmt.Sprint(report.Finished, report.Findings), "2 []")
		s.hasEqualCopies("a,b")
		must.Equal(s, s.verify()["members"], 4)
	})
}

// On MySQL these transactions commit in a shard, and some time later at home.
func TestVerifyBesideSlowAtomicWriters(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		must.OK(s, s.club().app.Close())
		s.move("home", "a,b")
		home, open := s.watched(func(statement string) {
			if matches("^XA COMMIT|^COMMIT PREPARED", statement) {
				time.Sleep(200 * time.Millisecond)
			}
		})
		app := must.Get(shardsql.Open(s.Context(), home, shardsql.WithDatabases(open)))(s)
		defer app.Close()
		var writer errgroup.Group
		var done atomic.Bool
		defer func() { _ = writer.Wait() }() // before a failure drops the databases
		writer.Go(func() (err error) {
			defer done.Store(true)
			for n := sqltype.ID(100); n < 124 && err == nil; n += 2 {
				err = db.Transact(s.Context(), app, func(tx *sql.Tx) error {
					return db.ExecAll(s.Context(), tx, fmt.Sprintf("UPDATE members SET plan_id = 3 - plan_id WHERE id = %d", base),
						fmt.Sprintf("INSERT INTO members (id, email) VALUES (%d, 'w%d')", base+n, n), "UPDATE plans SET price = price + 1")
				})
			}
			return err
		})
		for !done.Load() {
			s.verify()
		}
		must.OK(s, writer.Wait())
		must.Equal(s, s.verify()["members"], 8+12)
	})
}

func TestVerifyMendsClaims(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		s.club().move("home", "a,b")
		s.do("DELETE FROM members WHERE email = 'm0'")
		s.exec("b", fmt.Sprintf("INSERT INTO members (id, email) VALUES (%d, 'past'), (%d, 'm2')", base+11, base+13))
		found := s.check(verify.Options{Chunk: 2})
		must.Contain(s, fmt.Sprint(found.Findings), "rows are missing from the list of unique values for their email (2)", "have the same email (1)", "m2")
		must.Equal(s, found.Indexes, []verify.Index{{Name: "members (email)", Ready: true, Stale: 1}})
		s.do("DELETE FROM members WHERE id = %d", base+13)
		found = s.repair()
		must.Equal(s, []int{found.Open(), len(found.Findings), found.Indexes[0].Swept}, []int{0, 1, 1})
		must.Equal(s, testdb.Value[sqltype.ID](s, s.app, "SELECT id FROM members WHERE email = 'past'"), base+11)
		must.Equal(s, s.rows("a,b", "SELECT * FROM gormflake_marks"), nil)
		s.verify()
	})
}

func TestAMoveKeepsTheCopiesThatTheHomeHasLost(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		s.club().move("home", "a,b")
		// The home goes back to before its one write of the table. The shards have had none since the move made them.
		s.exec("home", "UPDATE plans SET price = NULL", "DELETE FROM gormflake_placement WHERE name = 'writes:plans'")
		must.Fail(s, s.tryCopy("a", "c,d"), "database a, table plans", "has lost writes")
		s.abort()
		must.Equal(s, s.repair().Open(), 2)
		s.exec("home", "UPDATE plans SET price = 0")
		must.Equal(s, s.repair().Open(), 0)
		s.move("a", "c,d")
		s.hasEqualCopies("b,c,d")
	})
}
