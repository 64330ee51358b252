package gormflake_test

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// lowestSnowflake is above any ID that a counter gives a test, and below any snowflake.
const lowestSnowflake = 1 << 50

// Note is the plainest model.
type Note struct {
	ID   sqltype.ID
	Text string
}

// use installs the plugin and migrates the models.
func use(t testing.TB, db *gorm.DB, plugin gorm.Plugin, models ...any) *gorm.DB {
	t.Helper()
	must.OK(t, db.Use(plugin))
	t.Cleanup(func() { _ = gormflake.Close(db) })
	must.OK(t, db.AutoMigrate(models...))
	return db
}

// open returns a new database with the default plugin and the models' tables.
func open(t testing.TB, server testdb.Server, models ...any) *gorm.DB {
	t.Helper()
	return use(t, gormtest.Open(t, server.New(t), gorm.Config{}), gormflake.Plugin, models...)
}

func count(t testing.TB, db *gorm.DB, table string) int {
	t.Helper()
	return testdb.Value[int](t, gormtest.Pool(t, db), "SELECT COUNT(*) FROM "+table)
}

func isSnowflake[N ~int64 | ~uint64 | ~int | ~uint](t testing.TB, id N) {
	t.Helper()
	must.True(t, int64(id) > lowestSnowflake, "%d is not a snowflake", id)
}

// createNote creates a row, and checks that it is stored under its ID.
func createNote(t testing.TB, db *gorm.DB) sqltype.ID {
	t.Helper()
	note := Note{Text: "hello"}
	must.OK(t, db.Create(&note).Error)
	isSnowflake(t, note.ID)
	must.OK(t, db.Take(&Note{}, note.ID).Error)
	return note.ID
}
