package testdb

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

// SimpleProtocol is the DSN option under which pgx prepares no statements, as a pooler in transaction mode needs.
const SimpleProtocol = "default_query_exec_mode=simple_protocol"

// PgBouncer starts a PgBouncer in front of the database, and returns the way through it.
func (d Database) PgBouncer(t testing.TB, settings string) Database {
	t.Helper()
	program := Program(t, "pgbouncer")
	server := must.Get(url.Parse(d.DSN))(t)
	free := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	must.OK(t, free.Close())
	port := free.Addr().(*net.TCPAddr).Port

	folder := must.Get(os.MkdirTemp("", "pgbouncer"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	must.OK(t, os.Chmod(folder, 0o755))
	config := filepath.Join(folder, "pgbouncer.ini")
	must.OK(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
pooled = host=%s port=%s dbname=postgres user=postgres connect_query='SET search_path = %s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
%s
`, server.Hostname(), server.Port(), d.Schema, port, settings), 0o644))
	cmd := exec.Command(program, config)
	if os.Getuid() == 0 { // which it refuses to run as
		cmd.Args = append(cmd.Args, "--user=nobody")
	}
	must.OK(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	d.DSN = fmt.Sprintf("postgres://postgres@127.0.0.1:%d/pooled?sslmode=disable", port)
	pool := d.With(SimpleProtocol).Open(t)
	must.Eventually(t, "PgBouncer to answer", func() bool { return pool.Ping() == nil })
	return d
}
