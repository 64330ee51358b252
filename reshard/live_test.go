package reshard_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestMain(m *testing.M) {
	if os.Getenv("GORMFLAKE_TEST_CHILD") != "" && os.Getenv("GORMFLAKE_SOAK") == "" { // its test waits for it, with no bound of its own
		time.AfterFunc(5*time.Minute, func() {
			debug.SetTraceback("all")
			panic("the process has not ended in time")
		})
	}
	presence.Chance = 0 // package presence tests the wait
	child.Main(m, map[string]child.Program{"application": application, "mover": moverProcess, "racer": racerProcess, "broadcaster": broadcaster})
}

// A process is a running application.
type process struct {
	cmd        *exec.Cmd
	input      io.WriteCloser
	output     *bufio.Reader
	complaints *strings.Builder
}

// A liveSite has an application on each front at work.
type liveSite struct {
	*site
	addresses addresses
	processes []process
	died      []string // the kinds of statement at which a mover has been killed
	kills     int
}

func (s *site) goLive(names string) *liveSite {
	l := &liveSite{site: s, addresses: addresses{}}
	for _, name := range split(names) {
		l.addresses[name] = s.database(name)
	}
	s.blog(gorm.Config{}, gormflake.WithNode(0))
	for node, front := range []string{"gorm", "shardsql"} {
		l.run(child.Command(s, "application", front, fmt.Sprint(node+1), string(must.Get(json.Marshal(l.addresses))(s))))
	}
	return l
}

func (l *liveSite) run(cmd *exec.Cmd) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	p := process{cmd, must.Get(cmd.StdinPipe())(l), bufio.NewReader(must.Get(cmd.StdoutPipe())(l)), &complaints}
	must.OK(l, cmd.Start())
	if _, err := p.output.ReadString('\n'); err != nil {
		l.Fatalf("the application has not started: %v\n%s", cmd.Wait(), &complaints)
	}
	l.processes = append(l.processes, p)
}

func (l *liveSite) moverCommand(o orders) *exec.Cmd {
	o.Databases, o.Died = l.addresses, l.died
	return child.Command(l, "mover", string(must.Get(json.Marshal(o))(l)))
}

// step runs a mover again and again, until it is no longer killed.
func (l *liveSite) step(o orders) {
	l.Helper()
	for {
		var complaint strings.Builder
		cmd := l.moverCommand(o)
		cmd.Stderr = &complaint
		out, err := cmd.Output()
		if err == nil {
			return
		}
		must.True(l, len(out) > 0, "%s has failed after the kills at %q: %v\n%s", o.Step, l.died[max(0, len(l.died)-3):], err, &complaint)
		l.Logf("%s %s was killed after: %s", time.Now().Format("15:04:05.000"), o.Step, out)
		l.died, l.kills = append(l.died, strings.TrimSpace(string(out))), l.kills+1
		time.Sleep(30 * time.Millisecond) // for the applications to meet what it has left
	}
}

func (l *liveSite) move(from, to, killAfter string) {
	l.Helper()
	l.step(orders{Step: "copy", From: from, To: to, KillAfter: killAfter})
	l.step(orders{Step: "switch", KillAfter: killAfter})
}

// asleep stops one application for the time of some work. It first ends its transactions, which would put the cut-over off for
// as long as it slept.
func (l *liveSite) asleep(work func()) {
	p := l.processes[0]
	must.Get(fmt.Fprintln(p.input, "rest"))(l)
	must.Get(p.output.ReadString('\n'))(l)
	must.OK(l, p.cmd.Process.Signal(syscall.SIGSTOP))
	work()
	must.OK(l, p.cmd.Process.Signal(syscall.SIGCONT))
	must.Get(fmt.Fprintln(p.input, "go on"))(l)
}

// stop ends the applications, and returns what they have seen.
func (l *liveSite) stop() report {
	time.Sleep(200 * time.Millisecond) // for them to work in the last databases too
	total := report{Errors: map[string]int{}}
	for _, p := range l.processes {
		var r report
		must.OK(l, p.input.Close())
		err := errors.Join(json.NewDecoder(p.output).Decode(&r), p.cmd.Wait())
		must.True(l, err == nil, "an application has failed: %v\n%s", err, p.complaints)
		total.add(r)
	}
	return total
}

// end checks that nothing was lost, misplaced or misread, and that the applications had no errors but these.
func (l *liveSite) end(allowed ...string) {
	l.Helper()
	total := l.stop()
	l.Logf("%d kills; %d acknowledged writes; %d checked reads of all shards; errors: %v", l.kills, total.Writes, total.Reads, total.Errors)
	must.Equal(l, total.Wrong, nil)
	must.Equal(l, l.verify(), map[string]int64{"authors": total.Authors, "posts": total.Posts, "comments": total.Posts})
	must.True(l, total.Writes > 0 && total.Reads > 0, "the applications have done nothing")
	for kind := range total.Errors {
		must.True(l, slices.Contains(allowed, kind), "the applications have had errors: %v", total.Errors)
	}
}

// scripts/test-reshard kills the mover after every kind of statement. These are the ones around the cut-over.
const criticalStatements = `^INSERT INTO .posts|^LOCK TABLES?.*gormflake_log|RENAME|^COMMIT of UPDATE.*cluster"next"`

func TestLiveMoves(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Remote, func(s *site) {
		l := s.goLive("home,a,b,c,d,e,f,g")
		l.move("home", "a,b", criticalStatements)
		l.asleep(func() {
			l.move("a", "c,d", "")
			l.move("b", "e,f", "")
		})
		l.died = nil
		l.move("c,d,e,f", "g", "RENAME")
		must.True(s, l.kills >= 4, "the mover was killed only at %q", l.died)
		l.end("deadlock", "ErrMoving")
	})
}

// A cut-over that does not lock the tables loses the writes between its last catch-up and the renames.
func TestLiveMovesCatchAPlantedFault(t *testing.T) {
	testdb.Long(t)
	t.Parallel()
	for range 5 {
		l := newSite(t, testdb.MariaDB).goLive("home,a,b")
		l.step(orders{Step: "copy", From: "home", To: "a,b"})
		out, err := l.moverCommand(orders{Step: "switch", Skip: "^LOCK TABLES"}).CombinedOutput()
		if total := l.stop(); err != nil { // the mover can notice a lost delete by itself, which says nothing of these checks
			must.Contain(t, string(out), "the targets differ from the sources")
		} else if total.Wrong != nil {
			return
		}
	}
	t.Error("five cut-overs without their lock have gone unnoticed")
}
