package vitess

import (
	"strings"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

type post struct {
	ID        sqltype.ID
	UserID    sqltype.ID `gormflake:"shard"`
	Slug      string     `gorm:"uniqueIndex" gormflake:"unique"`
	UpdatedAt time.Time
	Title     string
}

type visit struct {
	ID sqltype.ID `gormflake:"shard"`
	At time.Time
}

type link struct {
	A, B int64 `gorm:"primaryKey"`
}

func open(t *testing.T, version string) (db *gorm.DB, installed bool) {
	dialector := mysql.New(mysql.Config{SkipInitializeWithVersion: true, ServerVersion: version})
	db = must.Get(gorm.Open(dialector, &gorm.Config{DryRun: true, DisableAutomaticPing: true, SkipDefaultTransaction: true}))(t)
	return db, must.Get(Install(db, new(model.Registry), false))(t) != nil
}

func doNothing(db *gorm.DB, row any) string {
	text := db.Clauses(clause.OnConflict{DoNothing: true}).Create(row).Statement.SQL.String()
	_, assignment, _ := strings.Cut(text, "ON DUPLICATE KEY UPDATE ")
	return strings.ReplaceAll(assignment, "`", "")
}

func TestDoNothingAssignsNoVindexColumn(t *testing.T) {
	db, installed := open(t, "8.0.40-Vitess")
	must.Equal(t, installed, true)
	must.Equal(t, doNothing(db, &post{ID: 1}), "title=title")
	must.Equal(t, doNothing(db, &visit{ID: 1}), "at=at")
	must.Equal(t, doNothing(db, &link{1, 2}), "a=VALUES(a)")
}

func TestMigratorAsksForTheKeyspace(t *testing.T) {
	db, _ := open(t, "8.0.40-Vitess")
	tx := db.Raw("SELECT SCHEMA_NAME from Information_schema.SCHEMATA where SCHEMA_NAME LIKE ?", "app")
	db.Callback().Row().Execute(tx)
	must.Equal(t, tx.Statement.SQL.String(), "SELECT DATABASE()")
	must.Equal(t, len(tx.Statement.Vars), 0)
}

func TestOtherServersAreLeftAlone(t *testing.T) {
	db, installed := open(t, "8.4.0")
	must.Equal(t, installed, false)
	must.Equal(t, doNothing(db, &post{ID: 1}), "id=id")
}
