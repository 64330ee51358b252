package committest

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// A site is a cluster, and all that its writers have been told.
type site struct {
	*testing.T
	server testdb.Server
	config config
	// direct are the test's own pools, with default settings and no trap.
	direct map[string]*sql.DB
	shards []string

	serial atomic.Int64
	mu     sync.Mutex
	told   map[write]outcome
}

var tables = []shardsql.Table{
	{Name: "accounts", Key: "id"}, {Name: "items", Key: "id"}, {Name: "counters", Key: "id"},
	{Name: "members", Key: "id", Unique: []string{"email"}}, {Name: "rates", Broadcast: true},
}

// newSite makes a home and the shards a and b.
func newSite(t *testing.T, server testdb.Server) *site {
	return newSiteIn(t, config{Databases: map[string]testdb.Database{"home": server.New(t), "a": server.New(t), "b": server.New(t)}})
}

func newSiteIn(t *testing.T, c config) *site {
	s := &site{T: t, server: c.Databases["home"].Server, config: c, direct: map[string]*sql.DB{}, shards: []string{"a", "b"}, told: map[write]outcome{}}
	if c.FollowsMoves {
		s.shards = []string{"home"}
	}
	for name, d := range c.Databases {
		s.direct[name] = d.Open(t)
		s.direct[name].SetMaxIdleConns(1)
	}
	t.Cleanup(s.rollBackPrepared)

	c.Front = sqlFront
	a, err := openApp(t.Context(), c, shardsql.WithTables(tables...))
	defer a.close()
	must.OK(t, err)
	everyAccount := fmt.Sprintf("(%d, 0), (%d, 0), (%d, 0), (%d, 0)", base, base+1, base+2, base+3)
	must.OK(t, db.ExecAll(shardsql.AllShards(t.Context()), a.sql,
		"CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL)",
		"CREATE TABLE transfers (id BIGINT PRIMARY KEY, payer BIGINT NOT NULL, payee BIGINT NOT NULL, serial BIGINT NOT NULL)",
		"CREATE TABLE items (id BIGINT PRIMARY KEY, serial BIGINT NOT NULL)",
		"CREATE TABLE counters (id BIGINT PRIMARY KEY, n BIGINT NOT NULL)",
		"CREATE TABLE members (id BIGINT PRIMARY KEY, email VARCHAR(50) NOT NULL, serial BIGINT NOT NULL, CONSTRAINT idx_members_email UNIQUE (email))",
		"CREATE TABLE rates (id BIGINT PRIMARY KEY, n BIGINT NOT NULL)",
		"INSERT INTO accounts (id, balance) VALUES "+everyAccount,
		"INSERT INTO counters (id, n) VALUES "+everyAccount,
		fmt.Sprintf("INSERT INTO rates (id, n) VALUES (%d, 0)", base)))
	return s
}

// connectBy changes how the applications that start from now on reach each database.
func (s *site) connectBy(way func(testdb.Database) testdb.Database) {
	s.config.Databases = maps.Clone(s.config.Databases)
	for name, d := range s.config.Databases {
		s.config.Databases[name] = way(d)
	}
}

// survivor starts an application in the test's own process, where no fault strikes.
func (s *site) survivor(f front) *app {
	s.Helper()
	c := s.config
	c.Front = f
	a, err := openApp(s.Context(), c)
	s.Cleanup(func() {
		a.close()
		if leak := a.leak.Load(); leak != nil {
			s.Error(*leak)
		}
	})
	must.OK(s, err)
	return a
}

// newWrite returns one that wants nothing that an earlier one has.
func (s *site) newWrite(w workload) write {
	serial := s.serial.Add(1)
	return write{Workload: w, Serial: serial, Subject: serial, Side: 1}
}

func (s *site) tell(w write, o outcome) {
	count(figures.outcomes, o)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.told[w] = o
}

// contend has an application write the rows, or the unique values, of an earlier write. It returns once those have come free.
func (s *site) contend(a *app, earlier write) {
	s.Helper()
	ctx, stop := context.WithTimeout(s.Context(), patience)
	defer stop()
	for {
		w := s.newWrite(earlier.Workload)
		w.Subject, w.Side = earlier.Subject, earlier.Side
		if w.Workload == unique {
			w.Side++ // so that each address goes to the other shard
		}
		err := a.do(ctx, w)
		s.tell(w, outcomeOf(err))
		if err == nil || db.IsDuplicate(err) {
			return
		}
		must.True(s, ctx.Err() == nil, "the rows of %+v have not come free: %v", earlier, err)
		time.Sleep(10 * time.Millisecond)
	}
}

// prepared returns the statements that would roll back the prepared transactions of one database, by the server's own list.
func (s *site) prepared(ctx context.Context, name string) (rollbacks []string, err error) {
	pool := s.direct[name]
	if s.server == testdb.Postgres {
		err = db.EachText(ctx, pool, func(row []string) { rollbacks = append(rollbacks, "ROLLBACK PREPARED "+row[0]) }, `
			WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE pid IS NULL)
			SELECT DISTINCT quote_literal(p.gid) FROM pg_prepared_xacts p
			JOIN locks own ON own.transactionid = p.transaction JOIN locks held USING (virtualtransaction)
			JOIN pg_class c ON c.oid = held.relation AND c.relnamespace = current_schema()::regnamespace`)
		return rollbacks, err
	}
	// The list is the whole server's, and a transaction's name does not say which test it belongs to.
	all, err := db.Texts(ctx, pool, "XA RECOVER")
	if len(all) == 0 || err != nil {
		return nil, err
	}
	tx, err := pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadUncommitted})
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }()
	own, err := db.Texts(ctx, tx, "SELECT DISTINCT CONCAT('gormflake:', id) FROM gormflake_branches")
	if db.IsMissingTable(err) {
		return nil, nil
	}
	for _, row := range all {
		for _, id := range own {
			if qualifier, is := strings.CutPrefix(row[3], id[0]); is {
				rollbacks = append(rollbacks, fmt.Sprintf("XA ROLLBACK '%s','%s'", id[0], qualifier))
			}
		}
	}
	return rollbacks, err
}

func (s *site) hasPrepared() bool {
	s.Helper()
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.direct)), func(name string) bool {
		return len(must.Get(s.prepared(s.Context(), name))(s)) > 0
	})
}

// rollBackPrepared runs after the writers have ended. A prepared transaction would keep its database from being dropped.
func (s *site) rollBackPrepared() {
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	if s.Failed() {
		time.Sleep(time.Second) // a dead writer's last statement may still be running
	}
	for name, pool := range s.direct {
		for {
			rollbacks, err := s.prepared(ctx, name)
			if err != nil {
				s.Errorf("%s may still have prepared transactions: %v", name, err)
			}
			if len(rollbacks) == 0 || err != nil {
				break
			}
			if db.ExecAll(ctx, pool, rollbacks...) != nil { // MariaDB refuses until it has ended the writer's session
				time.Sleep(100 * time.Millisecond)
			}
		}
	}
}

// settle waits until every transaction has ended.
func (s *site) settle() {
	s.Helper()
	await(s.T, "the prepared transactions to end", func() bool { return !s.hasPrepared() })
}
