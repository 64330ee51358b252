package shardtest

import (
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

var rehearsing = setup{homeIsShard0: true, options: []gormflake.Option{gormflake.WithRehearsal()}}

func newRehearsal(t *testing.T, server testdb.Server) *cluster {
	c := databases(t, server, rehearsing)
	must.OK(t, c.open(rehearsing, c.home))
	must.OK(t, c.db.AutoMigrate(models...))
	return c
}

const wouldRefuse = "several databases would refuse"

// Each statement runs on a plain database, in a rehearsal and on four shards, which all start with the same rows.
func TestRehearsalLogsWhatShardsRefuse(t *testing.T) {
	ages := func(db *gorm.DB) (any, error) {
		var ages []int
		err := db.Table("users").Pluck("age", &ages).Error
		return ages, err
	}
	changed := func(db *gorm.DB) (any, error) { return db.RowsAffected, db.Error }
	statements := []func(db *gorm.DB) (any, error){
		func(db *gorm.DB) (any, error) { return ages(db.Where("id = ?", base+1).Order("age")) },
		func(db *gorm.DB) (any, error) { return ages(db.Where("id IN ?", []any{base, base + 1}).Order("id")) },
		func(db *gorm.DB) (any, error) { return ages(db.Where("id IN ?", []any{base, base + 1}).Order("age")) },
		func(db *gorm.DB) (any, error) { return ages(db.Where("name = 'user 2'")) },
		func(db *gorm.DB) (any, error) { return ages(allShards(db).Select("SUM(age) OVER ()")) },
		func(db *gorm.DB) (any, error) { return ages(allShards(db).Order("id").Limit(2)) },
		func(db *gorm.DB) (any, error) { return ages(allShards(db).Order("id").Limit(2).Offset(1)) },
		func(db *gorm.DB) (any, error) {
			return ages(db.Where("id IN (SELECT user_id FROM orders)").Order("id"))
		},
		func(db *gorm.DB) (any, error) {
			return ages(db.Joins("LEFT JOIN countries ON countries.id = country_id").Where("users.id = ?", base))
		},
		func(db *gorm.DB) (any, error) { return changed(db.Exec("UPDATE users SET age = age + 1")) },
		func(db *gorm.DB) (any, error) {
			return changed(db.Exec("INSERT INTO items (id, order_id) VALUES (?, ?)", base+256, base+128))
		},
		func(db *gorm.DB) (any, error) {
			return changed(db.Exec("INSERT INTO items (id, order_id) VALUES (?, ?)", base+259, base+128))
		},
		func(db *gorm.DB) (any, error) {
			return changed(db.Exec("INSERT INTO users (id) VALUES (?), (?)", base+4, base+5))
		},
		func(db *gorm.DB) (any, error) { return changed(db.Create(&Order{ID: base + 515, UserID: base + 1})) },
		func(db *gorm.DB) (any, error) { return changed(db.Create(&User{ID: base + 9})) },
		func(db *gorm.DB) (any, error) {
			return changed(db.Model(&User{}).Create(map[string]any{"id": base + 10, "age": gorm.Expr("(SELECT COUNT(*) FROM orders)")}))
		},
		func(db *gorm.DB) (any, error) {
			return changed(db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.Assignments(map[string]any{"user_id": base + 2})}).
				Create(&Order{ID: base + 129, UserID: base + 1}))
		},
		func(db *gorm.DB) (any, error) {
			return changed(db.Exec("UPDATE orders SET user_id = ? WHERE id = ?", base+1, base+130))
		},
		func(db *gorm.DB) (any, error) { return nil, db.Exec("CREATE INDEX users_by_age ON users (age)").Error },
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		for _, front := range []string{"gorm", "shardsql"} {
			one, four := newRehearsal(t, server), newCluster(t, server, setup{})
			plain := &cluster{T: t, db: gormtest.Open(t, server.New(t), gorm.Config{})}
			must.OK(t, plain.db.Use(gormflake.New(gormflake.WithNode(1))))
			must.OK(t, plain.db.AutoMigrate(models...))
			for _, c := range []*cluster{plain, one, four} {
				c.seed(4)
			}
			if front == "shardsql" {
				one, four = one.throughSQL(gorm.Config{}, shardsql.WithRehearsal()), four.throughSQL(gorm.Config{})
			}
			refusals := 0
			for i, run := range statements {
				log := must.CaptureLog(t)
				must.Equal(t, fmt.Sprint(must.Get(run(one.db))(t)), fmt.Sprint(must.Get(run(plain.db))(t)))
				isRefused := refused(must.Err(run(four.db)))
				must.True(t, strings.Contains(log.String(), wouldRefuse) == isRefused, "%s, statement %d: refused is %v, and the log has: %s", front, i, isRefused, log)
				if isRefused {
					refusals++
				}
			}
			must.True(t, refusals >= 11 && refusals < len(statements), "%s refuses %d", front, refusals)
		}
	})
}

func TestRehearsalLogsAStatementOnceWithoutItsValues(t *testing.T) {
	c := newRehearsal(t, testdb.SQLite)
	log := must.CaptureLog(t)
	for n := range 3 {
		text := fmt.Sprintf("UPDATE users /* by %d */ SET name = 'secret %[1]d' WHERE age IN (1%s)", n, strings.Repeat(", 2", n))
		must.OK(t, c.db.Exec(text).Error)
	}
	must.Equal(t, strings.Count(log.String(), wouldRefuse), 1)
	must.Contain(t, log.String(), `statement="UPDATE users SET name = ? WHERE age IN (?)"`, "rehearsal_test.go:", "no shard key")
	must.True(t, !strings.Contains(log.String(), "secret"), "a value is logged: %s", log)
}

func TestRehearsalLogsLookUpsByOldIDs(t *testing.T) {
	c := newRehearsal(t, testdb.SQLite)
	testdb.Exec(t, c.direct[0], "INSERT INTO users (id) VALUES (1)", "INSERT INTO orders (id, user_id) VALUES (6, 1)")
	for _, db := range []*gorm.DB{c.db, c.throughSQL(gorm.Config{}, shardsql.WithRehearsal()).db} {
		log := must.CaptureLog(t)
		must.OK(t, db.First(&User{}, 1).Error)
		must.OK(t, db.First(&Order{}, "id = 6 AND user_id = 1").Error)
		must.OK(t, db.Find(&[]Order{}, base).Error)
		must.OK(t, allShards(db).Find(&[]Order{}, "id = 6 OR age = 1").Error)
		must.OK(t, onShard(db, 1).First(&Order{}, 6).Error)
		must.Equal(t, log.String(), "")
		for range 2 {
			must.OK(t, db.First(&Order{}, 6).Error)
			must.OK(t, db.Exec("UPDATE orders SET age = 2 WHERE id IN (?, ?)", base, 6).Error)
		}
		must.Equal(t, strings.Count(log.String(), "would ask every database"), 2)
		must.Contain(t, log.String(), "rehearsal_test.go:", "UPDATE orders SET age = ? WHERE id IN (?)", "add user_id")
		must.True(t, !strings.Contains(log.String(), wouldRefuse), "the log has: %s", log)
	}
}

func TestRehearsalCreatesAChildWithoutAParent(t *testing.T) {
	c := databases(t, testdb.SQLite, rehearsing)
	must.OK(t, c.open(rehearsing, c.home))
	must.OK(t, c.db.AutoMigrate(&Item{}))
	log := must.CaptureLog(t)
	item := Item{Name: "loose"}
	must.OK(t, c.db.Create(&item).Error)
	must.Equal(t, strings.Count(log.String(), wouldRefuse), 1)
	must.True(t, item.ID > base, "the ID is %d", item.ID)
	must.Equal(t, testdb.Value[string](t, c.direct[0], "SELECT name FROM items WHERE id = ?", item.ID), "loose")
}

func TestRehearsalKeepsForeignKeysAndJoins(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		log := must.CaptureLog(t)
		c := newRehearsal(t, server)
		must.OK(t, c.db.AutoMigrate(forum...))
		must.Contain(t, log.String(), "the foreign key fk_threads_board would cross databases")
		poster := Poster{Threads: []Thread{{}}}
		must.OK(t, c.db.Create(&poster).Error)
		must.True(t, c.db.Model(&poster.Threads[0]).Update("board_id", 7).Error != nil, "a thread has a board that does not exist")

		user := User{Tags: []Tag{{Name: "a"}, {Name: "b"}}}
		must.OK(t, c.db.Create(&user).Error)
		log = must.CaptureLog(t)
		must.Equal(t, c.db.Model(&user).Association("Tags").Count(), 2)
		must.Equal(t, log.String(), "")
		var tags []Tag
		must.OK(t, c.db.Model(&user).Where("user_tags.tag_id > ?", user.Tags[0].ID).Association("Tags").Find(&tags))
		must.Equal(t, tags, user.Tags[1:])
		must.Contain(t, log.String(), "user_tags.tag_id > ?")
	})
}

func TestRehearsalOnOneConnection(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, rehearsing)
		must.OK(t, c.open(rehearsing, c.home))
		log := must.CaptureLog(t)
		must.OK(t, c.db.Connection(func(conn *gorm.DB) error {
			conn = conn.Session(&gorm.Session{})
			must.OK(t, conn.AutoMigrate(models...))
			must.OK(t, conn.Create(&User{}).Error)
			must.OK(t, conn.Exec("CREATE INDEX orders_by_age ON orders (age)").Error)
			must.OK(t, conn.Exec("CREATE TEMPORARY TABLE picked AS SELECT id FROM users").Error)
			var n int64
			must.OK(t, conn.Table("picked").Count(&n).Error)
			must.Equal(t, n, 1)
			return nil
		}))
		must.Contain(t, log.String(), "db.Connection", "CREATE TEMPORARY TABLE")
	})
}

func TestRehearsalKeepsOtherErrors(t *testing.T) {
	c := newRehearsal(t, testdb.SQLite)
	must.Be(t, c.db.Exec("ALTER TABLE users RENAME TO people").Error, gormflake.ErrNoShardKey)
	must.Fail(t, c.db.Exec("UPDATE users SET nothing_here = 1").Error, "nothing_here")

	four := newCluster(t, testdb.SQLite, rehearsing)
	must.Be(t, four.db.Find(&[]User{}).Error, gormflake.ErrNoShardKey)

	apart := databases(t, testdb.SQLite, setup{})
	must.Fail(t, apart.open(rehearsing, apart.shards[0]), "WithRehearsal needs every table in one database")
	must.Fail(t, gormtest.Open(t, apart.shards[1], gorm.Config{}).Use(gormflake.New(gormflake.WithRehearsal())), "WithShards")
}

func TestRehearsalCanBeLeft(t *testing.T) {
	c := newRehearsal(t, testdb.SQLite)
	without := gormtest.Open(t, c.home, gorm.Config{})
	must.OK(t, without.Use(gormflake.New()))
	t.Cleanup(func() { must.OK(t, gormflake.Close(without)) })
	must.OK(t, without.Create(&User{}).Error)

	must.Be(t, c.open(rehearsing, c.shards...), gormflake.ErrPlacementMismatch)
	testdb.Exec(t, c.direct[0], "DROP TABLE gormflake_placement")
	must.OK(t, c.open(rehearsing, c.shards...))
}
