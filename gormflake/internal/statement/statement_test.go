package statement_test

import (
	"errors"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestNarrowedAndRefusedConditions(t *testing.T) {
	db := gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{})
	testdb.Exec(t, gormtest.Pool(t, db), "CREATE TABLE notes (id INT)", "INSERT INTO notes VALUES (1), (2), (3)")
	var ids []int
	either := db.Table("notes").Where("id = 1").Or("id = 2")
	statement.Narrow(either.Statement, clause.Gt{Column: "id", Value: 1})
	must.OK(t, either.Pluck("id", &ids).Error)
	must.Equal(t, ids, []int{2})

	cause, group := errors.New("refused"), db.Where("id = 1")
	statement.Refuse(group.Statement, cause)
	must.Be(t, db.Table("notes").Where(group).Pluck("id", &ids).Error, cause)
}
