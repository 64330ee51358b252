package shardtest

import (
	"errors"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

var errAbort = errors.New("abort")

func (c *cluster) add(tx *gorm.DB, slots ...sqltype.ID) {
	c.Helper()
	for _, slot := range slots {
		must.OK(c, tx.Create(&User{ID: base + slot}).Error)
	}
}

func (c *cluster) hasUsers(want ...sqltype.ID) {
	c.Helper()
	var ids []sqltype.ID
	must.OK(c, c.all().Model(&User{}).Pluck("id", &ids).Error)
	for i := range ids {
		ids[i] -= base
	}
	must.Equal(c, ids, append([]sqltype.ID{}, want...))
}

func TestTransactionBindsToTheDatabaseThatItTouches(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		must.Equal(c, c.asked(func() {
			tx := c.db.Begin()
			must.OK(c, tx.Create(&User{ID: base + 1, Orders: make([]Order, 2)}).Error)
			must.OK(c, tx.Take(&User{}, base+1).Error)
			must.Equal(c, c.inPlace("users", "id"), 0) // it is a real transaction
			must.OK(c, tx.Commit().Error)
			must.Fail(c, tx.Create(&User{}).Error)
		}), []int{1})
		c.hasUsers(1)

		pinned := gormflake.OnShard(c.db, base+2).Begin()
		must.OK(c, pinned.Exec("CREATE TABLE marks (n INT)").Error)
		must.OK(c, pinned.Exec("INSERT INTO marks VALUES (7)").Error)
		must.OK(c, pinned.Commit().Error)
		must.Equal(c, testdb.Value[int](c, c.direct[2], "SELECT n FROM marks"), 7)
	})
}

func TestRollbackAndSavepointsSpanDatabases(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		for _, db := range []*gorm.DB{c.db, c.db.Session(&gorm.Session{PrepareStmt: true})} {
			must.Be(c, db.Transaction(func(tx *gorm.DB) error {
				c.add(tx, 3, 0, 1)
				must.OK(c, tx.Create(&Country{}).Error)
				return errAbort
			}), errAbort)
			c.hasUsers()
			must.Be(c, db.Take(&Country{}).Error, gorm.ErrRecordNotFound)
		}
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			c.add(tx, 0)
			return tx.Transaction(func(tx *gorm.DB) error {
				c.add(tx, 1)
				must.Be(c, tx.Transaction(func(tx *gorm.DB) error {
					c.add(tx, 4, 5, 2) // database 2 joins after both savepoints
					return errAbort
				}), errAbort)
				c.add(tx, 6)
				return nil
			})
		}))
		c.hasUsers(0, 1, 6)
	})
}

func TestHalfAppliedStatementCannotBeCommitted(t *testing.T) {
	c := newCluster(t, testdb.MySQL, setup{})
	c.add(c.db, 1)
	clash := func(tx *gorm.DB) error { return tx.Create([]User{{ID: base}, {ID: base + 1}}).Error }
	must.Fail(t, c.db.Transaction(func(tx *gorm.DB) error {
		must.Fail(t, clash(tx))
		return nil
	}), "rolled back", "database 1", "Duplicate")
	must.OK(t, c.db.Transaction(func(tx *gorm.DB) error {
		c.add(tx, 2)
		must.Fail(t, tx.Transaction(clash))
		return nil
	}))
	c.hasUsers(1, 2)
}

func TestCommitThatFailsHalfway(t *testing.T) {
	for _, skip := range []bool{false, true} {
		c := newCluster(t, testdb.SQLite, setup{config: gorm.Config{SkipDefaultTransaction: skip}})
		c.taps[2].fail("COMMIT")
		users := make([]User, 4)
		var partial *gormflake.PartialCommitError
		err := c.db.Create(&users).Error
		must.True(t, errors.As(err, &partial), "got %v", err)
		must.Equal(t, []any{partial.Committed, partial.Failed, partial.RolledBack}, []any{[]int{0, 1}, 2, []int{3}})
		must.Fail(t, err, "committed in databases [0 1]", errInjected.Error())
		must.Be(t, partial.Err, errInjected)
		must.Equal(t, c.inPlace("users", "id"), 2)
		for _, u := range users {
			must.True(t, u.ID != 0, "a retry would write a row twice")
		}
	}
}

func TestSingleDatabaseTransactions(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{homeIsShard0: true, options: []gormflake.Option{gormflake.WithSingleDatabaseTransactions()}})
	must.Be(t, c.db.Transaction(func(tx *gorm.DB) error {
		c.add(tx, 0, 4)
		must.OK(t, tx.Create(&Country{}).Error) // home is that shard, although its pool is another
		return tx.Create(&User{ID: base + 1}).Error
	}), gormflake.ErrSecondDatabase, "database 0", "database 1", "WithSingleDatabaseTransactions")
	must.Be(t, c.db.Create(make([]User, 2)).Error, gormflake.ErrSecondDatabase)
	c.hasUsers()
}

func TestOneConnectionPools(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testdb.SQLite, setup{})
	for _, tap := range c.taps {
		tap.pool.SetMaxOpenConns(1)
	}
	var group errgroup.Group
	for range 8 {
		group.Go(func() error { return errors.Join(c.db.Create(make([]User, 20)).Error, c.all().Find(&[]User{}).Error) })
	}
	must.OK(t, group.Wait())

	var holding sync.WaitGroup
	holding.Add(2)
	for _, slots := range [][]sqltype.ID{{0, 1}, {5, 4}} {
		group.Go(func() error {
			return c.db.Transaction(func(tx *gorm.DB) error {
				err := tx.Create(&User{ID: base + slots[0]}).Error
				holding.Done()
				holding.Wait()
				return errors.Join(err, tx.Create(&User{ID: base + slots[1]}).Error)
			})
		})
	}
	must.Be(t, group.Wait(), gormflake.ErrConflict, "waiting for each other")
	must.Equal(t, c.inPlace("users", "id"), 162)
}
