package gormflake_test

import (
	"fmt"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

func TestColumnTooSmall(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		database, remedy, insert := server.New(t), "BIGINT", clause.Insert{}
		small, roomy := []string{"INT", "SMALLINT", "VARCHAR(18)", "DECIMAL(20,2)", "DOUBLE PRECISION"}, []string{"BIGINT", "VARCHAR(19)", "DECIMAL(19)"}
		switch {
		case server.IsMySQL():
			database, remedy, insert.Modifier = database.With("sql_mode=%27%27"), "gormflake migrate widen --dsn DSN --table notes", "IGNORE"
			small = append(small, "INT UNSIGNED")
		case server == testdb.SQLite:
			small, roomy = []string{"REAL"}, []string{"INT", "VARCHAR(5)"}
		}
		db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin)
		must.Fail(t, gormflake.Check(db, &Note{}), "notes", "does not exist")
		recreate := func(keyType string) {
			testdb.Exec(t, gormtest.Pool(t, db), "DROP TABLE IF EXISTS notes", "CREATE TABLE notes (id "+keyType+" PRIMARY KEY, text TEXT)")
		}
		for _, keyType := range small {
			recreate(keyType)
			var note Note
			must.Be(t, gormflake.Check(db, &Note{}), gormflake.ErrUnfitTable, "notes.id", remedy)
			must.Be(t, db.Clauses(insert).Create(&note).Error, gormflake.ErrUnfitTable, "notes.id", remedy)
			must.Equal(t, []int{int(note.ID), count(t, db, "notes")}, []int{0, 0})
		}
		for _, keyType := range roomy {
			recreate(keyType)
			must.OK(t, gormflake.Check(db, &Note{}))
		}
		createNote(t, db)
	})
}

func TestForeignKeyTooSmall(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		db := use(t, gormtest.Open(t, server.New(t).With("sql_mode=%27%27"), gorm.Config{}), gormflake.Plugin, &member{})
		testdb.Exec(t, gormtest.Pool(t, db), "CREATE TABLE badges (id BIGINT PRIMARY KEY, member_id INT)")
		const remedy = "--table members --reference badges.member_id=members.id"
		must.Be(t, gormflake.Check(db, &badge{}, &member{}), gormflake.ErrUnfitTable, remedy)
		must.Be(t, db.Create(&member{Badges: []badge{{}}}).Error, gormflake.ErrUnfitTable, remedy)
		must.Equal(t, count(t, db, "members")+count(t, db, "badges"), 0)
	})
}

func TestForeignKeyTooSmallInAModelWithNothingToFill(t *testing.T) {
	type label struct {
		Code  string `gorm:"primaryKey"`
		BoxID int64
	}
	type box struct {
		ID     sqltype.ID
		Labels []label
	}
	db := use(t, gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{}), gormflake.Plugin)
	testdb.Exec(t, gormtest.Pool(t, db), "CREATE TABLE boxes (id BIGINT PRIMARY KEY)", "CREATE TABLE labels (code TEXT PRIMARY KEY, box_id REAL)")
	parent := box{Labels: []label{{Code: "a"}}}
	must.Be(t, db.Create(&parent).Error, gormflake.ErrUnfitTable, "labels.box_id")
	must.Equal(t, parent, box{Labels: []label{{Code: "a"}}})
	must.Be(t, db.Create(&label{Code: "b", BoxID: 1}).Error, gormflake.ErrUnfitTable, "labels.box_id")
}

func TestIDsFromAnotherEpoch(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin, &Note{})
		neighbour, _ := snowflake.Default().Range(time.Now().Add(2*time.Second), time.Now().Add(time.Hour))
		testdb.Exec(t, gormtest.Pool(t, db), fmt.Sprintf("INSERT INTO notes (id) VALUES (%d)", neighbour))
		must.OK(t, gormflake.Check(db, &Note{}))

		testdb.Exec(t, gormtest.Pool(t, db), "INSERT INTO notes (id) VALUES (1541815603606036480)")
		must.Be(t, db.Create(&Note{}).Error, gormflake.ErrUnfitTable, "notes.id", "1541815603606036480", "WithLayout", "gormflake migrate")

		twitter := gormflake.New(gormflake.WithNode(1), gormflake.WithLayout(snowflake.Twitter()))
		must.OK(t, gormflake.Check(use(t, gormtest.Open(t, database, gorm.Config{}), twitter), &Note{}))
	})
}

func TestAccountThatMayOnlyInsert(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		must.OK(t, gormtest.Open(t, database, gorm.Config{}).AutoMigrate(&Note{}))
		db := gormtest.Open(t, database.Account(t, "INSERT"), gorm.Config{})
		must.OK(t, use(t, db, gormflake.New(gormflake.WithStore(newStore(t, database)))).Create(&Note{}).Error)
	})
}

func TestPolymorphicKeyTooSmall(t *testing.T) {
	type toy struct {
		ID        sqltype.ID
		OwnerID   int64
		OwnerType string
	}
	type dog struct {
		ID   sqltype.ID
		Toys []toy `gorm:"polymorphic:Owner"`
	}
	db := use(t, gormtest.Open(t, testdb.MySQL.New(t).With("sql_mode=%27%27"), gorm.Config{}), gormflake.Plugin)
	testdb.Exec(t, gormtest.Pool(t, db), "CREATE TABLE dogs (id BIGINT PRIMARY KEY)", "CREATE TABLE toys (id BIGINT PRIMARY KEY, owner_id INT, owner_type TEXT)")
	must.OK(t, db.Create(&toy{}).Error)
	must.Be(t, db.Create(&dog{Toys: []toy{{}}}).Error, gormflake.ErrUnfitTable, "toys.owner_id")
}

func TestOwnIDsAheadOfAClockThatSteppedBack(t *testing.T) {
	database, store := testdb.SQLite.New(t), &memstore.Store{Clock: func() time.Time { return time.Now().Add(time.Hour) }}
	plugin := gormflake.New(gormflake.WithStore(store), leasePeriod(time.Minute))
	db := use(t, gormtest.Open(t, database, gorm.Config{}), plugin, &Note{})
	createNote(t, db)
	must.OK(t, gormflake.Close(db))
	store.Clock = nil
	createNote(t, use(t, gormtest.Open(t, database, gorm.Config{}), plugin))
}
