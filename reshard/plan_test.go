package reshard_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

func TestPlanCountsAndWarns(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		s.shop(9, "CREATE VIEW buyers AS SELECT email FROM countries c, users WHERE c.id = country_id",
			"CREATE TABLE audit (users INT, email VARCHAR(50))", "CREATE VIEW harmless AS SELECT users FROM audit")
		switch {
		case s.server.IsMySQL():
			s.exec("home", countryKey, "CREATE PROCEDURE purge_all() DELETE FROM orders", "ALTER TABLE items ADD line INT AUTO_INCREMENT UNIQUE",
				"CREATE TRIGGER audits AFTER INSERT ON users FOR EACH ROW INSERT INTO audit (email) VALUES (NEW.email)",
				"CREATE TRIGGER purges AFTER DELETE ON countries FOR EACH ROW CALL purge_all()")
		case s.server == testdb.Postgres:
			s.exec("home", countryKey, "CREATE PROCEDURE purge_all() LANGUAGE sql AS 'DELETE FROM orders'", "ALTER TABLE items ADD line SERIAL",
				"CREATE FUNCTION audits() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit (email) VALUES (NEW.email); RETURN NULL; END'",
				"CREATE FUNCTION purges() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN CALL purge_all(); RETURN NULL; END'",
				"CREATE TRIGGER audits AFTER INSERT ON users FOR EACH ROW EXECUTE FUNCTION audits()", "CREATE TRIGGER purges AFTER DELETE ON countries EXECUTE FUNCTION purges()")
		default:
			s.exec("home", "ALTER TABLE users ADD born INT CONSTRAINT citizen REFERENCES countries ON DELETE CASCADE",
				"CREATE TRIGGER audits AFTER INSERT ON users BEGIN INSERT INTO audit (email) VALUES (NEW.email); END",
				"CREATE TRIGGER purges AFTER DELETE ON countries BEGIN DELETE FROM orders; END")
		}
		plan := must.Get(s.mover().Plan(s.Context(), split("home"), split("a,b,c,d")))(s)
		must.Equal(s, fmt.Sprintf("%d %d %d %d %.2f %v", plan.Targets[0].Rows, plan.Targets[3].Rows, plan.Targets[3].Slots, plan.Tables[0].Rows, plan.Skew, plan.Ready), "9 6 32 9 1.33 false")
		must.True(s, plan.Targets[0].Bytes > plan.Targets[3].Bytes && plan.Stall > 0, "%+v", plan)

		found := s.findings("home", "a,b")
		must.Contain(s, found, "!foreign key users.citizen", "its cascade stops", "--drop-foreign-key users.citizen",
			"!trigger audits: it is on users, which moves, and uses audit", "!trigger purges: it is on countries, which stays, and uses orders",
			map[bool]string{true: "\nview buyers: it uses users", false: "!view buyers: it would follow users"}[s.server.IsMySQL()])
		if s.server != testdb.SQLite {
			must.Contain(s, found, "\nroutine purge_all: it uses orders", "!counter items.line")
		}
		must.True(s, !strings.Contains(found, "harmless") && !strings.Contains(found, "buyer:") && !strings.Contains(found, "part:"), "%s", found)
		must.Be(s, s.tryCopy("home", "a,b", reshard.WithCrossingForeignKeysDropped()), reshard.ErrRefused, "trigger audits")
		must.Be(s, s.tryCopy("home", "a,b", reshard.WithDroppedForeignKeys("buyer")), reshard.ErrRefused, `"buyer" was named`)
		must.Equal(s, s.objects("a"), nil)
	})
}

func TestRowWithoutAKeyIsRefused(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		s.shop(1, "CREATE TABLE notes (user_id BIGINT)", "INSERT INTO notes VALUES (1)")
		s.start(shardsql.WithTables(shardsql.Table{Name: "notes", Key: "user_id"}))
		s.copy("home", "a,b")
		s.exec("home", "INSERT INTO notes VALUES (NULL)")
		must.Fail(s, s.trySwitch(), "notes", "no valid user_id")
		s.abort()
		must.Be(s, s.tryCopy("home", "a,b"), reshard.ErrRefused, "rows notes", "gormflake verify")
	})
}

// The plan's list of rights is complete if an account with just those can move, under an application with fewer.
func TestRights(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.MariaDB, testdb.Postgres}, func(s *site) {
		s.shop(4)
		admin := map[string]*sql.DB{}
		user := "mover_" + s.database("home").Schema
		account, privileges := user+"@'127.0.0.1'", "SELECT ON %s.*"
		if s.server == testdb.Postgres {
			account, privileges = user, "USAGE ON SCHEMA %s"
		}
		for _, name := range split("home,a,b") {
			admin[name] = s.pool(name)
		}
		s.exec("home", "CREATE USER "+account)
		s.Cleanup(func() {
			if s.server == testdb.Postgres {
				testdb.Exec(s, admin["home"], "DROP OWNED BY "+account+" CASCADE")
			}
			testdb.Exec(s, admin["home"], "DROP USER "+account)
		})
		app := s.database("home").Account(s, "SELECT, INSERT, UPDATE, DELETE")
		grant := func(what string, names ...string) {
			for _, name := range names {
				testdb.Exec(s, admin[name], "GRANT "+strings.ReplaceAll(what, "%s", s.database(name).Schema)+" TO "+account)
			}
		}
		grant(privileges, "home", "a", "b")
		for _, name := range split("home,a,b") {
			d := s.database(name)
			d.DSN = strings.Replace(d.DSN, "root@", user+"@", 1)
			if s.server == testdb.Postgres {
				d = d.With("user=" + user)
			}
			s.pools[name] = d.Open(s)
		}
		if s.server == testdb.Postgres {
			grant("SELECT ON ALL TABLES IN SCHEMA %s", "home")
			must.Contain(s, s.findings("home", "a,b"), "!rights in database home", "the role postgres", "CREATE ON SCHEMA", "session_replication_role")
			grant("CREATE ON SCHEMA %s", "home", "a", "b")
			grant("SET ON PARAMETER session_replication_role", "home")
			for _, table := range split("users,orders,items,gormflake_placement,gormflake_notes") {
				testdb.Exec(s, admin["home"], "ALTER TABLE "+table+" OWNER TO "+user)
			}
		} else {
			must.Contain(s, s.findings("home", "a,b"), "!rights in database home", "TRIGGER ON", "LOCK TABLES ON", "!rights in database b")
			grant("INSERT, UPDATE, DELETE, CREATE, DROP ON %s.*", "home", "a", "b")
			grant("ALTER, LOCK TABLES, CREATE VIEW, TRIGGER ON %s.*", "home")
			must.Be(s, s.tryCopy("home", "a,b"), reshard.ErrRefused, "lacks PROCESS ON *.*", "--accept PROCESS")
			must.True(s, !strings.Contains(s.findings("home", "a,b", reshard.WithAccepted("PROCESS")), "!"), "the finding cannot be accepted")
			grant("PROCESS ON *.*", "home")
		}
		s.copy("home", "a,b")
		testdb.Exec(s, app.Open(s), fmt.Sprint("DELETE FROM users WHERE id = ", base))
		if s.server.IsMySQL() {
			testdb.Exec(s, admin["home"], "REVOKE PROCESS ON *.* FROM "+account)
			s.pool("home").SetMaxIdleConns(0) // a session keeps its global privileges
			must.Be(s, s.trySwitch(), reshard.ErrRefused, "lacks PROCESS ON *.*")
			// The last release asked for no such right, and its moves have no list of accepted findings.
			s.exec("home", `UPDATE gormflake_placement SET body = replace(body, '"accepted":[],', '')`)
		}
		must.OK(s, s.trySwitch())
		must.Get(s.mover().Finish(s.Context()))(s)
		must.Equal(s, s.verify()["items"], 3)
		if s.server == testdb.Postgres {
			_, role, _ := strings.Cut(app.DSN, "user=")
			must.Equal(s, s.rows("b", "SELECT has_table_privilege('"+role+"', 'users', 'UPDATE'), has_table_privilege('"+role+"', 'gormflake_placement', 'SELECT')"), []string{"true|true"})
		}
	})
}

func TestServerThatIsNoReplicaIsRefused(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		s.shop(1)
		must.Fail(s, s.tryCopy("home", "a", reshard.WithReplicas(time.Second, s.pool("home"))), "replica 1", "no replica")
		must.Equal(s, s.objects("a"), nil)
	})
}

func TestTriggerThatWritesABroadcastTableBlocksAMove(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.SQLite}, func(s *site) {
		s.club().exec("home", "CREATE TRIGGER reprices AFTER UPDATE ON currencies BEGIN UPDATE plans SET price = 0; END",
			"CREATE TRIGGER looks AFTER UPDATE ON members BEGIN SELECT price FROM plans; END")
		found := s.findings("home", "a,b")
		must.Contain(s, found, "!trigger reprices: it writes the broadcast table plans")
		must.True(s, !strings.Contains(found, "looks"), "%s", found)
	})
}
