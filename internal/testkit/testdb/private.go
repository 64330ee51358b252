package testdb

import (
	"bufio"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Private is a server that one test has to itself, and may kill.
type Private struct {
	Address string

	t        testing.TB
	orders   io.Writer
	replies  *bufio.Scanner
	replicas int
}

// StartPrivate starts a server of a kind that scripts/with-servers has installed.
func StartPrivate(t testing.TB, server string) *Private {
	t.Helper()
	return start(t, server, nil, nil)
}

// StartInZone starts MySQL or MariaDB as on a machine in a time zone, such as "America/New_York", and with more flags.
func (s Server) StartInZone(t testing.TB, zone string, flags ...string) *Private {
	t.Helper()
	return start(t, string(s), []string{"TZ=" + zone}, flags)
}

// StartReplicated starts MySQL or MariaDB with a replica, which finds it again after a restart.
func (s Server) StartReplicated(t testing.TB) (source *Private, replica *sql.DB) {
	t.Helper()
	source = s.StartSource(t)
	return source, Database{Server: s, DSN: s.StartReplica(t, source, 0).Address}.Open(t)
}

// StartSource starts a server that can have replicas.
func (s Server) StartSource(t testing.TB) *Private {
	t.Helper()
	if s == Postgres {
		return StartPrivate(t, string(s))
	}
	return s.StartInZone(t, "UTC", "--log-bin=log", "--server-id=1")
}

// StartReplica starts one that applies each of a source's commits so many seconds late.
func (s Server) StartReplica(t testing.TB, source *Private, delay int) *Private {
	t.Helper()
	if s == Postgres {
		return start(t, string(s), []string{"GORMFLAKE_TEST_STANDBY_OF=" + source.Address}, []string{"-c", fmt.Sprintf("recovery_min_apply_delay=%ds", delay)})
	}
	source.replicas++
	replica := s.StartInZone(t, "UTC", fmt.Sprint("--server-id=", 1+source.replicas))
	port := source.Address[strings.LastIndex(source.Address, ":")+1 : strings.Index(source.Address, ")")]
	change := fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_USE_GTID = no, MASTER_CONNECT_RETRY = 1, MASTER_DELAY = %d, MASTER_PORT = %s", delay, port)
	if s == MySQL {
		change = strings.NewReplacer("CHANGE MASTER", "CHANGE REPLICATION SOURCE", "MASTER_USE_GTID = no", "GET_SOURCE_PUBLIC_KEY = 1, SOURCE_RETRY_COUNT = 600", "MASTER_", "SOURCE_").Replace(change)
	}
	Exec(t, Database{Server: s, DSN: replica.Address}.Open(t), change, "START REPLICA")
	return replica
}

func start(t testing.TB, server string, env, flags []string) *Private {
	t.Helper()
	Address(t, server)
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(filepath.Join(filepath.Dir(string(goMod)), "scripts/one-server"), append([]string{server}, flags...)...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = os.Stderr
	orders, _ := cmd.StdinPipe() // Start reports a failure of these
	replies, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = orders.Close()
		_ = cmd.Wait()
	})
	p := &Private{t: t, orders: orders, replies: bufio.NewScanner(replies)}
	p.Address = p.reply()
	return p
}

func (p *Private) reply() string {
	if !p.replies.Scan() {
		p.t.Fatal("the server's script has ended")
	}
	return p.replies.Text()
}

// Kill ends the server without warning.
func (p *Private) Kill() {
	fmt.Fprintln(p.orders, "kill")
	p.reply()
}

// Restart starts it again on its data, and waits until it answers.
func (p *Private) Restart() {
	fmt.Fprintln(p.orders, "restart")
	p.reply()
}
