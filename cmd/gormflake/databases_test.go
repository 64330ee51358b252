package main

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestADatabaseHasItsOwnAddressOrThePatterns(t *testing.T) {
	t.Setenv(dsnVariable, "")
	t.Setenv(dsnVariable+"_B", "variable")
	t.Setenv(databasesVariable, "mysql://app@{name}.internal/shop_{name}")
	f := &databaseFlags{named: []string{"a=flag"}}
	for name, want := range map[string]string{"a": "flag", "b": "variable", "c": "mysql://app@c.internal/shop_c"} {
		must.Equal(t, must.Get(f.address(name))(t), want)
	}
	must.Equal(t, must.Get(homeDSN(""))(t), "mysql://app@home.internal/shop_home")
	t.Setenv(dsnVariable, "own")
	must.Equal(t, must.Get(homeDSN(""))(t), "own")

	for _, name := range []string{"", "x/y", "x?tls=false", "x@other", "x host=other", "x\n", "{name}"} {
		_, err := f.address(name)
		must.Fail(t, err, "only letters, digits and underscores")
	}
	f.pattern = "mysql://app:secret@db/shop"
	_, err := f.open("c")
	must.Fail(t, err, "--databases or GORMFLAKE_DATABASES: it needs {name}")
}

func TestAHomeThatThePatternMissesGetsAdvice(t *testing.T) {
	database := testdb.MariaDB.New(t)
	t.Setenv(dsnVariable, "")
	t.Setenv(databasesVariable, strings.Replace(database.DSN, database.Schema, "absent_{name}", 1))
	must.Fail(t, execute(t, "", "verify").err, "absent_home", "set GORMFLAKE_DSN too")
	err := execute(t, "", "verify", "--dsn", strings.Replace(database.DSN, database.Schema, "absent", 1)).err
	must.Fail(t, err, "absent")
	must.Equal(t, strings.Contains(err.Error(), "set GORMFLAKE_DSN too"), false)
}

func TestEveryCommandNamesAPatternWithoutAName(t *testing.T) {
	t.Setenv(dsnVariable, "")
	t.Setenv(databasesVariable, "mysql://app@127.0.0.1/shop")
	for _, command := range []string{"next", "nodes", "vschema", "migrate plan", "status", "verify"} {
		must.Fail(t, execute(t, "", strings.Fields(command)...).err, "GORMFLAKE_DATABASES: it needs {name}")
	}
}
