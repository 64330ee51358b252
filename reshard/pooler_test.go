package reshard_test

import (
	"context"
	"database/sql"
	"sync"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
)

// moverThrough returns a mover that reaches one database by another way.
func (s *site) moverThrough(name string, way testdb.Database) *reshard.Mover {
	open := func(ctx context.Context, wanted string) (*sql.DB, error) {
		if wanted == name {
			return way.Open(s), nil
		}
		return s.open(ctx, wanted)
	}
	return must.Get(reshard.New(must.Get(open(s.Context(), "home"))(s), open))(s)
}

// everyStep runs the steps that change something and those that do not, and returns their errors by their names.
func (s *site) everyStep(m *reshard.Mover, from, to string) map[string]error {
	ctx := s.Context()
	return map[string]error{
		"status": must.Err(m.Status(ctx)),
		"plan":   must.Err(m.Plan(ctx, split(from), split(to))),
		"copy":   must.Err(m.Copy(ctx, split(from), split(to))),
		"switch": must.Err(m.Switch(ctx)),
		"abort":  must.Err(m.Abort(ctx)),
		"finish": must.Err(m.Finish(ctx)),
	}
}

// pooledSettings returns two of the mover's settings as each of several server connections has them.
func (s *site) pooledSettings(way testdb.Database) map[string]bool {
	found, pool := map[string]bool{}, way.With(testdb.SimpleProtocol).Open(s)
	for range 4 {
		tx := must.Get(pool.Begin())(s)
		defer func() { _ = tx.Rollback() }()
		var settings string
		must.OK(s, tx.QueryRow("SELECT current_setting('session_replication_role') || ' ' || current_setting('row_security')").Scan(&settings))
		found[settings] = true
	}
	return found
}

func TestPoolerThatKeepsNoSessionIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ database, settings, options string }{
		"target":              {"b", "pool_mode = transaction", testdb.SimpleProtocol},
		"home":                {"home", "pool_mode = transaction", testdb.SimpleProtocol},
		"round robin":         {"b", "pool_mode = transaction\nserver_round_robin = 1", testdb.SimpleProtocol},
		"prepared statements": {"b", "pool_mode = transaction", ""},
	} {
		t.Run(name, func(t *testing.T) {
			eachSite(t, []testdb.Server{testdb.Postgres}, func(s *site) {
				s.shop(10)
				way := s.database(c.database).PgBouncer(s, c.settings)
				untouched := map[string]bool{"origin on": true}
				must.Equal(s, s.pooledSettings(way), untouched)
				m, before := s.moverThrough(c.database, way.With(c.options)), s.objects("home")

				must.Be(s, must.Err(m.Copy(s.Context(), split("home"), split("a,b"))), reshard.ErrRefused, c.database, "pooler", "directly")
				must.Be(s, must.Err(m.Plan(s.Context(), split("home"), split("a,b"))), reshard.ErrRefused, "pooler")
				must.Equal(s, [][]string{s.objects("home"), s.objects("a"), s.objects("b")}, [][]string{before, nil, nil})

				s.copy("home", "a,b")
				copied := [][]string{s.objects("home"), s.objects("a"), s.objects("b")}
				for _, err := range s.everyStep(m, "home", "a,b") {
					must.Be(s, err, reshard.ErrRefused, "pooler")
				}
				must.Equal(s, [][]string{s.objects("home"), s.objects("a"), s.objects("b")}, copied)
				must.Equal(s, s.pooledSettings(way), untouched)
			})
		})
	}
}

func TestBusyPoolerIsRefused(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.Postgres}, func(s *site) {
		s.shop(1)
		way := s.database("home").PgBouncer(s, "pool_mode = statement").With(testdb.SimpleProtocol)
		ctx, stop := context.WithCancel(s.Context())
		var clients sync.WaitGroup
		defer clients.Wait()
		defer stop()
		for range 4 {
			pool := way.Open(s)
			clients.Go(func() {
				for ctx.Err() == nil {
					_, _ = pool.Exec("SELECT pg_sleep(0.001)")
				}
			})
		}
		m := s.moverThrough("home", way)
		for range 50 {
			must.Be(s, must.Err(m.Status(ctx)), reshard.ErrRefused, "pooler")
		}
	})
}

func TestPoolerThatKeepsSessionsWorks(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.Postgres}, func(s *site) {
		s.shop(10)
		// The schema that stands for a database here is a setting, which the reset after each session has to put back.
		way := s.database("b").PgBouncer(s, "pool_mode = session\nserver_reset_query = RESET ALL; DEALLOCATE ALL; SELECT pg_advisory_unlock_all(); SET search_path = "+s.database("b").Schema)
		m := s.moverThrough("b", way)
		must.Get(m.Copy(s.Context(), split("home"), split("a,b")))(s)
		must.Get(m.Switch(s.Context()))(s)
		must.Equal(s, s.verify()["users"], 10)
		must.Equal(s, s.pooledSettings(way), map[string]bool{"origin on": true})
	})
}
