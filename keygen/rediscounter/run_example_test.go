package rediscounter_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/must"
	"github.com/gormflake/gormflake/internal/testdb"
)

func TestExample(t *testing.T) {
	t.Setenv("REDIS_ADDR", testdb.Address(t, "redis"))
	must.Print(t, Example, `\d+ <nil>`)
}
