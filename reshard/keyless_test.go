package reshard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestAChangeInATableWithNoKeyCopiesOnlyRowsLikeIt(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.MySQL, testdb.MariaDB, testdb.Postgres}, func(s *site) {
		moment, odd := "DATETIME(3)", "'0000-00-00'"
		if s.server == testdb.Postgres {
			moment, odd = "timestamptz(3)", "'infinity'"
		}
		long := strings.Repeat("é", 150)
		s.exec("home", "CREATE TABLE events (owner BIGINT NOT NULL, n INT, line TEXT, at "+moment+", score FLOAT)", "CREATE INDEX by_owner ON events (owner)",
			"INSERT INTO events (owner, line) VALUES (1, 'untouched'), (1, 'twice'), (1, 'twice'), (1, 'case'), (1, NULL), (2, 'gone'), (1, '"+long+"a'), (1, '"+long+"b')")
		s.start(shardsql.WithTables(shardsql.Table{Name: "events", Key: "owner"}))
		s.copy("home", "a,b")

		// The log does not have this change, so the checksums find it, unless the row is copied again.
		s.exec("home", "UPDATE events SET score = 7 WHERE line = 'untouched'", "DELETE FROM gormflake_log")
		var many []string
		for n := range 600 { // more than one statement names, and both statements match some of the rows
			many = append(many, fmt.Sprintf("(1, %d, 'it''s %d')", n%40, n/15))
		}
		insertOdd := "INSERT INTO events (owner, at) VALUES (1, " + odd + "), (1, '2024-03-02 01:02:03.456')"
		if s.server != testdb.Postgres {
			insertOdd = strings.Replace(insertOdd, "INSERT", "INSERT IGNORE", 1)
		}
		s.exec("home", "INSERT INTO events (owner, line) VALUES (1, 'twice'), (1, NULL)", "UPDATE events SET line = 'CASE' WHERE line = 'case'", insertOdd,
			"DELETE FROM events WHERE line IN ('gone', '"+long+"b')", "UPDATE events SET score = 1 WHERE line = 'twice'",
			"INSERT INTO events (owner, n, line) VALUES "+strings.Join(many, ", "), "UPDATE events SET owner = 4 WHERE n = 3")
		must.Fail(s, s.tryCopy("home", "a,b"), "(in: score)")
		s.exec("b", "UPDATE events SET score = 7 WHERE line = 'untouched'")
		must.Equal(s, s.rows("a,b", "SELECT * FROM events"), s.rows("home", "SELECT * FROM events"))
	})
}
