// Package gormtest opens GORM on the test servers.
package gormtest

import (
	"database/sql"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// Dialector returns GORM's dialector for a pool.
func Dialector(server testdb.Server, pool *sql.DB) gorm.Dialector {
	switch {
	case server.IsMySQL():
		return mysql.New(mysql.Config{Conn: pool})
	case server == testdb.Postgres:
		return postgres.New(postgres.Config{Conn: pool})
	}
	return sqlite.New(sqlite.Config{Conn: pool})
}

// Open opens a database without the plugin. It closes with the test.
func Open(t testing.TB, database testdb.Database, config gorm.Config) *gorm.DB {
	t.Helper()
	if config.Logger == nil {
		config.Logger = logger.Discard
	}
	return must.Get(gorm.Open(Dialector(database.Server, database.Open(t)), &config))(t)
}

// Pool returns a database's *sql.DB.
func Pool(t testing.TB, db *gorm.DB) *sql.DB {
	t.Helper()
	return must.Get(db.DB())(t)
}
