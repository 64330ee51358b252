package redisstore_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestExample(t *testing.T) {
	t.Setenv("REDIS_ADDR", testdb.Address(t, "redis"))
	must.Print(t, Example, `\d{18,} <nil>`)
}
