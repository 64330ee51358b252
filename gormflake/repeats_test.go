package gormflake_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

func TestRepeatedIDNeverOverwritesARow(t *testing.T) {
	batches := map[string]func() []folder{
		"one row": func() []folder { return []folder{{Name: "new", Files: []file{{}}}} },
		"batch":   func() []folder { return []folder{{Name: "other"}, {Name: "new", Files: []file{{}}}} },
		"mixed":   func() []folder { return []folder{{ID: 1, Name: "given"}, {Name: "new", Files: []file{{}}}} },
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		pool := database.Open(t)
		use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin, &folder{}, &file{})
		ways := waysToInsert(server)
		delete(ways, "plain")
		ways["update where"] = clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: updateAge.DoUpdates,
			Where: clause.Where{Exprs: []clause.Expression{gorm.Expr("folders.age = 1 OR folders.age = 99")}}}
		for name, way := range ways {
			for shape, batch := range batches {
				for _, loose := range []bool{false, true} {
					t.Run(fmt.Sprint(name, "/", shape, "/no transaction ", loose), func(t *testing.T) {
						testdb.Exec(t, pool, "DELETE FROM folders")
						config := gorm.Config{SkipDefaultTransaction: loose, TranslateError: loose, PrepareStmt: loose}
						db, folders := use(t, gormtest.Open(t, database, config), gormflake.New(gormflake.WithNode(1))), batch()
						takeNewID(t, db, pool)
						must.Be(t, db.Clauses(way).Create(&folders).Error, gorm.ErrDuplicatedKey, "already taken in folders", "share a node")
						must.Equal(t, folders[len(folders)-1].ID, 0)
						must.Equal(t, testdb.Value[int](t, pool, "SELECT age FROM folders WHERE name = 'rival'"), 99)
						must.Equal(t, count(t, db, "files"), 0)
					})
				}
			}
		}
	})
}

func TestRepeatedIDThatTheSnapshotHides(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		db := open(t, server, &folder{}, &file{})
		takeNewID(t, db, gormtest.Pool(t, db))
		folders := []folder{{Name: "new"}}
		must.Be(t, db.Transaction(func(tx *gorm.DB) error {
			must.OK(t, tx.Find(&[]folder{}).Error)
			return tx.Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&folders).Error
		}), gorm.ErrDuplicatedKey, "already taken")
		must.Equal(t, folders[0].ID, 0)
	})
}

func TestGuardKeepsTheUpsertsOwnCondition(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		db := open(t, server, &folder{}, &file{})
		must.OK(t, db.Create([]folder{{Name: "a", Age: 1}, {Name: "b", Age: 2}}).Error)
		onlyYoung := updateAge
		onlyYoung.Where = clause.Where{Exprs: []clause.Expression{gorm.Expr("folders.age = ? OR folders.age = ?", 0, 1)}}
		must.OK(t, db.Clauses(onlyYoung).Create([]folder{{Name: "a", Age: 7}, {Name: "b", Age: 7}}).Error)
		must.Equal(t, testdb.Column[int](t, gormtest.Pool(t, db), "SELECT age FROM folders ORDER BY name"), []int{7, 2})
	})
}

// A countingSource gives the same IDs in every process, as a ticket server does after it has been restored.
type countingSource struct{ last atomic.Int64 }

func (s *countingSource) Next(context.Context) (sqltype.ID, error) {
	return sqltype.ID(s.last.Add(1)), nil
}

type crate struct {
	ID      sqltype.ID
	Name    string
	MakerID sqltype.ID
	Maker   *maker
	Bottles []bottle
}

type maker struct {
	ID   sqltype.ID `gormflake:"auto,source=count"`
	Name string
}

type bottle struct {
	ID      string `gorm:"size:20" gormflake:"auto,source=count"`
	CrateID sqltype.ID
	Name    string
}

// GORM saves a parent with DoNothing, and children with an update.
func TestWritersThatRepeatEachOthersIDsLoseNothing(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		if server == testdb.SQLite {
			database = database.With("_busy_timeout=60000")
		}
		var acknowledged atomic.Int64
		var writers []*gorm.DB
		for range 3 {
			writers = append(writers, use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.New(gormflake.WithSource("count", new(countingSource))), &maker{}, &crate{}, &bottle{}))
		}
		var group errgroup.Group
		for i, db := range writers {
			group.Go(func() error {
				for n := range 60 {
					name := fmt.Sprint(i, "-", n)
					if db.Create(&crate{Name: name, Maker: &maker{Name: name}, Bottles: []bottle{{Name: name}}}).Error == nil {
						acknowledged.Add(1)
					}
				}
				return nil
			})
		}
		must.OK(t, group.Wait())
		whole := testdb.Value[int64](t, database.Open(t), `SELECT COUNT(*) FROM crates c JOIN makers m ON m.id = c.maker_id AND m.name = c.name
			JOIN bottles b ON b.crate_id = c.id AND b.name = c.name`)
		must.True(t, whole > 0 && whole < 180, "%d of 180 were written, so the test shows nothing", whole)
		must.Equal(t, whole, acknowledged.Load())
	})
}

func TestRepeatedNumberOutsideTheKeyOverwritesNoRow(t *testing.T) {
	type invoice struct {
		ID     sqltype.ID
		Number int64 `gorm:"uniqueIndex" gormflake:"auto,source=count"`
		Age    int
	}
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		db := use(t, gormtest.Open(t, server.New(t), gorm.Config{}), gormflake.New(gormflake.WithSource("count", new(countingSource))), &invoice{})
		must.OK(t, db.Create(&invoice{Number: 1, Age: 99}).Error)
		must.Be(t, db.Save([]invoice{{}}).Error, gorm.ErrDuplicatedKey, "already taken")
		must.Equal(t, testdb.Value[int](t, gormtest.Pool(t, db), "SELECT age FROM invoices"), 99)
	})
}

func TestNewRowThatAnotherOfItsBatchBelongsToIsNoRepeat(t *testing.T) {
	type employee struct {
		ID        int64 `gormflake:"auto"`
		Name      string
		ManagerID *int64
		Manager   *employee
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		must.CaptureLog(t)
		for _, counted := range []bool{false, true} {
			db := gormtest.Open(t, server.New(t), gorm.Config{})
			if counted {
				must.OK(t, db.AutoMigrate(&employee{}))
			}
			boss := &employee{Name: "boss"}
			must.OK(t, use(t, db, gormflake.Plugin, &employee{}).Save([]*employee{boss, {Name: "worker", Manager: boss}}).Error)
			must.Equal(t, count(t, db, "employees"), 2)
			must.Equal(t, testdb.Value[int64](t, gormtest.Pool(t, db), "SELECT m.id FROM employees e JOIN employees m ON m.id = e.manager_id"), boss.ID)
		}
	})
}

func TestGuardOnPostgresTablesOfEveryKind(t *testing.T) {
	database := testdb.Postgres.New(t)
	db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin, &Note{}), database.Open(t)
	testdb.Exec(t, pool, `CREATE TABLE "old notes" (LIKE notes INCLUDING ALL)`, "CREATE TABLE parents (LIKE notes INCLUDING ALL)", "CREATE TABLE heirs () INHERITS (parents)",
		"CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO heirs VALUES (NEW.*); RETURN NULL; END'",
		"CREATE TRIGGER pass BEFORE INSERT ON parents FOR EACH ROW EXECUTE FUNCTION pass()")
	for _, table := range []*gorm.DB{db.Table("?", clause.Table{Name: "old notes"}), db.Table(`"old notes"`), db.Table(`"old notes" AS N`), db.Table(database.Schema + ".notes")} {
		must.OK(t, table.Save([]Note{{}}).Error)
	}
	must.Equal(t, count(t, db, `"old notes"`), 3)

	must.OK(t, db.Table("parents").Clauses(doNothing).Create(&Note{}).Error)
	must.Equal(t, count(t, db, "heirs"), 1)

	inserter := use(t, gormtest.Open(t, database.Account(t, "INSERT"), gorm.Config{}), gormflake.New(gormflake.WithNode(1)))
	must.OK(t, inserter.Clauses(doNothing).Create([]Note{{ID: 7}, {}}).Error)
	must.Equal(t, count(t, db, "notes"), 3)
}
