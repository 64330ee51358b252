package shardtest

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

func with(options ...gormflake.Option) setup { return setup{options: options} }

func TestWrongDeploysAreRefused(t *testing.T) {
	testdb.Long(t)
	eachCluster(t, func(c *cluster) {
		s, server := c.shards, c.home.Server
		other := newCluster(c.T, server, setup{})
		for cause, shards := range map[string][]testdb.Database{
			"database 1: it is recorded as database 2": {s[0], s[2], s[1], s[3]},
			"one of 4 databases, and 2 were given":     {s[0], s[1]},
			"database 3: it has no record":             {s[0], s[1], s[2], server.New(c)},
			"database 3: it is recorded as database 2": {s[0], s[1], s[2], s[2]},
			"database 2: it belongs to another":        {s[0], s[1], other.shards[2], s[3]},
			"recorded as the home database":            {s[0], s[1], s[2], c.home},
		} {
			must.Be(c, c.open(setup{}, shards...), gormflake.ErrPlacementMismatch, cause)
		}
		must.Be(c, c.open(with(gormflake.WithNode(1), gormflake.WithLayout(snowflake.Twitter())), s...), gormflake.ErrPlacementMismatch, "layout")
		must.Be(c, c.open(with(gormflake.WithStore(new(memstore.Store))), s...), gormflake.ErrPlacementMismatch, "lease store")

		// A new process knows the tables before it has seen a model.
		must.OK(c, c.open(setup{}, s...))
		must.Be(c, c.db.Exec("DELETE FROM orders").Error, gormflake.ErrNoShardKey)
		must.OK(c, c.db.Table("users").Create(map[string]any{"id": base + 3}).Error)
		must.Equal(c, c.inPlace("users", "id"), 1)
	})
}

func TestFirstDeployCanBeCorrectedAndCanRace(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{})
		s := c.shards
		must.Be(t, c.open(setup{}, s[0], s[1], s[2], s[1]), gormflake.ErrPlacementMismatch)
		for _, c := range []*cluster{c, databases(t, server, setup{homeIsShard0: true})} {
			var group errgroup.Group
			for range 6 {
				process := *c
				group.Go(func() error { return process.open(setup{}, c.shards...) })
			}
			must.OK(t, group.Wait())
		}
	})
}

func TestAdoption(t *testing.T) {
	type Event struct {
		ID int64 `gormflake:"auto,shard"`
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{})
		home := c.home.Open(t)
		for n, pool := range append(c.direct, home) {
			testdb.Exec(t, pool, "CREATE TABLE events (id BIGINT PRIMARY KEY)", fmt.Sprintf("INSERT INTO events VALUES (%d)", 8+n))
		}
		must.OK(t, c.open(setup{}, c.shards...))
		must.Be(t, c.db.Exec("DELETE FROM events").Error, gormflake.ErrNoShardKey, "Check")
		must.Be(t, gormflake.Check(c.db, &Event{}), gormflake.ErrPlacementMismatch, "home database", "id = 12")

		testdb.Exec(t, home, "DELETE FROM events")
		testdb.Exec(t, c.direct[1], "INSERT INTO events VALUES (12)")
		must.Be(t, c.db.Create(&Event{}).Error, gormflake.ErrPlacementMismatch, "database 1", "id = 12")

		must.OK(t, gormflake.OnShard(c.db, 1).Exec("DELETE FROM events WHERE id = 12").Error)
		must.OK(t, c.db.Take(&Event{}, 11).Error)
		must.OK(t, gormflake.Check(c.db, &Event{}))
	})
}

// The record is a stored format.
func TestRecordFormat(t *testing.T) {
	c := databases(t, testdb.SQLite, setup{homeIsShard0: true})
	owners := strings.TrimSuffix(strings.Repeat("0,1,2,3,", 32), ",")
	for n, pool := range c.direct {
		testdb.Exec(t, pool, "CREATE TABLE gormflake_placement (name VARCHAR(191) NOT NULL PRIMARY KEY, format INT NOT NULL, body TEXT NOT NULL)",
			fmt.Sprintf(`INSERT INTO gormflake_placement VALUES
				('cluster', 1, '{"id":"A","generation":1,"state":"active","database":%d,"layout":"%v","owners":[%s]}'),
				('table:orders', 1, '{"name":"orders","key":{"name":"user_id"},"id":{"name":"id"},"floor":"1000","strays":true}')`, n, snowflake.Default(), owners),
			"CREATE TABLE orders (id BIGINT, user_id BIGINT)")
	}
	must.OK(t, c.open(setup{}, c.shards...))
	must.Equal(t, c.asked(func() { c.db.Exec("DELETE FROM orders WHERE id = 1000") }), []int{0, 1, 2, 3})
	must.Equal(t, c.asked(func() { c.db.Exec("DELETE FROM orders WHERE id = 1001") }), []int{1})
	testdb.Exec(t, c.direct[2], "UPDATE gormflake_placement SET format = 3")
	must.Fail(t, c.open(setup{}, c.shards...), "database 2", "format 3", "upgrade")
}

func TestAutoMigrateReachesTheRightDatabases(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		must.OK(c, c.db.AutoMigrate(models...))
		has := func(database testdb.Database) (found []string) {
			m := gormtest.Open(c, database, gorm.Config{}).Migrator()
			for _, name := range []string{"users", "orders", "user_tags", "countries", "tags"} {
				if m.HasTable(name) {
					found = append(found, name)
				}
			}
			for _, key := range [][2]string{
				{"orders", "fk_users_orders"}, {"items", "fk_orders_items"}, {"users", "fk_countries_users"}, {"user_tags", "fk_user_tags_user"}, {"user_tags", "fk_user_tags_tag"},
			} {
				if m.HasConstraint(key[0], key[1]) {
					found = append(found, key[1])
				}
			}
			return found
		}
		must.Equal(c, has(c.home), []string{"countries", "tags"})
		for _, database := range c.shards {
			must.Equal(c, has(database), []string{"users", "orders", "user_tags", "fk_users_orders", "fk_orders_items"})
		}

		m := c.db.Migrator()
		must.OK(c, m.RenameColumn(&Item{}, "name", "title"))
		must.Equal(c, []bool{m.HasColumn(&Item{}, "title"), m.HasIndex(&Order{}, "UserID")}, []bool{true, true})
		must.Fail(c, m.CreateConstraint(&Thread{}, "Board"), "cross databases")
		must.OK(c, m.DropTable(&Item{}))
		must.Equal(c, m.HasTable(&Item{}), false)
		must.OK(c, m.CreateTable(&Item{}))
		must.OK(c, c.db.Create(&Order{User: &User{}, Items: make([]Item, 1)}).Error)
	})
}

func TestAnyNumberOfDatabases(t *testing.T) {
	c := databases(t, testdb.SQLite, setup{})
	db := gormtest.Open(t, c.home, gorm.Config{})
	three := must.Get(shard.NewCluster(must.Get(shard.Deal(3))(t), c.direct[:3]...))(t)
	must.OK(t, db.Use(c.plugin(gormflake.WithCluster(three))))
	must.OK(t, db.AutoMigrate(models...))
	users := make([]User, 200)
	must.OK(t, db.Create(&users).Error)
	for _, u := range users {
		must.Equal(t, testdb.Value[int](t, three.DB(u.ID), "SELECT COUNT(*) FROM users WHERE id = ?", u.ID), 1)
	}
}

func TestWhatCannotBeSharded(t *testing.T) {
	c := databases(t, testdb.SQLite, setup{})
	byTime := must.Get(shard.NewCluster(must.Get(must.Get(shard.Modulo(4))(t).ByTimestamp(22))(t), c.direct...))(t)
	shards := gormflake.WithShards(c.direct...)
	for cause, options := range map[string][]gormflake.Option{
		"power of two": {gormflake.WithShards(c.direct[:3]...)},
		"is nil":       {gormflake.WithShards([]*sql.DB{nil}...)},
		"timestamp":    {gormflake.WithCluster(byTime)},
		"lowest bits":  {shards, gormflake.WithLayout(snowflake.Sonyflake())},
		"AutoMigrate":  {shards, gormflake.WithoutAutoMigrate()},
	} {
		must.Fail(t, gormtest.Open(t, c.home, gorm.Config{}).Use(gormflake.New(options...)), cause)
	}

	dry := gormtest.Open(t, c.home, gorm.Config{DryRun: true})
	must.OK(t, dry.Use(gormflake.New(shards)))
	must.OK(t, dry.Create(&Order{User: &User{}}).Error)
	dry.DryRun = false
	must.Fail(t, dry.Find(&[]User{}).Error, "DryRun")
}
