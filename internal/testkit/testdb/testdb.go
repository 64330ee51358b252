// Package testdb gives tests empty databases on the servers that scripts/with-servers starts.
package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // the drivers of the servers below
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/mattn/go-sqlite3"
)

// A Server is a kind of database to test on.
type Server string

// The servers.
const (
	SQLite   Server = "sqlite"
	Memory   Server = "memory" // SQLite's :memory:
	MySQL    Server = "mysql"
	MariaDB  Server = "mariadb"
	Postgres Server = "postgres"
)

// Groups of servers.
var (
	MySQLs  = []Server{MySQL, MariaDB}
	Remote  = []Server{MySQL, MariaDB, Postgres}
	Durable = []Server{SQLite, MySQL, MariaDB, Postgres}
	All     = []Server{SQLite, Memory, MySQL, MariaDB, Postgres}
)

// Each runs a subtest for each server.
func Each(t *testing.T, servers []Server, test func(*testing.T, Server)) {
	t.Helper()
	for _, server := range servers {
		t.Run(string(server), func(t *testing.T) {
			if other := server.orStandIn(); other != server && slices.Contains(servers, other) {
				Missing(t, string(server))
			}
			test(t, server.orStandIn())
		})
	}
}

// orStandIn returns MariaDB for MySQL on a machine that has only the former. CI has both.
func (s Server) orStandIn() Server {
	if s == MySQL && os.Getenv("GORMFLAKE_TEST_MYSQL") == "" && os.Getenv("GORMFLAKE_TEST_MARIADB") != "" && os.Getenv("CI") != "true" {
		return MariaDB
	}
	return s
}

// Driver returns the name of the server's database/sql driver.
func (s Server) Driver() string {
	switch s {
	case MySQL, MariaDB:
		return "mysql"
	case Postgres:
		return "pgx"
	}
	return "sqlite3"
}

// IsMySQL reports whether the server is MySQL or MariaDB.
func (s Server) IsMySQL() bool { return s.Driver() == "mysql" }

// A Database is an empty database that lasts as long as its test.
type Database struct {
	Server Server
	Schema string
	DSN    string // ends in options, so that more can follow after an &
}

// New creates a database. It skips the test if the server is not running.
func (s Server) New(t testing.TB) Database {
	t.Helper()
	switch name := newName(); s {
	case SQLite:
		return Database{s, name, filepath.Join(t.TempDir(), name+".db") + "?_foreign_keys=1&_sync=0"}
	case Memory:
		return Database{s, name, ":memory:?_foreign_keys=1"}
	}
	s = s.orStandIn()
	return s.NewAt(t, Address(t, string(s)))
}

// NewAt creates a database on the server at an address, such as a Private's.
func (s Server) NewAt(t testing.TB, address string) Database {
	t.Helper()
	name := newName()
	settings := ""
	if s.IsMySQL() {
		settings = "?foreign_key_checks=0" // another test database may refer to this one
	}
	admin := Database{Server: s, DSN: address + settings}.Open(t)
	admin.SetMaxIdleConns(0)
	create, drop, dsn := "CREATE DATABASE "+name, "DROP DATABASE IF EXISTS "+name, address+name+"?parseTime=true"
	if s == Postgres {
		// A schema is far quicker to make than a database.
		create, drop, dsn = "CREATE SCHEMA "+name, "DROP SCHEMA "+name+" CASCADE", address+"&search_path="+name
	}
	Exec(t, admin, create)
	t.Cleanup(func() {
		// A test that has failed may have left a transaction open.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		defer cancel()
		if _, err := admin.ExecContext(ctx, drop); err != nil {
			t.Errorf("%s: %v", drop, err)
		}
	})
	return Database{s, name, dsn}
}

func newName() string { return "test_" + strings.ToLower(rand.Text()[:12]) }

// With returns the database with more DSN options, such as "a=1&b=2".
func (d Database) With(options string) Database {
	d.DSN += "&" + options
	return d
}

// Open returns a pool that closes with the test.
func (d Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.Server.Driver(), d.DSN)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Account returns the database as a new account that has only these privileges on its tables.
func (d Database) Account(t testing.TB, privileges string) Database {
	t.Helper()
	admin, user := d.Open(t), "user_"+strings.ToLower(rand.Text()[:12])
	if d.Server == Postgres {
		Exec(t, admin, "CREATE USER "+user, fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s", d.Schema, user),
			fmt.Sprintf("GRANT %s ON ALL TABLES IN SCHEMA %s TO %s", privileges, d.Schema, user))
		t.Cleanup(func() { Exec(t, admin, "DROP OWNED BY "+user, "DROP USER "+user) })
		return d.With("user=" + user)
	}
	account := user + "@'127.0.0.1'"
	Exec(t, admin, "CREATE USER "+account, fmt.Sprintf("GRANT %s ON %s.* TO %s", privileges, d.Schema, account))
	t.Cleanup(func() { Exec(t, admin, "DROP USER "+account) })
	_, rest, _ := strings.Cut(d.DSN, "@")
	d.DSN = user + "@" + rest
	return d
}

// Exec runs statements, and ends the test if one fails.
func Exec(t testing.TB, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

// Column returns the values of a query that has one column.
func Column[T any](t testing.TB, db *sql.DB, query string, args ...any) []T {
	t.Helper()
	rows, err := db.Query(query, args...)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		values = append(values, value)
	}
	if err := rows.Err(); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return values
}

// Value returns the one value of a query.
func Value[T any](t testing.TB, db *sql.DB, query string, args ...any) T {
	t.Helper()
	values := Column[T](t, db, query, args...)
	if len(values) != 1 {
		t.Fatalf("%s: got %d rows, want 1", query, len(values))
	}
	return values[0]
}

// Address returns where the named server listens. It skips the test if the server is not running.
func Address(t testing.TB, server string) string {
	t.Helper()
	address := os.Getenv("GORMFLAKE_TEST_" + strings.ToUpper(server))
	if address == "" {
		Missing(t, server)
	}
	return address
}

// Long skips a test under -short.
func Long(t testing.TB) {
	if testing.Short() {
		t.Skip("it is long")
	}
}

// Soak skips a case unless GORMFLAKE_SOAK is set. It is for the corners of a matrix whose other cases cover each row and each column.
func Soak(t testing.TB) {
	if os.Getenv("GORMFLAKE_SOAK") == "" {
		t.Skip("it runs with GORMFLAKE_SOAK=1")
	}
}

// NoStandIn skips a test that needs MySQL itself, where that is not running.
func NoStandIn(t testing.TB) {
	t.Helper()
	Address(t, string(MySQL))
}
