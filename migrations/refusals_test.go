package migrations_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

const createUsers = "CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(9))"

func TestNarrowLikelyReferencesBlockTheHandover(t *testing.T) {
	for _, step := range []migrations.Step{migrations.Switch, migrations.All} {
		t.Run(string(step), func(t *testing.T) {
			eachServer(t, func(s *site) {
				s.exec(createUsers, "CREATE TABLE audit (user_id INT, subject_id INT, subject_type VARCHAR(9), batch_id INT)")
				if step == migrations.Switch {
					s.run(migrations.Widen)
				}
				before := s.describe()
				must.Be(s, s.try(step), migrations.ErrBlocked, "--reference audit.user_id=users.id", "--column audit.subject_id", "--dismiss audit.subject_id")
				s.same(s.describe(), before)

				dismiss := migrations.WithDismissed("audit.`SUBJECT_ID`")
				must.Be(s, s.try(step, dismiss), migrations.ErrBlocked, "audit.user_id")
				must.Fail(s, s.try(step, migrations.WithDismissed("audit.nothing")), "`nothing`, which does not exist")
				must.Fail(s, must.Err(migrations.New(s.db, migrations.WithDismissed("audit"))), "table.column")
				if step == migrations.Switch {
					s.run(migrations.Widen, dismiss, migrations.WithAcceptedGuesses())
					s.run(step, dismiss)
				} else {
					s.run(step, dismiss, migrations.WithAcceptedGuesses())
				}
				must.Equal(s, len(s.run(step).Actions), 0) // a step that is done is not blocked

				s.exec(fmt.Sprintf("INSERT IGNORE INTO audit (user_id) VALUES (%d)", aSnowflake))
				must.Equal(s, append(s.rows("SELECT user_id FROM audit"), s.columnType("audit", "subject_id")), []string{fmt.Sprint(aSnowflake), "int"})
			})
		})
	}
}

func TestReferenceAddedWhileSwitchAsksBlocksIt(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(createUsers)
		s.run(migrations.Widen)
		must.Be(s, s.try(migrations.Switch, migrations.WithConfirm(func(*migrations.Plan) error {
			s.exec("CREATE TABLE audit (user_id INT)")
			return nil
		})), migrations.ErrBlocked, "audit.user_id")
	})
}

func TestAllLeavesTheFenceUp(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(createUsers)
		s.run(migrations.All)
		for _, writer := range []*site{s, s.with("sql_mode=''")} {
			for _, insert := range []string{"INSERT", "INSERT IGNORE", "REPLACE"} {
				must.Fail(s, must.Err(writer.db.Exec(insert+" INTO users (name) VALUES ('ann')")), "gormflake fence")
			}
		}
		s.exec("INSERT IGNORE INTO users VALUES (7, 'bob')")
		must.Equal(s, s.rows("SELECT id FROM users"), []string{"7"})
	})
}

func TestFenceIsNotDroppedUnderALaxMode(t *testing.T) {
	eachServer(t, func(strict *site) {
		lax, drop := strict.with("sql_mode=''"), migrations.WithDropFence()
		lax.exec(createUsers)
		must.Be(lax, lax.try(migrations.All, drop), migrations.ErrBlocked, "STRICT_TRANS_TABLES")
		lax.run(migrations.All)
		must.Be(lax, lax.try(migrations.Finish, drop), migrations.ErrBlocked, "STRICT_TRANS_TABLES")
		must.Fail(lax, must.Err(lax.db.Exec("INSERT INTO users VALUES ()")), "gormflake fence")

		strict.run(migrations.Finish, drop)
		must.Equal(lax, len(lax.rows("SHOW TRIGGERS")), 0)
		lax.run(migrations.Finish, drop) // with nothing left to drop

		// All puts the fence back, as for a table that an earlier release left without one.
		lax.run(migrations.All)
		must.Equal(lax, len(lax.rows("SHOW TRIGGERS")), 1)
		strict.run(migrations.All, drop)
		must.Equal(lax, len(lax.rows("SHOW TRIGGERS")), 0)
	})
}

// MySQL 8.0 takes SET_USER_ID in place of SUPER. Later versions have no such privilege.
func TestSetUserIDIsEnoughForATrigger(t *testing.T) {
	t.Parallel()
	testdb.NoStandIn(t)
	s := newSite(t, testdb.MySQL)
	if !strings.HasPrefix(s.rows("SELECT VERSION()")[0], "8.0.") {
		t.Skip("it needs MySQL 8.0")
	}
	s.exec("CREATE TABLE t (id BIGINT AUTO_INCREMENT PRIMARY KEY)")
	account := s.Account(s, "ALL")
	try := func() error {
		return must.Err(must.Get(migrations.New(account.Open(s)))(s).Run(s.Context(), migrations.Switch))
	}
	must.Be(t, try(), migrations.ErrBlocked, "SET_USER_ID")
	s.exec("GRANT SET_USER_ID ON *.* TO " + must.Get(mysql.ParseDSN(account.DSN))(s).User + "@'127.0.0.1'")
	must.OK(t, try())
}
