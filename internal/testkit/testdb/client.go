package testdb

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// Client returns a command that runs one of MySQL's or MariaDB's client programs on the database's server.
func (d Database) Client(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	config, err := mysql.ParseDSN(d.DSN)
	if err != nil {
		t.Fatal(err)
	}
	host, port, _ := strings.Cut(config.Addr, ":")
	return exec.Command(Program(t, program), slices.Concat([]string{"--no-defaults", "-h" + host, "-P" + port, "-uroot"}, args)...)
}

// Dumper returns the command that dumps the database, with its server's own program.
func (d Database) Dumper(t testing.TB) *exec.Cmd {
	t.Helper()
	program := "mariadb-dump"
	if d.Server == MySQL {
		program = filepath.Join(Value[string](t, d.Open(t), "SELECT @@basedir"), "bin/mysqldump")
	}
	return d.Client(t, program, "--single-transaction", "--skip-comments", d.Schema)
}

// Load runs a script through the client.
func (d Database) Load(t testing.TB, script []byte, args ...string) {
	t.Helper()
	load := d.Client(t, "mariadb", args...)
	load.Stdin = bytes.NewReader(script)
	if out, err := load.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// LoadSample loads a public sample database, whose files call it by a name, for a package one folder deep. The samples are not
// part of the project, so it skips the test where they are absent.
func (d Database) LoadSample(t testing.TB, name string, files ...string) {
	t.Helper()
	var script []byte
	for _, file := range files {
		text, err := os.ReadFile("../../shared/schemas/" + file)
		if err != nil {
			t.Skip(err)
		}
		script = append(script, text...)
	}
	d.Load(t, regexp.MustCompile(`\b`+name+"([;.`])").ReplaceAll(script, []byte(d.Schema+"$1")))
}
