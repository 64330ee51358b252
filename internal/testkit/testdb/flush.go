package testdb

import (
	"database/sql"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

// RequireFlush has PostgreSQL fail any commit that writes the table and would not wait for the disk.
func RequireFlush(t testing.TB, pool *sql.DB, table string) {
	t.Helper()
	must.Get(pool.Exec(`CREATE FUNCTION require_flush() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN ASSERT current_setting('synchronous_commit') <> 'off', 'the commit is not flushed'; RETURN NULL; END $$`))(t)
	must.Get(pool.Exec("CREATE CONSTRAINT TRIGGER require_flush AFTER INSERT OR UPDATE ON " + table + " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION require_flush()"))(t)
}
