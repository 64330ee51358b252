package committest

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
)

// A load is some processes on both fronts that all want the same rows and values.
type load struct {
	kinds []workload
	// One write in every so many meets one of the mishaps, somewhere in its commit.
	mishaps []mishap
	oneIn   int

	commits, conflicts atomic.Int64
}

// under runs a load for as long as a function takes, and then checks the databases.
func (s *site) under(l *load, during func()) {
	s.Helper()
	s.survivor(sqlFront)
	func() {
		ctx, stop := context.WithCancel(s.Context())
		var writers sync.WaitGroup
		defer writers.Wait()
		defer stop()
		for n := range 3 {
			w, random := s.writer(fronts[n%2]), rand.New(rand.NewPCG(1, uint64(n)))
			writers.Go(func() {
				defer w.stop()
				for ctx.Err() == nil {
					s.writeOnce(l, w, random)
				}
			})
		}
		during()
	}()
	s.check("under load", l.kinds...)
}

func (s *site) writeOnce(l *load, w *writer, random *rand.Rand) {
	o := order{Write: s.newWrite(l.kinds[random.IntN(len(l.kinds))])}
	o.Write.Subject, o.Write.Side = o.Write.Serial-o.Write.Serial%4, random.Int64N(accounts)
	if l.oneIn > 0 && random.IntN(l.oneIn) == 0 {
		o.Fault = fault{Mishap: l.mishaps[random.IntN(len(l.mishaps))], Nth: 1 + random.IntN(14), After: random.IntN(2) == 0}
	}
	r := w.send(o)
	if r.Outcome == "" {
		count(figures.faults, o.Fault.Mishap)
		r = w.receive()
	}
	if s.tell(o.Write, r.Outcome); r.Leak != "" {
		s.Errorf("%v: %s", o.Fault, r.Leak)
	}
	switch r.Outcome {
	case acknowledged:
		l.commits.Add(1)
	case conflicted:
		l.conflicts.Add(1)
	case died: // as one does that starts while a server is down
		time.Sleep(300 * time.Millisecond)
	default:
		time.Sleep(20 * time.Millisecond)
	}
}

// progress waits for more commits. Its patience is for each one.
func (l *load) progress(t *testing.T, commits int64) {
	t.Helper()
	for goal := l.commits.Load() + commits; l.commits.Load() < goal; {
		before := l.commits.Load()
		await(t, "a commit", func() bool { return l.commits.Load() > before })
	}
}

func faultyLoad() *load {
	return &load{kinds: workloads, mishaps: []mishap{kill, kill, lose, cancel}, oneIn: 12}
}

func TestServerCrashes(t *testing.T) {
	onlyLong(t)
	eachServer(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		private := testdb.StartPrivate(t, string(server))
		crashOnce := func() {
			private.Kill()
			private.Restart()
			count(figures.faults, crash)
		}
		// One shard is on another server, so that a crash takes only part of a transaction.
		newSplitSite := func(t *testing.T) *site {
			return newSiteIn(t, config{Databases: map[string]testdb.Database{
				"home": server.NewAt(t, private.Address), "a": server.New(t), "b": server.NewAt(t, private.Address)}})
		}
		t.Run("under load", func(t *testing.T) {
			s, l := newSplitSite(t), faultyLoad()
			if server == testdb.Postgres { // whose crash then loses the latest commits, unless they have asked for more
				s.connectBy(func(d testdb.Database) testdb.Database { return d.With("synchronous_commit=off") })
			}
			s.under(l, func() {
				for range 6 {
					l.progress(t, 25)
					crashOnce()
				}
				l.progress(t, 25)
			})
		})
		t.Run("a prepared branch keeps a reused mark", func(t *testing.T) { testReusedMark(newSplitSite(t), crashOnce) })
	})
}

// After a restart, InnoDB gives a prepared transaction back only the locks of the rows that it has changed.
func testReusedMark(s *site, crashOnce func()) {
	w := s.writer(sqlFront)
	at := s.rehearse(w, unique).decision(s.T)
	// Deleted rows leave their claims and marks behind, for the next writer of the same addresses.
	first := s.newWrite(unique)
	must.Equal(s, w.send(order{Write: first}).Outcome, acknowledged)
	for _, name := range s.shards {
		testdb.Exec(s, s.direct[name], "DELETE FROM members")
	}
	clear(s.told)

	second, f := s.newWrite(unique), fault{Mishap: kill, Step: at, After: true}
	second.Subject = first.Subject
	must.Equal(s, w.send(order{second, f}).Outcome, "")
	s.finish(w, second, f)
	crashOnce()
	for _, pool := range s.direct { // pgx would hand out a connection that died within the last second
		pool.SetMaxIdleConns(0)
	}
	must.True(s, s.hasPrepared(), "the branch has not outlasted its server")

	// This wants only an address that the branch has, and asks before any resolver has looked.
	rival, member := s.survivor(sqlFront), second.members()[0]
	ctx, stop := context.WithTimeout(s.Context(), patience)
	defer stop()
	var err error
	await(s.T, "an answer", func() bool {
		_, err = rival.sql.ExecContext(ctx, "INSERT INTO members (id, email, serial) VALUES ("+(member.ID+1<<20+1).String()+", '"+member.Email+"', 0)")
		return !db.IsConflict(err)
	})
	must.True(s, db.IsDuplicate(err), "got %v, want a duplicate", err)
	s.check("after the restart", unique)
}

func TestReplicaStaysEqual(t *testing.T) {
	onlyLong(t)
	eachServer(t, []testdb.Server{testdb.MySQL}, func(t *testing.T, server testdb.Server) {
		source, replica := server.StartReplicated(t)
		s, l := newSiteIn(t, config{Databases: map[string]testdb.Database{
			"home": server.NewAt(t, source.Address), "a": server.NewAt(t, source.Address), "b": server.NewAt(t, source.Address)}}), faultyLoad()
		s.under(l, func() {
			for range 4 {
				l.progress(t, 30)
				source.Kill()
				source.Restart()
				count(figures.faults, crash)
			}
			l.progress(t, 30)
		})
		s.awaitCleanUp()

		end := must.Get(db.Texts(t.Context(), s.direct["home"], "SHOW BINARY LOG STATUS"))(t)[0]
		reached := testdb.Value[sql.NullInt64](t, replica, "SELECT SOURCE_POS_WAIT(?, ?, ?)", end[0], end[1], int(patience.Seconds()))
		must.True(t, reached.Valid && reached.Int64 >= 0, "the replica has stopped: %v", must.Get(db.Texts(t.Context(), replica, "SHOW REPLICA STATUS"))(t))
		must.Equal(t, len(must.Get(db.Texts(t.Context(), replica, "XA RECOVER"))(t)), 0)
		for name, d := range s.config.Databases {
			for _, table := range column[string](s, "SHOW TABLES", name) {
				if table == "gormflake_notes" { // which running processes go on writing
					continue
				}
				query := "SELECT * FROM " + d.Schema + "." + table + " ORDER BY 1"
				must.Equal(t, must.Get(db.Texts(t.Context(), replica, query))(t), must.Get(db.Texts(t.Context(), s.direct[name], query))(t))
			}
		}
	})
}

func TestKillsDuringMoves(t *testing.T) {
	servers := testdb.Remote
	if !long {
		servers = []testdb.Server{testdb.MariaDB}
	}
	eachServer(t, servers, func(t *testing.T, server testdb.Server) {
		c := config{FollowsMoves: true, Databases: map[string]testdb.Database{}}
		for _, name := range []string{"home", "a", "b", "c", "d", "e"} {
			c.Databases[name] = server.New(t)
		}
		s, l := newSiteIn(t, c), faultyLoad()
		mover := must.Get(reshard.New(s.direct["home"], func(_ context.Context, name string) (*sql.DB, error) { return s.direct[name], nil }))(t)
		move := func(from, to string, between func()) {
			for _, step := range []func() error{
				func() error {
					return must.Err(mover.Copy(t.Context(), strings.Split(from, ","), strings.Split(to, ",")))
				},
				func() error { return must.Err(mover.Switch(t.Context())) },
				func() error { return must.Err(mover.Finish(t.Context())) },
			} {
				// A step gives up rather than hold the application up behind a dead writer's locks.
				err := step()
				for tries := 0; err != nil && tries < 10; tries++ {
					t.Log(err)
					err = step()
				}
				must.OK(t, err)
				between()
			}
		}
		move("home", "a,b", func() {})
		s.under(l, func() {
			l.progress(t, 5)
			move("a", "c,d", func() { l.progress(t, 5) })
			if s.shards = []string{"b", "c", "d"}; long {
				move("b,c", "e", func() { l.progress(t, 30) })
				s.shards = []string{"d", "e"}
			}
		})
	})
}
