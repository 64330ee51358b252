//go:build unix

package faulttest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

func TestMain(m *testing.M) { child.Main(m, map[string]child.Program{"issue": issueForever}) }

// A tick holds four IDs, so two generators that overlapped would surely repeat one.
var crowded = snowflake.Layout{Epoch: snowflake.Default().Epoch, Tick: 10 * time.Millisecond, TimeBits: 41, NodeBits: 3, SequenceBits: 2}

// issueForever prints each ID, and "expired" whenever it has none.
func issueForever(args []string) error {
	s, _, err := connect(args[0], args[1], "crowded")
	if err != nil {
		return err
	}
	g, err := snowflake.Lease(context.Background(), s, quiet, snowflake.WithLayout(crowded), snowflake.WithLeasePeriod(time.Second))
	for ; err == nil; time.Sleep(10 * time.Millisecond) {
		var id sqltype.ID
		id, err = g.Next()
		if errors.Is(err, snowflake.ErrLeaseExpired) {
			_, err = fmt.Println("expired")
		} else {
			fmt.Println(id)
		}
	}
	return err
}

type worker struct {
	*exec.Cmd
	t    *testing.T
	file string
}

func (w worker) lines() []string { return strings.Fields(string(must.Get(os.ReadFile(w.file))(w.t))) }

func (w worker) isExpired() bool {
	lines := w.lines()
	return lines[len(lines)-1] == "expired"
}

// await waits until the worker prints a new ID, or else that it has none.
func (w worker) await(issuing bool) {
	w.t.Helper()
	before := len(w.lines())
	must.Eventually(w.t, fmt.Sprint("issuing to be ", issuing), func() bool {
		return len(w.lines()) > before && w.isExpired() != issuing
	})
}

// pause stops the worker, at a moment when it has no lock on a SQLite file.
func (w worker) pause(server, address string) {
	must.Eventually(w.t, "a pause", func() bool {
		must.OK(w.t, w.Process.Signal(syscall.SIGSTOP))
		time.Sleep(50 * time.Millisecond)
		if server != "sqlite" {
			return true
		}
		path, _, _ := strings.Cut(address, "?")
		db := must.Get(sql.Open("sqlite3", path+"-gormflake?_busy_timeout=2000"))(w.t)
		defer db.Close()
		_, err := db.Exec("BEGIN EXCLUSIVE; ROLLBACK")
		if err != nil {
			must.OK(w.t, w.Process.Signal(syscall.SIGCONT))
			time.Sleep(50 * time.Millisecond)
		}
		return err == nil
	})
}

func TestProcessesUnderFaults(t *testing.T) {
	for _, server := range []string{"sqlite", "mysql", "mariadb", "postgres", "redis", "zookeeper"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			var private *testdb.Private
			address := testdb.SQLite.New(t).DSN
			if server != "sqlite" {
				private = testdb.StartPrivate(t, server)
				address = private.Address
			}
			if testdb.Server(server).IsMySQL() {
				testdb.Exec(t, testdb.Database{Server: testdb.MySQL, DSN: address}.Open(t), "CREATE DATABASE leases")
				address += "leases"
			}
			var workers []worker
			start := func() {
				w := worker{child.Command(t, "issue", server, address), t, filepath.Join(t.TempDir(), "ids")}
				out := must.Get(os.Create(w.file))(t)
				defer out.Close()
				w.Stdout = out
				must.OK(t, w.Start())
				t.Cleanup(func() { _ = w.Wait() })
				w.await(true)
				workers = append(workers, w)
			}
			for range 8 {
				start()
			}
			// Every node is held, so each newcomer gets that of the process before it.
			must.OK(t, workers[0].Process.Kill())
			start()
			workers[1].pause(server, address)
			start()
			must.OK(t, workers[1].Process.Signal(syscall.SIGCONT))
			// Nine processes now share eight nodes. The paused one is left out, unless a busy machine has made another miss its renewal.
			must.Eventually(t, "a process without a node", func() bool { return slices.ContainsFunc(workers[1:], worker.isExpired) })
			must.OK(t, workers[2].Process.Kill())
			workers[1].await(true)

			if private != nil {
				private.Kill()
				workers[3].await(true) // from its reserve
				workers[3].await(false)
				private.Restart()
				for _, w := range workers[3:] {
					w.await(true)
				}
			}
			seen := map[string]bool{}
			for _, w := range workers {
				_ = w.Process.Kill() // some are dead already
				for _, line := range w.lines() {
					must.True(t, line == "expired" || !seen[line], "%s was issued twice", line)
					seen[line] = true
				}
			}
		})
	}
}
