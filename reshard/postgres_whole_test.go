package reshard_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// ownDatabase gives a name a PostgreSQL database of its own, where it would otherwise get a schema.
func (s *site) ownDatabase(name, options string) {
	s.Helper()
	server := s.server.New(s)
	admin := server.Open(s)
	testdb.Exec(s, admin, "CREATE DATABASE "+server.Schema+" "+options)
	s.Cleanup(func() { testdb.Exec(s, admin, "DROP DATABASE "+server.Schema+" WITH (FORCE)") })
	s.databases[name] = testdb.Database{Server: s.server, Schema: server.Schema, DSN: strings.Replace(testdb.Address(s, "postgres"), "/postgres?", "/"+server.Schema+"?", 1)}
}

// role returns a new one, which is dropped after the databases that are made later.
func (s *site) role() string {
	server := s.server.New(s)
	admin := server.Open(s)
	testdb.Exec(s, admin, "CREATE ROLE "+server.Schema)
	s.Cleanup(func() { testdb.Exec(s, admin, "DROP OWNED BY "+server.Schema+" CASCADE", "DROP ROLE "+server.Schema) })
	return server.Schema
}

// hasICU is false of some builds of PostgreSQL.
func (s *site) hasICU() bool {
	return s.rows("home", "SELECT 1 FROM pg_collation WHERE collprovider = 'i'") != nil
}

// pgDump returns the entries of a database's schema, but for gormflake's own.
func (s *site) pgDump(name string) []string {
	s.Helper()
	out, err := exec.CommandContext(s.Context(), "pg_dump", "--schema-only", "--exclude-table=gormflake_*", s.database(name).DSN).CombinedOutput()
	must.True(s, err == nil, "pg_dump: %v: %s", err, out)
	entries := strings.Split(regexp.MustCompile(`(?m)^(\\(un)?restrict .*|-- PostgreSQL database dump.*|--)?\n`).ReplaceAllString(string(out), ""), "-- Name: ")
	return slices.Sorted(slices.Values(entries))
}

func without(entries, others []string) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return slices.Contains(others, entry) })
}

// scripts/test-schemas runs this on each version.
func TestWholeSchemaPostgres(t *testing.T) {
	testdb.Soak(t)
	s := newSite(t, testdb.Postgres)
	roles := strings.NewReplacer("OWNER_ROLE", s.role(), "APP_ROLE", s.role())
	for _, name := range split("home,a,b,c") {
		s.ownDatabase(name, "")
		s.exec(name, roles.Replace("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO APP_ROLE"))
	}
	common, newest, _ := strings.Cut(roles.Replace(string(must.Get(os.ReadFile("testdata/whole_postgres.sql"))(t))), "-- Since PostgreSQL 18")
	if !s.hasICU() {
		common = regexp.MustCompile(`\(provider = icu.*\)`).ReplaceAllString(common, "(locale = 'C')")
	}
	s.exec("home", strings.Split(common, ";\n")...)
	if testdb.Value[int](t, s.pool("home"), "SELECT current_setting('server_version_num')::int") >= 180000 {
		s.exec("home", strings.Split(newest, ";\n")...)
	}
	s.app = s.start(shardsql.WithTables(shardsql.Table{Name: "people", Key: "id"}, shardsql.Table{Name: "Scratch pad", Key: "id"}, shardsql.Table{Name: "stamps", Key: "user_id"},
		shardsql.Table{Name: "payments", Key: "user_id"}, shardsql.Table{Name: "refunds", Key: "user_id"}, shardsql.Table{Name: "plans", Broadcast: true}))
	source, empty := s.pgDump("home"), s.pgDump("a")

	var blocking []string
	for _, f := range must.Get(s.mover().Plan(t.Context(), split("home"), split("a,b")))(t).Findings {
		if f.Blocks {
			t.Log(f)
			blocking = append(blocking, f.Name)
		}
	}
	must.Equal(t, slices.Sorted(slices.Values(blocking)), split("adults,code,headcount,payers,tickets"))
	accepted := reshard.WithAccepted(blocking...)

	s.copy("home", "a,b", accepted)
	s.abort()
	must.Equal(t, without(s.pgDump("home"), source), []string{})
	for _, left := range without(s.pgDump("a"), empty) {
		must.Contain(t, left, "addons; Type: ") // the extensions' schema
	}

	compare := func(name string) {
		t.Helper()
		target := s.pgDump(name)
		must.Equal(t, strings.Join(without(target, source), "\n"), "")
		lost := without(source, target)
		must.True(t, len(lost) == 1 && strings.HasPrefix(lost[0], "diary; Type: TABLE"), "database %s lacks:\n%s", name, strings.Join(lost, "\n"))
	}
	s.move("home", "a,b", accepted)
	compare("a")
	compare("b")
	s.move("a,b", "c", accepted)
	compare("c")
	must.Equal(t, s.verify(), map[string]int64{"people": 20, "Scratch pad": 20, "stamps": 20, "payments": 120, "refunds": 20})
	s.do("UPDATE people SET bio = 'flying', homes = '{}' WHERE id = %d", base+19)
	must.Equal(t, s.rows("c", "SELECT ticket, terms FROM people WHERE bio = 'flying'"), []string{"120|'fli':1"})

	must.Fail(t, must.Err(s.mover().Finish(t.Context())), "function adults()")
	for _, name := range split("home,a,b") {
		s.exec(name, "DROP FUNCTION adults")
	}
	must.Get(s.mover().Finish(t.Context()))(t)
	t.Logf("%d entries of the dump are the same", len(source)-1)
}
