package upkeep_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/router/upkeep"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	upkeep.Tick = 25 * time.Millisecond
	presence.Chance = 0
	m.Run()
}

// A process counts how often it has done its chore.
type process struct {
	*cluster.Cluster
	chores atomic.Int64
	stop   func()
}

// start runs a timer on some shards, of which the first is the home.
func start(t *testing.T, databases ...testdb.Database) *process {
	var pools []*sql.DB
	for _, d := range databases {
		pools = append(pools, d.Open(t))
	}
	shards := must.Get(shard.NewCluster(must.Get(shard.Modulo(len(pools)))(t), pools...))(t)
	p := &process{Cluster: must.Get(cluster.Open(t.Context(), cluster.Config{Cluster: shards, Home: pools[0], Layout: snowflake.Default()}))(t)}
	p.stop = upkeep.Start(t.Context(), p.Cluster, presence.NewReporter(p.Cluster, presence.Process{}), []upkeep.Chore{func(context.Context, cluster.Keeper) { p.chores.Add(1) }})
	t.Cleanup(p.stop)
	return p
}

func (p *process) awaitTurn(t *testing.T) {
	t.Helper()
	before := p.chores.Load()
	must.Eventually(t, "the process to do its chore", func() bool { return p.chores.Load() > before })
}

func count(packets []string, part string) (n int) {
	for _, packet := range packets {
		if strings.Contains(packet, part) {
			n++
		}
	}
	return n
}

// holdTurn stands for another process, until the test ends.
func holdTurn(t *testing.T, d testdb.Database, body string) {
	home := must.Get(cluster.Connect(t.Context(), d.Open(t), "home"))(t).On(nil)
	must.OK(t, home.MakeNotes(t.Context()))
	renew := func() {
		notes, _ := home.NotesNamed(t.Context(), "turn") // a failure shows as a turn that has lapsed
		_, _ = home.PutNote(t.Context(), notes["turn"], body)
	}
	renew()
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			renew()
		}
	}()
}

// A gauge has the figures that a process gives its metrics.
type gauge struct {
	commits    func() shard.CommitStats
	generation atomic.Int64
}

func (*gauge) TraceStart(ctx context.Context) context.Context { return ctx }
func (*gauge) TraceEnd(context.Context, shard.Trace)          {}
func (g *gauge) TraceCommits(read func() shard.CommitStats)   { g.commits = read }
func (g *gauge) TraceCluster(n int, _ map[string]*sql.DB)     { g.generation.Store(int64(n)) }

func TestIdleProcessSendsOneStatementASecond(t *testing.T) {
	t.Parallel()
	for _, shards := range []int{2, 128} {
		t.Run(fmt.Sprint(shards), func(t *testing.T) {
			if shards > 2 {
				testdb.Long(t)
			}
			var proxy testdb.Proxy
			first, pools := testdb.MariaDB.New(t), map[string]*sql.DB{}
			list := []*sql.DB{proxy.Before(t, first).Open(t)}
			for n := 1; n < shards; n++ {
				list = append(list, proxy.Before(t, testdb.MariaDB.New(t)).Open(t))
				list[n].SetMaxIdleConns(0)
				pools[fmt.Sprint(n)] = list[n]
			}
			must.OK(t, must.Get(shardsql.Open(t.Context(), list[0], shardsql.WithShards(list...)))(t).Close())
			holdTurn(t, first, `{"id":"other","generation":1,"doubt":{"count":7,"oldest":"2026-01-01T00:00:00Z"}}`)
			figures := new(gauge)
			db := must.Get(shardsql.Open(t.Context(), list[0], shardsql.WithTracer(figures),
				shardsql.WithDatabases(func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil })))(t)
			defer db.Close()

			// Forty ticks stand for 52 s. Every packet counts, but for those that set a connection up.
			from := len(proxy.Sent())
			var sent []string
			must.Eventually(t, "forty ticks", func() bool {
				sent = slices.DeleteFunc(slices.Clone(proxy.Sent()[from:]), func(packet string) bool { return packet[3] != 0 })
				return count(sent, "'turn'") >= 40
			})
			must.True(t, len(sent)*10 <= count(sent, "'turn'")*13, "%d statements:\n%q", len(sent), sent)
			must.Equal(t, figures.commits().InDoubt, 7)
		})
	}
}

func TestTurnGoesToAProcessThatCanDoTheWork(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		home, other := server.New(t), server.New(t)
		dead := must.Get(cluster.Connect(t.Context(), home.Open(t), "home"))(t).On(nil)
		must.OK(t, dead.SetNote(t.Context(), "turn", `{"id":"dead","generation":1}`))
		first := start(t, home, other)
		first.awaitTurn(t)
		second := start(t, home, other)
		first.awaitTurn(t)
		must.Equal(t, second.chores.Load(), 0)

		must.OK(t, first.Snapshot().Shards[1].Pool.Close())
		second.awaitTurn(t)
		first.stop()
		second.stop()
		must.Equal(t, testdb.Value[string](t, home.Open(t), "SELECT body FROM gormflake_notes WHERE name = 'turn'"), "{}")
	})
}

func TestProcessThatCannotHaveTheTurnWorksAlone(t *testing.T) {
	t.Parallel()
	home, other := testdb.MariaDB.New(t), testdb.MariaDB.New(t)
	direct := other.Open(t)
	must.OK(t, must.Get(shardsql.Open(t.Context(), home.Open(t), shardsql.WithShards(home.Open(t), direct)))(t).Close())
	cleans := func() {
		testdb.Exec(t, direct, "INSERT INTO "+twophase.DecisionsTable+" VALUES ('000000000000AAAAAAAAAAAAAAAA', 1, 'abort', '')")
		must.Eventually(t, "a clean-up", func() bool { return testdb.Value[int](t, direct, "SELECT COUNT(*) FROM "+twophase.DecisionsTable) == 0 })
	}
	reader := start(t, home.Account(t, "SELECT"), other)
	cleans()
	reader.stop()

	must.Equal(t, reader.chores.Load(), 0)
	if testing.Short() { // the rest waits for a silent home
		return
	}

	var proxy testdb.Proxy
	holdTurn(t, home, `{"id":"other","generation":1}`)
	start(t, proxy.Before(t, home), other)
	proxy.Swallows.Store(true)
	cleans()
}

type User struct {
	ID sqltype.ID `gormflake:"shard"`
}

func TestIdleProcessFollowsAMove(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		databases := map[string]testdb.Database{"home": server.New(t), "a": server.New(t), "b": server.New(t)}
		var proxy testdb.Proxy
		pools := map[string]*sql.DB{}
		for name, d := range databases {
			if name == "a" && server != testdb.SQLite {
				d = proxy.Before(t, d)
			}
			pools[name] = d.Open(t)
		}
		open := func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil }
		var figures [2]gauge
		orm := gormtest.Open(t, databases["home"], gorm.Config{})
		must.OK(t, orm.Use(gormflake.New(gormflake.WithDatabases(open), gormflake.WithPartialCommits(), gormflake.WithTracer(&figures[0]))))
		defer gormflake.Close(orm)
		must.OK(t, orm.AutoMigrate(&User{}))
		var user User
		must.OK(t, orm.Create(&user).Error)
		plain := must.Get(shardsql.Open(t.Context(), pools["home"], shardsql.WithDatabases(open), shardsql.WithPartialCommits(), shardsql.WithTracer(&figures[1])))(t)
		defer plain.Close()

		for i, names := range [][]string{{"home", "a"}, {"a", "b"}} {
			// From the cut-over on, the processes hear nothing from the source.
			cutOff := reshard.WithProgress(func(p reshard.Progress) {
				proxy.Swallows.CompareAndSwap(false, i == 1 && p.Doing == "cutting over")
			})
			mover := must.Get(reshard.New(databases["home"].Open(t), func(_ context.Context, name string) (*sql.DB, error) { return databases[name].Open(t), nil }, cutOff))(t)
			must.Get(mover.Copy(t.Context(), names[:1], names[1:]))(t)
			must.Get(mover.Switch(t.Context()))(t)
			must.Eventually(t, "both to follow", func() bool {
				return figures[0].generation.Load() == int64(i+2) && figures[1].generation.Load() == int64(i+2)
			})
		}
		must.OK(t, orm.Take(&User{}, user.ID).Error)
		must.Equal(t, testdb.Value[sqltype.ID](t, plain, fmt.Sprint("SELECT id FROM users WHERE id = ", user.ID)), user.ID)
	})
}
