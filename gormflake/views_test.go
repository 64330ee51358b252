package gormflake_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/sqltype"
)

// A poet is an author, seen through two views that rename its columns.
type poet struct {
	ID       sqltype.ID `gorm:"column:poet_id"`
	Nickname string
	Age      int
}

var poetViews = []string{
	"CREATE VIEW people AS SELECT a.id AS person_id, a.name, a.age FROM authors a",
	"CREATE VIEW poets AS SELECT person_id AS poet_id, name AS nickname, age FROM people",
}

func TestHandoverThroughAView(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database, run := legacyDatabase(t, server)
		pool := database.Open(t)
		testdb.Exec(t, pool, poetViews...)
		handles := map[string]*gorm.DB{
			"sees the definition": use(t, gormtest.Open(t, database, gorm.Config{}), handover),
			"does not":            use(t, gormtest.Open(t, database.Account(t, "SELECT, INSERT, UPDATE"), gorm.Config{}), handover),
		}
		for _, step := range []migrations.Step{"widen", "switch", "rollback", "switch", "finish"} {
			run(step)
			for name, db := range handles {
				p := poet{Nickname: name + rand.Text()[:8]}
				must.OK(t, db.Create(&p).Error)
				issued := stats(t, db).Issued
				must.OK(t, db.Create(&poet{Nickname: p.Nickname + "2"}).Error)
				must.Equal(t, stats(t, db).Issued > issued, step == "switch" || step == "finish")
				must.Equal(t, testdb.Value[sqltype.ID](t, pool, "SELECT id FROM authors WHERE name = ?", p.Nickname), p.ID)
			}
		}
	})
}

func TestUpsertThroughAView(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		pool := database.Open(t)
		testdb.Exec(t, pool, "CREATE TABLE authors (id BIGINT PRIMARY KEY, name VARCHAR(50) UNIQUE, age INT)", "INSERT INTO authors VALUES (7, 'Ada', 1)")
		testdb.Exec(t, pool, poetViews...)
		db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin)
		blind := use(t, gormtest.Open(t, database.Account(t, "SELECT, INSERT, UPDATE"), gorm.Config{}), gormflake.Plugin)
		untargeted := clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"age"})}
		targeted := untargeted
		targeted.Columns = []clause.Column{{Name: "nickname"}}

		for i, handle := range []*gorm.DB{db, blind} {
			poets := []poet{{Nickname: fmt.Sprint("new", i)}, {Nickname: "Ada", Age: 2}}
			must.OK(t, handle.Clauses(targeted).Create(&poets).Error)
			isSnowflake(t, poets[0].ID)
			row := map[string]any{"nickname": "Ada", "age": 3}
			must.OK(t, handle.Model(&poet{}).Clauses(targeted).Create(row).Error)
			must.Equal(t, fmt.Sprint(poets[1].ID, row["poet_id"]), "7 7")
		}
		if server.IsMySQL() {
			seen, unseen := poet{Nickname: "Ada", Age: 4}, poet{Nickname: "Ada", Age: 5}
			must.OK(t, db.Clauses(untargeted).Create(&seen).Error)
			must.Fail(t, blind.Clauses(untargeted).Create(&unseen).Error, "was not inserted")
			must.Equal(t, []int{int(seen.ID), int(unseen.ID), testdb.Value[int](t, pool, "SELECT age FROM authors WHERE id = 7")}, []int{7, 0, 4})
		}
	})
}
