package twophase

import (
	"database/sql"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func connect(t *testing.T, database testdb.Database) *cluster.Database {
	d := must.Get(cluster.Connect(t.Context(), database.Open(t), "decider"))(t)
	must.OK(t, MakeTables(t.Context(), d.On(nil)))
	return d
}

func TestOutcomeFollowsTheDecider(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		database := server.New(t)
		writer := database.Open(t)
		// A resolver must not take a row that is not committed yet for a decision.
		dirty := map[testdb.Server]string{testdb.MySQL: "transaction_isolation", testdb.MariaDB: "tx_isolation"}[server]
		if dirty != "" {
			database = database.With("autocommit=0&" + dirty + "='READ-UNCOMMITTED'")
		}
		d := connect(t, database)
		decide := func(id ID) (*sql.Tx, error) {
			tx := must.Get(writer.BeginTx(t.Context(), nil))(t)
			return tx, Decide(t.Context(), tx, id, []Branch{{Database: d}})
		}

		kept, undone := NewID(), NewID()
		tx := must.Get(decide(kept))(t)
		must.Be(t, must.Err(Outcome(t.Context(), d, kept)), ErrUndecided)
		must.OK(t, tx.Commit())
		must.Equal(t, must.Get(Outcome(t.Context(), d, kept))(t), true)

		must.OK(t, must.Get(decide(undone))(t).Rollback())
		must.Equal(t, must.Get(Outcome(t.Context(), d, undone))(t), false)
		tx, err := decide(undone)
		must.True(t, db.IsDuplicate(err), "got %v, want a duplicate: an abort has to rule out a commit", err)
		must.OK(t, tx.Rollback())
	})
}

// A process that has chosen partial commits may have no tables, and still looks for branches.
func TestListWithoutTablesKeepsItsConnectionAsItWas(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		d, other := must.Get(cluster.Connect(t.Context(), database.Open(t), "a"))(t), database.Open(t)
		d.Pool.SetMaxOpenConns(1)
		testdb.Exec(t, other, "CREATE TABLE notes (id INT PRIMARY KEY)")
		must.Get(must.Get(other.BeginTx(t.Context(), nil))(t).Exec("INSERT INTO notes VALUES (1)"))(t)
		session := testdb.Value[int](t, d.Pool, "SELECT CONNECTION_ID()")

		must.Equal(t, len(must.Get(Resolver{}.InDoubt(t.Context(), d))(t)), 0)
		must.Equal(t, testdb.Value[int](t, d.Pool, "SELECT COUNT(*) FROM notes"), 0)
		must.Equal(t, testdb.Value[int](t, d.Pool, "SELECT CONNECTION_ID()"), session)
	})
}
