package compat

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/gotool"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

const lastRelease = "a70177a"

// A build is a folder with the command and the service, as some commit has them.
type build string

func buildFrom(t *testing.T, checkout string) build {
	folder := t.TempDir()
	gotool.Run(t, checkout, "build", "-o", folder, "./cmd/gormflake", "./internal/compat/testdata/service")
	return build(folder)
}

func buildRelease(t *testing.T) build {
	checkout, archive := t.TempDir(), filepath.Join(t.TempDir(), "release.tar")
	must.OK(t, exec.Command("git", "-C", "../..", "archive", "-o", archive, lastRelease).Run())
	must.OK(t, exec.Command("tar", "-xf", archive, "-C", checkout).Run())
	must.OK(t, os.CopyFS(filepath.Join(checkout, "internal/compat/testdata/service"), os.DirFS("testdata/service")))
	return buildFrom(t, checkout)
}

// A deployment is a cluster with the services that write to it.
type deployment struct {
	*testing.T
	env []string
	// acknowledged has a line for each row that a stopped service has written: its table and its ID.
	acknowledged []string
}

func (d *deployment) command(b build, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), filepath.Join(string(b), program), args...)
	cmd.Env = d.env
	return cmd
}

// run returns what a command line has printed, and fails unless it exits with a code.
func (d *deployment) run(b build, line string, code int) string {
	d.Helper()
	words := strings.Fields(line)
	cmd := d.command(b, words[0], words[1:]...)
	out, err := cmd.CombinedOutput()
	must.True(d, cmd.ProcessState.ExitCode() == code, "%s: %v\n%s", line, err, out)
	return string(out)
}

// serve starts a service, and returns once that has written for a while. Any error of the service fails the test.
func (d *deployment) serve(b build, name string) (stop func()) {
	cmd := d.command(b, "service", name)
	var log strings.Builder
	cmd.Stderr = &log
	input, output := must.Get(cmd.StdinPipe())(d), bufio.NewReader(must.Get(cmd.StdoutPipe())(d))
	must.OK(d, cmd.Start())
	var first string
	for range 200 {
		line, _ := output.ReadString('\n') // stop reports why it has ended
		first += line
	}
	rest := make(chan []byte, 1)
	go func() {
		all, _ := io.ReadAll(output)
		rest <- all
	}()
	return func() {
		_ = input.Close()
		d.acknowledged = slices.AppendSeq(d.acknowledged, strings.Lines(first+string(<-rest)))
		must.True(d, cmd.Wait() == nil, "the service %s has failed:\n%s", name, &log)
	}
}

// The steps are those of "Upgrading a running cluster" in CHANGELOG.md.
func TestUpgradeOfAServingCluster(t *testing.T) {
	testdb.Soak(t)
	released, current := buildRelease(t), buildFrom(t, "../..")
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		home, a, b := server.New(t), server.New(t), server.New(t)
		d := &deployment{T: t, env: []string{"GORMFLAKE_DSN=" + home.DSN, "GORMFLAKE_DSN_A=" + a.DSN, "GORMFLAKE_DSN_B=" + b.DSN}}
		d.run(released, "service setup", 0)
		stopFirst := d.serve(released, "old1")
		for _, step := range []string{"verify --repair", "reshard copy --from home --to a,b --yes", "reshard switch --yes", "reshard finish --yes"} {
			d.run(released, "gormflake "+step, 0)
		}
		stopSecond := d.serve(released, "old2")

		must.Contain(t, d.run(current, "gormflake verify --repair", 1), "members (handle) is on record now")
		stopThird := d.serve(current, "new1")
		stopFirst()
		stopFourth := d.serve(current, "new2")
		stopSecond()
		must.Contain(t, d.run(current, "gormflake verify --repair", 0), "members (handle) is on")
		d.run(current, "gormflake status", 0)
		d.serve(current, "new3")()
		stopThird()
		stopFourth()

		must.Contain(t, d.run(current, "gormflake verify", 0), "every row is in its place")
		values := func(query string, databases ...testdb.Database) (all []string) {
			for _, database := range databases {
				all = append(all, must.Get(db.Values[string](t.Context(), database.Open(t), query))(t)...)
			}
			return all
		}
		var stored []string
		for table, databases := range map[string][]testdb.Database{"members": {a, b}, "notes": {a, b}, "plans": {b}, "jobs": {home}} {
			for _, id := range values("SELECT id FROM "+table, databases...) {
				stored = append(stored, table+" "+id+"\n")
			}
		}
		slices.Sort(stored)
		slices.Sort(d.acknowledged)
		must.True(t, slices.Equal(stored, d.acknowledged), "%d rows are stored, and %d were acknowledged", len(stored), len(d.acknowledged))
		emails := slices.Sorted(slices.Values(values("SELECT email FROM members", a, b)))
		must.Equal(t, len(slices.Compact(slices.Clone(emails))), len(emails))
		sums := values("SELECT SUM(balance) FROM members", a, b)
		must.Equal(t, values(fmt.Sprintf("SELECT (%s) + (%s)", sums[0], sums[1]), home), []string{"0"})
		t.Logf("%d rows were acknowledged, and all are stored", len(stored))
	})
}
