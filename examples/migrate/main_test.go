package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestMigrate(t *testing.T) {
	var out strings.Builder
	must.OK(t, run(t.Context(), &out, testdb.MySQL.New(t).DSN))
	must.True(t, regexp.MustCompile(`^widened: .* 2\nswitched: .* \d{18,}\nfinished: .* \d{18,}\n$`).MatchString(out.String()), "got\n%s", out.String())
}
