package sqlparse

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestInDefaultMode(t *testing.T) {
	for _, c := range [][3]string{
		{"", `SELECT "a", 'b\''`, `SELECT "a", 'b\''`},
		{"PIPES_AS_CONCAT,ANSI_QUOTES", `INTO "di""a\" /* " */ ('"', "")`, "INTO `di\"a\\` /* \" */ ('\"', ``)"},
		{"NO_BACKSLASH_ESCAPES", `SET a = '\'; DELETE FROM t`, `SET a = '\\'; DELETE FROM t`},
		{"ANSI_QUOTES,MSSQL", `FROM [a]]b], "c`, "FROM `a]b`, `c`"},
	} {
		must.Equal(t, InDefaultMode(c[1], c[0]), c[2])
	}
}
