package migrations_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

// TestOnAServerOfItsOwn has the tests that change global settings or need start-up flags. They share one server of
// each kind, which keeps New York's time and ignores the case of table names, and they run one after another.
func TestOnAServerOfItsOwn(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		address, databases := server.StartInZone(t, "America/New_York", "--lower-case-table-names=1").Address, 0
		for _, test := range []struct {
			name string
			run  func(*site)
		}{
			{"EveryTypeSurvivesEveryCopy", everyTypeSurvivesEveryCopy},
			{"GeneratedColumnsKeepTheirValues", generatedColumnsKeepTheirValues},
			{"TableThatNoZoneKeepsIsRefused", tableThatNoZoneKeepsIsRefused},
			{"RowNewerThanThePlanIsKept", rowNewerThanThePlanIsKept},
			{"ChecksumSeesAMovedTimestamp", checksumSeesAMovedTimestamp},
			{"IndexOnLocalTimeIsNotRebuiltInUTC", indexOnLocalTimeIsNotRebuiltInUTC},
			{"LaxServerKeepsItsFence", laxServerKeepsItsFence},
			{"NamesInAnyCase", namesInAnyCase},
			{"GlobalSettingsChangeNothing", globalSettingsChangeNothing},
			{"IdleConnectionsOutlastWaitTimeout", idleConnectionsOutlastWaitTimeout},
			{"PrimaryKeyRuleIsFoundInThePlan", primaryKeyRuleIsFoundInThePlan},
		} {
			t.Run(test.name, func(t *testing.T) {
				databases++
				name := fmt.Sprint("own", databases)
				testdb.Exec(t, testdb.Database{Server: server, DSN: address}.Open(t), "CREATE DATABASE "+name)
				database := testdb.Database{Server: server, Schema: name, DSN: address + name + "?parseTime=false"}
				test.run(&site{T: t, Database: database, db: database.Open(t)})
			})
		}
	})
}

// with returns the site with more DSN options. Its connections are new, and so have the server's latest settings.
func (s *site) with(options string) *site {
	database := s.With(options)
	return &site{T: s.T, Database: database, db: database.Open(s), other: s.other}
}

// setGlobal changes a setting of a private server until the test ends.
func (s *site) setGlobal(name, value string) {
	s.exec("SET GLOBAL " + name + " = " + value)
	s.Cleanup(func() { s.exec("SET GLOBAL " + name + " = DEFAULT") })
}

func namesInAnyCase(s *site) {
	s.exec("CREATE TABLE Users (ID INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE Audit (Who INT)", "CREATE TABLE Others (id INT AUTO_INCREMENT PRIMARY KEY)")
	users := migrations.WithTables("Users")
	s.run(migrations.Widen, users, migrations.WithReferences(strings.ToUpper(s.Schema)+".AUDIT.who=Users.id"))
	must.Equal(s, []string{s.columnType("users", "ID"), s.columnType("audit", "Who"), s.columnType("others", "id")}, []string{"bigint", "bigint", "int"})
	must.Equal(s, s.run(migrations.Switch, users).Keys[0].State, migrations.Switched)
}

var family = []string{
	"CREATE TABLE p (id INT AUTO_INCREMENT PRIMARY KEY, note VARCHAR(9) DEFAULT 'a\\\\b', born DATE DEFAULT '0000-00-00')",
	"CREATE TABLE keyless (a INT, b INT, p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))",
	"CREATE TABLE late (a INT, b INT, id INT AUTO_INCREMENT PRIMARY KEY, p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))",
	"INSERT INTO p (id) VALUES (1), (2), (3)", "INSERT INTO keyless VALUES (1, 1, 1), (2, 2, 2)", "INSERT INTO late VALUES (1, 1, 1, 3)",
}

func globalSettingsChangeNothing(s *site) {
	settings := [][2]string{
		{"sql_select_limit", "2"}, {"autocommit", "0"}, {"sql_mode", "'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,NO_ZERO_DATE,STRICT_ALL_TABLES'"},
		{"sql_safe_updates", "1"}, {"max_join_size", "1"}, {"sql_auto_is_null", "1"}, {"sql_quote_show_create", "0"},
	}
	if s.Server == testdb.MySQL {
		settings = append(settings, [2]string{"sql_require_primary_key", "1"}, [2]string{"old_alter_table", "1"})
	} else {
		settings = append(settings, [2]string{"alter_algorithm", "'INSTANT'"})
	}
	// The test's own connection is made before the settings change.
	s.db.SetMaxOpenConns(1)
	s.with("sql_mode=''").exec(family...)
	before := s.describe()
	for _, setting := range settings {
		s.setGlobal(setting[0], setting[1])
	}
	hostile := s.with("timeout=10s")
	hostile.online().run(migrations.Widen)
	must.Equal(s, []string{s.columnType("late", "id"), s.columnType("late", "p_id"), s.columnType("keyless", "p_id")}, []string{"bigint", "bigint", "bigint"})
	s.same(anyWidth(s.describe()), anyWidth(before))
	for _, step := range []migrations.Step{migrations.Switch, migrations.Rollback, migrations.Switch, migrations.Finish} {
		hostile.run(step, migrations.WithDropFence())
	}
	s.same(anyWidth(s.describe()), anyCounter(before))
}

func idleConnectionsOutlastWaitTimeout(s *site) {
	s.with("sql_mode=''").exec(family...)
	before := s.describe()
	s.setGlobal("wait_timeout", "1")
	// A wait for a replica leaves both of the migration's connections idle, as this pause does.
	s.with("timeout=10s").run(migrations.Widen, migrations.WithProgress(func(p migrations.Progress) {
		if strings.HasPrefix(p.Doing, "widen keyless") {
			time.Sleep(2 * time.Second)
			must.Be(s, s.try(migrations.Widen), migrations.ErrBusy)
		}
	}))
	s.same(anyWidth(s.describe()), anyWidth(before))
}

func primaryKeyRuleIsFoundInThePlan(s *site) {
	s.with("sql_mode=''").exec(family...)
	before, rule := s.describe(), "innodb_force_primary_key"
	if s.Server == testdb.MySQL {
		rule = "sql_require_primary_key"
	}
	s.setGlobal(rule, "1")
	s.setGlobal("log_bin_trust_function_creators", "1")
	limited := must.Get(migrations.New(s.Account(s, "ALL").Open(s), migrations.WithBlockingCopy()))(s)
	must.Be(s, must.Err(limited.Run(s.Context(), migrations.Widen)), migrations.ErrBlocked, "keyless has no primary key", rule)
	s.same(s.describe(), before)
	s.exec("ALTER TABLE keyless ADD PRIMARY KEY (a)")
	must.Get(limited.Run(s.Context(), migrations.Widen))(s)
}

func laxServerKeepsItsFence(s *site) {
	s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)")
	s.setGlobal("sql_mode", "''")
	must.Be(s, s.with("sql_mode=TRADITIONAL").try(migrations.All, migrations.WithDropFence()), migrations.ErrBlocked, "would store ID 0")
}
