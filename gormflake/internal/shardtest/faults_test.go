package shardtest

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

var postgres = []testdb.Server{testdb.Postgres}

// addUsers makes the users base+0 to base+n-1 through either front.
func (c *cluster) addUsers(n int) (ids []sqltype.ID) {
	c.Helper()
	for slot := range sqltype.ID(n) {
		c.add(c.db, slot)
		ids = append(ids, base+slot)
	}
	return ids
}

func TestEqualStatementsDoNotDeadlock(t *testing.T) {
	// Each row has a database of its own, since one server can deadlock two such statements too.
	onBothFronts(t, []testdb.Server{testdb.MariaDB, testdb.Postgres}, setup{shards: 8}, func(c *cluster) {
		ids := c.addUsers(8)
		var group errgroup.Group
		for range 4 {
			group.Go(func() (err error) {
				for i := 0; err == nil && i < 15; i++ {
					err = c.db.Model(&User{}).Where("id IN ?", ids).Update("age", gorm.Expr("age + 1")).Error
					if users := []User{}; err == nil && len(c.db.Plugins) > 0 {
						err = c.db.Transaction(func(tx *gorm.DB) error {
							return errors.Join(tx.Raw("SELECT * FROM users WHERE id IN ? FOR UPDATE", ids).Scan(&users).Error, tx.Save(&users).Error)
						})
					}
				}
				return err
			})
		}
		must.OK(c, group.Wait())
		must.Equal(c, testdb.Column[int](c, c.direct[3], "SELECT age FROM users"), []int{60})
	})
}

func TestContextThatEndsBetweenCommits(t *testing.T) {
	onBothFronts(t, testdb.Durable, setup{}, func(c *cluster) {
		for i, db := range []*gorm.DB{c.db, c.db.Session(&gorm.Session{SkipDefaultTransaction: true})} {
			ctx, cancel := context.WithCancel(c.Context())
			c.taps[0].on("COMMIT", func() {
				cancel()
				time.Sleep(20 * time.Millisecond) // for database/sql to roll back whatever still follows the context
			})
			first := base + sqltype.ID(4*i)
			must.OK(c, db.WithContext(ctx).Create([]User{{ID: first}, {ID: first + 1}, {ID: first + 2}, {ID: first + 3}}).Error)
			must.Equal(c, c.inPlace("users", "id"), 4+4*i)
			must.Be(c, ctx.Err(), context.Canceled)
		}

		ctx, cancel := context.WithCancel(c.Context())
		tx := c.db.WithContext(ctx).Begin()
		c.add(tx, 10, 11)
		cancel()
		must.Fail(c, tx.Commit().Error)
		must.Equal(c, c.inPlace("users", "id"), 8)
	})
}

func TestPostgresKeepsNothingAfterAnError(t *testing.T) {
	onBothFronts(t, postgres, setup{}, func(c *cluster) {
		c.add(c.db, 2)
		for _, fail := range []func(tx *gorm.DB){
			func(tx *gorm.DB) {
				must.Fail(c, tx.Create(&User{ID: base + 2}).Error, "duplicate")
				must.Fail(c, tx.Create(&User{ID: base + 3}).Error, "aborted")
			},
			func(tx *gorm.DB) { // the error comes with the third row
				must.Fail(c, tx.Raw("SELECT 1 / (3 - generate_series(1, 5)) FROM users WHERE id = ?", base+2).Scan(&[]int{}).Error, "zero")
			},
		} {
			tx := c.db.Begin()
			c.add(tx, 0, 6)
			fail(tx)
			must.Fail(c, tx.Commit().Error)
			must.Equal(c, c.inPlace("users", "id"), 1)
		}
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			c.add(tx, 0)
			must.Fail(c, tx.Transaction(func(tx *gorm.DB) error { return tx.Create(&User{ID: base + 2}).Error }))
			c.add(tx, 3)
			return nil
		}))
		must.Equal(c, c.inPlace("users", "id"), 3)
	})
}

func TestStartGivesUpOnAFrozenShard(t *testing.T) {
	t.Parallel()
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	home := testdb.MariaDB.New(t)
	shards := []*sql.DB{home.Open(t), testdb.Database{Server: testdb.MariaDB, DSN: "tcp(" + listener.Addr().String() + ")/frozen"}.Open(t)}
	opened := make(chan error, 1)
	go func() { opened <- must.Err(shardsql.Open(t.Context(), shards[0], shardsql.WithShards(shards...))) }()
	must.Fail(t, gormtest.Open(t, home, gorm.Config{}).Use(gormflake.New(gormflake.WithShards(shards...))), "database 1", "no answer")
	must.Fail(t, <-opened, "database 1", "no answer")
}

func TestUseThroughASession(t *testing.T) {
	c := databases(t, testdb.SQLite, setup{})
	db := gormtest.Open(t, c.home, gorm.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	must.OK(t, db.WithContext(ctx).Use(c.plugin(gormflake.WithShards(c.direct...))))
	cancel()
	must.OK(t, db.AutoMigrate(models...))
	must.OK(t, db.Create(make([]User, 9)).Error)
	must.Equal(t, c.inPlace("users", "id"), 9)
}

// An endingContext ends once it has been asked a hundred times.
type endingContext struct {
	context.Context
	asked int
}

func (c *endingContext) Err() error {
	c.asked++
	if c.asked > 100 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestWaitForChildIDsEndsWithItsContext(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{})
	orders := make([]Order, 200_000)
	for i := range orders {
		orders[i].UserID = base
	}
	must.Be(t, c.db.WithContext(&endingContext{Context: context.Background()}).Create(&orders).Error, context.DeadlineExceeded)
	issued := must.Get(gormflake.Generator(c.db))(t).Stats().Issued
	must.True(t, issued <= 100 && orders[0].ID == 0, "%d IDs were waited for", issued)
}

func TestStatementsPastTheLimits(t *testing.T) {
	onBothFronts(t, []testdb.Server{testdb.SQLite}, setup{}, func(c *cluster) {
		const start = "SELECT name FROM users WHERE id = 1 AND "
		for limit, text := range map[string]string{
			"2000 levels": start + strings.Repeat("(", 1_000_000) + "1" + strings.Repeat(")", 1_000_000),
			"levels":      start + strings.Repeat("CASE WHEN ", 10_000),
			"64 MiB":      start + strings.Repeat(" ", 64<<20),
		} {
			must.Be(c, must.Err(c.db.ConnPool.ExecContext(c.Context(), text)), gormflake.ErrNoShardKey, limit)
		}
		must.OK(c, c.db.Exec(start+strings.Repeat("(", 90)+"1"+strings.Repeat(")", 90)).Error)
	})
}

func TestErrorsNameTheirDatabaseAndAreTranslated(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := newCluster(t, server, setup{config: gorm.Config{TranslateError: true}})
		ids := c.addUsers(8)
		must.OK(t, c.all().Exec("UPDATE users SET name = id").Error)
		c.inEveryShard("CREATE UNIQUE INDEX by_name ON users (name)") // unseen by the router, so that the shards report the duplicates
		for _, err := range []error{
			c.db.Model(&User{}).Where("id IN ?", ids).Update("name", "same").Error,
			c.db.Exec("UPDATE users SET name = 'same' WHERE id IN ?", ids).Error,
			c.db.Create([]User{{ID: base + 20, Name: "new"}, {ID: base + 1}}).Error,
		} {
			must.Be(t, err, gorm.ErrDuplicatedKey, "database ")
		}
		must.Be(t, c.db.Create(&User{ID: base + 1}).Error, gorm.ErrDuplicatedKey)

		for _, db := range []*gorm.DB{c.db, c.throughSQL(gorm.Config{}).db} {
			var blamed *shard.DatabaseError
			for _, err := range []error{db.Select("missing").Take(&User{}, base+2).Error, db.Raw("SELECT missing FROM users WHERE id = ?", base+2).Row().Err()} {
				must.True(t, errors.As(err, &blamed) && blamed.Database == 2, "got %v", err)
			}
			must.Be(t, db.Take(&User{}, "id = ?", "abc").Error, gormflake.ErrNoShardKey, "must be a decimal ID")
			must.Be(t, db.Exec("INSERT INTO users (id) VALUES (?)", "abc").Error, gormflake.ErrNoShardKey, "must be a decimal ID")
		}
	})
}

func TestLocksAreOnlyOnReturnedRows(t *testing.T) {
	onBothFronts(t, testdb.Remote, setup{}, func(c *cluster) {
		ids := c.addUsers(24)
		lock := func(tx *gorm.DB, options string) error {
			defer tx.Rollback()
			return tx.Clauses(clause.Locking{Strength: "UPDATE", Options: options}).Order("id").Limit(2).Find(&[]User{}).Error
		}
		must.Equal(c, c.asked(func() {
			must.Be(c, lock(allShards(c.db.Begin()), "SKIP LOCKED"), gormflake.ErrCannotMerge, "locks rows")
		}), []int{})
		must.Be(c, lock(c.db.Begin().Where("id IN ?", ids), "SKIP LOCKED"), gormflake.ErrCannotMerge, "locks rows")
		must.OK(c, lock(c.db.Begin().Where("id IN ?", ids[:2]), "SKIP LOCKED"))

		tx := c.db.Begin(&sql.TxOptions{Isolation: sql.LevelReadCommitted}) // in which a server locks no gaps
		defer tx.Rollback()
		var locked []sqltype.ID
		must.OK(c, allShards(tx).Table("users").Clauses(clause.Locking{Strength: "UPDATE"}).Order("id DESC").Limit(4).Pluck("id", &locked).Error)
		must.Equal(c, locked, []sqltype.ID{base + 23, base + 22, base + 21, base + 20})
		for _, direct := range c.direct { // each has six rows, of which one was returned
			free := len(testdb.Column[int](c, direct, "SELECT age FROM users FOR UPDATE SKIP LOCKED"))
			if free != 5 && (free != 4 || c.db.Name() != "mysql") { // InnoDB also locks the row that ends a range
				c.Errorf("%d rows are not locked", free)
			}
		}
	})
}

func TestLockingPageNeedsNoSecondConnection(t *testing.T) {
	onBothFronts(t, testdb.Remote, setup{}, func(c *cluster) {
		ids := c.addUsers(12)
		for _, pool := range c.pools() {
			pool.SetMaxOpenConns(1)
		}
		must.Eventually(c, "a page during which nothing waits for a connection", func() bool { // the process's timer may
			var locked []sqltype.ID
			waits := c.pools()[1].Stats().WaitCount
			must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
				must.OK(c, tx.Take(&User{}, ids[1]).Error)
				return allShards(tx).Table("users").Clauses(clause.Locking{Strength: "UPDATE"}).Order("id").Limit(2).Pluck("id", &locked).Error
			}))
			must.Equal(c, locked, ids[:2])
			return c.pools()[1].Stats().WaitCount == waits
		})
	})
}

// database/sql sends a statement again when its error is driver.ErrBadConn, which lib/pq returns for a lost reply.
func TestLostCommitIsNotSentAgain(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{}).throughSQL(gorm.Config{})
	ids := c.addUsers(2)
	c.taps[0].loseCommits.Store(true)
	must.Fail(t, c.db.Exec("UPDATE users SET age = age + 1 WHERE id IN ?", ids).Error, "database 0", "bad connection")
	must.Equal(t, testdb.Value[int](t, c.direct[0], "SELECT age FROM users"), 1)
}

func TestBatchesKeepWithinAConnectionBudget(t *testing.T) {
	t.Parallel()
	const budget = 20
	c := databases(t, testdb.MariaDB, setup{shards: 16})
	must.Fail(t, c.open(setup{options: []gormflake.Option{gormflake.WithConnectionBudget(17)}}, c.shards...), "at least 18")
	must.OK(t, c.open(setup{options: []gormflake.Option{gormflake.WithConnectionBudget(budget)}}, c.shards...))
	must.OK(t, c.db.AutoMigrate(models...))
	var writers errgroup.Group
	for range 4 {
		writers.Go(func() error {
			users := make([]User, 200)
			for i := range users {
				users[i].Orders = make([]Order, 1)
			}
			return c.db.Create(&users).Error
		})
	}
	must.OK(t, writers.Wait())
	must.Equal(t, c.inPlace("orders", "user_id"), 800)
	allowed := 0
	for _, pool := range append(c.pools(), gormtest.Pool(t, c.db)) {
		must.True(t, pool.Stats().MaxOpenConnections > 0, "a pool has no limit")
		allowed += pool.Stats().MaxOpenConnections
	}
	must.Equal(t, allowed, budget)
}
