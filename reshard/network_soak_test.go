package reshard_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
)

// A fault strikes one run of a mover, some packets after the first that matches a pattern.
type fault struct {
	kind    faultKind
	after   *regexp.Regexp
	packets int64

	passed, victim  atomic.Int64
	struck, cleared chan struct{}
}

type faultKind string

const (
	cutOne     faultKind = "one connection cut"
	cutAll     faultKind = "all connections cut"
	swallowOne faultKind = "one connection swallowed"
	// vanish holds every packet back, and delivers them all when the mover comes back beside its successor.
	vanish faultKind = "vanished and back"
)

// A badNetwork runs steps through faults, and counts those.
type badNetwork struct {
	*liveSite
	faults map[faultKind]int
	delays atomic.Int64
	runs   int
}

func (n *badNetwork) proxy(f *fault) *testdb.Proxy {
	return &testdb.Proxy{Meddle: func(connection int64, _ bool, packet string) bool {
		if rand.IntN(100) == 0 {
			n.delays.Add(1)
			time.Sleep(rand.N(30 * time.Millisecond))
		}
		if (f.passed.Load() > 0 || f.after.MatchString(packet)) && f.passed.Add(1) == f.packets {
			f.victim.Store(connection)
			close(f.struck)
		}
		switch victim := f.victim.Load(); {
		case victim == 0, victim != connection && (f.kind == cutOne || f.kind == swallowOne):
			return true
		case f.kind == cutOne || f.kind == cutAll:
			return false
		}
		<-f.cleared
		return true
	}}
}

type step func(context.Context, *reshard.Mover) (*reshard.Result, error)

// run runs a step once, and again if another mover has the lock.
func (n *badNetwork) run(do step, f *fault) error {
	ctx, cancel := context.WithTimeout(n.Context(), 2*time.Minute)
	defer cancel()
	mover, closePools := n.moverBehind(n.proxy(f))
	defer closePools()
	for {
		if _, err := do(ctx, mover); ctx.Err() != nil {
			n.Errorf("the mover hangs, with the fault %q", f.kind)
			return err
		} else if !errors.Is(err, reshard.ErrBusy) {
			return err
		}
	}
}

// complete takes a step to its end. Each of some patterns sets off one fault, unless the step has ended before.
func (n *badNetwork) complete(do step, patterns ...string) {
	n.Helper()
	kinds := []faultKind{cutOne, cutAll, swallowOne, cutOne, cutAll, cutOne, vanish}
	none := &fault{after: regexp.MustCompile("")}
	for _, pattern := range patterns {
		f := &fault{kind: kinds[n.runs%len(kinds)], after: regexp.MustCompile(pattern), packets: 1 + rand.Int64N(1<<rand.IntN(6)), struck: make(chan struct{}), cleared: make(chan struct{})}
		clearFault, ended := sync.OnceFunc(func() { close(f.cleared) }), make(chan error, 1)
		go func() { ended <- n.run(do, f) }()
		var err error
		select {
		case <-f.struck:
			if f.kind == vanish {
				time.AfterFunc(4*time.Second+rand.N(10*time.Second), clearFault)
				must.OK(n, n.run(do, none))
			}
			err = <-ended
		case err = <-ended:
		}
		clearFault()
		if f.victim.Load() == 0 {
			must.OK(n, err)
			return
		}
		n.runs, n.faults[f.kind] = n.runs+1, n.faults[f.kind]+1
		n.Logf("%s %s, %d packets after %s: %.200s", time.Now().Format(time.TimeOnly), f.kind, f.packets, pattern, fmt.Sprint(err))
	}
	must.OK(n, n.run(do, none))
}

// useAccountWithReload gives the movers an account with just what a move needs, and RELOAD.
func (s *site) useAccountWithReload(names string) {
	const privileges = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, REFERENCES, LOCK TABLES, CREATE VIEW, TRIGGER"
	s.moverUser, _, _ = strings.Cut(s.database("home").Account(s, privileges).DSN, "@")
	account := " TO " + s.moverUser + "@'127.0.0.1'"
	s.exec("home", "GRANT PROCESS, RELOAD ON *.*"+account)
	if s.server == testdb.MySQL {
		s.exec("home", "GRANT XA_RECOVER_ADMIN, SUPER ON *.*"+account) // triggers need SUPER while the binary log is on
	}
	for _, name := range split(names) {
		s.exec("home", "GRANT "+privileges+" ON "+s.database(name).Schema+".*"+account)
	}
}

func TestSoakBadNetwork(t *testing.T) {
	soak(t, testdb.Remote, func(s *site) {
		const names = "home,a,b,c,d,e,f"
		if s.server.IsMySQL() {
			s.useAccountWithReload(names)
		}
		n := &badNetwork{liveSite: s.goLive(names), faults: map[faultKind]int{}, runs: rand.IntN(7)}
		const lock, rename, rows = "LOCK TABLES gormflake_log|IN SHARE MODE", "TO .gormflake_old_", "(INSERT INTO|COPY) .(authors|posts|comments)"
		for i, move := range [][2]string{{"home", "a,b"}, {"a,b", "c,d"}, {"c,d", "e"}, {"e", "f"}} {
			copyStep := func(ctx context.Context, m *reshard.Mover) (*reshard.Result, error) {
				return m.Copy(ctx, split(move[0]), split(move[1]))
			}
			if i == 0 {
				n.complete(copyStep)
				n.complete(func(ctx context.Context, m *reshard.Mover) (*reshard.Result, error) { return m.Abort(ctx) }, "DROP TRIGGER", "DROP TABLE")
			}
			n.complete(copyStep, "CREATE TABLE", "CREATE TRIGGER", rows, rows, "FROM .?gormflake_log")
			n.complete(func(ctx context.Context, m *reshard.Mover) (*reshard.Result, error) { return m.Switch(ctx) }, rows, lock, lock, rename, "DROP TRIGGER")
			n.complete(func(ctx context.Context, m *reshard.Mover) (*reshard.Result, error) { return m.Finish(ctx) }, "DROP TABLE")
		}
		s.Logf("faults: %v; %d delayed packets", n.faults, n.delays.Load())
		n.end("deadlock", "ErrMoving")
	})
}
