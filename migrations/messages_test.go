package migrations_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

func (s *site) plan(step migrations.Step, opts ...migrations.Option) *migrations.Plan {
	s.Helper()
	return must.Get(s.migrator(opts...).Plan(s.Context(), step))(s)[0]
}

func TestEventsThatInsertWithoutAnID(t *testing.T) {
	eachServer(t, func(s *site) {
		const schedule = " ON SCHEDULE EVERY 1 DAY DISABLE DO "
		s.other = s.Server.New(s).Schema
		s.exec("CREATE TABLE logs (id INT AUTO_INCREMENT PRIMARY KEY, n INT)",
			"CREATE EVENT a_named"+schedule+"INSERT INTO logs (n) VALUES (1)",
			"CREATE EVENT b_empty"+schedule+"INSERT INTO logs VALUES ()",
			"CREATE EVENT c_second"+schedule+"BEGIN INSERT INTO logs SET id = 5; INSERT INTO logs VALUES (6, 1), (DEFAULT, 1); END",
			"CREATE EVENT fine"+schedule+"BEGIN INSERT INTO logs (n, id) VALUES (1, 7); UPDATE logs SET n = 2; END",
			"CREATE EVENT "+s.other+".far"+schedule+"INSERT INTO "+s.Schema+".logs (n) SELECT 1")
		warnings := s.plan(migrations.Widen).Warnings
		for _, event := range []string{"a_named", "b_empty", "c_second", s.other + ".far"} {
			must.Contain(s, strings.Join(warnings, "\n"), "the event "+event+" inserts into logs without an ID")
		}
		must.Equal(s, len(warnings), 4)
	})
}

func TestPlanShowsTheTypeThatAColumnGets(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE a (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE b (id INT(4) ZEROFILL AUTO_INCREMENT PRIMARY KEY)")
		columns := s.plan(migrations.Widen).Columns
		must.Equal(s, []string{columns[0].To, columns[1].To}, []string{"bigint unsigned", "bigint(4) unsigned zerofill"})
	})
}

func TestStateAgreesWithTheNextStep(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE held (id BIGINT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE narrow (id INT AUTO_INCREMENT PRIMARY KEY, n INT)",
			"CREATE TABLE wide (id BIGINT AUTO_INCREMENT PRIMARY KEY)")
		var got []string
		for _, k := range s.plan(migrations.Widen, migrations.WithReferences("narrow.n=held.id")).Keys {
			got = append(got, fmt.Sprintf("%s: %s, %s", k.Table, k.State, k.Next))
		}
		must.Equal(s, got, []string{"held: narrow, widen", "narrow: narrow, widen", "wide: widened, switch"})
		s.run(migrations.Switch, migrations.WithTables("wide"))
	})
}

func TestWaitIsBlamedOnWhatIsThere(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)")
		// waitBehind returns the reports of the first waits for a session that has run these statements.
		waitBehind := func(step migrations.Step, waits int, statements ...string) (reports []string) {
			holder := s.Open(s)
			holder.SetMaxOpenConns(1)
			s.run(step, migrations.WithConfirm(func(*migrations.Plan) error {
				testdb.Exec(s, holder, statements...)
				return nil
			}), migrations.WithProgress(func(p migrations.Progress) {
				if p.Waiting {
					reports = append(reports, p.Doing)
				}
				if len(reports) == waits {
					must.OK(s, holder.Close())
				}
			}))
			return reports
		}
		must.Equal(s, waitBehind(migrations.Widen, 1, "LOCK TABLES t READ")[0], "waiting for another session's lock: widen t (id)")
		must.Contain(s, waitBehind(migrations.Switch, 2, "BEGIN", "SELECT * FROM t")[1], "waiting for a long transaction", "connection")
	})
}
