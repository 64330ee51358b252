package zkstore_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestExample(t *testing.T) {
	t.Setenv("ZOOKEEPER_ADDR", testdb.Address(t, "zookeeper"))
	must.Print(t, Example, `\d{18,} <nil>`)
}
