package gormflake_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// A folder and its files have tables that stock GORM made, with counters.
type folder struct {
	ID    int64  `gormflake:"auto"`
	Name  string `gorm:"size:50;uniqueIndex"`
	Age   int
	Files []file
}

type file struct {
	ID       int64 `gormflake:"auto"`
	FolderID int64
	Name     string `gorm:"size:50"`
}

// A pathFolder's name is made from its ID, in a way that no plugin could notice.
type pathFolder struct {
	ID   int64 `gormflake:"auto"`
	Name string
}

func (pathFolder) TableName() string { return "folders" }

func (f *pathFolder) BeforeCreate(*gorm.DB) error {
	f.Name = fmt.Sprintf("/%x", f.ID)
	return nil
}

func countedDatabase(t *testing.T, server testdb.Server) testdb.Database {
	database := server.New(t)
	must.OK(t, gormtest.Open(t, database, gorm.Config{}).AutoMigrate(&folder{}, &file{}))
	return database
}

// usedDatabase is a countedDatabase whose counters have issued ordinary IDs. Its rows are gone again.
func usedDatabase(t *testing.T, server testdb.Server) testdb.Database {
	database := countedDatabase(t, server)
	testdb.Exec(t, database.Open(t), "INSERT INTO folders () VALUES ()", "INSERT INTO files () VALUES ()", "DELETE FROM files", "DELETE FROM folders")
	return database
}

func runStep(t *testing.T, database testdb.Database, step migrations.Step) {
	t.Helper()
	must.Get(must.Get(migrations.New(database.Open(t), migrations.WithBlockingCopy()))(t).Run(t.Context(), step))(t)
}

func isOwnID(t *testing.T, db *gorm.DB, id int64) bool {
	g := must.Get(gormflake.Generator(db))(t)
	return id > lowestSnowflake && g.Layout().Decode(sqltype.ID(id)).Node == g.Node()
}

func idOfFolder(t *testing.T, pool *sql.DB, name string) int64 {
	return testdb.Value[int64](t, pool, "SELECT id FROM folders WHERE name = ?", name)
}

func TestOrdinaryCounterAssignsUntilTheSwitch(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		for name, c := range map[string]struct {
			plugin     gorm.Plugin
			privileges string
			options    string
		}{
			"default":         {plugin: gormflake.Plugin},
			"fixed node":      {plugin: gormflake.New(gormflake.WithNode(5))},
			"hidden triggers": {plugin: gormflake.New(gormflake.WithNode(5)), privileges: "SELECT, INSERT, UPDATE"},
			"ANSI":            {plugin: gormflake.Plugin, options: "sql_mode=%27ANSI%27&auto_increment_increment=3"},
		} {
			t.Run(name, func(t *testing.T) {
				log, database := must.CaptureLog(t), usedDatabase(t, server)
				app, pool := database, database.Open(t)
				if c.privileges != "" {
					app = app.Account(t, c.privileges)
				}
				if c.options != "" {
					app = app.With(c.options)
				}
				db := use(t, gormtest.Open(t, app, gorm.Config{}), c.plugin)
				for i, step := range []migrations.Step{"widen", "switch", "rollback", "switch", "finish"} {
					runStep(t, database, step)
					folders := []folder{{Name: fmt.Sprint("a", i), Files: []file{{}, {}}}, {Name: fmt.Sprint("b", i)}}
					must.OK(t, db.Create(&folders).Error)
					for _, f := range folders {
						must.Equal(t, f.ID, idOfFolder(t, pool, f.Name))
						must.Equal(t, isOwnID(t, db, f.ID), step == "switch" || step == "finish")
					}
					files := folders[0].Files
					must.Equal(t, testdb.Column[int64](t, pool, "SELECT id FROM files WHERE folder_id = ? ORDER BY id", folders[0].ID), []int64{files[0].ID, files[1].ID})
					must.True(t, i > 0 || files[1].ID < 100, "the counter did not give %d", files[1].ID)
				}
				must.Equal(t, strings.Count(log.String(), "gormflake migrate plan --dsn DSN --table folders"), 1)
			})
		}
	})
}

func TestCounterIsJudgedByItselfAndNotByTheRows(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		for before, snowflakes := range map[string]bool{
			"DO 0": true,
			"INSERT INTO folders (id) VALUES (5), (72057594037927936); DELETE FROM folders WHERE id > 5": true,
			"INSERT INTO folders (id) VALUES (5); DELETE FROM folders":                                   false,
			"ALTER TABLE folders AUTO_INCREMENT = 1000000000000":                                         false,
		} {
			database := countedDatabase(t, server)
			// MySQL now remembers for a day that the counter is unused.
			testdb.Exec(t, database.Open(t), "SELECT auto_increment FROM information_schema.tables WHERE table_schema = DATABASE()")
			testdb.Exec(t, database.Open(t), strings.Split(before, ";")...)
			db, f := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), folder{}
			must.OK(t, db.Create(&f).Error)
			must.True(t, isOwnID(t, db, f.ID) == snowflakes, "after %s the ID is %d", before, f.ID)
		}
	})
}

// An old process with 32-bit IDs may still be the next to write to an empty table.
func TestUnusedCounterAssignsOnceAMigrationHasBegun(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database, run := legacyDatabase(t, server)
		run("widen")
		db, f := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), folder{}
		must.OK(t, db.Table("authors").Create(&f).Error)
		must.Equal(t, f.ID, 1)
	})
}

func TestCounterUnderAViewGoesOnAssigning(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		log, database := must.CaptureLog(t), usedDatabase(t, server)
		testdb.Exec(t, database.Open(t), "CREATE VIEW shelves AS SELECT id, name, age FROM folders")
		db, f := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), folder{}
		must.OK(t, db.Table("shelves").Create(&f).Error)
		must.Equal(t, f.ID, 2)
		must.Contain(t, log.String(), "--table folders")
	})
}

func TestHookAndTimeScopeAreRefusedWhileTheCounterAssigns(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database := usedDatabase(t, server)
		db, told := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), use(t, gormtest.Open(t, database, gorm.Config{}), handover)
		recent := func(db *gorm.DB) (found int64, err error) {
			err = db.Model(&folder{}).Scopes(gormflake.CreatedBetween(time.Now().Add(-time.Hour), time.Now().Add(time.Hour))).Count(&found).Error
			return found, err
		}
		must.Be(t, must.Err(recent(db)), gormflake.ErrUnfitTable, "folders", "gormflake migrate")
		must.Be(t, must.Err(recent(told)), gormflake.ErrUnfitTable, "folders", "gormflake migrate")
		must.Be(t, db.Create(&pathFolder{}).Error, gormflake.ErrUnfitTable, "pathFolder", "WithHandover")
		must.Equal(t, count(t, db, "folders"), 0)

		// None of these has a hook that misses an ID, or selects by time.
		must.OK(t, db.Create(&pathFolder{ID: 7}).Error)
		must.OK(t, db.Session(&gorm.Session{SkipHooks: true}).Create(&pathFolder{}).Error)
		must.OK(t, told.Create(&pathFolder{}).Error)
		var page []folder
		must.OK(t, db.Scopes(gormflake.PageAfter(7, 5)).Find(&page).Error)
		must.Equal(t, page, []folder{{ID: 8}, {ID: 9, Name: "/0"}})

		runStep(t, database, "switch")
		var after pathFolder
		must.OK(t, db.Create(&after).Error)
		must.True(t, isOwnID(t, db, after.ID) && after.Name == fmt.Sprintf("/%x", after.ID), "%+v", after)
		must.Equal(t, must.Get(recent(told))(t), 1)

		runStep(t, database, "rollback")
		must.Be(t, db.Create(&pathFolder{}).Error, gormflake.ErrUnfitTable, "WithHandover")
		must.Be(t, must.Err(recent(db)), gormflake.ErrUnfitTable)
		must.Equal(t, count(t, db, "folders"), 4)
	})
}

// sentIDs returns the keys of each INSERT, in the order in which they were sent.
func sentIDs(t *testing.T, db *gorm.DB) *[][]int64 {
	var statements [][]int64
	must.OK(t, db.Callback().Create().After("gorm:create").Register("test:sent", func(db *gorm.DB) {
		values, _ := db.Statement.Clauses["VALUES"].Expression.(clause.Values)
		at := slices.IndexFunc(values.Columns, func(c clause.Column) bool { return c.Name == "id" })
		var ids []int64
		for _, row := range values.Values {
			ids = append(ids, row[at].(int64))
		}
		statements = append(statements, ids)
	}))
	return &statements
}

func TestSnowflakesStayOutOfTheCountersReach(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		log := must.CaptureLog(t)
		db := use(t, gormtest.Open(t, countedDatabase(t, server), gorm.Config{SkipDefaultTransaction: true}), gormflake.Plugin)
		sent := sentIDs(t, db)
		for i := range 200 {
			folders := make([]folder, 1+i%3)
			for j := range folders {
				folders[j].Name = fmt.Sprint(i, "-", j)
			}
			must.OK(t, db.Create(&folders).Error)
			must.True(t, slices.IsSortedFunc(folders, func(a, b folder) int { return int(a.ID - b.ID) }), "the IDs do not ascend: %v", folders)
			must.Equal(t, folders[0].ID, idOfFolder(t, gormtest.Pool(t, db), folders[0].Name))
		}
		var counter int64
		for _, id := range slices.Concat(*sent...) {
			must.True(t, id < counter || id > counter+4_000_000, "%d was sent with the counter at %d", id, counter)
			counter = max(counter, id+1)
		}
		must.Equal(t, strings.Count(log.String(), "gormflake migrate all --dsn DSN --table folders"), 1)
	})
}

func TestBatchBesideACounterKeepsAnOrderThatMatters(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database := countedDatabase(t, server)
		db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), database.Open(t)
		sent := sentIDs(t, db)
		must.OK(t, db.Clauses(updateAge).Create([]folder{{Name: "a", Age: 1}, {Name: "a", Age: 2}, {Name: "a", Age: 3}}).Error)
		must.Equal(t, testdb.Value[int](t, pool, "SELECT age FROM folders"), 3)

		type branch struct {
			ID           int64 `gormflake:"auto"`
			Code, Parent string
		}
		testdb.Exec(t, pool, "CREATE TABLE branches (id BIGINT AUTO_INCREMENT PRIMARY KEY, code CHAR(1) UNIQUE, parent CHAR(1), FOREIGN KEY (parent) REFERENCES branches (code))")
		must.OK(t, db.Create([]branch{{Code: "a", Parent: "a"}, {Code: "b", Parent: "a"}, {Code: "c", Parent: "b"}}).Error)
		for _, ids := range *sent {
			must.Equal(t, ids[0], slices.Max(ids))
		}
	})
}

// takeNewID has another writer store a row under the ID that the next INSERT of folders has got for its last row, as a counter
// does when it has come to the same number.
func takeNewID(t *testing.T, db *gorm.DB, rival *sql.DB) {
	taken := false
	must.OK(t, db.Callback().Create().Before("gorm:create").Register("test:rival", func(db *gorm.DB) {
		if rows := db.Statement.ReflectValue; !taken && db.Statement.Table == "folders" {
			taken = true
			testdb.Exec(t, rival, fmt.Sprintf("INSERT INTO folders (id, name, age) VALUES (%d, 'rival', 99)", idOf(rows.Index(rows.Len()-1))))
		}
	}))
}

// waysToInsert are the clauses that say what an INSERT does about a stored row.
func waysToInsert(server testdb.Server) map[string]clause.Expression {
	ways := map[string]clause.Expression{"plain": clause.Insert{}, "update all": clause.OnConflict{UpdateAll: true}, "do nothing": doNothing}
	if server == testdb.SQLite {
		ways["ignore"], ways["replace"] = clause.Insert{Modifier: "OR IGNORE"}, clause.Insert{Modifier: "OR REPLACE"}
	} else if server.IsMySQL() {
		ways["ignore"] = clause.Insert{Modifier: "IGNORE"}
	}
	return ways
}

func TestIDThatTheCounterTookIsReplaced(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.MariaDB, testdb.SQLite}, func(t *testing.T, server testdb.Server) {
		for name, way := range waysToInsert(server) {
			for _, fixed := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/fixed node ", fixed), func(t *testing.T) {
					must.CaptureLog(t)
					database, plugin := countedDatabase(t, server), gormflake.Plugin
					if server.IsMySQL() {
						database = database.With("sql_mode=%27%27&auto_increment_increment=3")
					}
					if fixed {
						plugin = gormflake.New(gormflake.WithNode(5))
					}
					db, pool := use(t, gormtest.Open(t, database, gorm.Config{TranslateError: fixed}), plugin), database.Open(t)
					takeNewID(t, db, pool)

					folders := []folder{{Name: "a"}, {Name: "b"}, {Name: "c", Files: []file{{Name: "f"}}}}
					if server.IsMySQL() && name == "ignore" { // the other rows of a batch are written before the server tells
						folders = folders[2:]
					}
					must.OK(t, db.Clauses(way).Create(&folders).Error)
					for _, f := range folders {
						must.Equal(t, f.ID, idOfFolder(t, pool, f.Name))
						must.True(t, isOwnID(t, db, f.ID), "%d is not the generator's", f.ID)
					}
					must.Equal(t, testdb.Value[int](t, pool, "SELECT age FROM folders WHERE name = 'rival'"), 99)
					must.Equal(t, testdb.Value[int64](t, pool, "SELECT folder_id FROM files"), idOfFolder(t, pool, "c"))
				})
			}
		}
	})
}

func TestLoneWriterKeepsGettingSnowflakes(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database := countedDatabase(t, server)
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
	})
}

func TestCollisionWithoutTransactionsIsNotSentAgain(t *testing.T) {
	must.CaptureLog(t)
	database := testdb.MariaDB.New(t)
	db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), database.Open(t)
	testdb.Exec(t, pool, "CREATE TABLE folders (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(9) UNIQUE, age INT) ENGINE=MyISAM")
	takeNewID(t, db, pool)
	must.Fail(t, db.Clauses(doNothing).Create(&[]folder{{Name: "a"}, {Name: "b"}}).Error, "already taken", "gormflake migrate")
	must.Equal(t, testdb.Column[string](t, pool, "SELECT name FROM folders ORDER BY name"), []string{"a", "rival"})
}

func TestInsertIgnoreBesideACounterUpdatesNothing(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database := countedDatabase(t, server).With("clientFoundRows=true")
		stored := folder{Name: "stored"}
		must.OK(t, use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin).Create(&stored).Error)
		for _, config := range []gorm.Config{{PrepareStmt: true}, {SkipDefaultTransaction: true}} {
			db, twin := gormtest.Open(t, database.Account(t, "SELECT, INSERT"), config), folder{Name: "stored"}
			result := use(t, db, gormflake.New(gormflake.WithNode(2))).Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&twin)
			must.OK(t, result.Error)
			must.Equal(t, []int64{twin.ID, result.RowsAffected}, []int64{stored.ID, 0})
		}
	})
}

func TestIDThatAHookHasSeenIsNotReplaced(t *testing.T) {
	must.CaptureLog(t)
	database := countedDatabase(t, testdb.MySQL)
	db, later := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), pathFolder{}
	takeNewID(t, db, database.Open(t))
	must.Be(t, db.Create([]pathFolder{{}}).Error, gorm.ErrDuplicatedKey, "already taken")
	must.OK(t, db.Create(&later).Error)
	must.Equal(t, later.Name, fmt.Sprintf("/%x", later.ID))
}

func TestRefusedScopeFailsTheStatementAroundIt(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		db := use(t, gormtest.Open(t, usedDatabase(t, server), gorm.Config{}), gormflake.Plugin)
		must.OK(t, db.Create(&folder{}).Error)
		recent := func() *gorm.DB { return db.Model(&folder{}).Scopes(gormflake.CreatedBetween(time.Now(), time.Now())) }
		must.Be(t, db.Where("age = 0").Where(recent()).Delete(&folder{}).Error, gormflake.ErrUnfitTable)
		must.Be(t, db.Where("folder_id NOT IN (?)", recent().Select("id")).Delete(&file{}).Error, gormflake.ErrUnfitTable)
		must.Be(t, recent().Table("(?) AS folders", db.Model(&folder{})).Find(&[]folder{}).Error, gormflake.ErrUnfitTable)
		must.Be(t, recent().Table("folders f").Find(&[]folder{}).Error, gormflake.ErrUnfitTable, "--table folders")
		must.Fail(t, db.Where("age = 0").Where(db.Model(&folder{}).Scopes(gormflake.PageAfter(0, 0))).Delete(&folder{}).Error, "page size")
		must.Equal(t, count(t, db, "folders"), 1)
	})
}

func TestTimeScopeInASubqueryNeedsNoSecondConnection(t *testing.T) {
	db := open(t, testdb.MariaDB, &folder{}, &file{})
	gormtest.Pool(t, db).SetMaxOpenConns(1)
	recent := db.Model(&folder{}).Select("id").Scopes(gormflake.CreatedBetween(time.Now(), time.Now()))
	must.OK(t, db.Where("folder_id IN (?)", recent).Delete(&file{}).Error)
}

func TestRefusalsEndForAnAccountThatSeesNoTrigger(t *testing.T) {
	must.CaptureLog(t)
	database := usedDatabase(t, testdb.MySQL)
	writer := use(t, gormtest.Open(t, database.Account(t, "SELECT, INSERT"), gorm.Config{}), gormflake.New(gormflake.WithNode(1)))
	reader := use(t, gormtest.Open(t, database.Account(t, "SELECT"), gorm.Config{}), gormflake.Plugin)
	recent := func() error {
		return reader.Scopes(gormflake.CreatedBetween(time.Now(), time.Now())).Find(&[]folder{}).Error
	}
	must.Be(t, writer.Create(&pathFolder{}).Error, gormflake.ErrUnfitTable, "TRIGGER")
	must.Be(t, recent(), gormflake.ErrUnfitTable)
	runStep(t, database, "switch")
	must.OK(t, use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin).Create(&folder{}).Error)
	must.OK(t, writer.Create(&pathFolder{}).Error)
	must.OK(t, recent())
}

func TestEveryKindOfKeyIsReadBackFromTheCounter(t *testing.T) {
	type pointed struct {
		ID  *int64 `gormflake:"auto"`
		Age int
	}
	type composite struct {
		Number int64 `gorm:"primaryKey" gormflake:"auto"`
		Age    int   `gorm:"primaryKey"`
	}
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		database := usedDatabase(t, server)
		db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), database.Open(t)
		testdb.Exec(t, pool, "CREATE TABLE composites (number BIGINT AUTO_INCREMENT, age INT, PRIMARY KEY (number, age)) AUTO_INCREMENT = 2")
		p, c, f := pointed{ID: new(int64)}, composite{Age: 1}, folder{Name: "a"}
		must.OK(t, db.Table("folders").Create(&p).Error)
		must.OK(t, db.Create(&c).Error)
		must.OK(t, db.Clauses(clause.Returning{Columns: byName}).Create(&f).Error)
		must.Equal(t, []int64{*p.ID, c.Number, f.ID}, []int64{2, 2, 3})

		files := []file{{Name: "x", FolderID: f.ID}, {ID: 1, Name: "y", FolderID: f.ID}, {Name: "z", FolderID: f.ID}}
		must.OK(t, db.Clauses(doNothing).Create(&files).Error)
		for _, stored := range files {
			must.Equal(t, stored.ID, testdb.Value[int64](t, pool, "SELECT id FROM files WHERE name = ?", stored.Name))
		}
	})
}

func TestOneTableIsSpacedUnderEveryNameAndHandle(t *testing.T) {
	must.CaptureLog(t)
	database := countedDatabase(t, testdb.MariaDB)
	pool := database.Open(t)
	testdb.Exec(t, pool, "CREATE VIEW shelves AS SELECT id, name, age FROM folders")
	stopped := time.Now() // so that only a skip leads to another tick
	plugin := gormflake.New(gormflake.WithGenerator(must.Get(snowflake.New(1, snowflake.WithClock(func() time.Time { return stopped })))(t)))
	for i, table := range []string{"folders", database.Schema + ".folders", "shelves"} {
		must.OK(t, use(t, gormtest.Open(t, database, gorm.Config{}), plugin).Table(table).Create(&folder{Name: fmt.Sprint(i)}).Error)
	}
	must.Equal(t, testdb.Value[int](t, pool, "SELECT COUNT(DISTINCT id >> 22) FROM folders"), 3)
}

func TestChildrenBesideACounterKeepAnOrderThatMatters(t *testing.T) {
	type line struct {
		ID     sqltype.ID
		UserID sqltype.ID `gormflake:"shard"`
		Age    int
	}
	must.CaptureLog(t)
	database := testdb.MariaDB.New(t)
	db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin), database.Open(t)
	testdb.Exec(t, pool, "CREATE TABLE `lines` (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT UNIQUE, age INT)")
	must.OK(t, db.Clauses(updateAge).Create([]line{{UserID: 1, Age: 1}, {UserID: 2}, {UserID: 1, Age: 2}, {UserID: 1, Age: 3}}).Error)
	must.Equal(t, testdb.Column[int](t, pool, "SELECT age FROM `lines` ORDER BY id"), []int{3, 0})
	must.Equal(t, testdb.Value[int](t, pool, "SELECT COUNT(DISTINCT id >> 22) FROM `lines`"), 2)
}
