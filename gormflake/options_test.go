package gormflake_test

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
)

func openWith(t *testing.T, server testdb.Server, opts ...gormflake.Option) *gorm.DB {
	t.Helper()
	return use(t, gormtest.Open(t, server.New(t), gorm.Config{}), gormflake.New(opts...), &Note{})
}

func TestBadOptions(t *testing.T) {
	wide, g := snowflake.Default(), must.Get(snowflake.New(1))(t)
	wide.TimeBits = 50
	db := gormtest.Open(t, testdb.Memory.New(t), gorm.Config{})
	for cause, opts := range map[string][]gormflake.Option{
		"node 1024 is out of range": {gormflake.WithNode(1024)},
		"more than 64 bits":         {gormflake.WithLayout(wide)},
		"last day":                  {gormflake.WithLayout(snowflake.Baidu())},
		"needs a generator":         {gormflake.WithGenerator(nil)},
		"needs a store":             {gormflake.WithStore(nil)},
		"use one":                   {gormflake.WithNode(1), gormflake.WithGenerator(g)},
		"the generator has":         {gormflake.WithLayout(snowflake.Twitter()), gormflake.WithGenerator(g)},
		"lease period":              {gormflake.WithLeaseOptions(snowflake.WithLeasePeriod(-1))},
		"nil":                       {nil},
	} {
		must.Fail(t, db.Use(gormflake.New(opts...)), cause)
	}
	t.Setenv("GORMFLAKE_NODE", "web-1")
	must.Fail(t, db.Use(gormflake.Plugin), `GORMFLAKE_NODE is "web-1"`)
	must.Fail(t, gormflake.Close(db), "not installed")
}

func TestCloseEndsOnlyWhatThePluginStarted(t *testing.T) {
	g, store := must.Get(snowflake.New(9))(t), new(memstore.Store)
	for _, opt := range []gormflake.Option{gormflake.WithGenerator(g), gormflake.WithNode(8), gormflake.WithNode(8), gormflake.WithStore(store)} {
		db := openWith(t, testdb.Memory, opt)
		createNote(t, db)
		must.OK(t, gormflake.Close(db.WithContext(t.Context())))
		must.Be(t, db.Create(&Note{}).Error, snowflake.ErrClosed, "notes.id")
		must.Equal(t, count(t, db, "notes"), 1)
	}
	must.Get(g.Next())(t)
	must.Equal(t, must.Get(store.List(t.Context()))(t)[1].Holder, "")
}

func TestLayoutIsRecorded(t *testing.T) {
	database := testdb.SQLite.New(t)
	db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.New(gormflake.WithLayout(snowflake.Twitter())), &Note{})
	must.True(t, createNote(t, db) > 1.8e18, "not an ID from Twitter's epoch")
	must.Be(t, gormtest.Open(t, database, gorm.Config{}).Use(gormflake.Plugin), snowflake.ErrLayoutMismatch)
}
