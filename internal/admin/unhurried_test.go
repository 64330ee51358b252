package admin

import (
	"errors"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestAServerWaitsLongerOnlyWhileASessionIsUnhurried(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.MariaDB, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		dialect, query := db.MySQL, "SELECT @@wait_timeout"
		if server == testdb.Postgres {
			dialect, query = db.Postgres, "SELECT setting::int / 1000 FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'"
		}
		c := must.Get(Open(t.Context(), server.New(t).Open(t), dialect, Versions{}))(t)
		defer c.Close()
		limit := func() int { return must.Get(db.Values[int](t.Context(), c, query))(t)[0] }
		usual, failed := limit(), errors.New("failed")
		must.Be(t, c.Unhurried(t.Context(), func() error {
			must.Equal(t, limit(), 60)
			return failed
		}), failed)
		must.Equal(t, limit(), usual)
	})
}
