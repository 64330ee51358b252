package testdb

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A Dump is a database as it was at one moment.
type Dump struct {
	schema  string
	content []byte
}

// Dump dumps the database with its server's own program, or reads SQLite's file.
func (d Database) Dump(t testing.TB) Dump {
	t.Helper()
	var content []byte
	var err error
	switch d.Server {
	case SQLite:
		content, err = os.ReadFile(d.file())
	case Postgres:
		content, err = exec.Command(Program(t, "pg_dump"), "--schema", d.Schema, Address(t, string(d.Server))).Output()
	default:
		content, err = d.Dumper(t).Output()
	}
	if err != nil {
		t.Fatal(err)
	}
	return Dump{d.Schema, content}
}

func (d Database) file() string {
	file, _, _ := strings.Cut(d.DSN, "?")
	return file
}

// Restore replaces all that the database has with a dump, which may be another one's.
func (d Database) Restore(t testing.TB, dump Dump) {
	t.Helper()
	if d.Server == SQLite {
		if err := os.WriteFile(d.file(), dump.content, 0o600); err != nil {
			t.Fatal(err)
		}
		return
	}
	// A running process may write its notes into a table that has just been made.
	for tries := 1; ; tries++ {
		out, err := d.restorer(t, dump).CombinedOutput()
		if err == nil {
			return
		} else if tries == 4 {
			t.Fatalf("%v: %s", err, out)
		}
	}
}

func (d Database) restorer(t testing.TB, dump Dump) *exec.Cmd {
	if d.Server != Postgres {
		client := d.Client(t, "mariadb")
		client.Stdin = bytes.NewReader(fmt.Appendf(nil, "DROP DATABASE %[1]s; CREATE DATABASE %[1]s; USE %[1]s;\n%s", d.Schema, dump.content))
		return client
	}
	psql := exec.Command(Program(t, "psql"), "-qX1", "-v", "ON_ERROR_STOP=1", "-c", "DROP SCHEMA "+d.Schema+" CASCADE", "-f", "-", Address(t, string(d.Server)))
	// After a dot, the schema's name is part of a value.
	psql.Stdin = bytes.NewReader(regexp.MustCompile(`([^.])`+dump.schema).ReplaceAll(dump.content, []byte("${1}"+d.Schema)))
	return psql
}

// LoadBackup loads the file that gormflake backup has made of a database into this one, which is empty, with its server's own client.
func (d Database) LoadBackup(t testing.TB, original Database, file string) {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	load := d.restorer(t, Dump{original.Schema, content})
	if d.Server != Postgres {
		load = d.Client(t, filepath.Join(Value[string](t, d.Open(t), "SELECT @@basedir"), "bin/mysql"), d.Schema)
		load.Stdin = bytes.NewReader(content)
	}
	if out, err := load.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// FindDumper puts MySQL's own programs at the end of the PATH, for servers that scripts/with-servers has not started for this run.
func (d Database) FindDumper(t testing.TB) {
	t.Helper()
	if d.Server != MySQL {
		return
	}
	if folder := string(os.PathListSeparator) + filepath.Dir(d.Dumper(t).Path); !strings.Contains(os.Getenv("PATH"), folder) {
		_ = os.Setenv("PATH", os.Getenv("PATH")+folder) // it is a valid name
	}
}
