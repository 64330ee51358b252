package gormflake_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// ddlLog records the statements that change a schema.
type ddlLog struct {
	logger.Interface
	statements *[]string
}

func (l ddlLog) Trace(_ context.Context, _ time.Time, statement func() (string, int64), _ error) {
	if text, _ := statement(); strings.HasPrefix(text, "CREATE") || strings.HasPrefix(text, "ALTER") || strings.HasPrefix(text, "DROP") {
		*l.statements = append(*l.statements, strings.NewReplacer("`", "", `"`, "").Replace(text))
	}
}

func migrate(t *testing.T, db *gorm.DB, models ...any) string {
	t.Helper()
	var statements []string
	must.OK(t, db.Session(&gorm.Session{Logger: ddlLog{logger.Discard, &statements}}).AutoMigrate(models...))
	return strings.Join(statements, "\n")
}

type ticket struct {
	ID     int64  `gormflake:"auto"`
	Number int64  `gormflake:"auto" gorm:"uniqueIndex"`
	Maybe  *int64 `gormflake:"auto"`
}

func TestAutoMigrateMakesPlainBigints(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db := open(t, server)
		models := []any{&Note{}, &ticket{}, &composite{}, &embedsModel{}}
		ddl := migrate(t, db, models...)
		must.Contain(t, ddl, "notes (id bigint NOT NULL,", "tickets (id bigint NOT NULL,number bigint NOT NULL,maybe bigint,PRIMARY KEY (id)", "PRIMARY KEY (tenant,id)")
		for _, counter := range []string{"AUTO_INCREMENT", "AUTOINCREMENT", "serial"} {
			must.True(t, !strings.Contains(ddl, counter), "%s in\n%s", counter, ddl)
		}
		must.Equal(t, migrate(t, db, models...), "")
		must.Fail(t, db.Exec("INSERT INTO tickets (number) VALUES (1)").Error)
		must.Fail(t, db.Exec("INSERT INTO embeds_models (name) VALUES ('unfilled')").Error)
	})
}

func TestAutoMigrateLeavesAnOlderTableAlone(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db := gormtest.Open(t, server.New(t), gorm.Config{})
		must.OK(t, db.AutoMigrate(&ticket{}))
		must.OK(t, db.Create(&ticket{}).Error)
		must.Equal(t, migrate(t, use(t, db, gormflake.Plugin), &ticket{}), "")

		type ticket struct {
			ID    int64 `gormflake:"auto"`
			Later int64 `gormflake:"auto"`
		}
		must.Contain(t, migrate(t, db, &ticket{}), "ADD later bigint")
	})
}

type unsignedParent struct {
	gorm.Model `gormflake:"auto"`
	Children   []signedChild
}

type signedChild struct {
	ID               sqltype.ID
	UnsignedParentID sqltype.ID
}

func TestForeignKeyTakesItsKeysSign(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		db, parent := open(t, server, &unsignedParent{}, &signedChild{}), unsignedParent{Children: []signedChild{{}}}
		must.OK(t, db.Create(&parent).Error)
		must.Equal(t, parent.Children[0].UnsignedParentID, sqltype.ID(parent.ID))
	})
}

func TestDialectorKeepsItsOtherJobs(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db := use(t, gormtest.Open(t, server.New(t), gorm.Config{TranslateError: true}), gormflake.Plugin, &Note{})
		must.Be(t, db.Create(&Note{ID: createNote(t, db)}).Error, gorm.ErrDuplicatedKey)
		must.OK(t, db.Transaction(func(tx *gorm.DB) error {
			must.Be(t, tx.Transaction(func(tx *gorm.DB) error {
				createNote(t, tx)
				return errors.ErrUnsupported
			}), errors.ErrUnsupported)
			createNote(t, tx)
			return nil
		}))
		must.Equal(t, count(t, db, "notes"), 2)
	})
}

func TestWaysToTheOriginalDialector(t *testing.T) {
	_, ok := open(t, testdb.Memory).Dialector.(interface{ Unwrap() gorm.Dialector }).Unwrap().(*sqlite.Dialector)
	must.True(t, ok, "Unwrap hides the dialector")

	db := use(t, gormtest.Open(t, testdb.Memory.New(t), gorm.Config{}), gormflake.New(gormflake.WithoutAutoMigrate()), &Note{})
	_, ok = db.Dialector.(*sqlite.Dialector)
	must.True(t, ok, "the dialector is a %T", db.Dialector)
	createNote(t, db)
}

// picky is a value that chooses its SQL by the dialector's type, as those of gorm.io/datatypes do.
type picky struct{}

func (picky) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	return gorm.Expr("?", fmt.Sprintf("%T", db.Dialector))
}

func TestValuesSeeTheOriginalDialector(t *testing.T) {
	db := open(t, testdb.Memory, &Note{})
	must.OK(t, db.Model(&Note{}).Create(map[string]any{"text": picky{}}).Error)
	var note Note
	must.OK(t, db.Model(&Note{}).Where("text = ?", picky{}).Update("text", picky{}).Error)
	must.OK(t, db.Take(&note, "text = ?", picky{}).Error)
	must.Equal(t, note.Text, "*sqlite.Dialector")
	must.Equal(t, db.Delete(&Note{}, "text = ?", picky{}).RowsAffected, 1)
}

func TestTypeTagMakesNoCounter(t *testing.T) {
	for server, types := range map[testdb.Server][]string{
		testdb.MySQL:    {"bigint unsigned AUTO_INCREMENT", "BIGINT auto_increment NOT NULL", "serial"},
		testdb.Postgres: {"bigserial", "bigint GENERATED BY DEFAULT AS IDENTITY (START WITH 5)"},
		testdb.SQLite:   {"integer", "INTEGER PRIMARY KEY AUTOINCREMENT"},
	} {
		t.Run(string(server), func(t *testing.T) {
			db := open(t, server)
			for i, columnType := range types {
				table := fmt.Sprint("typed_", i)
				row := reflect.New(reflect.StructOf([]reflect.StructField{
					{Name: "ID", Type: reflect.TypeFor[uint64](), Tag: reflect.StructTag(`gormflake:"auto" gorm:"type:` + columnType + `"`)},
					{Name: "Name", Type: reflect.TypeFor[string]()},
				})).Interface()
				must.OK(t, db.Table(table).AutoMigrate(row))
				must.OK(t, db.Table(table).Create(row).Error)
				must.Fail(t, db.Exec("INSERT INTO "+table+" (name) VALUES ('unfilled')").Error)
			}
		})
	}
}

func TestAutoMigrateKeepsACounterThatOthersNeed(t *testing.T) {
	db := gormtest.Open(t, testdb.MySQL.New(t), gorm.Config{})
	must.OK(t, db.AutoMigrate(&ticket{}))
	type ticket struct {
		ID int64 `gormflake:"auto" gorm:"comment:new"`
	}
	must.Equal(t, migrate(t, use(t, db, handover), &ticket{}), "")
}
