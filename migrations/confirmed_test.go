package migrations_test

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/migrations"
)

const createReplies = "CREATE TABLE replies (id BIGINT PRIMARY KEY, note_id INT)"

func TestColumnIsWidenedWhereNoTableHasACounter(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(createReplies, "INSERT INTO replies VALUES (1, 7)")
		s.run(migrations.Widen, migrations.WithColumns("replies.note_id"))
		must.Equal(s, append(s.rows("SELECT note_id FROM replies"), s.columnType("replies", "note_id")), []string{"7", "bigint"})

		// A copy of such a database must not follow its journal into the original.
		copied := newSite(s.T, s.Server)
		copied.exec(createReplies, "CREATE TABLE gormflake_journal LIKE "+s.Schema+".gormflake_journal", "INSERT INTO gormflake_journal SELECT * FROM "+s.Schema+".gormflake_journal")
		err := copied.try(migrations.Widen)
		must.Fail(s, err, "describes the database "+s.Schema)
		_, advice, _ := strings.Cut(err.Error(), "run: ")
		copied.exec(advice)
		copied.run(migrations.Widen)
		must.Equal(s, copied.columnType("replies", "note_id"), "bigint")
	})
}

func TestColumnIsWidenedWithoutTheKeys(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(createReplies, "CREATE TABLE others (id INT AUTO_INCREMENT PRIMARY KEY)")
		s.run(migrations.Widen, migrations.WithTables("replies"), migrations.WithColumns("replies.note_id"))
		must.Equal(s, []string{s.columnType("replies", "note_id"), s.columnType("others", "id")}, []string{"bigint", "int"})
	})
}

func TestNarrowConfirmedColumnMakesWidenTheNextStep(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(createReplies, "CREATE TABLE notes (id BIGINT AUTO_INCREMENT PRIMARY KEY)")
		column := migrations.WithColumns("replies.note_id")
		must.Be(s, s.try(migrations.Switch, column), migrations.ErrOutOfOrder)
		must.Equal(s, must.Get(s.migrator(column).Status(s.Context()))(s).Keys[0].Next, migrations.Widen)
	})
}

func TestPartOfAMergeTableIsNotWidenedUnderIt(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE log_1 (note_id INT) ENGINE=MyISAM", "CREATE TABLE log (note_id INT) ENGINE=MERGE UNION=(log_1)", "INSERT INTO log_1 VALUES (7)")
		must.Be(s, s.try(migrations.Widen, migrations.WithColumns("log_1.note_id")), migrations.ErrBlocked, "log is a MERGE table")
		must.Equal(s, s.rows("SELECT note_id FROM log"), []string{"7"})
		s.exec("DROP TABLE log")
		s.run(migrations.Widen, migrations.WithColumns("log_1.note_id"))
		must.Equal(s, s.rows("SELECT note_id FROM log_1"), []string{"7"})
	})
}
