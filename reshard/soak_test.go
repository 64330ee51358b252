package reshard_test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
)

// soak runs a test that takes minutes, on one server after another. scripts/test-reshard asks for these.
func soak(t *testing.T, servers []testdb.Server, test func(*site)) {
	if os.Getenv("GORMFLAKE_SOAK") == "" {
		t.Skip("scripts/test-reshard runs this")
	}
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) { test(newSite(t, server)) })
}

// everyChange matches whatever can change a database or hold a lock.
const everyChange = `^(INSERT|DELETE|CREATE|ALTER|DROP|RENAME|GRANT|FLUSH|LOCK|UNLOCK|BEGIN NOT|COMMIT|SET LOCAL)`

func TestSoakKillTheMoverAtEveryStep(t *testing.T) {
	soak(t, testdb.Remote, func(s *site) {
		l := s.goLive("home,a,b,c,d,e,f,g")
		l.step(orders{Step: "copy", From: "home", To: "a,b"})
		l.step(orders{Step: "abort", KillAfter: everyChange})
		for _, names := range [][2]string{{"home", "a,b"}, {"a,b", "c,d,e,f"}, {"c,d,e,f", "g"}} {
			l.died = nil
			l.move(names[0], names[1], everyChange)
			l.step(orders{Step: "finish", KillAfter: everyChange})
		}
		l.end("deadlock", "ErrMoving")
	})
}

func TestSoakKillRejoinAtEveryStep(t *testing.T) {
	soak(t, testdb.Remote, func(s *site) {
		s.shop(8, awards)
		restore := s.backUp("home")
		s.move("home", "a,b", reshard.WithCrossingForeignKeysDropped())
		users := s.serve("a,b")
		for lives, killed := int32(0), true; killed; lives++ {
			restore()
			killed = s.processes().moverCommand(orders{Step: "rejoin", To: "a,b", KillAfter: everyChange, Outlives: lives}).Run() != nil
			if _, err := s.mover().Rejoin(s.Context(), split("a,b")); err != nil { // it had come so far that switch does the rest
				must.Be(s, err, reshard.ErrRefused, "see status")
				must.OK(s, s.trySwitch())
			}
			must.Equal(s, must.Get(s.mover().Status(s.Context()))(s).Next, "finish")
			must.Equal(s, s.rows("a,b", "SELECT * FROM users"), users)
			for _, finding := range s.repair().Findings { // the home is from before it needed these tables
				must.Contain(s, fmt.Sprint(finding), "gormflake_decisions")
			}
			must.Equal(s, s.verify()["users"], int64(len(users)))
		}
	})
}

// interrupt stops a mover after a kind of statement, does some work, and lets it go on. It returns the mover's error.
func (l *liveSite) interrupt(o orders, work func()) error {
	o.Pause = true
	cmd := l.moverCommand(o)
	output := bufio.NewReader(must.Get(cmd.StdoutPipe())(l))
	must.OK(l, cmd.Start())
	must.Get(output.ReadString('\n'))(l)
	time.Sleep(50 * time.Millisecond) // for its signal to arrive
	work()
	must.OK(l, cmd.Process.Signal(syscall.SIGCONT))
	return cmd.Wait()
}

const lockStatement = `^LOCK TABLES gormflake_log|^LOCK TABLE .*authors`

func TestSoakKillTheServers(t *testing.T) {
	soak(t, testdb.Remote, func(s *site) {
		first, second := testdb.StartPrivate(s, string(s.server)), testdb.StartPrivate(s, string(s.server))
		for name, on := range map[string]*testdb.Private{"a": first, "b": second, "c": second, "d": second, "e": first, "f": first, "g": second} {
			s.databases[name] = s.server.NewAt(s, on.Address)
		}
		l := s.goLive("home,a,b,c,d,e,f,g")
		l.move("home", "a,b", "")
		crash := func(server *testdb.Private, o orders) {
			err := l.interrupt(o, func() {
				server.Kill()
				server.Restart()
			})
			must.True(s, err != nil, "the mover has not noticed the crash after %s", o.KillAfter)
		}
		for _, m := range []struct {
			from, to       string
			source, target *testdb.Private
		}{{"a", "c,d", first, second}, {"b", "e,f", second, first}, {"c,d,e,f", "g", first, second}} {
			for _, server := range []*testdb.Private{m.target, m.source} {
				crash(server, orders{Step: "copy", From: m.from, To: m.to, KillAfter: "^INSERT INTO .(posts|comments|authors)"})
			}
			l.step(orders{Step: "copy", From: m.from, To: m.to})
			crash(m.source, orders{Step: "switch", KillAfter: lockStatement})
			crash(m.target, orders{Step: "switch", KillAfter: "RENAME TO .gormflake_old|TO .gormflake_old|^RENAME TABLE .authors"})
			l.step(orders{Step: "switch"})
		}
		l.end("deadlock", "ErrMoving", "server down")
	})
}

func TestSoakPausedMoverFreesTheTables(t *testing.T) {
	soak(t, testdb.Remote, func(s *site) {
		l := s.goLive("home,a,b")
		l.step(orders{Step: "copy", From: "home", To: "a,b"})
		err := l.interrupt(orders{Step: "switch", KillAfter: lockStatement}, func() {
			s.exec("home", "DELETE FROM comments WHERE id = 0") // it returns once the server has ended the mover's session
			s.switchWhenFree()
		})
		must.True(s, err != nil, "the mover has gone on without its lock")
		l.end("deadlock")
	})
}

func TestSoakReplicaHoldsTheCopyUp(t *testing.T) {
	soak(t, testdb.MySQLs, func(s *site) {
		primary, replica := s.server.StartReplicated(s)
		for _, name := range split("home,a,b") {
			s.databases[name] = s.server.NewAt(s, primary.Address)
		}
		s.partial = s.server == testdb.MariaDB // which has a binary log here
		s.shop(2000)
		var waits []string
		blocker := must.Get(replica.Conn(s.Context()))(s)
		must.Get(blocker.ExecContext(s.Context(), "FLUSH TABLES WITH READ LOCK"))(s)
		s.move("home", "a,b", reshard.WithMaxRate(1000), reshard.WithReplicas(time.Second, replica), reshard.WithProgress(func(p reshard.Progress) {
			if strings.Contains(p.Doing, "replica 1") {
				waits = append(waits, p.Doing)
				must.Get(blocker.ExecContext(s.Context(), "UNLOCK TABLES"))(s)
			}
		}))
		must.Contain(s, strings.Join(waits, "\n"), "s behind")
		s.do("DELETE FROM users WHERE id = %d", base)
		must.Eventually(s, "the replica to have the targets' rows", func() bool {
			var n int
			return replica.QueryRow("SELECT COUNT(*) FROM "+s.database("a").Schema+".items").Scan(&n) == nil && n == 999
		})
	})
}
