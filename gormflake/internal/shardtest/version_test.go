package shardtest

import (
	"database/sql"
	"fmt"
	"regexp"
	"sync"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// atOnce runs a test on all its servers together, for one that spends its time waiting.
func atOnce(t *testing.T, servers []testdb.Server, test func(*testing.T, testdb.Server)) {
	t.Parallel()
	var tests sync.WaitGroup
	for _, server := range servers {
		tests.Go(func() { testdb.Each(t, []testdb.Server{server}, test) })
	}
	tests.Wait()
}

// process starts a further one on two shards, with taps of its own. Odd ones use shardsql.
func (c *cluster) process(n int) *cluster {
	other := *c
	must.OK(c, other.open(setup{}, c.shards[:2]...))
	if n%2 == 1 {
		return other.throughSQL(gorm.Config{})
	}
	return &other
}

// declare starts a process that puts a table on record.
func (c *cluster) declare(t shardsql.Table) *sql.DB {
	return c.openSQL(c.home.Open(c), shardsql.WithShards(c.direct[:2]...), shardsql.WithTables(t))
}

const createLabels = "CREATE TABLE labels (id BIGINT NOT NULL PRIMARY KEY)"

func (c *cluster) labelsIn(n int) []int {
	return testdb.Column[int](c, c.direct[n], "SELECT id FROM labels ORDER BY id")
}

func TestAWriteByAnOldRecordNeverPassesInSilence(t *testing.T) {
	atOnce(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{homeIsShard0: true})
		testdb.Exec(t, c.direct[0], createLabels)
		insert := func(db *gorm.DB, id int) error {
			return db.Exec(fmt.Sprintf("INSERT INTO labels VALUES (%d)", id)).Error
		}

		// Each of these writes is routed now, and reaches the server after the change.
		var routed, writers sync.WaitGroup
		changed, failures := make(chan struct{}), make([]error, 6)
		for n := range failures {
			p := c.process(n)
			routed.Add(1)
			p.taps[0].slow(regexp.MustCompile("INSERT INTO labels"), func() {
				routed.Done()
				<-changed
			})
			writers.Go(func() {
				if level := []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead}; n < 4 {
					failures[n] = p.db.Transaction(func(tx *gorm.DB) error { return insert(tx, n) }, &sql.TxOptions{Isolation: level[n/2]})
				} else {
					failures[n] = insert(p.db, n)
				}
			})
		}
		routed.Wait()
		running := []*cluster{c.process(0), c.process(1)}
		for n, p := range running {
			must.OK(t, insert(p.db, 10+n))
		}

		testdb.Exec(t, c.direct[1], createLabels)
		c.declare(shardsql.Table{Name: "labels", Broadcast: true})
		for n, p := range running {
			must.OK(t, insert(p.db, 20+n))
		}
		must.Equal(t, c.labelsIn(1), []int{10, 11, 20, 21})

		close(changed)
		writers.Wait()
		for _, err := range failures[:4] {
			must.Be(t, err, gormflake.ErrConflict, "labels has changed")
		}
		for _, err := range failures[4:] {
			must.Be(t, err, gormflake.ErrPlacementMismatch, "the write is stored", "verify --repair")
		}
		must.Equal(t, c.labelsIn(0), []int{4, 5, 10, 11, 20, 21})
		must.OK(t, gormflake.Repair(running[0].db))
		must.Equal(t, c.labelsIn(1), c.labelsIn(0))
	})
}

// The insert has no row yet, and so no lock for the change to wait at.
func TestAChangeWaitsForAWriteThatIsHeldUpInTheServer(t *testing.T) {
	atOnce(t, []testdb.Server{testdb.MySQL, testdb.MariaDB}, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{homeIsShard0: true})
		testdb.Exec(t, c.direct[0], createLabels)
		writer, changer := c.process(0), c.process(0)
		gap := must.Get(c.direct[0].Begin())(t)
		release := sync.OnceFunc(func() { _ = gap.Rollback() })
		defer release()
		must.Get(gap.Exec("SELECT id FROM labels WHERE id = 5 FOR UPDATE"))(t)
		written := make(chan error, 1)
		go func() { written <- writer.db.Exec("INSERT INTO labels VALUES (?)", 5).Error }()
		must.Eventually(t, "the insert", func() bool {
			return testdb.Value[int](t, c.direct[0], "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'INSERT INTO labels%'") == 1
		})

		// The gap is freed when the change asks for the running statements a second time, or else after its end.
		asks, tap := regexp.MustCompile("processlist"), changer.taps[0]
		tap.slow(asks, func() { tap.slow(asks, release) })
		testdb.Exec(t, c.direct[1], createLabels)
		c.openSQL(tap.pool, shardsql.WithShards(changer.pools()...), shardsql.WithTables(shardsql.Table{Name: "labels", Broadcast: true}))
		release()
		if err := <-written; err != nil { // the writer cannot tell that it was waited for
			must.Fail(t, err, "the write is stored")
		}
		must.Equal(t, c.labelsIn(1), []int{5})
	})
}

func TestAWriteThatHasWaitedForItsPoolGoesByTheNewRecord(t *testing.T) {
	t.Parallel()
	c := databases(t, testdb.Postgres, setup{homeIsShard0: true})
	must.OK(t, c.process(0).db.AutoMigrate(&Token{}))
	testdb.Exec(t, c.direct[0], createLabels)
	var writers sync.WaitGroup
	var held []*sql.Conn
	failures := make([]error, 3)
	for n, write := range []func(*gorm.DB) *gorm.DB{
		func(db *gorm.DB) *gorm.DB { return db.Exec("INSERT INTO labels VALUES (0)") },
		func(db *gorm.DB) *gorm.DB { return db.Raw("INSERT INTO labels VALUES (1) RETURNING id").Scan(new(int)) },
		func(db *gorm.DB) *gorm.DB {
			return db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&Token{UserID: base, Uses: 7})
		},
	} {
		p := c.process(n)
		must.OK(t, p.db.Exec("DELETE FROM labels").Error)
		pool := p.taps[0].pool
		pool.SetMaxOpenConns(1)
		held = append(held, must.Get(pool.Conn(t.Context()))(t))
		writers.Go(func() { failures[n] = write(p.db).Error })
		must.Eventually(t, "a wait for the pool", func() bool { return pool.Stats().WaitCount > 0 })
	}
	testdb.Exec(t, c.direct[1], createLabels)
	c.declare(shardsql.Table{Name: "labels", Broadcast: true})
	for _, pool := range c.direct[:2] {
		testdb.Exec(t, pool, "CREATE UNIQUE INDEX one_use ON tokens (uses)")
	}
	other := c.declare(shardsql.Table{Name: "tokens", Key: "user_id", ID: "id", Unique: []string{"uses"}})
	for _, conn := range held {
		must.OK(t, conn.Close())
	}
	writers.Wait()
	must.Equal(t, failures, make([]error, 3))
	must.Equal(t, c.labelsIn(1), []int{0, 1})
	must.Fail(t, must.Err(other.Exec("INSERT INTO tokens (id, user_id, uses) VALUES ($1, $1, 7)", base+1)), "one_use")
}

// With rejectReadOnly the driver gives up a connection to a former primary, and counts on database/sql to take another.
func TestAWriteThatHasWaitedForItsPoolSurvivesABadConnection(t *testing.T) {
	t.Parallel()
	c := databases(t, testdb.MariaDB, setup{homeIsShard0: true})
	must.OK(t, c.open(setup{}, c.shards[0], c.shards[1].With("rejectReadOnly=true")))
	must.OK(t, c.db.AutoMigrate(&Token{}))
	pool := c.taps[1].pool
	pool.SetMaxOpenConns(1)
	const insert = "INSERT INTO tokens (id, user_id) VALUES (?, ?)"
	must.OK(t, c.db.Exec(insert, base+1, base+1).Error)
	for _, write := range []func() error{
		func() error { return c.db.Exec(insert, base+3, base+3).Error },
		func() error { return c.db.Raw(insert+" RETURNING id", base+5, base+5).Scan(new(int)).Error },
	} {
		held, waits := must.Get(pool.Conn(t.Context()))(t), pool.Stats().WaitCount
		must.Get(held.ExecContext(t.Context(), "SET SESSION TRANSACTION READ ONLY"))(t)
		written := make(chan error, 1)
		go func() { written <- write() }()
		must.Eventually(t, "a wait for the pool", func() bool { return pool.Stats().WaitCount > waits })
		must.OK(t, held.Close())
		must.OK(t, <-written)
	}
	must.Equal(t, testdb.Value[int](t, c.direct[1], "SELECT COUNT(*) FROM tokens"), 3)
}

func TestRunningProcessesLearnOfANewShardedTable(t *testing.T) {
	atOnce(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{homeIsShard0: true})
		create := func(table string, in ...*sql.DB) {
			for _, pool := range in {
				testdb.Exec(t, pool, "CREATE TABLE "+table+" (id BIGINT NOT NULL PRIMARY KEY)")
			}
		}
		create("was_at_home", c.direct[0])
		running := []*cluster{c.process(0), c.process(1)}
		for _, p := range running {
			must.Equal(t, c.number(p.db, "SELECT COUNT(*) FROM was_at_home"), 0)
			must.Fail(t, p.db.Exec("INSERT INTO was_missing (id) VALUES (1)").Error, "was_missing")
		}
		isRouted := func(table string) {
			for n, p := range running {
				must.OK(t, p.db.Exec("INSERT INTO "+table+" (id) VALUES (?)", int64(base)+1+2*int64(n)).Error)
			}
			must.Equal(t, testdb.Value[int](t, c.direct[1], "SELECT COUNT(*) FROM "+table), 2)
		}

		maker := c.declare(shardsql.Table{Name: "was_missing", Key: "id"})
		must.Get(maker.ExecContext(shardsql.AllShards(t.Context()), "CREATE TABLE was_missing (id BIGINT NOT NULL PRIMARY KEY)"))(t)
		isRouted("was_missing")
		create("was_at_home", c.direct[1])
		c.declare(shardsql.Table{Name: "was_at_home", Key: "id"})
		isRouted("was_at_home")

		// A change that has stopped halfway.
		version := func(n int) string {
			return testdb.Value[string](t, c.direct[n], "SELECT body FROM gormflake_placement WHERE name = 'version'")
		}
		if server == testdb.SQLite {
			testdb.Exec(t, c.direct[1], "UPDATE gormflake_placement SET body = '1' WHERE name = 'version'")
			report := must.Get(verify.Run(t.Context(), c.direct[0], func(name string) (*sql.DB, error) { return map[string]*sql.DB{"1": c.direct[1]}[name], nil }, verify.Options{}))(t)
			must.Contain(t, fmt.Sprint(report.Findings), "had not reached it")
			must.OK(t, gormflake.Repair(running[0].db))
		}
		must.Equal(t, version(1), version(0))
	})
}
