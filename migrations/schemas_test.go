package migrations_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

// wholeWay migrates step by step, and checks that only the widths and AUTO_INCREMENT ever change.
func (s *site) wholeWay(opts ...migrations.Option) []migrations.Key {
	s.Helper()
	before := s.describe()
	must.Get(s.migrator(opts...).Plan(s.Context(), migrations.Widen, migrations.Switch, migrations.Finish))(s)
	s.same(s.describe(), before)
	must.Equal(s, s.run(migrations.Widen, opts...).Orphans, []migrations.Orphans{})
	s.same(anyWidth(s.describe()), anyWidth(before))
	for _, step := range []migrations.Step{migrations.Switch, migrations.Rollback, migrations.Switch} {
		s.run(step, opts...)
	}
	keys := s.run(migrations.Finish, migrations.WithDropFence()).Keys
	after := s.describe()
	s.same(anyWidth(after), anyCounter(before))
	return keys
}

func TestAwkwardSchema(t *testing.T) {
	eachServer(t, func(s *site) {
		keys := s.loadAwkward().online().wholeWay(migrations.WithDismissed("audit.user_id"))
		must.Equal(s, len(keys), 4)
		for _, column := range [][2]string{{"teams", "owner_id"}, {"passports", "holder"}, {"audit", "who"}, {"línea.`x`; --", "a`b"}} {
			must.Equal(s, s.columnType(column[0], column[1]), "bigint")
		}
		s.takesSnowflakes(keys)
	})
}

func TestAllCopiesEachTableOnce(t *testing.T) {
	eachServer(t, func(s *site) {
		before := s.loadAwkward().describe()
		result, copies := s.run(migrations.All, migrations.WithReferences("audit.user_id=users.id")), 0
		for _, action := range result.Actions {
			copies += strings.Count(strings.Join(action.SQL, ""), "` MODIFY ")
		}
		must.Equal(s, copies, 6)
		must.Equal(s, strings.Count(s.describe(), "gormflake fence v1"), len(result.Keys))
		withoutFences := regexp.MustCompile(`\ngormflake_fence_.*`).ReplaceAllString(s.describe(), "")
		s.same(anyWidth(withoutFences), strings.Replace(anyCounter(before), "varchar(11)", "varchar(20)", 1))
		s.takesSnowflakes(result.Keys)
	})
}

func TestSampleDatabases(t *testing.T) {
	for name, c := range map[string]struct {
		files []string
		keys  int
	}{
		"sakila":                {[]string{"sakila-schema.sql", "sakila-data.sql"}, 13},
		"Chinook_AutoIncrement": {[]string{"chinook.sql"}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			eachServer(t, func(s *site) {
				s.LoadSample(s, name, c.files...)

				warnings := must.Get(s.migrator().Plan(s.Context(), migrations.Widen))(s)[0].Warnings
				keys := s.wholeWay()
				must.Equal(s, len(keys), c.keys)
				s.takesSnowflakes(keys)
				if name == "sakila" {
					must.Equal(s, testdb.Value[int64](s, s.db, "SELECT MAX(film_id) FROM film_text"), aSnowflake)
					must.Contain(s, strings.Join(warnings, "\n"), "film_in_stock takes p_film_id as int", "inventory_held_by_customer declares v_customer_id INT")
				}
			})
		})
	}
}
