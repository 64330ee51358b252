package gormflake_test

import (
	"fmt"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// member declares no index: the tests add them in SQL, as a migration tool would.
type member struct {
	ID     sqltype.ID
	Number int64  `gormflake:"auto"`
	Name   string `gorm:"size:50"`
	Age    int
	Badges []badge
}

type badge struct {
	ID       sqltype.ID
	MemberID sqltype.ID
}

func openMembers(t *testing.T, database testdb.Database, index string) (*gorm.DB, member) {
	t.Helper()
	db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.New(gormflake.WithNode(1)), &member{}, &badge{})
	testdb.Exec(t, gormtest.Pool(t, db), "CREATE UNIQUE INDEX by_name ON members "+index)
	first := member{Name: "Alexandra"}
	must.OK(t, db.Create(&first).Error)
	return db, first
}

func TestUpsertFindsItsRowThroughAnyColumnIndex(t *testing.T) {
	for name, c := range map[string]struct {
		servers        []testdb.Server
		index, options string
		twin           string
	}{
		"undeclared":      {servers: testdb.Durable, index: "(name, age)", twin: "Alexandra"},
		"collation":       {servers: testdb.MySQLs, index: "(name)", twin: "ALEXANDRA"},
		"index collation": {servers: []testdb.Server{testdb.SQLite}, index: "(name COLLATE NOCASE)", twin: "ALEXANDRA"},
		"prefix":          {servers: testdb.MySQLs, index: "(name(4))", twin: "Alexis"},
		"clientFoundRows": {servers: testdb.MySQLs, index: "(name)", twin: "Alexandra", options: "clientFoundRows=true"},
		"partial":         {servers: []testdb.Server{testdb.SQLite, testdb.Postgres}, index: "(name) WHERE age = 0", twin: "Alexandra"},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, c.servers, func(t *testing.T, server testdb.Server) {
				database := server.New(t)
				if c.options != "" {
					database = database.With(c.options)
				}
				db, first := openMembers(t, database, c.index)
				if name == "partial" {
					must.OK(t, db.Create(&member{Name: first.Name, Age: 1}).Error)
				}
				twin := member{Name: c.twin, Badges: []badge{{}}}
				must.OK(t, db.Clauses(doNothing).Create(&twin).Error)
				must.Equal(t, []sqltype.ID{twin.ID, twin.Badges[0].MemberID}, []sqltype.ID{first.ID, first.ID})
				must.Equal(t, twin.Number, first.Number)
			})
		})
	}
}

func TestUpdateAllKeepsAStoredNumber(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db, first := openMembers(t, server.New(t), "(name)")
		for age, columns := range [][]clause.Column{nil, byName} {
			twin := member{Name: first.Name, Age: age + 1}
			if columns == nil {
				twin.ID = first.ID
			}
			must.OK(t, db.Clauses(clause.OnConflict{Columns: columns, UpdateAll: true}).Create(&twin).Error)
			var stored member
			must.OK(t, db.Take(&stored).Error)
			first.Age = age + 1
			must.Equal(t, []member{twin, stored}, []member{first, first})
		}
	})
}

func TestSkippedRowWithNoTwinToFind(t *testing.T) {
	testdb.NoStandIn(t)
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		db, _ := openMembers(t, server.New(t), "((lower(name)))")
		rows := []member{{Name: "alexandra"}, {Name: "other"}}
		must.OK(t, db.Clauses(doNothing).Create(&rows).Error)
		must.Equal(t, rows[0], member{Name: "alexandra"})
		must.OK(t, db.Take(&rows[1]).Error)

		parent := member{Name: "alexandra", Badges: []badge{{}}}
		must.Fail(t, db.Clauses(doNothing).Create(&parent).Error, "member was not inserted")
		must.Equal(t, []int{int(parent.ID), count(t, db, "badges")}, []int{0, 0})
	})
}

func TestUpsertSeesPastItsSnapshot(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		db, _ := openMembers(t, server.New(t), "(name)")
		other, twin := member{Name: "late"}, member{Name: "late", Badges: []badge{{}}}
		must.OK(t, db.Transaction(func(tx *gorm.DB) error {
			must.OK(t, tx.Find(&[]member{}).Error)
			must.OK(t, db.Create(&other).Error)
			return tx.Clauses(doNothing).Create(&twin).Error
		}))
		must.Equal(t, twin.ID, other.ID)
	})
}

func TestBatchSaveKeepsAnEditedNumber(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db, first := openMembers(t, server.New(t), "(name)")
		second := member{Name: "second"}
		must.OK(t, db.Create(&second).Error)
		first.Number = 42
		rows := []member{first, {ID: second.ID, Name: second.Name}, {Name: "new"}}
		must.OK(t, db.Save(&rows).Error)
		var stored []member
		must.OK(t, db.Order("id").Find(&stored).Error)
		must.Equal(t, stored, rows)
		must.Equal(t, stored[:2], []member{first, second})
	})
}

type login struct {
	ID    sqltype.ID
	Phone *string `gorm:"size:20;uniqueIndex;default:null"`
	Name  string  `gorm:"size:20;uniqueIndex"`
	Email string  `gorm:"size:20;uniqueIndex"`
	Age   int
}

func TestUpsertThatMatchesTwoRowsTakesTheUpdatedOne(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db := open(t, server, &login{})
		must.OK(t, db.Create([]login{{ID: 1, Name: "a", Email: "a"}, {ID: 2, Name: "b", Email: "b"}}).Error)
		for age, row := range []login{{Name: "a", Email: "b"}, {Name: "b", Email: "a"}, {ID: 1, Name: "b", Email: "c"}} {
			row.Age = age + 1
			must.OK(t, db.Clauses(updateAge).Create(&row).Error)
			must.Equal(t, row.ID, testdb.Value[sqltype.ID](t, gormtest.Pool(t, db), fmt.Sprint("SELECT id FROM logins WHERE age = ", row.Age)))
		}
	})
}

func TestUpsertBesideADefaultLocksNoGap(t *testing.T) {
	database, phone := testdb.MariaDB.New(t).With("innodb_lock_wait_timeout=1"), "1"
	db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin, &login{})
	must.OK(t, db.Create(&login{ID: 1, Name: "a", Email: "a"}).Error)
	must.OK(t, db.Transaction(func(tx *gorm.DB) error {
		rows := []login{{Name: "a", Email: "m"}, {Name: "b", Email: "b", Phone: &phone}}
		must.OK(t, tx.Clauses(doNothing).Create(&rows).Error)
		must.Equal(t, rows[0].ID, 1)
		return db.Create(&login{Name: "z", Email: "z"}).Error
	}))
}

func TestUpdateAllWithNothingToUpdate(t *testing.T) {
	type label struct {
		ID   sqltype.ID
		Name string `gorm:"size:20;unique;<-:create"`
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db, rows := open(t, server, &label{}), []label{{Name: "a"}, {Name: "a"}}
		for i := range rows {
			must.OK(t, db.Clauses(clause.OnConflict{Columns: byName, UpdateAll: true}).Create(&rows[i]).Error)
		}
		must.Equal(t, rows[1], rows[0])
	})
}

func TestDatabaseDefaultsReachTheRightStructs(t *testing.T) {
	type token struct {
		ID     sqltype.ID
		Secret string `gorm:"default:(random())"`
	}
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		db, rows := open(t, server, &token{}), make([]token, 2)
		must.OK(t, db.Create(&token{ID: 1}).Error)
		rows[0].ID = 1
		result := db.Clauses(doNothing).Create(&rows)
		must.OK(t, result.Error)
		var stored []token
		must.OK(t, db.Order("id").Find(&stored).Error)
		must.Equal(t, rows, stored)
		must.Equal(t, result.RowsAffected, 1)
	})
}

func TestUpsertOnValuesThatTheServerRoundsOrSupplies(t *testing.T) {
	type reading struct {
		ID   sqltype.ID
		Name string
		At   time.Time
		Age  int
	}
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		for _, at := range []string{"DATETIME(3)", "TIMESTAMP NULL", "DATE"} {
			db, now := open(t, server), time.Date(2026, 1, 2, 3, 4, 5, 678912345, time.UTC)
			testdb.Exec(t, gormtest.Pool(t, db), "CREATE TABLE readings (id BIGINT PRIMARY KEY, name VARCHAR(9), at "+at+
				", age INT, deleted INT, live INT AS (IF(deleted, NULL, 1)), UNIQUE (name, at, live))")
			must.OK(t, db.Exec("INSERT INTO readings (id, name, at, deleted) VALUES (1, 'a', ?, 1)", now).Error)
			rows := []reading{{Name: "a", At: now}, {Name: "a", At: now, Age: 1}}
			for i := range rows {
				must.OK(t, db.Table("?", clause.Table{Name: "readings"}).Clauses(updateAge).Create(&rows[i]).Error)
			}
			isSnowflake(t, rows[0].ID)
			must.Equal(t, rows[1].ID, rows[0].ID)
		}
	})
}

func TestUpsertMeetsAnIndexThatWasAddedLater(t *testing.T) {
	type visitor struct {
		ID     sqltype.ID
		Name   string `gorm:"size:50"`
		Age    int
		Badges []badge `gorm:"foreignKey:MemberID"`
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		for _, way := range []clause.OnConflict{updateAge, doNothing} {
			for _, id := range []sqltype.ID{0, 7} {
				database := server.New(t)
				if server.IsMySQL() {
					database = database.With("clientFoundRows=true")
				}
				db, first := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin, &visitor{}, &badge{}), visitor{Name: "Ada"}
				for range 2 {
					must.OK(t, db.Clauses(doNothing).Create(&first).Error)
				}
				testdb.Exec(t, gormtest.Pool(t, db), "CREATE UNIQUE INDEX by_name ON visitors (name)")
				rows := []visitor{{Name: "Grace"}, {ID: id, Name: "Ada", Badges: []badge{{}}}}
				must.OK(t, db.Clauses(way).Create(&rows).Error)
				must.Equal(t, rows[1].ID, first.ID)
				must.Equal(t, testdb.Value[sqltype.ID](t, gormtest.Pool(t, db), "SELECT member_id FROM badges"), first.ID)
				must.Equal(t, count(t, db, "visitors"), 2)
			}
		}
	})
}

func TestUpsertInHandoverMeetsAnIndexThatWasAddedLater(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database := countedDatabase(t, server)
		db, first := use(t, gormtest.Open(t, database, gorm.Config{}), handover), folder{Name: "a", Age: 5}
		must.OK(t, db.Clauses(doNothing).Create(&first).Error)
		testdb.Exec(t, gormtest.Pool(t, db), "CREATE UNIQUE INDEX by_age ON folders (age)")
		rows := []folder{{Name: "b", Age: 5}, {Name: "c"}}
		must.OK(t, db.Clauses(doNothing).Create(&rows).Error)
		must.Equal(t, []int64{rows[0].ID, rows[1].ID}, []int64{first.ID, idOfFolder(t, gormtest.Pool(t, db), "c")})
	})
}

func TestUpsertOnValuesThatTheServerPads(t *testing.T) {
	type token struct {
		ID   sqltype.ID
		Code []byte
		Age  int
	}
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		for _, options := range []string{"interpolateParams=true", "interpolateParams=false"} {
			db := use(t, gormtest.Open(t, server.New(t).With(options), gorm.Config{}), gormflake.New(gormflake.WithNode(1)))
			for i, code := range []struct{ declared, value string }{
				{"BINARY(8), UNIQUE (code)", "a\xff"}, {"BINARY(8), UNIQUE (code(7))", "ab"}, {"VARBINARY(4), UNIQUE (code)", "\xf0\xff\x00\xc3"},
				{"VARCHAR(3) CHARSET utf8mb4, UNIQUE (code)", "äöü"}, {"CHAR(4) COLLATE latin1_bin, UNIQUE (code)", "äö"},
			} {
				table := fmt.Sprint("tokens", i)
				testdb.Exec(t, gormtest.Pool(t, db), "CREATE TABLE "+table+" (id BIGINT PRIMARY KEY, age INT, code "+code.declared+")")
				rows := []token{{Code: []byte(code.value)}, {Code: []byte(code.value), Age: 1}}
				for i := range rows {
					must.OK(t, db.Table(table).Clauses(updateAge).Create(&rows[i]).Error)
				}
				must.Equal(t, rows[1].ID, rows[0].ID)
				must.Equal(t, testdb.Column[sqltype.ID](t, gormtest.Pool(t, db), "SELECT id FROM "+table+" WHERE age = 1"), []sqltype.ID{rows[0].ID})
			}
		}
	})
}
