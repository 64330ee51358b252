package reshard_test

import (
	"context"
	"database/sql"
	"errors"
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

// moverBehind returns a mover that reaches every database through a proxy, and a function that closes its pools.
func (s *site) moverBehind(proxy *testdb.Proxy, opts ...reshard.Option) (*reshard.Mover, func()) {
	var pools []*sql.DB
	var mu sync.Mutex
	open := func(_ context.Context, name string) (*sql.DB, error) {
		mu.Lock()
		defer mu.Unlock()
		d := proxy.Before(s, s.database(name))
		if s.moverUser != "" {
			_, rest, _ := strings.Cut(d.DSN, "@")
			d.DSN = s.moverUser + "@" + rest
		}
		pool, err := sql.Open(d.Server.Driver(), d.DSN)
		pools = append(pools, pool)
		return pool, err
	}
	closeAll := func() {
		mu.Lock()
		defer mu.Unlock()
		for _, pool := range pools {
			_ = pool.Close()
		}
	}
	s.Cleanup(closeAll)
	return must.Get(reshard.New(must.Get(open(s.Context(), "home"))(s), open, append(opts, reshard.WithLockPatience(patience))...))(s), closeAll
}

var renameStatement = regexp.MustCompile("TO .gormflake_old_")

// merging returns a site whose merge of a and b into c is ready for its switch.
func (s *site) merging() *site {
	s.shop(8).move("home", "a,b")
	s.copy("a,b", "c")
	return s
}

// atSecondRename returns a proxy that holds packets back from a merge's second rename on, until release is closed: those of
// every connection, or only of the one that renames. It closes reached at that moment.
func atSecondRename(everyConnection bool, reached chan<- struct{}, release <-chan struct{}) *testdb.Proxy {
	var renames, held atomic.Int64
	return &testdb.Proxy{Meddle: func(connection int64, fromClient bool, packet string) bool {
		if fromClient && renameStatement.MatchString(packet) && renames.Add(1) == 2 {
			held.Store(connection)
			close(reached)
		}
		if number := held.Load(); number == connection || number != 0 && everyConnection {
			<-release
		}
		return true
	}}
}

// switchWhenFree runs a switch again for as long as it is told of another mover.
func (s *site) switchWhenFree() {
	s.Helper()
	err := s.trySwitch()
	for start := time.Now(); errors.Is(err, reshard.ErrBusy) && time.Since(start) < 40*time.Second; {
		err = s.trySwitch()
	}
	must.OK(s, err)
}

func TestSoakMoverVanishesBetweenTwoRenamesAndComesBack(t *testing.T) {
	testdb.Soak(t)
	eachSite(t, testdb.Remote, func(s *site) {
		reached, release, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		comeBack := sync.OnceFunc(func() { close(release) })
		defer comeBack()
		mover, _ := s.merging().moverBehind(atSecondRename(true, reached, release))
		go func() { ended <- must.Err(mover.Switch(s.Context())) }()
		<-reached
		start := time.Now()
		s.switchWhenFree()
		s.Logf("the successor has ended %v after the mover vanished", time.Since(start))
		s.do("UPDATE users SET n = 7")
		before := [][]string{s.objects("a"), s.objects("b"), s.rows("home,c", "SELECT * FROM gormflake_placement")}

		comeBack()
		must.Fail(s, <-ended, "connection to the server is lost")
		must.Equal(s, [][]string{s.objects("a"), s.objects("b"), s.rows("home,c", "SELECT * FROM gormflake_placement")}, before)
		must.Equal(s, s.count("users WHERE n = 7"), 8)
		s.verify()
	})
}

func TestSoakSwallowedRenameEndsTheMover(t *testing.T) {
	testdb.Soak(t)
	eachSite(t, testdb.Remote, func(s *site) {
		mover, _ := s.merging().moverBehind(atSecondRename(false, make(chan struct{}), s.Context().Done()))
		ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
		defer cancel()
		must.Fail(s, must.Err(mover.Switch(ctx)), "database b", "connection to the server is lost", "run switch again")
		s.switchWhenFree()
		must.Equal(s, s.count("users"), 8)
	})
}

// One source is idle under its lock while the other renames.
func TestSlowRenameKeepsTheLocks(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		if s.server.IsMySQL() {
			testdb.Soak(s)
		}
		s.merging().processes().step(orders{Step: "switch", Slow: renameStatement.String()})
		must.Equal(s, s.count("users"), 8)
	})
}

// A target that stops answering under the lock must not keep the sources locked for as long as the mover lives.
func TestSoakStuckTargetFreesTheSources(t *testing.T) {
	testdb.Soak(t)
	eachSite(t, testdb.Remote, func(s *site) {
		s.shop(8).copy("home", "a,b")
		blocker := must.Get(s.pool("a").BeginTx(s.Context(), nil))(s)
		defer func() { _ = blocker.Rollback() }()
		var block sync.Once
		home, open := s.watched(func(statement string) {
			if strings.HasPrefix(statement, "LOCK TABLES gormflake_log") || strings.Contains(statement, "SHARE UPDATE EXCLUSIVE") {
				block.Do(func() {
					s.do("UPDATE users SET n = 7")
					must.Get(blocker.Exec("UPDATE users SET n = n"))(s)
				})
			}
		})
		ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		must.Fail(s, must.Err(must.Get(reshard.New(home, open))(s).Switch(ctx)), "without coming to the renames")
		must.Equal(s, s.count("users WHERE n = 7"), 8)
		must.OK(s, blocker.Rollback())
		s.switchWhenFree()
		must.Equal(s, s.count("users WHERE n = 7"), 8)
	})
}
