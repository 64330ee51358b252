package gormflake_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/sqltype"
)

type author struct {
	ID    sqltype.ID
	Name  string
	Age   int
	Books []book
	hooks int
}

func (a *author) BeforeCreate(*gorm.DB) error {
	a.hooks++
	return nil
}

type book struct {
	ID       int64 `gormflake:"auto"`
	AuthorID sqltype.ID
	Author   *author
	Name     string
}

// TableName sorts before the parent's, which is the order in which the server would lock them.
func (book) TableName() string { return "articles" }

var handover = gormflake.New(gormflake.WithHandover())

func legacyDatabase(t *testing.T, server testdb.Server) (testdb.Database, func(migrations.Step)) {
	database := server.New(t)
	pool := database.Open(t)
	testdb.Exec(t, pool, "CREATE TABLE authors (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(50) UNIQUE, age INT)",
		"CREATE TABLE articles (id INT AUTO_INCREMENT PRIMARY KEY, author_id INT, name VARCHAR(50), FOREIGN KEY (author_id) REFERENCES authors (id))")
	return database, func(step migrations.Step) {
		t.Helper()
		must.Get(must.Get(migrations.New(pool, migrations.WithBlockingCopy()))(t).Run(t.Context(), step))(t)
	}
}

func TestHandoverFollowsTheSteps(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database, run := legacyDatabase(t, server)
		db := use(t, gormtest.Open(t, database, gorm.Config{}), handover)
		sleeper := use(t, gormtest.Open(t, database.With("sql_mode=%27%27"), gorm.Config{PrepareStmt: true}), handover)
		first := author{Name: "first"}
		must.OK(t, sleeper.Create(&first).Error)
		must.Equal(t, first.ID, 1)

		node := must.Get(gormflake.Generator(db))(t).Node()
		for i, step := range []migrations.Step{"widen", "switch", "rollback", "switch", "finish"} {
			run(step)
			authors := []author{{Name: fmt.Sprint("a", i)}, {Name: "first"}, {Name: fmt.Sprint("b", i)}}
			must.OK(t, db.Transaction(func(tx *gorm.DB) error { return tx.Clauses(updateAge).Create(&authors).Error }))
			for _, a := range authors {
				must.Equal(t, testdb.Value[sqltype.ID](t, gormtest.Pool(t, db), "SELECT id FROM authors WHERE name = ?", a.Name), a.ID)
				must.Equal(t, a.hooks, 1)
			}
			id := authors[0].ID
			must.Equal(t, id > lowestSnowflake && int64(id>>12&1023) == node, step == "switch" || step == "finish")
		}
		late := author{Name: "late"}
		must.OK(t, sleeper.Create(&late).Error) // it slept through all of that
		isSnowflake(t, late.ID)
	})
}

func TestHandoverIsNotMisledByAnotherTable(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database, run := legacyDatabase(t, server)
		run("widen")
		testdb.Exec(t, database.Open(t), "CREATE TABLE audit (id BIGINT PRIMARY KEY, age INT)",
			"CREATE TRIGGER audits AFTER INSERT ON authors FOR EACH ROW IF NEW.age = 1 THEN INSERT INTO audit (age) VALUES (1); END IF")
		db, next := use(t, gormtest.Open(t, database, gorm.Config{}), handover), author{Name: "next"}
		must.Fail(t, db.Create(&author{Age: 1}).Error, "1364")
		must.OK(t, db.Create(&next).Error)
		must.True(t, next.ID < lowestSnowflake, "the plugin took over a table that has no fence: %d", next.ID)
	})
}

func TestHandoverOfAnOmittedKey(t *testing.T) {
	database, run := legacyDatabase(t, testdb.MySQL)
	db := use(t, gormtest.Open(t, database, gorm.Config{}), handover)
	run("widen")
	run("switch")
	must.Fail(t, db.Omit("ID").Create(&author{}).Error, "remove ID from Omit")
	run("rollback")
	must.OK(t, db.Omit("ID").Create(&author{}).Error)
}

func TestHandoverRefusesBelowStoredIDs(t *testing.T) {
	database, run := legacyDatabase(t, testdb.MariaDB)
	run("widen")
	testdb.Exec(t, database.Open(t), "INSERT INTO authors (id) VALUES (1541815603606036480)")
	run("switch")
	db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.New(gormflake.WithHandover(), gormflake.WithNode(1)))
	must.Be(t, db.Create(&author{}).Error, gormflake.ErrUnfitTable, "1541815603606036480")
}

// A writer notes the name under which each ID was acknowledged.
type writer struct {
	db             *gorm.DB
	authors, books *sync.Map
}

func (w writer) write(name string, kind int) error {
	authors := []author{{Name: name + "a"}, {Name: name + "b"}}
	var err error
	switch db := w.db; kind {
	case 0:
		authors, err = authors[:1], db.Create(&authors[0]).Error
	case 1:
		err = db.Create(&authors).Error
	case 2:
		err = db.Clauses(updateAge).Create(&authors).Error
	case 3:
		err = db.Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&authors).Error
	case 4:
		authors[0].Books = []book{{Name: name + "1"}, {Name: name + "2"}}
		err = db.Create(&authors).Error
	default:
		err = db.Transaction(func(tx *gorm.DB) error {
			saved := book{Name: name, Author: &authors[0]} // GORM upserts the stored author
			err := errors.Join(tx.Create(&authors).Error, tx.Create(&saved).Error)
			authors[0].Books = []book{saved}
			return err
		})
	}
	for _, a := range authors {
		_, repeated := w.authors.LoadOrStore(a.ID.Int64(), a.Name)
		for _, b := range a.Books {
			_, again := w.books.LoadOrStore(b.ID, b.Name+" by "+a.Name)
			repeated = repeated || again
		}
		if repeated && err == nil {
			return fmt.Errorf("an ID of %+v was acknowledged twice", a)
		}
	}
	return err
}

func TestEightWritersThroughEveryFlip(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database, run := legacyDatabase(t, server)
		run("widen")
		var authors, books sync.Map
		var writes atomic.Int64
		running, stop := context.WithCancel(t.Context())
		defer stop()
		group, running := errgroup.WithContext(running)
		for _, mode := range []string{"STRICT_ALL_TABLES", "%27%27"} {
			for range 2 { // four processes with two goroutines each
				w := writer{use(t, gormtest.Open(t, database.With("sql_mode="+mode), gorm.Config{}), handover), &authors, &books}
				for range 2 {
					group.Go(func() (err error) {
						for err == nil && running.Err() == nil {
							n := writes.Add(1)
							err = w.write(fmt.Sprint(n), int(n%6))
						}
						return err
					})
				}
			}
		}
		for _, step := range []migrations.Step{"switch", "rollback", "switch", "finish", "finish"} {
			from := writes.Load()
			must.Eventually(t, "writes", func() bool { return writes.Load() > from+120 || running.Err() != nil })
			run(step)
		}
		stop()
		must.OK(t, group.Wait())

		pool := database.Open(t)
		for acknowledged, query := range map[*sync.Map]string{
			&authors: "SELECT CONCAT(id, ' ', name) FROM authors",
			&books:   "SELECT CONCAT(b.id, ' ', b.name, ' by ', a.name) FROM articles b LEFT JOIN authors a ON a.id = b.author_id",
		} {
			var want []string
			for id, name := range acknowledged.Range {
				want = append(want, fmt.Sprint(id, " ", name))
			}
			must.Equal(t, slices.Sorted(slices.Values(testdb.Column[string](t, pool, query))), slices.Sorted(slices.Values(want)))
		}
	})
}

func TestHandoverKeepsTheKeysThatRowsBring(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database, _ := legacyDatabase(t, server)
		db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), handover), database.Open(t)
		idOf := func(name any) string {
			return testdb.Value[string](t, pool, "SELECT id FROM authors WHERE name = ?", name)
		}
		batches := [][]map[string]any{
			{{"id": 900, "name": "a"}, {"id": 20, "name": "b"}},
			{{"name": "c"}, {"id": 2000, "name": "d"}, {"name": "e"}},
			{{"name": "f"}, {"id": 3000, "name": "g"}, {"name": "h"}},
		}
		must.OK(t, db.Model(&author{}).Create(batches[0]).Error)
		must.OK(t, db.Model(&author{}).Create(&batches[1]).Error)
		must.OK(t, db.Table("authors").Create(batches[2]).Error)
		for _, row := range slices.Concat(batches...) {
			must.Equal(t, fmt.Sprint(row["id"]), idOf(row["name"]))
		}
		must.Equal(t, fmt.Sprint(batches[2][1]["@id"]), "3000")

		authors := []author{{Name: "i"}, {ID: 4000, Name: "j"}, {Name: "k"}}
		must.OK(t, db.Create(&authors).Error)
		for _, a := range authors {
			must.Equal(t, a.ID.String(), idOf(a.Name))
		}
	})
}
