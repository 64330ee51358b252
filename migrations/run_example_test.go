package migrations_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestExample(t *testing.T) {
	s := newSite(t, testdb.MySQL)
	s.exec("CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE audit (user_id INT)")
	t.Setenv("GORMFLAKE_DSN", s.DSN)
	must.Print(t, Example, `widened \[\]`)
}
