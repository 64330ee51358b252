package cluster

import (
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestTheWaitForWritersLetsGoOfEarlierRanges(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.MariaDB}, func(t *testing.T, server testdb.Server) {
		d := &Database{Pool: server.New(t).Open(t), Dialect: db.MySQL}
		testdb.Exec(t, d.Pool, "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT)")
		testdb.Exec(t, d.Pool, "INSERT INTO t (id) VALUES (10), (20), (30), (40), (50)")
		var commits []func() error
		for _, write := range []string{"INSERT INTO t (id) VALUES (-5)", "UPDATE t SET n = 1 WHERE id = 40", "INSERT INTO t (id) VALUES (99)"} {
			tx := must.Get(d.Pool.BeginTx(t.Context(), nil))(t)
			must.Get(tx.Exec(write))(t)
			commits = append(commits, tx.Commit)
		}
		ended := make(chan error, 1)
		go func() { ended <- d.On(nil).awaitWriters(t.Context(), "t", 2) }()
		for i, keys := range []string{"<= 20", "> 20 AND", "> 40 AND"} {
			must.Eventually(t, "a wait at "+keys, func() bool {
				return testdb.Value[int](t, d.Pool, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'SELECT 1 %"+keys+"%'") == 1
			})
			if i > 0 {
				testdb.Exec(t, d.Pool, "SELECT id FROM t WHERE id = -5 FOR UPDATE NOWAIT")
			}
			must.OK(t, commits[i]())
		}
		must.OK(t, <-ended)
	})
}

func TestTheWaitForWritersPassesOverAReport(t *testing.T) {
	t.Parallel()
	d := &Database{Pool: testdb.MySQL.New(t).Open(t), Dialect: db.MySQL}
	testdb.Exec(t, d.Pool, "CREATE TABLE t (id BIGINT PRIMARY KEY)", "CREATE TABLE gate (id BIGINT PRIMARY KEY)")
	gate := must.Get(d.Pool.BeginTx(t.Context(), nil))(t)
	must.Get(gate.Exec("INSERT INTO gate VALUES (1)"))(t)
	reported := make(chan error, 1)
	go func() {
		reported <- must.Err(d.Pool.Exec("WITH total AS (SELECT COUNT(*) FROM t) SELECT * FROM total, gate LOCK IN SHARE MODE"))
	}()
	must.Eventually(t, "the report", func() bool {
		return testdb.Value[int](t, d.Pool, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'WITH%'") == 1
	})
	must.OK(t, d.On(nil).awaitWriters(t.Context(), "t", 2))
	must.OK(t, gate.Rollback())
	must.OK(t, <-reported)
	must.Equal(t, NamesInWrite(db.MySQL, "WITH a AS (SELECT 1) DELETE FROM T"), []string{"with", "a", "as", "select", "delete", "from", "t"})
}
