package shardtest

import (
	"context"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

func TestProcessWithoutItsShardsGivesNoPartOfAnAnswer(t *testing.T) {
	type Unrecorded struct {
		ID sqltype.ID `gormflake:"shard"`
	}
	eachClusterOf(t, setup{homeIsShard0: true}, models, func(c *cluster) {
		c.seed(10)
		testdb.Exec(c, c.direct[0], "CREATE VIEW people AS SELECT id FROM users", "CREATE TABLE unrecordeds (id BIGINT)")
		for _, plugin := range []gorm.Plugin{
			gormflake.Plugin, gormflake.New(gormflake.WithNode(900)), gormflake.New(gormflake.WithGenerator(must.Get(snowflake.New(901))(c))),
		} {
			db := gormtest.Open(c, c.home, gorm.Config{})
			must.OK(c, db.Use(plugin))
			for _, err := range []error{
				db.Find(&[]User{}).Error,
				db.Take(&User{}, base+1).Error,
				db.Raw("SELECT COUNT(*) FROM countries WHERE id IN (SELECT country_id FROM users)").Row().Scan(new(int)),
				db.Table("people").Count(new(int64)).Error,
				db.Find(&[]Unrecorded{}).Error,
				db.Create(&User{ID: base + 21}).Error,
				db.Exec("DELETE FROM orders; DELETE FROM items").Error,
				db.Exec("EXPLAIN ANALYZE DELETE FROM orders").Error,
				gormflake.Check(db, &User{}),
				gormflake.Check(db, &Unrecorded{}),
			} {
				must.Be(c, err, gormflake.ErrPlacementMismatch, "without the shards")
			}
			must.OK(c, db.Create(&Country{Name: "users"}).Error)
			must.OK(c, db.Find(&[]Country{}).Error)
			must.OK(c, gormflake.Close(db))
		}
		must.Equal(c, []int{c.inPlace("users", "id"), c.inPlace("orders", "user_id")}, []int{10, 10})
	})
}

func TestUnansweredLookForShardsStopsTheStart(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{homeIsShard0: true})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	db := gormtest.Open(t, c.home, gorm.Config{})
	must.Be(t, db.WithContext(ctx).Use(gormflake.New(gormflake.WithNode(1))), context.Canceled, "whether the database has shards")
}

func TestRoleThatCannotReadTheRecordDoesNotStart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testdb.Postgres, setup{homeIsShard0: true})
	account := c.home.Account(t, "SELECT")
	role := testdb.Value[string](t, account.Open(t), "SELECT current_user")
	start := func() error {
		return gormtest.Open(t, account, gorm.Config{}).Use(gormflake.New(gormflake.WithNode(1)))
	}
	testdb.Exec(t, c.direct[0], "REVOKE SELECT ON gormflake_placement FROM "+role)
	must.Fail(t, start(), "grant the role SELECT on gormflake_placement")
	testdb.Exec(t, c.direct[0], "GRANT SELECT ON gormflake_placement TO "+role)
	must.OK(t, start())
}

// A Nickname is a part of a User, with no tag.
type Nickname struct {
	ID   sqltype.ID
	Name string
}

func (Nickname) TableName() string { return "users" }

func TestUntaggedStructBeforeAdoption(t *testing.T) {
	eachClusterOf(t, setup{homeIsShard0: true}, models, func(c *cluster) {
		c.seed(10)
		for n, pool := range c.direct {
			testdb.Exec(c, pool, "DELETE FROM gormflake_placement WHERE name = 'table:users'")
			if n > 0 { // as a migration tool that runs in every database leaves it
				testdb.Exec(c, pool, "CREATE TABLE countries (id BIGINT)")
			}
		}
		must.OK(c, c.open(setup{}, c.shards...))
		var found []Nickname
		for _, err := range []error{
			c.all().Find(&found).Error,
			c.db.Create(&Nickname{ID: base + 21}).Error,
			c.db.Exec("DELETE FROM users").Error,
			gormflake.Check(c.db, &Nickname{}),
		} {
			must.Be(c, err, gormflake.ErrNoShardKey, "users", "shard tag")
		}
		must.OK(c, gormflake.OnShard(c.db, base+1).Order("id").Find(&found).Error)
		must.Equal(c, found, []Nickname{{base + 1, "user 1"}, {base + 5, "user 5"}, {base + 9, "user 9"}})
		must.OK(c, c.db.Create(&Country{}).Error)

		must.OK(c, gormflake.Check(c.db, &Nickname{}, &User{}))
		must.OK(c, c.all().Find(&found).Error)
		must.Equal(c, len(found), 10)
	})
}
