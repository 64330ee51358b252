package schema_test

import (
	"slices"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestDefinitionsChangeWithEachAlteration(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.MariaDB, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		pool := server.New(t).Open(t)
		d := must.Get(db.Detect(t.Context(), pool))(t)
		odd := d.Quote(`It's \ $1`)
		testdb.Exec(t, pool, "CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE "+odd+" (id INT PRIMARY KEY, n INT)")
		read := func() []string {
			return must.Get(schema.Definitions(t.Context(), pool, d, []string{"a", `It's \ $1`}))(t)
		}
		before := read()
		testdb.Exec(t, pool, "INSERT INTO a VALUES (1)", "CREATE TABLE other (id INT)")
		must.Equal(t, read(), before)
		for _, change := range []string{"ADD m INT", "ALTER n SET DEFAULT 1", "ADD UNIQUE (n)", "ADD CONSTRAINT c CHECK (n > 0)", "ADD CONSTRAINT f FOREIGN KEY (n) REFERENCES a (id)"} {
			testdb.Exec(t, pool, "ALTER TABLE "+odd+" "+change)
			now := read()
			must.True(t, !slices.Equal(now, before), "%s has gone unnoticed", change)
			before = now
		}
	})
}
