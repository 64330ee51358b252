package gormflake_test

import (
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// GORM has no hook for three things that the plugin promises, so it leans on how GORM does them. These tests fail when a
// new version does them differently.

// See create/batches.go.
func TestBatchesAreKnownByTheirCallStack(t *testing.T) {
	db := open(t, testdb.SQLite, &Note{})
	taken := createNote(t, db)
	batches := func(db *gorm.DB) sqltype.ID {
		notes := []Note{{}, {}, {ID: taken}}
		must.Fail(t, db.CreateInBatches(notes, 1).Error)
		return notes[0].ID
	}
	must.Equal(t, batches(db), 0)
	must.OK(t, db.Transaction(func(tx *gorm.DB) error {
		must.Equal(t, batches(tx), 0)
		kept := batches(tx.Session(&gorm.Session{DisableNestedTransaction: true})) // nothing is rolled back there
		return tx.Take(&Note{ID: kept}, "id <> ?", taken).Error
	}))
}

// See route/association.go.
func TestAssociationJoinHasItsKnownShape(t *testing.T) {
	type role struct{ ID int64 }
	type person struct {
		ID    int64
		Roles []role `gorm:"many2many:person_roles"`
	}
	db := gormtest.Open(t, testdb.Memory.New(t), gorm.Config{DryRun: true})
	var from clause.From
	must.OK(t, db.Callback().Query().Before("gorm:query").Register("look", func(db *gorm.DB) {
		from, _ = db.Statement.Clauses["FROM"].Expression.(clause.From)
	}))
	must.OK(t, db.Model(&person{ID: 7}).Association("Roles").Find(&[]role{}))
	must.Equal(t, from.Joins, []clause.Join{{
		Table: clause.Table{Name: "person_roles"},
		ON: clause.Where{Exprs: []clause.Expression{
			clause.Eq{Column: clause.Column{Table: "person_roles", Name: "role_id"}, Value: clause.Column{Table: "roles", Name: "id"}},
			clause.IN{Column: clause.Column{Table: "person_roles", Name: "person_id"}, Values: []any{int64(7)}},
		}},
	}})
}

// See vitess/vitess.go. The driver's own second query would look in information_schema.
func TestDriverAsksForItsDatabaseAsKnown(t *testing.T) {
	pool, mock, err := sqlmock.New(sqlmock.QueryMatcherOption(sqlmock.QueryMatcherEqual))
	must.OK(t, err)
	defer pool.Close()
	db := must.Get(gorm.Open(mysql.New(mysql.Config{Conn: pool, SkipInitializeWithVersion: true, ServerVersion: "8.4.6-Vitess"})))(t)
	must.OK(t, db.Use(gormflake.New(gormflake.WithNode(1))))
	for range 2 {
		mock.ExpectQuery("SELECT DATABASE()").WillReturnRows(sqlmock.NewRows([]string{"name"}).AddRow("app"))
	}
	must.Equal(t, db.Migrator().CurrentDatabase(), "app")
	must.OK(t, mock.ExpectationsWereMet())
}
