package reshard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

func TestCascadesAreLogged(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		s.shop(20, countryKey, fmt.Sprint("UPDATE users SET country_id = 2 WHERE id < ", base+5),
			"CREATE TABLE tags (user_id BIGINT NOT NULL, name VARCHAR(9) NOT NULL, PRIMARY KEY (user_id, name))",
			`CREATE TABLE uses (user_id BIGINT NOT NULL, name VARCHAR(9) NOT NULL, n INT NOT NULL, reply_to INT, PRIMARY KEY (user_id, name, n), UNIQUE (n),
				FOREIGN KEY (user_id, name) REFERENCES tags (user_id, name) ON UPDATE CASCADE, CONSTRAINT thread FOREIGN KEY (reply_to) REFERENCES uses (n) ON DELETE SET NULL)`,
			"INSERT INTO tags VALUES (1, 'old')", "INSERT INTO uses VALUES (1, 'old', 1, NULL), (1, 'old', 2, 1)")
		s.start(shardsql.WithTables(shardsql.Table{Name: "tags", Key: "user_id"}, shardsql.Table{Name: "uses", Key: "user_id", UniquePerShard: []string{"n"}}))
		s.copy("home", "a,b", reshard.WithDroppedForeignKeys("users.citizen", "thread"))
		s.exec("home", "DELETE FROM countries WHERE id = 2", fmt.Sprint("DELETE FROM users WHERE id = ", base+9), "UPDATE tags SET name = 'new'")
		s.copy("home", "a,b")
		s.exec("home", "DELETE FROM uses WHERE n = 1")
		must.OK(s, s.trySwitch())
		must.Equal(s, s.verify(), map[string]int64{"users": 14, "orders": 14, "items": 14, "tags": 1, "uses": 1})
		must.Equal(s, s.rows("a,b", "SELECT * FROM uses"), []string{"1|new|2|"})
		s.exec("home", "DELETE FROM countries") // nothing of the move is left on it
		must.Equal(s, s.count("users"), 14)
	})
}

func TestCascadeInACircle(t *testing.T) {
	eachSite(t, testdb.MySQLs, func(s *site) {
		s.shop(4, "ALTER TABLE users ADD boss BIGINT, ADD CONSTRAINT reports FOREIGN KEY (boss) REFERENCES users (id) ON DELETE CASCADE")
		must.Be(s, s.tryCopy("home", "a"), reshard.ErrRefused, "users.reports", "circle", "RESTRICT")
		s.move("home", "a,b", reshard.WithDroppedForeignKeys("reports"))
	})
}

func TestUniqueValuesThatChangePlaces(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		s.shop(1100)
		swap := func(a, b int) {
			s.do("UPDATE users SET email = 'x' WHERE id = %d", int(base)+a)
			s.do("UPDATE users SET email = 'u%d' WHERE id = %d", a, int(base)+b)
			s.do("UPDATE users SET email = 'u%d' WHERE id = %d", b, int(base)+a)
		}
		s.copy("home", "a,b", at("copying users", func() { swap(0, 1098) })) // between two chunks
		s.do("UPDATE users SET n = 1 WHERE id = %d", base+2)
		for range 5 { // between two pages of the log
			s.do("UPDATE users SET n = n + 1 WHERE id > %d", base+10)
		}
		swap(2, 4)
		want := s.rows("home", "SELECT * FROM users")
		must.OK(s, s.trySwitch())
		must.Equal(s, s.rows("a,b", "SELECT * FROM users"), want)
	})
}

func TestDuplicateStopsAMerge(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Remote, func(s *site) {
		s.shop(4).move("home", "a,b")
		must.Contain(s, s.findings("a,b", "c"), "unique index users.one_email: the move stops")
		s.do("UPDATE users SET email = 'u0' WHERE id = %d", base+1)
		must.Fail(s, s.tryCopy("a,b", "c"), "same unique value", "one_email")
		s.do("UPDATE users SET email = 'u1' WHERE id = %d", base+1)
		s.copy("a,b", "c")
		must.Fail(s, s.trySwitch(at("cutting over", func() { s.do("UPDATE users SET email = 'u2' WHERE id = %d", base+3) })), "same unique value")
		must.Equal(s, s.do("DELETE FROM users WHERE id = %d", base+3), 1)
		must.OK(s, s.trySwitch())
		must.Equal(s, s.rows("c", "SELECT email FROM users"), split("u0,u1,u2"))
	})
}

func TestDuplicateInALongLogStopsAMergeUnderWriters(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.Postgres).shop(1100)
	s.move("home", "a,b")
	s.copy("a,b", "c")
	s.do("UPDATE users SET email = 'u0' WHERE id = %d", base+1)
	for range 10 {
		s.do("UPDATE users SET n = n + 1 WHERE id > %d", base+1)
	}
	must.Fail(t, s.trySwitch(reshard.WithProgress(func(reshard.Progress) { s.do("UPDATE users SET n = n + 1 WHERE id = %d", base+3) })), "same unique value")
}

func TestCascadesThatCannotBeLoggedBlock(t *testing.T) {
	eachSite(t, testdb.MySQLs, func(s *site) {
		s.exec("other", "CREATE TABLE regions (id INT PRIMARY KEY)")
		s.shop(1, countryKey, "ALTER TABLE countries ADD region INT, ADD CONSTRAINT lies FOREIGN KEY (region) REFERENCES "+s.database("other").Schema+".regions (id) ON DELETE CASCADE",
			"CREATE TRIGGER leaves AFTER DELETE ON orders FOR EACH ROW DELETE FROM users WHERE id = OLD.user_id")
		must.Contain(s, s.findings("home", "a,b"), "!foreign key countries.lies: its cascade starts in another database", "!trigger leaves: it may delete from users")
	})
}

func TestKeyOfADomainThatRefusesNull(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.Postgres).shop(1, "CREATE DOMAIN code AS varchar(5) NOT NULL", "CREATE DOMAIN tag AS code", "CREATE TABLE tags (user_id BIGINT, name tag, PRIMARY KEY (user_id, name))")
	s.start(shardsql.WithTables(shardsql.Table{Name: "tags", Key: "user_id"}))
	s.copy("home", "a,b")
	s.exec("home", "UPDATE users SET n = 1", "INSERT INTO tags VALUES (1, 'a')")
	must.OK(t, s.trySwitch())
	must.Equal(t, s.rows("b", "SELECT * FROM tags"), []string{"1|a"})
}

func TestChangesThatFireNoTriggerStopTheMove(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Durable, func(s *site) {
		s.shop(10)
		truncate := map[bool]string{true: "DELETE FROM items", false: "TRUNCATE items"}[s.server == testdb.SQLite]
		refill := fmt.Sprintf("INSERT INTO items (id, order_id) VALUES (%d, %d)", orderOf(3)+1<<31, orderOf(3))
		for _, c := range []struct {
			database, statement, want string
			lastMoment                bool
		}{
			{"home", truncate, "items", false},
			{"home", truncate, "items", true},
			{"home", truncate + "; " + refill, "items", true},
			{"home", "ALTER TABLE users ADD late INT", "table users", true},
			{"home", "CREATE INDEX by_n ON users (n)", "schema of database home has changed", false},
			{"b", "UPDATE users SET n = 5", "(in: n)", false},
			{"b", "CREATE INDEX by_country ON users (country_id)", "tables of database b", false},
		} {
			s.copy("home", "a,b")
			change := func() { s.exec(c.database, strings.Split(c.statement, "; ")...) }
			if !c.lastMoment {
				change()
				change = func() {}
			}
			must.Be(s, s.trySwitch(at("cutting over", change)), reshard.ErrDiverged, c.want, "abort")
			must.Equal(s, s.count("users"), 10)
			must.Equal(s, must.Get(s.mover().Status(s.Context()))(s).Next, "abort")
			s.abort()
			s.exec("home", "DELETE FROM items", refill, fmt.Sprintf("INSERT INTO items (id, order_id) VALUES (%d, %d)", orderOf(3)+1<<32, orderOf(3)))
		}

		s.copy("home", "a,b")
		s.exec("home", "CREATE TABLE later (id BIGINT PRIMARY KEY)")
		s.start(shardsql.WithTables(shardsql.Table{Name: "later", Key: "id"}))
		must.Be(s, s.trySwitch(), reshard.ErrDiverged, "are now items, later, orders, users")
	})
}

func TestUsersTriggersFireOnce(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Durable, func(s *site) {
		trigger := []string{"CREATE TRIGGER counts AFTER INSERT ON orders BEGIN UPDATE users SET n = n + 1, email = email || '''' WHERE id = NEW.user_id; END"}
		if s.server.IsMySQL() {
			trigger = []string{"CREATE PROCEDURE bump(who BIGINT) UPDATE users SET n = n + 1 WHERE id = who",
				"CREATE TRIGGER marks AFTER INSERT ON orders FOR EACH ROW UPDATE users SET email = CONCAT(email, '''') WHERE id = NEW.user_id -- why",
				"CREATE TRIGGER counts AFTER INSERT ON orders FOR EACH ROW PRECEDES marks CALL bump(NEW.user_id)"}
		} else if s.server == testdb.Postgres {
			trigger = []string{"CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE users SET n = n + 1, email = email || '''' WHERE id = NEW.user_id; RETURN NULL; END $$",
				"CREATE TRIGGER counts AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION bump()"}
		}
		s.shop(2, trigger...)
		must.Contain(s, "\n"+s.findings("home", "a,b"), "\n!trigger counts: it uses users, and will see and write its own database only")
		accepted := reshard.WithAccepted("counts", "marks", "bump")
		s.copy("home", "a,b", accepted)
		s.abort()
		must.Equal(s, s.objects("a"), nil)
		for i, names := range [][2]string{{"home", "a,b"}, {"a,b", "c"}} {
			s.move(names[0], names[1], accepted)
			s.do("INSERT INTO orders (id, user_id) VALUES (%d, %d)", orderOf(128)+sqltype.ID(128*i), base)
		}
		must.Equal(s, s.rows("c", "SELECT email, n FROM users"), []string{"u0''|2", "u1|0"})
	})
}

func TestOldIDsStayReachable(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		s.shop(4)
		s.exec("home", fmt.Sprintf("INSERT INTO orders VALUES (2, %d)", base+1), "INSERT INTO items VALUES (130, 2)") // behind the application's back
		must.Contain(s, s.findings("home", "a,b"), "old IDs orders: some IDs are from before", "old IDs items: it is placed by an ID of orders",
			"!foreign key items.part", "give items a column user_id")
		s.copy("home", "a,b", reshard.WithDroppedForeignKeys("part"))
		late := base + 1<<40
		must.OK(s, s.trySwitch(at("cutting over", func() {
			if s.server != testdb.SQLite {
				s.exec("home", fmt.Sprintf("INSERT INTO orders VALUES (%d, %d)", late, base+1))
			}
		})))
		s.verify()
		must.Equal(s, s.do("DELETE FROM orders WHERE id = 2"), 1)
		must.Equal(s, s.do("DELETE FROM orders WHERE id = %d", late) == 1, s.server != testdb.SQLite)
	})
}

// MariaDB prepares a statement again only if it is older than a new trigger. Without this, the soak meets one that is not.
func TestMariaDBsTriggersAreDatedAfterTheirWait(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.MariaDB).shop(1)
	var start string
	s.copy("home", "a,b", at("starting to log", func() { start = s.rows("home", "SELECT NOW(2) + INTERVAL 1 SECOND")[0] }))
	must.Equal(t, s.rows("home", "SELECT MIN(created) > '"+strings.TrimSuffix(start, "Z")+"' FROM information_schema.triggers WHERE trigger_schema = DATABASE()"), []string{"1"})
}
