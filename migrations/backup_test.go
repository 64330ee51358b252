package migrations_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/migrations"
)

// client returns a command of the server's own tools, connected to a site's database.
// restoredElsewhere dumps the database and restores it under another name. It checks that the dump's triggers do not
// name the database, that the copy is whole, and that the original has not changed.
func (s *site) restoredElsewhere() *site {
	s.Helper()
	before, staging := s.describe(), newSite(s.T, s.Server)
	dump := must.Get(s.Dumper(s).Output())(s)
	staging.Load(staging, dump, staging.Schema)
	must.Equal(s, s.rows("SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = ? AND INSTR(action_statement, ?)", staging.Schema, s.Schema), nil)
	s.same(strings.ReplaceAll(staging.describe(), s.Schema, "THIS"), before) // the tool's triggers have it in their names
	s.same(s.describe(), before)
	return staging
}

func TestDumpRestoresUnderAnotherNameInEveryState(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(small...)
		s.run(migrations.Widen, migrations.WithProgress(func(p migrations.Progress) {
			if strings.HasPrefix(p.Doing, "widen b") {
				s.restoredElsewhere()
			}
		}))
		s.run(migrations.Switch)
		must.Fail(s, must.Err(s.restoredElsewhere().db.Exec("INSERT INTO b VALUES ()")), "gormflake fence v1")
		s.exec(fmt.Sprint("INSERT INTO b (id) VALUES (", aSnowflake, ")"))

		s.run(migrations.Rollback)
		staging := s.restoredElsewhere()
		// The guard lets a stored row through, and it must look for that row in its own database.
		staging.exec("DELETE FROM b")
		must.Fail(s, must.Err(staging.db.Exec("INSERT INTO b (id) VALUES (?)", aSnowflake)), "gormflake guard v1")
		staging.remedy(staging.try(migrations.Switch))
		staging.run(migrations.Switch)

		s.run(migrations.Switch)
		s.run(migrations.Finish)
		s.restoredElsewhere()
	})
}

func TestDumpRestoresDuringAnOnlineCopy(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY) COLLATE utf8mb4_bin", "INSERT INTO t VALUES (1)")
		dumps := 0
		s.online().run(migrations.Widen, once("comparing", func() {
			dumps++
			s.restoredElsewhere().exec("INSERT INTO t VALUES (2)")
		}))
		must.Equal(s, fmt.Sprint(dumps, s.rows("SELECT id FROM t")), "1 [1]")
	})
}

// namingTheDatabase has stored triggers that name their database, with ~ for a backtick.
var namingTheDatabase = []string{
	"CREATE TABLE fenced (id BIGINT AUTO_INCREMENT PRIMARY KEY)",
	"CREATE TABLE guarded (id BIGINT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 262158663866970112",
	"CREATE TRIGGER ~DB~.~gormflake_fence_fenced~ BEFORE INSERT ON ~DB~.~fenced~ FOR EACH ROW IF NEW.~id~ IS NULL OR NEW.~id~ = 0 THEN " +
		"SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1364, MESSAGE_TEXT = 'gormflake fence v1: the application must supply the ID of fenced'; END IF",
	"CREATE TRIGGER ~DB~.~gormflake_guard_guarded~ BEFORE INSERT ON ~DB~.~guarded~ FOR EACH ROW BEGIN DECLARE gormflake_found, gormflake_highest BIGINT UNSIGNED; " +
		"IF NEW.~id~ > 4294967295 THEN SELECT COUNT(*) INTO gormflake_found FROM ~DB~.~guarded~ WHERE ~id~ = NEW.~id~; " +
		"SELECT GREATEST(COALESCE(MAX(~id~), 0), 262158663866970112) INTO gormflake_highest FROM ~DB~.~guarded~; " +
		"IF gormflake_found = 0 AND NEW.~id~ NOT BETWEEN 262158663866970112 AND gormflake_highest + 2048 THEN " +
		"SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 1644, MESSAGE_TEXT = 'gormflake guard v1: the database must assign the ID of guarded'; END IF; END IF; END",
}

func (s *site) loadNamingTheDatabase() *site {
	for _, statement := range namingTheDatabase {
		s.exec(strings.NewReplacer("~DB~", "`"+s.Schema+"`", "~", "`").Replace(statement))
	}
	return s
}

func TestTriggersThatNameTheDatabaseAreMended(t *testing.T) {
	eachServer(t, func(s *site) {
		want := strings.ReplaceAll(s.loadNamingTheDatabase().describe(), "`OTHER`.", "")
		want = strings.ReplaceAll(want, "`THIS`.", "")
		limited := must.Get(migrations.New(s.Account(s, "SELECT, TRIGGER").Open(s)))(s)
		must.Contain(s, strings.Join(must.Get(limited.Run(s.Context(), migrations.Widen))(s).Warnings, "\n"), "gormflake_guard_guarded names its database")

		// Round n kills the run after its nth statement.
		for n, killed := 1, true; killed; n++ {
			s := newSite(s.T, s.Server).loadNamingTheDatabase()
			killed = child.Command(s.T, "migrate", s.DSN, "widen", strconv.Itoa(n)).Run() != nil
			must.Fail(s, must.Err(s.db.Exec("INSERT INTO fenced VALUES ()")), "gormflake fence v1")
			must.Fail(s, must.Err(s.db.Exec("INSERT INTO guarded VALUES (?)", aSnowflake)), "gormflake guard v1")
			keys := must.Get(s.migrator().Status(s.Context()))(s).Keys
			must.Equal(s, []migrations.State{keys[0].State, keys[1].State}, []migrations.State{migrations.Switched, migrations.RolledBack})
			s.run(migrations.Widen)
			s.same(s.describe(), want)
		}
		s.run(migrations.Widen)
		s.restoredElsewhere()
	})
}
