package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestQuickstart(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MySQL, testdb.MariaDB}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		var args []string
		if server.IsMySQL() {
			args = []string{server.New(t).DSN}
		}
		var out strings.Builder
		must.OK(t, run(&out, args))
		want := regexp.MustCompile(`(?s)\{"id":"\d{18,}","name":"user 1"\}.*node \d+.* 12\d of 128 slots used +\d of 128 slots used`)
		must.True(t, want.MatchString(out.String()), "got\n%s", out.String())
	})
}
