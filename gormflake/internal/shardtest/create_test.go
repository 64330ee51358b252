package shardtest

import (
	"fmt"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Note learns its parent in a hook.
type Note struct {
	ID            sqltype.ID
	UserID        int64  `gormflake:"shard"`
	Made          string `gorm:"default:(lower('X'))"`
	owner         int64
	before, after int
}

func (n *Note) BeforeCreate(*gorm.DB) error {
	n.UserID = n.owner
	n.before++
	return nil
}

func (n *Note) AfterCreate(*gorm.DB) error {
	n.after++
	return nil
}

func TestHooksRunOnceAndMaySetTheShardKey(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{})
	must.OK(t, c.db.AutoMigrate(&Note{}))
	notes := []Note{{owner: 1}, {owner: 2, UserID: 3}, {owner: 5}}
	must.OK(t, c.db.Create(&notes).Error)
	for _, n := range notes {
		must.Equal(t, []int{shard.Slot(n.ID), n.before, n.after, len(n.Made)}, []int{int(n.owner), 1, 1, 1})
	}
	must.Equal(t, c.inPlace("notes", "id"), 3)
	must.Be(t, c.db.Create(&Note{}).Error, gormflake.ErrNoShardKey, "for the table notes: UserID is zero", "through its parent")
}

func TestSlotsAreKeptWithoutShards(t *testing.T) {
	db := gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{})
	must.OK(t, db.Use(gormflake.Plugin))
	must.OK(t, db.AutoMigrate(models...))
	order := Order{User: &User{}, Items: make([]Item, 1)}
	db.ToSQL(func(tx *gorm.DB) *gorm.DB { return tx.Create(&order) })
	must.Equal(t, order, Order{User: &User{}, Items: make([]Item, 1)})
	must.OK(t, db.Create(&order).Error)
	must.Equal(t, []sqltype.ID{order.ID % 128, order.Items[0].ID % 128}, []sqltype.ID{order.User.ID % 128, order.User.ID % 128})
	must.OK(t, gormflake.OnShard(db, 1).Scopes(gormflake.AllShards).Take(&Order{}).Error)
	must.Be(t, db.Create(&Order{}).Error, gormflake.ErrNoShardKey)
}

func TestFailedBatchLeavesNoRowAndNoID(t *testing.T) {
	for _, skip := range []bool{false, true} {
		c := newCluster(t, testdb.SQLite, setup{config: gorm.Config{SkipDefaultTransaction: skip}})
		c.taps[2].fail("INSERT")
		users := make([]User, 8)
		must.Be(t, c.db.Create(&users).Error, errInjected, "database 2")
		must.Equal(t, users, make([]User, 8))
		must.Equal(t, c.inPlace("users", "id"), 0)
	}
}

type Account struct {
	ID     string `gormflake:"auto,shard" gorm:"size:20"`
	Email  string `gorm:"size:50;unique" gormflake:"unique=shard"`
	Visits []Visit
}

type Visit struct {
	ID        sqltype.ID
	AccountID string `gormflake:"shard" gorm:"size:20;uniqueIndex:once"`
	Day       int    `gorm:"uniqueIndex:once"`
	Number    int64  `gormflake:"auto" gorm:"unique"`
}

func TestUpserts(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		db, accounts := c.db, []Account{{Email: "a", Visits: []Visit{{Day: 1}}}, {Email: "b"}, {Email: "c"}}
		must.OK(c, db.AutoMigrate(&Account{}, &Visit{}))
		must.OK(c, db.Create(&accounts).Error)
		must.OK(c, db.Save(&accounts).Error)
		for _, conflict := range []clause.OnConflict{{DoNothing: true}, {Columns: []clause.Column{{Name: "email"}}, UpdateAll: true}} {
			twin := Account{Email: "a"}
			must.Be(c, db.Clauses(conflict).Create(&twin).Error, gormflake.ErrWrongShard, "email")
			must.Equal(c, twin.ID, "")
		}

		visits := []Visit{{AccountID: accounts[0].ID, Day: 1}, {AccountID: accounts[1].ID, Day: 1}}
		must.OK(c, db.Clauses(clause.OnConflict{DoNothing: true}).Create(&visits).Error)
		must.Equal(c, visits[0], accounts[0].Visits[0])
		must.Equal(c, []int{c.inPlace("accounts", "id"), c.inPlace("visits", "account_id")}, []int{3, 2})
		var last Account
		must.OK(c, c.all().Last(&last).Error)
		must.Equal(c, last.Email, "c")
	})
}

func TestModelsThatCannotBeSharded(t *testing.T) {
	type Counted struct {
		ID     uint
		UserID sqltype.ID `gormflake:"shard"`
	}
	type Twice struct {
		ID     sqltype.ID `gormflake:"shard"`
		UserID sqltype.ID `gormflake:"shard"`
	}
	type Order struct {
		ID sqltype.ID `gormflake:"shard"`
	}
	db := newCluster(t, testdb.SQLite, setup{}).db
	must.Fail(t, db.AutoMigrate(&Counted{}), "count ID by itself")
	must.Fail(t, db.AutoMigrate(&Twice{}), "only one place")
	must.Be(t, db.Take(&Order{}, base).Error, gormflake.ErrPlacementMismatch, "placed by user_id")
}

func TestUpsertIsJudgedByAnIndexThatWasAddedLater(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c, doNothing := newCluster(t, server, setup{}), clause.OnConflict{DoNothing: true}
		must.OK(t, c.db.Clauses(doNothing).Create(&User{ID: base, Name: "Ada"}).Error)
		for _, pool := range c.direct {
			testdb.Exec(t, pool, "CREATE UNIQUE INDEX by_name ON users (name)")
		}
		must.Be(t, c.db.Clauses(doNothing).Create(&User{ID: base + 1, Name: "Ada"}).Error, gormflake.ErrWrongShard, "(name)")
		must.Equal(t, c.inPlace("users", "id"), 1)
	})
}

func TestRepeatedIDOverwritesNoShardedRow(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := newCluster(t, server, setup{})
		must.OK(t, c.db.Callback().Create().Before("gorm:create").Register("test:rival", func(db *gorm.DB) {
			if orders, ok := db.Statement.Dest.([]*Order); ok {
				testdb.Exec(t, c.direct[0], fmt.Sprintf("INSERT INTO orders (id, user_id, name) VALUES (%d, %d, 'rival')", orders[0].ID, base))
			}
		}))
		users := []User{{ID: base}, {ID: base + 4}}
		must.OK(t, c.db.Create(&users).Error)
		must.Be(t, c.db.Session(&gorm.Session{SkipDefaultTransaction: true}).Model(&users[1]).Association("Orders").Append(&Order{}), gorm.ErrDuplicatedKey)
		must.Equal(t, testdb.Value[sqltype.ID](t, c.direct[0], "SELECT user_id FROM orders"), base)
	})
}
