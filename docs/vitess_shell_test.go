package docs

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

// A terminal is one shell, which outlives its commands. It ends what they have left running when its input closes, so also if the test is killed.
type terminal struct {
	t       *testing.T
	dir     string
	rewrite *strings.Replacer
	input   io.Writer
	replies chan bool
}

func openTerminal(t *testing.T, rewrite *strings.Replacer) *terminal {
	term := &terminal{t: t, dir: t.TempDir(), rewrite: rewrite, replies: make(chan bool, 1)}
	shell := exec.Command("bash", "-eo", "pipefail")
	shell.Dir = term.dir
	input, output := must.Get(shell.StdinPipe())(t), bufio.NewScanner(must.Get(shell.StdoutPipe())(t))
	must.OK(t, shell.Start())
	go func() {
		defer close(term.replies)
		for output.Scan() {
			term.replies <- true
		}
	}()
	t.Cleanup(func() {
		_, _ = input.Close(), shell.Process.Signal(os.Interrupt) // it may be in a loop, or have ended
		_ = shell.Wait()
		if t.Failed() {
			tails, _ := exec.Command("sh", "-c", "tail -n 8 "+term.dir+"/*.log | cut -c-400").Output()
			t.Logf("%s", tails)
		}
	})
	term.input = input
	term.run(`trap 'kill -KILL $(jobs -p) || true; exit' EXIT INT`)
	return term
}

// run ends the test if a command fails, or if the page's loops wait for ever.
func (term *terminal) run(script string) string {
	term.t.Helper()
	must.OK(term.t, os.WriteFile(filepath.Join(term.dir, "commands"), []byte(term.rewrite.Replace(script)), 0o600))
	must.Get(fmt.Fprintln(term.input, ". ./commands </dev/null &>output; echo"))(term.t)
	began, worked := time.Now(), false
	select {
	case worked = <-term.replies:
	case <-time.After(5 * time.Minute):
	}
	out := string(must.Get(os.ReadFile(filepath.Join(term.dir, "output")))(term.t))
	term.t.Logf("after %.0f s:\n%s\n%s", time.Since(began).Seconds(), script, out)
	must.True(term.t, worked, "those commands have failed")
	return out
}

// freePorts returns the first of a hundred ports on which nothing listens. They are below those that scripts/lib/servers.sh picks.
func freePorts(t *testing.T) int {
	first := 10000
	for port := first; port < first+100; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err != nil {
			first = port + 1
		} else {
			must.OK(t, listener.Close())
		}
		must.True(t, port < 15000, "no hundred ports are free")
	}
	return first
}
