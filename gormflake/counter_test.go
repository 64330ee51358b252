package gormflake_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/sqltype"
)

// A folder and its files have tables that stock GORM made, with counters.
type folder struct {
	ID    int64  `gormflake:"auto"`
	Name  string `gorm:"size:50;uniqueIndex"`
	Age   int
	Files []file
	rival *sql.DB
}

// BeforeCreate lets an old writer take the ID, as the counter does when it has come to the same number.
func (f *folder) BeforeCreate(*gorm.DB) error {
	if f.rival == nil {
		return nil
	}
	_, err := f.rival.Exec("INSERT INTO folders (id, name, age) VALUES (?, 'rival', 99)", f.ID)
	return err
}

type file struct {
	ID       int64 `gormflake:"auto"`
	FolderID int64
	Name     string `gorm:"size:50"`
}

func countedDatabase(t *testing.T, server testdb.Server) testdb.Database {
	database := server.New(t)
	must.OK(t, gormtest.Open(t, database, gorm.Config{}).AutoMigrate(&folder{}, &file{}))
	return database
}

func isOwnID(t *testing.T, db *gorm.DB, id int64) bool {
	g := must.Get(gormflake.Generator(db))(t)
	return id > lowestSnowflake && g.Layout().Decode(sqltype.ID(id)).Node == g.Node()
}

func idOfFolder(t *testing.T, pool *sql.DB, name string) int64 {
	return testdb.Value[int64](t, pool, "SELECT id FROM folders WHERE name = ?", name)
}

func TestCollisionWithTheCounterFallsIntoHandover(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.MariaDB, testdb.SQLite}, func(t *testing.T, server testdb.Server) {
		ways := map[string]clause.Expression{
			"plain": clause.Insert{}, "update all": clause.OnConflict{UpdateAll: true}, "do nothing": clause.OnConflict{DoNothing: true},
			"ignore": clause.Insert{Modifier: "IGNORE"},
		}
		if server == testdb.SQLite {
			ways["ignore"], ways["replace"] = clause.Insert{Modifier: "OR IGNORE"}, clause.Insert{Modifier: "OR REPLACE"}
		}
		for name, way := range ways {
			for _, fixed := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/fixed node ", fixed), func(t *testing.T) {
					log, database, plugin := must.CaptureLog(t), countedDatabase(t, server), gormflake.Plugin
					if server.IsMySQL() {
						database = database.With("sql_mode=%27%27&auto_increment_increment=3")
					}
					if fixed {
						plugin = gormflake.New(gormflake.WithNode(5))
					}
					db, pool := use(t, gormtest.Open(t, database, gorm.Config{TranslateError: fixed}), plugin), database.Open(t)
					if fixed && server == testdb.SQLite {
						must.OK(t, gormflake.Check(db, &folder{}))
					}

					folders := []folder{{Name: "a"}, {Name: "b", rival: pool, Files: []file{{Name: "f"}}}, {Name: "c"}}
					must.OK(t, db.Clauses(way).Create(&folders).Error)
					for _, f := range folders {
						must.Equal(t, f.ID, idOfFolder(t, pool, f.Name))
					}
					must.Equal(t, testdb.Value[int](t, pool, "SELECT age FROM folders WHERE name = 'rival'"), 99)
					must.Equal(t, testdb.Value[int64](t, pool, "SELECT folder_id FROM files"), folders[1].ID)

					later := folder{Name: "later"}
					must.OK(t, db.Create(&later).Error)
					must.True(t, later.ID-folders[2].ID < 100, "the counter did not give %d", later.ID)
					must.Equal(t, strings.Count(log.String(), "now in handover"), 1)
				})
			}
		}
	})
}

func TestLoneWriterKeepsGettingSnowflakes(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		log, database := must.CaptureLog(t), countedDatabase(t, server)
		db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), database.Open(t)
		stored, twice := folder{Name: "stored"}, &folder{Name: "twice"}
		must.OK(t, db.Create(&stored).Error)
		must.Fail(t, db.Create(&folder{Name: "stored"}).Error, "Duplicate")
		must.Fail(t, db.Create([]*folder{twice, twice}).Error, "Duplicate")

		folders := []folder{{Name: "new", Files: []file{{}}}, {Name: "stored", Age: 1}, {ID: stored.ID, Name: "stored", Age: 2}}
		issued := stats(t, db).Issued
		must.OK(t, db.Save(&folders).Error)
		must.Equal(t, stats(t, db).Issued, issued+3)
		for _, f := range folders {
			must.Equal(t, f.ID, idOfFolder(t, pool, f.Name))
			must.True(t, isOwnID(t, db, f.ID), "%d is not the generator's", f.ID)
		}
		must.Equal(t, testdb.Value[int](t, pool, "SELECT age FROM folders WHERE name = 'stored'"), 2)
		must.Equal(t, strings.Count(log.String(), "gormflake migrate all --dsn DSN --table folders"), 1)
		must.True(t, !strings.Contains(log.String(), "now in handover"), "%s", log)
	})
}

func TestFallenTableFollowsTheSwitch(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database := countedDatabase(t, server)
		db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), database.Open(t)
		must.OK(t, db.Create(&folder{Name: "a", rival: pool}).Error)
		must.Get(must.Get(migrations.New(pool))(t).Run(t.Context(), migrations.Switch))(t)
		after := folder{Name: "after"}
		must.OK(t, db.Create(&after).Error)
		must.True(t, isOwnID(t, db, after.ID) && after.ID == idOfFolder(t, pool, "after"), "the plugin did not take over: %d", after.ID)
	})
}

func TestCollisionWithoutTransactionsIsNotSentAgain(t *testing.T) {
	must.CaptureLog(t)
	database := testdb.MariaDB.New(t)
	db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), database.Open(t)
	testdb.Exec(t, pool, "CREATE TABLE folders (id BIGINT AUTO_INCREMENT PRIMARY KEY, name TEXT, age INT) ENGINE=MyISAM")
	must.Fail(t, db.Create(&[]folder{{Name: "a"}, {Name: "b", rival: pool}}).Error, "already taken", "gormflake migrate")
	must.Equal(t, testdb.Column[string](t, pool, "SELECT name FROM folders ORDER BY name"), []string{"a", "rival"})
}

func TestInsertIgnoreBesideACounterUpdatesNothing(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database := countedDatabase(t, server).With("clientFoundRows=true")
		stored := folder{Name: "stored"}
		must.OK(t, use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin).Create(&stored).Error)
		for _, db := range []*gorm.DB{
			gormtest.Open(t, database.Account(t, "SELECT, INSERT"), gorm.Config{PrepareStmt: true}),
			gormtest.Open(t, database, gorm.Config{SkipDefaultTransaction: true}),
		} {
			twin := folder{Name: "stored"}
			must.OK(t, use(t, db, gormflake.New(gormflake.WithNode(2))).Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&twin).Error)
			must.Equal(t, twin.ID, stored.ID)
		}
	})
}

// A pathFolder's name is made from its ID.
type pathFolder struct {
	ID    int64 `gormflake:"auto"`
	Name  string
	rival *sql.DB
}

func (f *pathFolder) BeforeCreate(db *gorm.DB) error {
	f.Name = fmt.Sprint("/", f.ID)
	return (&folder{ID: f.ID, rival: f.rival}).BeforeCreate(db)
}

func TestNoHandoverForAHookThatNeedsTheID(t *testing.T) {
	must.CaptureLog(t)
	database := countedDatabase(t, testdb.MySQL)
	db, later := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), pathFolder{}
	must.Fail(t, db.Table("folders").Create(&pathFolder{rival: database.Open(t)}).Error, "already taken")
	must.OK(t, db.Table("folders").Create(&later).Error)
	must.Equal(t, later.Name, fmt.Sprint("/", later.ID))
}

var deployTime = flag.Duration("deploy", 2*time.Second, "how long TestRollingDeploy runs")

// Three writers without the plugin and three with it each create parents with a child.
func TestRollingDeploy(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database := countedDatabase(t, server)
		writers := make([]*gorm.DB, 6)
		for i := range writers {
			writers[i] = gormtest.Open(t, database, gorm.Config{})
			if i%2 == 0 {
				use(t, writers[i], gormflake.Plugin)
			}
		}
		running, stop := context.WithTimeout(t.Context(), *deployTime)
		defer stop()
		var acknowledged, failedOld, failedNew atomic.Int64
		var group sync.WaitGroup
		for i, db := range writers {
			group.Go(func() {
				for n := 0; running.Err() == nil; n++ {
					name := fmt.Sprint(i, "-", n)
					switch err := db.Create(&folder{Name: name, Files: []file{{Name: name}}}).Error; {
					case err == nil:
						acknowledged.Add(1)
					case i%2 == 0:
						failedNew.Add(1)
					default:
						failedOld.Add(1)
					}
				}
			})
		}
		group.Wait()
		whole := testdb.Value[int64](t, database.Open(t), "SELECT COUNT(*) FROM folders p JOIN files c ON c.folder_id = p.id AND c.name = p.name")
		lost := acknowledged.Load() - whole
		t.Logf("%d of %d children lost; %d calls of old writers failed, and %d of new ones", lost, acknowledged.Load(), failedOld.Load(), failedNew.Load())
		must.Equal(t, failedNew.Load(), 0)
		// An old writer's upsert can still meet a new writer's row, until that writer's own first collision.
		must.True(t, lost <= 6, "%d of %d children were lost", lost, acknowledged.Load())
	})
}
