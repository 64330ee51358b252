package plan_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

func TestOnlyAReadOfRowsFitsAReplica(t *testing.T) {
	for _, c := range []struct {
		dialect db.Dialect
		text    string
		fits    bool
	}{
		{db.MySQL, "SELECT GROUP_CONCAT(a) FROM t JOIN u USING (id) WHERE b = 'for update'", true},
		{db.Postgres, "WITH x AS (SELECT 1 FROM t) SELECT json_agg(x) FROM x", true},
		{db.MySQL, "SELECT 1", false},
		{db.MySQL, "SELECT a FROM t LOCK IN SHARE MODE", false},
		{db.MySQL, "SELECT a FROM (SELECT a FROM t FOR UPDATE) x", false},
		{db.MySQL, "SELECT GET_LOCK(a, 1) FROM t", false},
		{db.MySQL, "SELECT @a := a FROM t", false},
		{db.MySQL, "SELECT a INTO @a FROM t", false},
		{db.MySQL, "SELECT a FROM t WHERE id = LAST_INSERT_ID()", false},
		{db.MySQL, "SELECT SQL_CALC_FOUND_ROWS a FROM t", false},
		{db.MySQL, "SELECT NEXT VALUE FOR s FROM t", false},
		{db.MySQL, "SELECT 1 FROM t; DELETE FROM t", false},
		{db.MySQL, "SELECT 1 FROM INFORMATION_SCHEMA.TABLES", false},
		{db.MySQL, "SELECT body FROM gormflake_placement", false},
		{db.Postgres, "SELECT pg_catalog.pg_try_advisory_lock(id) FROM t", false},
		{db.Postgres, "SELECT nextval('s') FROM t", false},
		{db.Postgres, "SELECT 1 FROM pg_class", false},
		{db.Postgres, "WITH x AS (DELETE FROM t RETURNING a) SELECT a FROM x", false},
		{db.Postgres, "INSERT INTO t VALUES (1) RETURNING a", false},
	} {
		if plan.Make(sqlparse.Parse(c.dialect, c.text), placement.NewTables(nil), new(plan.Advice)).FitsReplica() != c.fits {
			t.Errorf("%s: want %v", c.text, c.fits)
		}
	}
}
