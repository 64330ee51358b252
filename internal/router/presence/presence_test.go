package presence_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/router/upkeep"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	upkeep.Tick, presence.Chance = 25*time.Millisecond, 0
	m.Run()
}

// A site is a home with sharded users, and the targets a and b.
type site struct {
	*testing.T
	onGORM    bool
	databases map[string]testdb.Database
	home      *sql.DB

	mu sync.Mutex
	// leadsTo says which database the application gets for a name, and opened how often it has got each.
	leadsTo map[string]string
	opened  map[string]int
}

func newSite(t *testing.T, server testdb.Server, onGORM bool) *site {
	s := &site{T: t, onGORM: onGORM, databases: map[string]testdb.Database{}, leadsTo: map[string]string{}, opened: map[string]int{}}
	for _, name := range []string{"home", "a", "b"} {
		s.databases[name], s.leadsTo[name] = server.New(t), name
	}
	s.home = s.databases["home"].Open(t)
	testdb.Exec(t, s.home, "CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(20))", "INSERT INTO users VALUES (1, 'a'), (2, 'b')")
	return s
}

// onBothFronts gives each front another server, since neither matters to the other.
func onBothFronts(t *testing.T, test func(*site)) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		if server.IsMySQL() {
			testdb.Long(t)
		}
		test(newSite(t, server, server != testdb.Postgres))
	})
}

func (s *site) lead(name, to string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leadsTo[name] = to
}

func (s *site) timesOpened(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opened[name]
}

func (s *site) open(_ context.Context, name string) (*sql.DB, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leadsTo[name] == "" {
		return nil, errors.New("cannot parse app:hunter2@" + name)
	}
	s.opened[s.leadsTo[name]]++
	return s.databases[s.leadsTo[name]].Open(s), nil
}

type User struct {
	ID   sqltype.ID `gormflake:"shard"`
	Name string
}

// start starts an application with a rehearsal, and returns its way to run a statement.
func (s *site) start(follows bool) (exec func(string) error) {
	if !s.onGORM {
		shards := map[bool]shardsql.Option{true: shardsql.WithDatabases(s.open), false: shardsql.WithShards(s.home)}[follows]
		app := must.Get(shardsql.Open(s.Context(), s.home, shards, shardsql.WithRehearsal(), shardsql.WithPartialCommits(), shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"})))(s)
		s.Cleanup(func() { _ = app.Close() })
		return func(statement string) error { return must.Err(app.Exec(statement)) }
	}
	app := gormtest.Open(s, s.databases["home"], gorm.Config{})
	shards := map[bool]gormflake.Option{true: gormflake.WithDatabases(s.open), false: gormflake.WithShards(gormtest.Pool(s, app))}[follows]
	must.OK(s, app.Use(gormflake.New(shards, gormflake.WithRehearsal(), gormflake.WithPartialCommits())))
	s.Cleanup(func() { _ = gormflake.Close(app) })
	must.OK(s, gormflake.Check(app, &User{}))
	return func(statement string) error { return app.Exec(statement).Error }
}

func (s *site) mover(opts ...reshard.Option) *reshard.Mover {
	return must.Get(reshard.New(s.home, func(_ context.Context, name string) (*sql.DB, error) { return s.databases[name].Open(s), nil }, opts...))(s)
}

var from, to = []string{"home"}, []string{"a", "b"}

func (s *site) processes() []presence.Process {
	return must.Get(presence.List(s.Context(), must.Get(cluster.Connect(s.Context(), s.home, "home"))(s).On(nil)))(s)
}

func (s *site) awaitFault(fault string) {
	s.Helper()
	must.Eventually(s, "a report that "+fault, func() bool { return strings.Contains(fmt.Sprint(s.processes()), fault) })
}

func (s *site) age(d time.Duration) {
	testdb.Exec(s, s.home, fmt.Sprint("UPDATE gormflake_notes SET written = written - ", d.Microseconds(), " WHERE name <> 'targets'"))
}

func TestRefusalsStopAMove(t *testing.T) {
	onBothFronts(t, func(s *site) {
		exec := s.start(true)
		plan := must.Get(s.mover().Plan(s.Context(), from, to))(s)
		must.True(s, plan.Ready && !strings.Contains(fmt.Sprint(plan.Findings), "process"), "%v", plan.Findings)
		must.Get(s.mover().Copy(s.Context(), from, to))(s)

		// One that comes while the operator is being asked counts too.
		refusals := func() int { return len(s.processes()[0].Refusals) }
		err := must.Err(s.mover(reshard.WithConfirm(func(string, *reshard.Plan) error {
			must.OK(s, exec("DELETE FROM users WHERE name = 'secret'"))
			must.Eventually(s, "the refusal's note", func() bool { return refusals() == 1 })
			return nil
		})).Switch(s.Context()))
		must.Be(s, err, reshard.ErrRefused, "presence.test (build ", "presence_test.go:", "DELETE FROM users WHERE name = ?", "--ignore-processes")
		must.True(s, !strings.Contains(fmt.Sprint(testdb.Column[string](s, s.home, "SELECT body FROM gormflake_notes")), "secret"), "a value is in the notes")

		must.Get(s.mover().Abort(s.Context()))(s)
		must.Equal(s, testdb.Value[int](s, s.home, "SELECT COUNT(*) FROM gormflake_notes WHERE name = 'targets'"), 0)
		plan = must.Get(s.mover().Plan(s.Context(), from, to))(s)
		must.True(s, !plan.Ready, "%v", plan.Findings)
		must.Be(s, must.Err(s.mover().Copy(s.Context(), from, to)), reshard.ErrRefused, "presence_test.go:")
		must.Get(s.mover(reshard.WithProcessesIgnored()).Copy(s.Context(), from, to))(s)
		must.Get(s.mover(reshard.WithProcessesIgnored()).Switch(s.Context()))(s)
	})
}

func TestTargetThatCannotBeUsedStopsTheSwitch(t *testing.T) {
	onBothFronts(t, func(s *site) {
		s.lead("b", "")
		exec := s.start(true)
		must.Get(s.mover().Copy(s.Context(), from, to))(s)
		s.awaitFault("did not open it")
		err := must.Err(s.mover().Switch(s.Context()))
		must.Be(s, err, reshard.ErrRefused, "b: the function given to WithDatabases did not open it")
		must.True(s, !strings.Contains(err.Error(), "hunter2") && !strings.Contains(err.Error(), " a: "), "%v", err)

		s.lead("b", "home")
		s.awaitFault("another database")

		// The faults of an aborted move do not count, and neither does the pool that the name had then.
		must.Get(s.mover().Abort(s.Context()))(s)
		s.lead("b", "b")
		must.Get(s.mover().Copy(s.Context(), from, to))(s)
		must.Eventually(s, "b to be opened again", func() bool { return s.timesOpened("b") > 0 })
		must.Get(s.mover().Switch(s.Context()))(s)
		must.OK(s, exec("DELETE FROM users WHERE id IN (1, 2)"))
		must.Equal(s, s.timesOpened("b"), 1)
	})
}

// It is not parallel, since it changes the wait.
func TestSwitchWaitsForAProcessToTry(t *testing.T) {
	s := newSite(t, testdb.SQLite, false)
	s.lead("b", "")
	s.start(true)
	must.Get(s.mover().Copy(t.Context(), from, to))(t)
	s.awaitFault("did not open it")

	// That is how an older release leaves a copy.
	testdb.Exec(t, s.home, "DELETE FROM gormflake_notes")
	presence.Chance = time.Hour
	defer func() { presence.Chance = 0 }()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	must.Be(t, must.Err(s.mover(reshard.WithProgress(func(p reshard.Progress) {
		if strings.HasPrefix(p.Doing, "waiting for running processes") {
			s.awaitFault("did not open it")
			stop()
		}
	})).Switch(ctx)), context.Canceled)
	presence.Chance = time.Microsecond
	must.Be(t, must.Err(s.mover().Switch(t.Context())), reshard.ErrRefused, "cannot use these targets")
}

func TestListOfShardsStopsAMove(t *testing.T) {
	onBothFronts(t, func(s *site) {
		s.start(false)
		s.start(false)
		must.Equal(s, len(s.processes()), 1)
		must.Be(s, must.Err(s.mover().Copy(s.Context(), from, to)), reshard.ErrRefused, "a list of shards", "WithDatabases")
	})
}

func TestHandoverIsNotedAndForgotten(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.MySQL, true)
	run := func(opts ...gormflake.Option) {
		app := gormtest.Open(t, s.databases["home"], gorm.Config{})
		must.OK(t, app.Use(gormflake.New(opts...)))
		must.OK(t, gormflake.Close(app))
	}
	run()
	must.Fail(t, must.Err(s.home.Exec("SELECT 1 FROM gormflake_notes")), "doesn't exist")
	run(gormflake.WithHandover())
	must.Equal(t, s.processes()[0].Mode, presence.Handover)

	s.age(34 * 24 * time.Hour)
	s.start(true)
	plan := must.Get(s.mover().Plan(t.Context(), from, to))(t)
	must.True(t, plan.Ready, "%v", plan.Findings)
	must.Contain(t, fmt.Sprint(plan.Findings), "last reported 816h", "WithHandover, and so cannot follow")
	s.age(2 * 24 * time.Hour)
	s.start(false)
	must.True(t, !strings.Contains(fmt.Sprint(s.processes()), "WithHandover"), "%v", s.processes())
}

func TestProcessThatIsMendedStopsBlocking(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.SQLite, true)
	s.lead("b", "")
	s.start(true)
	must.Get(s.mover().Copy(t.Context(), from, to))(t)
	s.awaitFault("did not open it")
	s.lead("b", "b")
	must.Eventually(t, "b to be opened", func() bool { return s.timesOpened("b") > 0 })
	must.Eventually(t, "the switch", func() bool {
		s.age(presence.Recent)
		return must.Err(s.mover().Switch(t.Context())) == nil
	})
}
