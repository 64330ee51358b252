package tovitess_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/tovitess"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// A mixed is a home and two shards, with a router and a stand-in for vtgate.
type mixed struct {
	home   *sql.DB
	shards [2]*sql.DB
	router *sql.DB
	vtgate standIn
	vitess placement.Vitess
	dsns   [3]testdb.Database // as Vitess's account
}

var patient = admin.Patience{Limit: time.Minute, Pause: 10 * time.Millisecond, Report: func(string, int) {}}

func newMixed(t *testing.T) *mixed {
	testdb.NoStandIn(t)
	m := new(mixed)
	for i, pool := range []**sql.DB{&m.shards[0], &m.shards[1], &m.home} {
		d := testdb.MySQL.New(t)
		*pool = d.Open(t)
		if i == 0 {
			m.vitess.Account, _, _ = strings.Cut(d.Account(t, "ALL").DSN, "@")
		}
		testdb.Exec(t, *pool, "GRANT ALL ON "+d.Schema+".* TO "+m.vitess.Account+"@'127.0.0.1'", "CREATE TABLE plans (id BIGINT PRIMARY KEY, name VARCHAR(20))")
		if i < 2 {
			testdb.Exec(t, *pool, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)",
				"CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(50) COLLATE utf8mb4_bin, plan_id BIGINT, UNIQUE KEY by_email (email), "+
					"CONSTRAINT has_plan FOREIGN KEY (plan_id) REFERENCES plans (id))")
		}
		_, address, _ := strings.Cut(d.DSN, "@")
		m.dsns[i] = testdb.Database{Server: d.Server, DSN: m.vitess.Account + "@" + address}.With("innodb_lock_wait_timeout=2") // two vtgates can deadlock across databases
	}
	m.vitess.Keyspace, m.vitess.HomeKeyspace = "app", "home"
	m.router = must.Get(m.open(t, shardsql.Table{Name: "plans", Broadcast: true}, shardsql.Table{Name: "users", Key: "id"}, shardsql.Table{Name: "orders", Key: "user_id", ID: "id"}))(t)
	m.vtgate.lookup = testdb.Value[string](t, m.home, "SHOW TABLES LIKE 'gormflake_unique%'")
	return m
}

// startTablets gives Vitess's account a session in each database.
func (m *mixed) startTablets(t *testing.T) {
	m.vtgate.shards, m.vtgate.home = [2]*sql.DB{m.dsns[0].Open(t), m.dsns[1].Open(t)}, m.dsns[2].Open(t)
	must.OK(t, m.vtgate.run(t.Context(), func(*vtSession) error { return nil }))
}

func (m *mixed) open(t *testing.T, tables ...shardsql.Table) (*sql.DB, error) {
	router, err := shardsql.Open(t.Context(), m.home, shardsql.WithShards(m.shards[:]...), shardsql.WithTables(tables...))
	if err == nil {
		t.Cleanup(func() { _ = router.Close() })
	}
	return router, err
}

func (m *mixed) named(name string) (*sql.DB, error) {
	n, err := strconv.Atoi(name)
	return m.shards[n], err
}

func (m *mixed) keeper(t *testing.T) cluster.Keeper {
	c, _, err := cluster.Attach(t.Context(), m.home, m.named)
	must.OK(t, err)
	return cluster.Keeper{Cluster: c}
}

func (m *mixed) findings(t *testing.T, repair bool) []verify.Finding {
	return must.Get(verify.Run(t.Context(), m.home, m.named, verify.Options{Repair: repair}))(t).Findings
}

func (m *mixed) add(id int64, email string) error {
	return must.Err(m.router.Exec("INSERT INTO users (id, email) VALUES (?, ?)", id, email))
}

func (m *mixed) insert(id int64, email string) error {
	ctx := context.Background()
	return m.vtgate.run(ctx, func(s *vtSession) error { return s.insert(ctx, id, email) })
}

func (m *mixed) upsert(id int64, email string) error {
	ctx := context.Background()
	return m.vtgate.run(ctx, func(s *vtSession) error { return s.upsert(ctx, id, email) })
}

// entries returns the lookup table, and rows what it should be.
func (m *mixed) entries(t *testing.T) map[string]string {
	found := map[string]string{}
	must.OK(t, db.EachText(t.Context(), m.home, func(row []string) { found[row[0]] = row[1] }, "SELECT email, HEX(keyspace_id) FROM "+m.vtgate.lookup))
	return found
}

func (m *mixed) rows(t *testing.T) map[string]string {
	found := map[string]string{}
	for _, pool := range m.shards {
		must.OK(t, db.EachText(t.Context(), pool, func(row []string) {
			must.True(t, found[row[0]] == "", "%s is in two shards", row[0])
			found[row[0]] = fmt.Sprintf("%X", keyspaceID(must.Get(strconv.ParseInt(row[1], 10, 64))(t)))
		}, "SELECT email, id FROM users WHERE email IS NOT NULL"))
	}
	return found
}

// awaitLockWait returns once a statement with some text is running in the second shard, or done has a result.
func (m *mixed) awaitLockWait(t *testing.T, text string, done chan error) {
	must.Eventually(t, "a wait in "+text, func() bool {
		const query = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE ? AND id <> CONNECTION_ID()"
		return len(done) > 0 || testdb.Value[int](t, m.shards[1], query, text) > 0
	})
}

type user struct {
	ID    sqltype.ID `gormflake:"shard"`
	Email string     `gorm:"size:50"`
	Phone string     `gorm:"size:20;uniqueIndex"`
}

func TestRoutersAndVitessWriteSideBySideUntilTheShardsAreShut(t *testing.T) {
	t.Parallel()
	m, ctx := newMixed(t), t.Context()
	testdb.Exec(t, m.router, "INSERT INTO plans VALUES (1, 'free')", "INSERT INTO users (id, email) VALUES (1000, 'old'), (1001, 'gone'), (1002, NULL)", "DELETE FROM users WHERE id = 1001")
	must.Fail(t, must.Err(tovitess.Shut(ctx, m.home, m.named, patient)), "has not been prepared")
	must.Fail(t, tovitess.Share(ctx, m.keeper(t), placement.Vitess{Account: "nobody"}, patient), "no user nobody")
	must.OK(t, tovitess.Share(ctx, m.keeper(t), m.vitess, patient))
	m.startTablets(t)
	must.Equal(t, m.entries(t), m.rows(t))

	t.Run("unique values", func(t *testing.T) {
		must.OK(t, errors.Join(m.add(2, "router"), m.insert(3, "vtgate"), m.upsert(1000, "old"), m.upsert(2, "router"), m.add(8, "first")))
		testdb.Exec(t, m.router, "UPDATE users SET email = 'changed' WHERE id = 8")
		must.Equal(t, m.entries(t)["changed"], "10")
		for _, err := range []error{m.insert(5, "router"), m.insert(5, "old"), m.add(4, "vtgate"), m.upsert(8, "changed"), m.insert(9, "changed")} {
			must.True(t, db.IsDuplicate(err), "got %v", err)
		}
		must.Equal(t, testdb.Value[int](t, m.router, "SELECT id FROM users WHERE email = 'vtgate'"), 3)
		testdb.Exec(t, m.router, "DELETE FROM users WHERE id IN (2, 3)")
		must.OK(t, errors.Join(m.upsert(7, "router"), m.add(6, "vtgate")))
		must.Equal(t, m.entries(t)["vtgate"], m.rows(t)["vtgate"])
		must.Fail(t, must.Err(m.home.Exec("UPDATE "+m.vtgate.lookup+" SET gormflake_slot = 9, gormflake_token = 1")), "upgrade its gormflake")
		must.Fail(t, must.Err(m.vtgate.shards[0].Exec("UPDATE users SET email = 'OLD' WHERE id = 1000")), "only case or accents")
	})
	t.Run("a router waits for the row that vtgate has not committed", func(t *testing.T) {
		for i, joined := range []bool{false, true} {
			email, done := fmt.Sprint("raced", i), make(chan error, 1)
			s := must.Get(m.vtgate.begin(ctx))(t)
			must.OK(t, errors.Join(s.insert(ctx, int64(11+2*i), email), s.pre.Commit()))
			tx := must.Get(m.router.BeginTx(ctx, nil))(t)
			if joined {
				must.Get(tx.Exec("INSERT INTO orders VALUES (1, 1)"))(t)
			}
			go func() { done <- must.Err(tx.Exec("INSERT INTO users (id, email) VALUES (10, ?)", email)) }()
			m.awaitLockWait(t, "%FROM `users`%SHARE MODE", done)
			must.OK(t, s.end(nil))
			err := <-done
			must.True(t, db.IsDuplicate(err) || errors.Is(err, shardsql.ErrConflict), "got %v", err)
			_ = tx.Rollback()
		}
	})
	t.Run("broadcast tables", func(t *testing.T) {
		for _, pool := range []*sql.DB{m.vtgate.home, m.vtgate.shards[1]} {
			for _, write := range []string{"INSERT IGNORE INTO plans VALUES (2, 'paid')", "UPDATE plans SET name = 'FREE'", "DELETE FROM plans"} {
				must.Fail(t, must.Err(pool.Exec(write)), "Write it through a router")
			}
			testdb.Exec(t, pool, "INSERT INTO plans VALUES (1, 'free') ON DUPLICATE KEY UPDATE name = name")
		}
		testdb.Exec(t, m.router, "INSERT INTO plans VALUES (2, 'paid')")
	})
	t.Run("rows that routers would miss", func(t *testing.T) {
		testdb.Exec(t, m.vtgate.shards[0], "INSERT INTO orders VALUES (130, 2)")
		for write, refusal := range map[string]string{
			"INSERT INTO orders VALUES (4, 2)": "another slot", "UPDATE orders SET user_id = 4": "another slot",
			"INSERT INTO users (id) VALUES (21)": "another shard", "INSERT INTO users (id) VALUES (-2)": "negative",
		} {
			must.Fail(t, must.Err(m.vtgate.shards[0].Exec(write)), refusal)
		}
	})
	t.Run("changes that the VSchema would not follow", func(t *testing.T) {
		const remedy = "prepare --undo"
		for _, change := range []string{
			"CREATE UNIQUE INDEX one ON orders (user_id)", "DROP INDEX by_email ON users", "ALTER TABLE users MODIFY email VARCHAR(60)",
			"ALTER TABLE users RENAME TO people", "DROP TABLE orders", "ALTER TABLE plans DROP name",
		} {
			must.Fail(t, must.Err(m.router.ExecContext(shardsql.AllShards(ctx), change)), remedy)
		}
		must.Get(m.router.ExecContext(shardsql.AllShards(ctx), "ALTER TABLE users ADD note INT, ADD INDEX by_note (email, note)"))(t)
		must.Fail(t, must.Err(m.open(t, shardsql.Table{Name: "notes", Key: "id"})), "add notes", remedy)
		must.Fail(t, must.Err(m.open(t, shardsql.Table{Name: "users", Key: "id", UniquePerShard: []string{"email"}})), "give up", remedy)
		mover := must.Get(reshard.New(m.home, func(_ context.Context, name string) (*sql.DB, error) { return m.named(name) }))(t)
		must.Fail(t, must.Err(mover.Plan(ctx, []string{"0"}, []string{"a", "b"})), remedy)

		app := must.Get(gorm.Open(mysql.New(mysql.Config{Conn: m.home}), &gorm.Config{Logger: logger.Discard}))(t)
		must.OK(t, app.Use(gormflake.New(gormflake.WithShards(m.shards[:]...))))
		defer func() { must.OK(t, gormflake.Close(app)) }()
		must.Fail(t, app.Migrator().CreateIndex(&user{}, "Phone"), remedy)
		must.Fail(t, app.Migrator().DropTable(&user{}), remedy)
		must.Fail(t, app.Table("visitors").AutoMigrate(&user{}), remedy)
		must.Equal(t, len(testdb.Column[string](t, m.shards[0], "SHOW TABLES LIKE 'visitors'")), 0)
	})
	must.Equal(t, m.findings(t, false), []verify.Finding{})

	// A transaction that is open holds the step up, and is stored whole.
	open := must.Get(m.router.BeginTx(ctx, nil))(t)
	must.Get(open.Exec("INSERT INTO users (id, email) VALUES (30, 'late'), (31, 'later')"))(t)
	must.Fail(t, must.Err(tovitess.Shut(ctx, m.home, m.named, admin.Patience{})), "an open transaction")
	must.OK(t, open.Commit())
	must.Equal(t, must.Get(tovitess.Shut(ctx, m.home, m.named, patient))(t), []string{"users.has_plan"})
	must.Equal(t, len(must.Get(tovitess.Shut(ctx, m.home, m.named, patient))(t)), 0)

	must.Equal(t, m.entries(t), m.rows(t))
	must.OK(t, errors.Join(m.upsert(8, "changed"), m.insert(41, "new")))
	testdb.Exec(t, m.vtgate.home, "INSERT INTO plans VALUES (3, 'gold')")
	for _, pool := range m.shards {
		must.Equal(t, testdb.Column[string](t, pool, "SHOW TABLES"), []string{"orders", "plans", "users"})
		for _, write := range []string{"INSERT IGNORE INTO orders VALUES (256, 256)", "UPDATE users SET note = 1", "DELETE FROM plans"} {
			must.Fail(t, must.Err(pool.Exec(write)), "handed to Vitess")
		}
	}
	must.Eventually(t, "the router to stop reading", func() bool {
		return errors.Is(m.router.QueryRow("SELECT id FROM users WHERE id = 30").Scan(new(int)), cluster.ErrHandedOver)
	})
	must.Be(t, must.Err(m.open(t)), cluster.ErrHandedOver, "keyspace app")
}

func TestUnshareReturnsTheClusterToPlain(t *testing.T) {
	t.Parallel()
	m, ctx := newMixed(t), t.Context()
	shape := func() (all [][]string) {
		for _, pool := range []*sql.DB{m.shards[0], m.home} {
			for _, query := range []string{"SHOW TRIGGERS", "SELECT name FROM gormflake_placement WHERE format > 2"} {
				all = append(all, must.Get(db.Texts(ctx, pool, query))(t)...)
			}
		}
		return append(all, must.Get(db.Texts(ctx, m.home, "SHOW COLUMNS FROM "+m.vtgate.lookup))(t)...)
	}
	before := shape()
	must.OK(t, tovitess.Share(ctx, m.keeper(t), m.vitess, patient))
	m.startTablets(t)
	must.OK(t, m.insert(1, "vtgate"))
	must.Fail(t, tovitess.Unshare(ctx, m.keeper(t), patient), "Stop the tablets")
	must.OK(t, errors.Join(m.vtgate.home.Close(), m.vtgate.shards[0].Close(), m.vtgate.shards[1].Close()))
	must.Eventually(t, "the sessions to end", func() bool {
		return testdb.Value[int](t, m.home, "SELECT COUNT(*) FROM information_schema.processlist WHERE user = ?", m.vitess.Account) == 0
	})
	must.Fail(t, must.Err(tovitess.Shut(ctx, m.home, m.named, patient)), "Start the tablets")
	must.OK(t, tovitess.Unshare(ctx, m.keeper(t), patient))
	must.Equal(t, shape(), before)
	must.True(t, db.IsDuplicate(m.add(2, "vtgate")), "the value was taken twice")
	must.Get(m.router.ExecContext(shardsql.AllShards(ctx), "CREATE UNIQUE INDEX one ON orders (user_id)"))(t)
	must.Equal(t, m.findings(t, true), []verify.Finding{})
	m.startTablets(t)
	must.Fail(t, tovitess.Share(ctx, m.keeper(t), m.vitess, patient), "an account that no router uses")
}

// Writers of both kinds fight over a few values, while verify repairs, Share runs again, and at last Shut.
func TestNoValueIsTakenTwiceInARace(t *testing.T) {
	testdb.Soak(t)
	m, ctx := newMixed(t), t.Context()
	must.OK(t, tovitess.Share(ctx, m.keeper(t), m.vitess, patient))
	m.startTablets(t)
	var holders [6]atomic.Int32
	var next, byRouter, byVitess atomic.Int64
	var stop atomic.Bool
	var writers sync.WaitGroup
	for n := range 6 {
		writers.Go(func() {
			for !stop.Load() {
				at, id := rand.N(len(holders)), next.Add(1)<<7|rand.Int64N(128)
				write, count := m.add, &byRouter
				if n%2 == 0 {
					write, count = []func(int64, string) error{m.insert, m.upsert}[rand.N(2)], &byVitess
				}
				if write(id, fmt.Sprint("value", at)) != nil {
					time.Sleep(time.Millisecond)
					continue
				}
				if count.Add(1); holders[at].Add(1) > 1 {
					t.Errorf("value%d was taken twice", at)
				}
				time.Sleep(5 * time.Millisecond)
				holders[at].Add(-1)
				for rand.N(2) == 0 || must.Err(m.router.Exec("DELETE FROM users WHERE id = ?", id)) != nil {
					if m.vtgate.run(ctx, func(s *vtSession) error { return s.delete(ctx, id) }) == nil {
						break
					}
				}
			}
		})
	}
	defer func() {
		stop.Store(true)
		writers.Wait()
		t.Logf("%d rows by routers, %d by Vitess", byRouter.Load(), byVitess.Load())
		must.Equal(t, m.entries(t), m.rows(t))
	}()
	for round := 0; byRouter.Load() < 500 || byVitess.Load() < 500; round++ {
		must.Equal(t, m.findings(t, round%2 == 0), []verify.Finding{})
	}
	must.OK(t, tovitess.Share(ctx, m.keeper(t), m.vitess, patient))
	must.Get(tovitess.Shut(ctx, m.home, m.named, patient))(t)
}

// The cases that the other tests lack: old IDs, an index over several columns, and a router that has died in a commit.
func TestShutWithOldIDsAndAPreparedTransaction(t *testing.T) {
	t.Parallel()
	m, ctx := newMixed(t), t.Context()
	for n, pool := range m.shards {
		testdb.Exec(t, pool, "CREATE TABLE notes (id BIGINT PRIMARY KEY, user_id BIGINT, day DATE NOT NULL, title VARCHAR(9) CHARSET latin1 NOT NULL, UNIQUE KEY (day, title))",
			fmt.Sprintf("INSERT INTO notes VALUES (%d, %d, '2020-01-0%d', 'é''\\\\?')", 5-n, 1000+n, 1+n))
	}
	second := must.Get(m.open(t, shardsql.Table{Name: "notes", Key: "user_id", ID: "id"}))(t)
	must.Fail(t, tovitess.Share(ctx, m.keeper(t), m.vitess, patient), "being turned on")
	must.Equal(t, m.findings(t, true), []verify.Finding{})
	must.OK(t, tovitess.Share(ctx, m.keeper(t), m.vitess, patient))
	m.startTablets(t)
	const far = 1 << 60
	testdb.Exec(t, m.vtgate.shards[0], "UPDATE notes SET user_id = 1128")
	must.Fail(t, must.Err(m.vtgate.shards[0].Exec("INSERT INTO notes VALUES (?, 2, '2020-01-03', '')", far)), "another slot")
	must.Fail(t, must.Err(m.vtgate.shards[0].Exec("UPDATE notes SET user_id = NULL")), "NULL")
	must.OK(t, errors.Join(second.Close(), m.router.Close()))

	shards := m.keeper(t).Snapshot().Shards
	branch := twophase.Branch{ID: twophase.NewID(), Database: shards[1], Decider: shards[0].Index, Peers: []int{shards[0].Index}}
	dead := must.Get(m.shards[1].Conn(ctx))(t)
	must.OK(t, errors.Join(db.ExecAll(ctx, dead, "XA START "+branch.XID(), "INSERT INTO orders VALUES (77, 77)"),
		twophase.Decide(ctx, m.shards[0], branch.ID, []twophase.Branch{branch}), branch.Prepare(ctx, dead)))
	db.Discard(dead)

	must.Get(tovitess.Shut(ctx, m.home, m.named, patient))(t)
	must.Equal(t, testdb.Value[int](t, m.shards[1], "SELECT id FROM orders"), 77)
	lookup := testdb.Value[string](t, m.home, "SHOW TABLES LIKE 'gormflake_unique_day%'")
	must.Equal(t, testdb.Column[[]byte](t, m.home, "SELECT keyspace_id FROM "+lookup+" ORDER BY day"), [][]byte{keyspaceID(1128), keyspaceID(1001)})
}
