package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

// GNU time starts the command, since a child of the test would count the test's own memory too.
func TestSQLStreamsAMillionRows(t *testing.T) {
	testdb.Soak(t)
	timer, command := testdb.Program(t, "time"), filepath.Join(t.TempDir(), "gormflake")
	must.OK(t, exec.CommandContext(t.Context(), "go", "build", "-o", command, ".").Run())
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		var s shop
		flags := []string{"-f", "%M", command, "sql"}
		for n := range 4 {
			d := server.New(t)
			s.databases, s.pools, flags = append(s.databases, d), append(s.pools, d.Open(t)), append(flags, fmt.Sprintf("--database=%d=%s", n, d.DSN))
			testdb.Exec(t, s.pools[n], "CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(99), score INT, total DECIMAL(12, 2))", fmt.Sprintf(
				`INSERT INTO users WITH RECURSIVE r (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < 499)
				SELECT 262158663861780480 + (a.n * 500 + b.n) * 4 + %d, CONCAT(MD5(CONCAT(a.n, ' ', b.n)), '@example.com'), b.n, a.n / 4 FROM r a, r b`, n))
		}
		must.OK(t, must.Get(shardsql.Open(t.Context(), s.pools[0], shardsql.WithShards(s.pools...), shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"})))(t).Close())
		for _, order := range []string{"", "ORDER BY id", "ORDER BY score DESC, id", "ORDER BY name"} {
			for _, format := range []string{"--json=false", "--json"} {
				var lines lineCounter
				var messages strings.Builder
				run := exec.CommandContext(t.Context(), timer, append(flags, "--dsn", s.databases[0].DSN, format, "SELECT * FROM users "+order)...)
				run.Stdout, run.Stderr = &lines, &messages
				if err := run.Run(); server == testdb.Postgres && order == "ORDER BY name" {
					must.Contain(t, messages.String(), "--merge-limit")
				} else {
					must.True(t, err == nil && lines == 1_000_002, "%d lines: %s", lines, &messages)
				}
				words := strings.Fields(messages.String())
				megabytes := float64(must.Get(strconv.Atoi(words[len(words)-1]))(t)) * 1024 / 1e6
				t.Logf("%s %s: %.1f MB", format, order, megabytes)
				must.True(t, megabytes < 50, "that is too much")
			}
		}
	})
}
