package migrations_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

const aSnowflake = 262158663861780516

// A site is a database to migrate.
type site struct {
	*testing.T
	testdb.Database
	db    *sql.DB
	other string // a second database, if it has one

	copiesOnline bool
}

func eachServer(t *testing.T, test func(s *site)) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		test(newSite(t, server))
	})
}

func newSite(t *testing.T, server testdb.Server) *site {
	database := server.New(t)
	return &site{T: t, Database: database, db: database.Open(t)}
}

func (s *site) exec(statements ...string) {
	s.Helper()
	testdb.Exec(s, s.db, statements...)
}

func (s *site) loadAwkward() *site {
	s.other = s.Server.New(s).Schema
	text := strings.NewReplacer("OTHER.", s.other+".", "THIS.", s.Schema+".").Replace(string(must.Get(os.ReadFile("../testdata/awkward.sql"))(s)))
	pool := s.Open(s)
	pool.SetMaxOpenConns(1) // the script changes its session's settings
	testdb.Exec(s, pool, strings.Split(strings.TrimSuffix(text, ";\n"), ";\n")...)
	return s
}

func (s *site) migrator(opts ...migrations.Option) *migrations.Migrator {
	if !s.copiesOnline {
		opts = append(opts, migrations.WithBlockingCopy())
	}
	return must.Get(migrations.New(s.db, opts...))(s)
}

// online returns the site with the default way to copy. Most tests are about something else, and take the quicker one.
func (s *site) online() *site {
	other := *s
	other.copiesOnline = true
	return &other
}

func (s *site) try(step migrations.Step, opts ...migrations.Option) error {
	return must.Err(s.migrator(opts...).Run(s.Context(), step))
}

// run runs a step, and checks that running it again does nothing.
func (s *site) run(step migrations.Step, opts ...migrations.Option) *migrations.Result {
	s.Helper()
	result := must.Get(s.migrator(opts...).Run(s.Context(), step))(s)
	must.Equal(s, must.Get(s.migrator(opts...).Run(s.Context(), step))(s).Actions, []migrations.Action{})
	return result
}

func (s *site) rows(query string, args ...any) (rows []string) {
	s.Helper()
	must.OK(s, db.EachText(s.Context(), s.db, func(row []string) { rows = append(rows, strings.Join(row, " | ")) }, query, args...))
	return rows
}

// describe returns the definition of every table, view and trigger, and every row, but nothing of the journal.
func (s *site) describe() string {
	s.Helper()
	var lines []string
	for _, database := range []string{s.Schema, s.other} {
		for _, name := range s.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_name <> 'gormflake_journal' ORDER BY 1", database) {
			table := schema.Name{Schema: database, Table: name}.SQL()
			definition := s.rows("SHOW CREATE TABLE " + table)
			lines = append(lines, definition...)
			if !strings.Contains(definition[0], " VIEW ") {
				lines = append(lines, slices.Sorted(slices.Values(s.rows("SELECT * FROM "+table)))...)
			}
		}
		lines = append(lines, s.rows("SELECT trigger_name, event_object_table, action_statement FROM information_schema.triggers WHERE trigger_schema = ? ORDER BY 1", database)...)
	}
	return strings.NewReplacer(s.Schema, "THIS", cmp.Or(s.other, s.Schema), "OTHER").Replace(strings.Join(lines, "\n"))
}

var (
	integerType = regexp.MustCompile("(?m)^(  `.*?` )(?:tiny|small|medium|big)?int(?:\\(\\d+\\))?")
	counters    = regexp.MustCompile(`NOT NULL AUTO_INCREMENT| AUTO_INCREMENT=\d+|\ngormflake_fence_.*`)
)

func anyWidth(text string) string { return integerType.ReplaceAllString(text, "${1}INT") }

func anyCounter(text string) string {
	return counters.ReplaceAllStringFunc(anyWidth(text), func(match string) string { return map[bool]string{true: "NOT NULL"}[match[0] == 'N'] })
}

func (s *site) same(got, want string) {
	s.Helper()
	a, b := strings.Split(got, "\n"), strings.Split(want, "\n")
	for i := range min(len(a), len(b)) {
		must.Equal(s, a[i], b[i])
	}
	must.Equal(s, len(a), len(b))
}

func (s *site) columnType(table, column string) string {
	return testdb.Value[string](s, s.db, "SELECT data_type FROM information_schema.columns WHERE table_schema IN (?, ?) AND table_name = ? AND column_name = ?", s.Schema, s.other, table, column)
}

// takesSnowflakes inserts into each table a copy of one of its rows, with a snowflake as its key.
func (s *site) takesSnowflakes(keys []migrations.Key) {
	s.Helper()
	pool := s.With("foreign_key_checks=0&sql_mode=STRICT_ALL_TABLES&multiStatements=true").Open(s)
	for _, k := range keys {
		table, key := db.MySQL.Quote(k.Table), db.MySQL.Quote(k.Column)
		columns := s.rows("SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? AND column_name <> ?", k.Table, k.Column)
		for i, column := range columns {
			columns[i] = db.MySQL.Quote(column)
		}
		// REPLACE, since the table may have another unique key.
		testdb.Exec(s, pool, fmt.Sprintf("CREATE TEMPORARY TABLE one AS SELECT %s FROM %s LIMIT 1; REPLACE INTO %[2]s (%[3]s, %[1]s) SELECT %[4]d, one.* FROM one; DROP TEMPORARY TABLE one",
			strings.Join(columns, ", "), table, key, aSnowflake))
		must.Equal(s, testdb.Value[int64](s, s.db, "SELECT MAX("+key+") FROM "+table), aSnowflake)
	}
}
