package migrations_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/snowflake"
)

func TestPlanSaysWhatWillBreak(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE categories (id TINYINT AUTO_INCREMENT PRIMARY KEY, parent_id INT) AUTO_INCREMENT = 65",
			"CREATE TABLE items (id BIGINT AUTO_INCREMENT PRIMARY KEY, category_id TINYINT, twice INT AS (category_id * 2), CONSTRAINT low CHECK (category_id < 99), FOREIGN KEY (category_id) REFERENCES categories (id))",
			"INSERT INTO items (id) VALUES (1541815603606036480)",
			"CREATE TABLE events (id INT AUTO_INCREMENT PRIMARY KEY, MainCategoryId DOUBLE, paid INT) PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (1000))",
			"CREATE PROCEDURE lookup(n SMALLINT, size INT) SELECT * FROM categories WHERE id = n LIMIT size",
			"CREATE FUNCTION newest() RETURNS INT READS SQL DATA RETURN (SELECT MAX(c.id) FROM categories c)",
			"CREATE PROCEDURE note(what BIGINT) INSERT INTO events (paid) VALUES (1)",
			"CREATE TRIGGER calls AFTER DELETE ON categories FOR EACH ROW CALL note(OLD.id)",
			"CREATE TRIGGER copies AFTER INSERT ON categories FOR EACH ROW INSERT INTO events SET paid = NEW.id + 1")
		p := must.Get(s.migrator().Plan(s.Context(), migrations.Widen))(s)[0]
		must.Equal(s, fmt.Sprintf("%s %d %.2f %s", p.Keys[0].Table, p.Keys[0].Highest, p.Keys[0].Full, p.Keys[0].Next), "categories 64 0.50 widen")
		must.Equal(s, []string{p.Suspects[0].Reference, p.Suspects[1].Reference}, []string{"categories.parent_id=categories.id", "events.MainCategoryId=categories.id"})
		must.Contain(s, strings.Join(p.Warnings, "\n"), "items.id has reached 1541815603606036480", "generated column items.twice", "how high items.category_id",
			"events is partitioned by id", "lookup takes n as smallint", "computes events.paid", "copies inserts into events without an ID",
			"newest returns int", "note inserts into events without an ID", "calls hands categories.id to")
		must.Equal(s, []int{len(p.Warnings), len(p.Suspects), len(p.Blockers)}, []int{10, 2, 0})
		must.Equal(s, len(s.rows("SHOW TABLES")), 3)
	})
}

func TestPlanLooksAhead(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE trail (secret INT INVISIBLE, who INT)",
			"CREATE TRIGGER copies AFTER INSERT ON users FOR EACH ROW INSERT INTO trail VALUES (NEW.id)")
		plans := must.Get(s.migrator().Plan(s.Context(), migrations.Widen, migrations.Finish))(s)
		must.Equal(s, fmt.Sprint(len(plans[0].Columns), plans[0].Columns[1].Column), "2who")
		must.Contain(s, plans[1].Actions[1].SQL[0], "MODIFY `id` bigint NOT NULL")
	})
}

// remedy runs the statement with which an error ends.
func (s *site) remedy(err error) {
	s.Helper()
	must.Fail(s, err, "run: ")
	_, statement, _ := strings.Cut(err.Error(), "run: ")
	s.exec(statement)
}

func TestJournalOfACopiedDatabase(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE p (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE c (p_id INT, CONSTRAINT fk FOREIGN KEY (p_id) REFERENCES p (id))")
		clone := newSite(s.T, s.Server)
		s.run(migrations.Widen, migrations.WithProgress(func(p migrations.Progress) {
			if strings.HasPrefix(p.Doing, "widen c") { // the foreign key is absent
				for _, table := range []string{"p", "c", "gormflake_journal"} {
					clone.exec(fmt.Sprintf("CREATE TABLE %s LIKE %s.%[1]s", table, s.Schema), fmt.Sprintf("INSERT INTO %s SELECT * FROM %s.%[1]s", table, s.Schema))
				}
			}
		}))
		clone.remedy(clone.try(migrations.Widen))
		must.Equal(s, must.Get(clone.migrator().Status(s.Context()))(s).AbsentForeignKeys, []string{"c.fk"})
		clone.exec("DROP TABLE c")
		clone.remedy(clone.try(migrations.Widen))
		clone.run(migrations.Switch)
	})
}

func TestProblemsAreFoundBeforeAnythingChanges(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE scores (user_id DOUBLE)",
			"CREATE TABLE tags (user_id INT, name VARCHAR(767) CHARACTER SET utf8mb4, KEY full_name (user_id, name))")
		before := s.describe()
		for cause, opt := range map[string]migrations.Option{
			"no table `user`":                   migrations.WithTables("user"),
			"`scores` has no AUTO_INCREMENT":    migrations.WithTables("scores"),
			"`scores`.`uid`, which does not":    migrations.WithReferences("scores.uid=users.id"),
			"scores.user_id is double":          migrations.WithReferences("scores.user_id=users.id"),
			"full_name of tags would grow":      migrations.WithReferences("`tags`.`user_id` = users.id"),
			"column that is not being migrated": migrations.WithReferences("tags.user_id=scores.user_id"),
			"the key goes on the right":         migrations.WithReferences("users.id=tags.user_id"),
			"unsupported":                       migrations.WithConfirm(func(*migrations.Plan) error { return errors.ErrUnsupported }),
		} {
			must.Fail(s, s.try(migrations.Widen, opt), cause)
		}
		must.Fail(s, must.Err(migrations.New(s.db, migrations.WithReferences("users.id"))), "child.column=parent.id")
		must.Fail(s, s.try("shrink"), "not a step")
		limited := must.Get(migrations.New(s.Account(s, "SELECT, INSERT, UPDATE, DELETE, CREATE").Open(s)))(s)
		must.Be(s, must.Err(limited.Run(s.Context(), migrations.Widen)), migrations.ErrBlocked, "ALTER privilege on users")
		s.same(s.describe(), before)
		must.Equal(s, len(s.rows("SHOW TABLES")), 3)

		limited = must.Get(migrations.New(s.Account(s, "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER").Open(s), migrations.WithBlockingCopy()))(s)
		must.Get(limited.Run(s.Context(), migrations.Widen))(s)
		must.Be(s, must.Err(limited.Run(s.Context(), migrations.Switch)), migrations.ErrBlocked, "TRIGGER privilege", "LOCK TABLES privilege")
		s.run(migrations.Switch, migrations.WithDismissed("scores.user_id", "tags.user_id"))
		must.Fail(s, must.Err(limited.Run(s.Context(), migrations.All)), "cannot see whether that table is switched")
	})
}

func TestStepsComeInOrder(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE others (id INT AUTO_INCREMENT PRIMARY KEY)")
		users := migrations.WithTables("users")
		for _, c := range []struct {
			step    migrations.Step
			refused map[migrations.Step]string
			state   migrations.State
		}{
			{migrations.Widen, map[migrations.Step]string{"switch": "widen comes next", "rollback": "widen comes next", "finish": "widen comes next"}, migrations.Widened},
			{migrations.Switch, map[migrations.Step]string{"rollback": "switch comes next", "finish": "switch comes next"}, migrations.Switched},
			{migrations.Rollback, nil, migrations.RolledBack},
			{migrations.Switch, map[migrations.Step]string{"finish": "switch comes next"}, migrations.Switched},
			{migrations.Finish, nil, migrations.Finished},
			{migrations.Widen, map[migrations.Step]string{"rollback": "finished"}, migrations.Finished},
		} {
			for step, cause := range c.refused {
				must.Be(s, s.try(step, users), migrations.ErrOutOfOrder, cause)
			}
			must.Equal(s, s.run(c.step, users).Keys[0].State, c.state)
		}
		must.Equal(s, s.columnType("others", "id"), "int")
	})
}

// Journals and triggers stay in users' databases.
func TestStoredFormats(t *testing.T) {
	s := newSite(t, testdb.MySQL)
	s.exec("CREATE TABLE p (id BIGINT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE c (p_id INT, KEY (p_id))",
		"CREATE TABLE gormflake_journal (name VARCHAR(600) NOT NULL PRIMARY KEY, format INT NOT NULL, body LONGTEXT NOT NULL)",
		strings.NewReplacer("DB", s.Schema, "~", "`").Replace(`INSERT INTO gormflake_journal VALUES
			('key ~DB~.~p~', 1, '{"key":{"schema":"DB","table":"p","column":"id"},"definition":"~id~ int NOT NULL AUTO_INCREMENT","counter":"50"}'),
			('foreign key ~DB~.~c~.~fk~', 1, '{"foreign_key":{"name":"fk","child":{"schema":"DB","table":"c"},"columns":["p_id"],"parent":{"schema":"DB","table":"p"},"parent_columns":["id"]},
				"definition":"CONSTRAINT ~fk~ FOREIGN KEY (~p_id~) REFERENCES ~p~ (~id~)"}')`))
	must.Equal(t, must.Get(s.migrator().Status(t.Context()))(t).AbsentForeignKeys, []string{"c.fk"})
	s.run(migrations.Widen)
	must.Contain(t, s.describe(), "CONSTRAINT `fk`", "`p_id` bigint", "AUTO_INCREMENT=50")

	s.run(migrations.Switch)
	must.Fail(t, must.Err(s.db.Exec("INSERT IGNORE INTO p VALUES ()")), "Error 1364", "gormflake fence v1: the application must supply the ID of p")
	s.exec(fmt.Sprint("INSERT INTO p VALUES (", aSnowflake, ")"))
	s.run(migrations.Rollback)
	s.exec(fmt.Sprint("INSERT IGNORE INTO p VALUES (", aSnowflake, "), (NULL)"))
	must.Fail(t, must.Err(s.db.Exec("INSERT INTO p VALUES (?)", aSnowflake+1)), "Error 1644", "gormflake guard v1: the database must assign the ID of p")

	s.exec("UPDATE gormflake_journal SET format = 3")
	must.Fail(t, s.try(migrations.Switch), "format 3", "upgrade")
}

// With a short sequence, the IDs that the guard lets through above the counter span several nodes.
func TestGuardRefusesTheNextSnowflakesOfAShortLayout(t *testing.T) {
	eachServer(t, func(s *site) {
		layout := snowflake.Default()
		layout.TimeBits, layout.NodeBits, layout.SequenceBits = 39, 7, 7
		id := func(tick, node int64) int64 { return (1<<30+tick)<<14 | node<<7 }
		s.exec("CREATE TABLE t (id BIGINT AUTO_INCREMENT PRIMARY KEY)")
		s.run(migrations.Switch)
		s.exec(fmt.Sprintf("INSERT INTO t VALUES (%d), (%d)", id(0, 3), id(0, 120)))
		s.run(migrations.Rollback, migrations.WithLayout(layout))
		for _, next := range []int64{id(1, 3), id(1, 120), id(2, 3)} {
			must.Fail(s, must.Err(s.db.Exec("INSERT INTO t VALUES (?)", next)), "gormflake guard v1")
		}
	})
}
