package committest

import (
	"slices"
	"sync"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// A way is how an application reaches a database.
type way func(*testing.T, testdb.Database) testdb.Database

func withOptions(options string) way {
	return func(_ *testing.T, d testdb.Database) testdb.Database { return d.With(options) }
}

func isolation(mysql, postgres string) way {
	return func(_ *testing.T, d testdb.Database) testdb.Database {
		return d.With(map[testdb.Server]string{
			testdb.MySQL: "transaction_isolation='" + mysql + "'", testdb.MariaDB: "tx_isolation='" + mysql + "'", testdb.Postgres: "default_transaction_isolation=" + postgres,
		}[d.Server])
	}
}

var postgres = []testdb.Server{testdb.Postgres}

var settings = []struct {
	name string
	// The short form takes only the quick servers.
	servers, quick []testdb.Server
	way            way
}{
	{"four privileges", testdb.Remote, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, d testdb.Database) testdb.Database {
		return d.Account(t, "SELECT, INSERT, UPDATE, DELETE")
	}},
	{"no autocommit", testdb.MySQLs, []testdb.Server{testdb.MariaDB}, withOptions("autocommit=0")},
	{"no detach at prepare", []testdb.Server{testdb.MySQL}, nil, withOptions("xa_detach_on_prepare=0")},
	{"serializable", testdb.Remote, nil, isolation("SERIALIZABLE", "serializable")},
	{"read uncommitted", testdb.MySQLs, nil, isolation("READ-UNCOMMITTED", "")},
	{"asynchronous commit", postgres, nil, withOptions("synchronous_commit=off")},
	{"PgBouncer", postgres, postgres, func(t *testing.T, d testdb.Database) testdb.Database {
		return d.PgBouncer(t, "pool_mode = transaction").With(testdb.SimpleProtocol)
	}},
}

func TestOtherSettings(t *testing.T) {
	eachServer(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		var group sync.WaitGroup
		defer group.Wait()
		for i, c := range settings {
			if !slices.Contains(c.servers, server) || !long && !slices.Contains(c.quick, server) {
				continue
			}
			together(t, &group, c.name, func(t *testing.T) {
				s := newSite(t, server)
				s.connectBy(func(d testdb.Database) testdb.Database { return c.way(t, d) })
				w, survivor := s.writer(fronts[i%2]), s.survivor(fronts[1-i%2])
				steps := s.rehearse(w, transfer)
				s.try(w, survivor, transfer, steps.decisive(t)[:4]...)
				if long {
					s.try(w, survivor, transfer, append(steps.everywhere(cancel, lose), fault{Mishap: pause, Step: steps.decision(t)})...)
					l := faultyLoad()
					s.under(l, func() { l.progress(t, 60) })
				}
				s.awaitCleanUp()
			})
		}
	})
}

func TestServerThatDoesNotFlushIsRefused(t *testing.T) {
	for _, c := range []struct {
		server              testdb.Server
		change, undo, cause string
	}{
		{testdb.MariaDB, "SET GLOBAL innodb_flush_log_at_trx_commit = 2", "SET GLOBAL innodb_flush_log_at_trx_commit = 1", "innodb_flush_log_at_trx_commit = 2"},
		{testdb.MySQL, "SET GLOBAL sync_binlog = 0", "SET GLOBAL sync_binlog = 1", "sync_binlog = 0"},
		{testdb.Postgres, "ALTER SYSTEM SET fsync = off", "ALTER SYSTEM RESET fsync", "fsync = off"},
	} {
		t.Run(string(c.server), func(t *testing.T) {
			if c.server != testdb.MariaDB {
				onlyLong(t)
			}
			t.Parallel()
			private := testdb.StartPrivate(t, string(c.server))
			home, other := c.server.New(t).Open(t), c.server.NewAt(t, private.Address).Open(t)
			set := func(statement string) {
				if testdb.Exec(t, other, statement); c.server == testdb.Postgres {
					private.Kill()
					private.Restart()
					must.Eventually(t, "a connection", func() bool { return other.Ping() == nil })
				}
			}
			open := func(options ...shardsql.Option) error {
				pool, err := shardsql.Open(t.Context(), home, append(options, shardsql.WithShards(home, other))...)
				if err != nil {
					return err
				}
				return pool.Close()
			}
			set(c.change)
			must.Fail(t, open(), "in database 1", c.cause, "WithPartialCommits")
			must.OK(t, open(shardsql.WithSingleDatabaseTransactions()))
			set(c.undo)
			must.OK(t, open())
		})
	}
}

// An application runs a transaction again after a serialization failure, so nothing of it may have been stored.
func TestSerializationFailureStoresNothing(t *testing.T) {
	eachServer(t, postgres, func(t *testing.T, server testdb.Server) {
		s, l := newSite(t, server), &load{kinds: []workload{transfer, byKeys, unique}}
		s.connectBy(func(d testdb.Database) testdb.Database { return d.With("default_transaction_isolation=serializable") })
		s.under(l, func() {
			l.progress(t, 30)
			await(t, "conflicts", func() bool { return l.conflicts.Load() >= 20 })
		})
	})
}

// Without autocommit, a read leaves its connection in a transaction, where MySQL refuses to change the isolation level.
func TestConnectionsThatAreLeftInTransactions(t *testing.T) {
	eachServer(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server)
		w := s.writer(sqlFront)
		f := fault{Mishap: kill, Step: s.rehearse(w, transfer).decision(t), After: true}
		s.connectBy(func(d testdb.Database) testdb.Database { return d.With("autocommit=0") })
		s.config.PoolSize = 1
		survivor := s.survivor(sqlFront)
		read := func() {
			for _, pool := range survivor.pools {
				testdb.Value[int](t, pool, "SELECT COUNT(*) FROM rates")
			}
		}

		// Its second read waits for the last holder of the first one's lock.
		read()
		tx := must.Get(survivor.sql.BeginTx(t.Context(), nil))(t)
		must.OK(t, tx.QueryRow("SELECT balance FROM accounts WHERE id = ? FOR UPDATE", base).Scan(new(int)))
		must.OK(t, tx.QueryRow("SELECT balance FROM accounts WHERE id = ?", base+1).Scan(new(int)))
		must.OK(t, tx.Commit())

		s.finish(w, s.strike(w, transfer, f), f)
		await(t, "the branches to end", func() bool {
			read()
			return !s.hasPrepared()
		})
		s.check(f, transfer)
	})
}
