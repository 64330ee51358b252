package reshard_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// member returns a database as its own record describes it, and its cluster's ID. It returns nil if there is no record.
func member(ctx context.Context, pool *sql.DB) (*cluster.Database, string) {
	d, err := cluster.Connect(ctx, pool, "test")
	if err != nil {
		return nil, ""
	}
	stored, _ := d.On(nil).Stored(ctx) // it has no record then
	if stored.Record == nil {
		return nil, ""
	}
	d.Index = stored.Record.Database
	return d, stored.Record.ID
}

// rollBackPrepared lets a database be dropped in which a test has left prepared transactions.
func rollBackPrepared(pool *sql.DB) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	d, id := member(ctx, pool)
	for d != nil {
		open, _ := twophase.Resolver{Cluster: id}.InDoubt(ctx, d) // the drop reports what is left
		if len(open) == 0 {
			return
		}
		for _, b := range open {
			_, _ = b.FinishAside(ctx, false) // as above
		}
	}
}

// orphan leaves what a writer does that dies after its prepare, or after its decider's commit. It sets n to 1 in two users.
func (s *site) orphan(deciderName string, decided sqltype.ID, branchName string, prepared sqltype.ID, commits bool) twophase.ID {
	s.Helper()
	ctx, update := s.Context(), "UPDATE users SET n = 1 WHERE id = "
	decider, _ := member(ctx, s.pool(deciderName))
	d, id := member(ctx, s.pool(branchName))
	b := twophase.Branch{Cluster: id, ID: twophase.NewID(), Database: d, Decider: decider.Index, Peers: []int{decider.Index}}
	begin := "BEGIN"
	if s.server.IsMySQL() {
		begin = "XA START " + b.XID()
	}
	tx, conn := must.Get(decider.Pool.BeginTx(ctx, nil))(s), must.Get(d.Pool.Conn(ctx))(s)
	defer func() { _ = tx.Rollback() }()
	defer db.Discard(conn)
	must.OK(s, db.ExecAll(ctx, tx, fmt.Sprint(update, base+decided)))
	must.OK(s, db.ExecAll(ctx, conn, begin, fmt.Sprint(update, base+prepared)))
	must.OK(s, twophase.Decide(ctx, tx, b.ID, []twophase.Branch{b}))
	must.OK(s, b.Prepare(ctx, conn))
	if commits {
		must.OK(s, tx.Commit())
	}
	return b.ID
}

// unattended has the even users in a and the odd ones in b, and no application.
func (s *site) unattended() *site {
	s.shop(20)
	must.OK(s, s.app.Close())
	s.move("home", "a,b")
	return s
}

// updated lists the users that an orphan has changed.
func (s *site) updated(names string) []string {
	s.Helper()
	return s.rows(names, fmt.Sprintf("SELECT id - %d FROM users WHERE n = 1", base))
}

func TestOrphansDuringAMove(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		s.unattended()
		orphans := func(n sqltype.ID) func() {
			return func() {
				s.orphan("b", n+1, "a", n, true)
				s.orphan("b", n+11, "a", n+10, false)
			}
		}
		orphans(0)()
		moments := map[string]func(){"starting to log": orphans(2), "copying": orphans(4)}
		progress := reshard.WithProgress(func(p reshard.Progress) {
			for doing, leave := range moments {
				if strings.HasPrefix(p.Doing, doing) {
					delete(moments, doing)
					leave()
				}
			}
		})
		s.copy("a", "c,d", progress)
		last := sync.OnceFunc(orphans(6))
		home, open := s.watched(func(statement string) {
			if matches(`^SET wait_timeout=3,|gormflake_log.*SHARE UPDATE`, statement) { // the cut-over is about to lock the tables
				last()
			}
		})
		must.Get(must.Get(reshard.New(home, open, reshard.WithLockPatience(patience)))(s).Switch(s.Context()))(s)
		must.Equal(s, s.updated("b,c,d"), split("0,1,2,3,4,5,6,7"))
		must.Equal(s, s.check(verify.Options{}).Finished, 0)
	})
}

func TestFinishWaitsForWhatARetiredDatabaseHasDecided(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		s.unattended().copy("a", "c")
		// While the mover is given no pool for a, it cannot learn the outcome.
		without := func(_ context.Context, name string) (*sql.DB, error) {
			return map[string]*sql.DB{"b": s.pool("b"), "c": s.pool("c")}[name], nil
		}
		must.OK(s, s.trySwitch())
		s.exec("a", "DROP VIEW users", "CREATE TABLE users (id BIGINT, n INT)") // for a decider's write
		id := s.orphan("a", 0, "b", 1, true)
		s.orphan("a", 2, "b", 3, false)

		err := must.Err(must.Get(reshard.New(s.pool("home"), without, reshard.WithDatabasesGone("a")))(s).Finish(s.Context()))
		must.Be(s, err, reshard.ErrRefused, "no retired database can be dropped", "in doubt in database b", "its outcome is in database a")
		must.Equal(s, s.rows("a", "SELECT outcome FROM gormflake_decisions WHERE id = '"+string(id)+"'"), []string{"commit"})
		must.Equal(s, s.updated("b"), nil)

		must.Get(s.mover().Finish(s.Context()))(s)
		s.exec("a", "DROP TABLE gormflake_decisions")
		must.Equal(s, s.updated("b"), []string{"1"})
		must.Equal(s, s.check(verify.Options{}).Finished, 0)
	})
}

func TestVerifyFinishesOrphansOrReportsThem(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		s.unattended()
		readers := map[string]*sql.DB{}
		for _, name := range split("home,a,b") {
			readers[name] = s.database(name).Account(s, "SELECT").Open(s)
		}
		ids := string(s.orphan("b", 1, "a", 0, true)) + " " + string(s.orphan("b", 3, "a", 2, false))
		report := must.Get(verify.Run(s.Context(), readers["home"], func(name string) (*sql.DB, error) { return readers[name], nil }, verify.Options{}))(s)
		must.Equal(s, report.Open(), 2)
		must.Contain(s, fmt.Sprint(report.Findings), append(strings.Fields(ids), "in doubt in database a", "outcome is in database b", "Start an application")...)

		report = s.check(verify.Options{})
		must.Equal(s, fmt.Sprint(report.Finished, report.Findings), "2 []")
		must.Equal(s, s.updated("a,b"), split("0,1"))
		must.Equal(s, s.rows("b", "SELECT outcome FROM gormflake_decisions"), split("abort,commit"))
		s.repair()
		must.Equal(s, s.rows("b", "SELECT outcome FROM gormflake_decisions"), nil)
	})
}

// transfer writes the first two users in one transaction.
func transfer(app *sql.DB) error {
	return must.Err(app.Exec(fmt.Sprintf("UPDATE users SET n = 1 WHERE id IN (%d, %d)", base, base+1)))
}

func TestSplitOntoServersWithoutTwoPhaseCommit(t *testing.T) {
	s := newSite(t, testdb.SQLite).shop(4)
	undecided := must.Get(shardsql.Open(t.Context(), s.pool("home"), shardsql.WithDatabases(s.open)))(t)
	defer undecided.Close()
	must.Contain(t, s.findings("home", "a,b"), "commits in home, a, b", "Use MySQL or PostgreSQL", "WithSingleDatabaseTransactions", "WithPartialCommits")
	must.Be(t, s.tryCopy("home", "a,b"), reshard.ErrRefused, "it commits atomically")
	s.unready = true
	s.move("home", "a,b")
	must.Fail(t, transfer(undecided), "cannot be committed atomically", "WithPartialCommits")
	must.Equal(t, s.updated("a,b"), nil)
	must.OK(t, transfer(s.app))
	must.Equal(t, s.updated("a,b"), split("0,1"))
}

// On PostgreSQL the mover has to pass the rights on. So does a repair.
func TestAccountWithDataPrivilegesCommitsAtomically(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		s.shop(4)
		must.OK(s, s.app.Close())
		must.True(s, !strings.Contains(s.findings("home", "a,b"), "commits"), "the plan has a finding about commits")
		const privileges = "SELECT, INSERT, UPDATE, DELETE"
		targets := map[string]testdb.Database{"a": s.database("a"), "b": s.database("b")}
		home, pools := s.database("home").Account(s, privileges), map[string]*sql.DB{}
		for name, d := range targets {
			if _, role, found := strings.Cut(home.DSN, "user="); found {
				s.exec(name, "GRANT USAGE ON SCHEMA "+d.Schema+" TO "+role)
				pools[name] = d.With("user=" + role).Open(s)
			} else {
				pools[name] = d.Account(s, privileges).Open(s)
			}
		}
		start := func() (*sql.DB, error) {
			return shardsql.Open(s.Context(), home.Open(s), shardsql.WithDatabases(func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil }))
		}
		app := must.Get(start())(s)
		defer app.Close()
		s.move("home", "a,b")
		must.OK(s, transfer(app))
		must.Equal(s, s.updated("a,b"), split("0,1"))

		for _, name := range split("home,a,b") {
			s.exec(name, "DROP TABLE gormflake_decisions")
		}
		must.Fail(s, must.Err(start()), "verify --repair")
		must.Equal(s, s.check(verify.Options{}).Open(), 3)
		report := s.repair()
		must.Equal(s, fmt.Sprint(len(report.Findings), report.Open()), "3 0")
		s.exec("a", "UPDATE users SET n = 0")
		s.exec("b", "UPDATE users SET n = 0")
		restarted := must.Get(start())(s)
		defer restarted.Close()
		must.OK(s, transfer(restarted))
		must.Equal(s, s.updated("a,b"), split("0,1"))
	})
}
