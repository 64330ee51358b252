package shardtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestATransactionInOneShardReadsBroadcastTablesThere(t *testing.T) {
	single := setup{options: []gormflake.Option{gormflake.WithSingleDatabaseTransactions()}}
	eachClusterOf(t, setup{}, []any{&Plan{}, &Member{}, &User{}, &Country{}}, func(c *cluster) {
		c.addUsers(2)
		must.OK(c, c.db.Create(&Plan{Name: "gold", Price: 5}).Error)
		must.OK(c, c.open(single, c.shards...))
		price := func(tx *gorm.DB, end string) (err error) {
			var price float64
			if err = tx.Raw("SELECT price FROM plans WHERE name = 'gold'" + end).Row().Scan(&price); err == nil && price != 5 {
				err = fmt.Errorf("the price is %v", price)
			}
			return err
		}
		must.Equal(c, c.asked(func() {
			must.OK(c, c.db.Transaction(func(tx *gorm.DB) error { return errors.Join(price(tx, ""), older(tx, 1), price(tx, "")) }))
		}), []int{1})
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error { return errors.Join(tx.Create(&Member{Email: "a"}).Error, price(tx, "")) }))
		must.Be(c, c.db.Transaction(func(tx *gorm.DB) error { return errors.Join(older(tx, 1), tx.Find(new([]Country)).Error) }), gormflake.ErrSecondDatabase)
		if c.home.Server != testdb.SQLite { // a lock on one copy would not keep out those who use another
			must.Be(c, c.db.Transaction(func(tx *gorm.DB) error { return errors.Join(older(tx, 1), price(tx, " FOR UPDATE")) }), gormflake.ErrSecondDatabase)
		}

		must.OK(c, c.open(setup{}, c.shards...))
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			must.OK(c, errors.Join(older(tx, 1), price(tx, ""), tx.Exec("UPDATE plans SET price = 6").Error))
			must.Fail(c, price(tx, ""), "the price is 6")
			return nil
		}))
	})
}

func TestWhatATransactionSends(t *testing.T) {
	onServers(t, setup{}, []any{&User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(2)
		sent := func(db *gorm.DB, statements ...string) (all []string) {
			c.asked(func() {})
			must.OK(c, db.Transaction(func(tx *gorm.DB) error { return execAll(tx, statements) }))
			return slices.Concat(c.taps[0].take(), c.taps[1].take())
		}
		read, write := fmt.Sprint("SELECT age FROM users WHERE id = ", base), fmt.Sprint("UPDATE users SET age = 1 WHERE id = ", base+1)
		lock := fmt.Sprintf("SELECT age FROM users WHERE id = %d FOR UPDATE", base+1)
		for _, db := range fronts {
			must.Equal(c, sent(db, lock, write), []string{"BEGIN", lock, write, "COMMIT"})
			must.True(c, !slices.ContainsFunc(sent(db, read, write), regexp.MustCompile("PREPARE|gormflake_").MatchString), "one write was prepared")
		}
	})
}

func TestARoutineThatWritesIsPartOfTheCommit(t *testing.T) {
	onServers(t, setup{}, []any{&User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(2)
		function := "CREATE FUNCTION add_country() RETURNS int READS SQL DATA BEGIN INSERT INTO countries (id) VALUES (7); RETURN 1; END"
		if c.home.Server == testdb.Postgres {
			function = "CREATE FUNCTION add_country() RETURNS int LANGUAGE sql AS 'INSERT INTO countries (id) VALUES (7) RETURNING 1'"
		}
		testdb.Exec(c, c.home.Open(c), function)
		c.taps[1].fail("XA PREPARE", "SELECT 1; PREPARE", "PREPARE")
		for _, db := range fronts {
			must.Be(c, db.Transaction(func(tx *gorm.DB) error { return errors.Join(tx.Exec("SELECT add_country()").Error, older(tx, 1)) }), errInjected, "rolled back")
		}
		must.Be(c, c.db.Take(&Country{}).Error, gorm.ErrRecordNotFound)
		must.Equal(c, c.ageOf(1), 0)
	})
}

// MySQL commits at DDL, and XA allows none.
func TestDDLAfterWritesInSeveralDatabases(t *testing.T) {
	onServers(t, setup{}, []any{&User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(2)
		for i, db := range fronts {
			must.OK(c, db.Transaction(func(tx *gorm.DB) error {
				return errors.Join(older(tx, 0), older(tx, 1), tx.Exec(fmt.Sprintf("CREATE VIEW v%d AS SELECT 1 AS n", i)).Error,
					allShards(tx).Exec(fmt.Sprintf("ALTER TABLE users ADD n%d INT", i)).Error, older(tx, 1), older(tx, 0))
			}))
		}
		must.Equal(c, []int{c.ageOf(0), c.ageOf(1)}, []int{4, 4})
		c.hasOwnSettings()
	})
}

func TestOpenRowsInAWrittenDatabase(t *testing.T) {
	onServers(t, setup{}, []any{&User{}, &Country{}}, func(c *cluster, _ []*gorm.DB) {
		c.addUsers(8)
		open := func() (*gorm.DB, *sql.Rows) {
			tx := c.db.Begin()
			must.OK(c, errors.Join(older(tx, 0), older(tx, 1)))
			rows := must.Get(tx.Raw("SELECT id FROM users WHERE id IN (?, ?)", base+1, base+5).Rows())(c)
			must.True(c, rows.Next(), "no row: %v", rows.Err())
			return tx, rows
		}
		tx, rows := open()
		must.OK(c, errors.Join(tx.Commit().Error, rows.Close()))
		tx, rows = open()
		if c.home.Server.IsMySQL() {
			must.Fail(c, older(tx, 1), "still open")
		}
		must.OK(c, errors.Join(tx.Rollback().Error, rows.Close()))
		must.Equal(c, []int{c.ageOf(0), c.ageOf(1)}, []int{1, 1})
	})
}

func TestLostAnswerToACommit(t *testing.T) {
	onServers(t, setup{}, []any{&User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(2)
		inTurn := c.throughSQL(gorm.Config{}, shardsql.WithPartialCommits()).db
		c.taps[0].loseCommits.Store(true)
		both := func(tx *gorm.DB) error { return errors.Join(older(tx, 0), older(tx, 1)) }
		for _, db := range fronts {
			must.OK(c, db.Transaction(both)) // the decision row tells
			must.Be(c, db.Transaction(func(tx *gorm.DB) error { return older(tx, 0) }), gormflake.ErrOutcomeUnknown)
		}
		var partial *gormflake.PartialCommitError
		err := inTurn.Transaction(both)
		must.True(c, errors.As(err, &partial) && partial.Failed == 0, "got %v", err)
		must.Equal(c, []int{c.ageOf(0), c.ageOf(1)}, []int{5, 2})
	})
}

func TestCommitAfterAStatementHasLostItsConnection(t *testing.T) {
	onServers(t, setup{}, []any{&User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(1)
		sleep := map[bool]string{true: "SLEEP", false: "pg_sleep"}[c.home.Server.IsMySQL()]
		for _, db := range fronts {
			err := db.Transaction(func(tx *gorm.DB) error {
				must.OK(c, older(tx, 0))
				ctx, cancel := context.WithCancel(c.Context())
				slow := fmt.Sprintf("SELECT %s(1) FROM users WHERE id = %d", sleep, base)
				c.taps[0].on(slow, func() { time.AfterFunc(200*time.Millisecond, cancel) })
				must.Fail(c, tx.WithContext(ctx).Exec(slow).Error)
				return nil
			})
			must.True(c, err != nil && !errors.Is(err, gormflake.ErrOutcomeUnknown), "got %v", err)
		}
		must.Equal(c, c.ageOf(0), 0)
	})
}

func TestATemporaryTableInsideXAIsRefusedWithAdvice(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testdb.MySQL, setup{})
	if strings.Contains(testdb.Value[string](t, c.direct[0], "SELECT VERSION()"), "MariaDB") {
		t.Skip("MariaDB allows it")
	}
	create := func(tx *gorm.DB) error { return tx.Exec("CREATE TEMPORARY TABLE scratch (n INT)").Error }
	must.Fail(t, c.db.Transaction(func(tx *gorm.DB) error { return errors.Join(older(tx, 0), create(tx)) }), "do that work first")
	must.OK(t, c.db.Transaction(func(tx *gorm.DB) error { return errors.Join(create(tx), older(tx, 0)) }))
}
