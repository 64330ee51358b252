package migrations_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

// once returns an option that calls a function when a run first says that it is doing something.
func once(doing string, do func()) migrations.Option {
	done := false
	return migrations.WithProgress(func(p migrations.Progress) {
		if !done && strings.HasPrefix(p.Doing, doing) {
			done = true
			do()
		}
	})
}

// stopAt interrupts an online widen.
func (s *site) stopAt(doing string) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	must.Be(s, must.Err(s.online().migrator(once(doing, cancel)).Run(ctx, migrations.Widen)), context.Canceled)
}

var pair = []string{
	"CREATE TABLE p (id INT AUTO_INCREMENT PRIMARY KEY, n INT, CONSTRAINT positive CHECK (n > 0))",
	"CREATE TABLE c (id BIGINT PRIMARY KEY, p_id INT, CONSTRAINT owner FOREIGN KEY (p_id) REFERENCES p (id))",
	"INSERT INTO p VALUES (1, 1), (2, 2)", "INSERT INTO c VALUES (1, 1)",
}

func TestPlanGivesTheCostAndNamesWhatCannotBeCopiedOnline(t *testing.T) {
	eachServer(t, func(s *site) {
		s = s.online()
		s.exec(pair...)
		s.exec("ANALYZE TABLE p, c", "CREATE TABLE alone (id INT AUTO_INCREMENT PRIMARY KEY)")
		plan := s.plan(migrations.Widen)
		must.Equal(s, fmt.Sprint(plan.Blockers, plan.Copies[0].Tables, plan.Copies[1].Tables, plan.Copies[1].Rows), "[] [alone] [p c] 3")
		must.True(s, plan.Copies[1].Bytes > 0 && plan.Copies[1].Stall > plan.Copies[0].Stall, "the copies are %+v", plan.Copies)

		s.exec("CREATE TABLE old (id INT AUTO_INCREMENT PRIMARY KEY) ENGINE=MyISAM", "CREATE TABLE days (id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED)",
			"CREATE TABLE heap (p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))", "INSERT INTO heap VALUES (NULL)"+strings.Repeat(", (NULL)", 10_000))
		must.Be(s, s.try(migrations.Widen), migrations.ErrBlocked, "old cannot be copied online", "MyISAM", "days cannot", "local time", "heap cannot", "no index", "--online=false")
		s.run(migrations.Widen, migrations.WithBlockingCopy(), migrations.WithTables("old", "days"))
	})
}

func TestAbortTakesACopyBackUntilATableIsSwapped(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(pair...)
		before := s.describe()
		s.stopAt("comparing")
		must.Equal(s, must.Get(s.migrator().Status(s.Context()))(s).Copying, []string{"p", "c"})
		must.Be(s, s.try(migrations.Switch), migrations.ErrOutOfOrder, "run widen again, or abort")
		must.Equal(s, s.run(migrations.Abort).Actions[0].BlocksWrites, s.Server == testdb.MySQL) // for the CHECK
		s.same(s.describe(), before)

		s.stopAt("swapping p")
		must.Be(s, s.try(migrations.Abort), migrations.ErrBlocked, "swapped already", "Run widen")
		s.online().run(migrations.Widen)
		s.same(anyWidth(s.describe()), anyWidth(before))
	})
}

func TestDDLDuringACopyStopsItBeforeASwap(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		for _, change := range [][2]string{
			{"copying", "ALTER TABLE t ADD paid INT DEFAULT 99"},
			{"copying", "CREATE TRIGGER own BEFORE UPDATE ON t FOR EACH ROW SET NEW.paid = 1"},
			{"swapping", "TRUNCATE TABLE t"},
			{"swapping", "CREATE TABLE late (t_id INT, FOREIGN KEY (t_id) REFERENCES t (id))"},
		} {
			must.Fail(s, s.online().try(migrations.Widen, once(change[0], func() { s.exec(change[1]) })), "has been changed during its copy", "taken back")
			must.Equal(s, s.columnType("t", "id"), "int")
			must.True(s, !strings.Contains(s.describe(), "gormflake_"), "something is left: %s", s.describe())
		}
		must.Equal(s, s.rows("SELECT paid FROM t"), []string(nil))
		s.exec("DROP TABLE late") // a rebuild changes neither the definition nor a row
		must.OK(s, s.online().try(migrations.Widen, once("swapping", func() { s.exec("ALTER TABLE t FORCE") })))
	})
}

// atSwap returns a migrator that calls a function ahead of each statement, once it has said that it is swapping.
func (s *site) atSwap(before func(statement string)) *migrations.Migrator {
	var swapping atomic.Bool
	var mu sync.Mutex
	pool := s.poolWith(func(_ mysqlConn, statement string) {
		mu.Lock()
		defer mu.Unlock()
		if swapping.Load() {
			before(statement)
		}
	})
	return must.Get(migrations.New(pool, once("swapping", func() { swapping.Store(true) })))(s)
}

// A transaction holds the ALTER up until the swap is about to lock the table, or has looked for DDL a second time.
func TestDDLThatIsRunningAtASwapStopsIt(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		const alter = "ALTER TABLE t ADD paid INT DEFAULT 99"
		var altering sync.WaitGroup
		var reader *sql.Tx
		looks := 0
		m := s.atSwap(func(statement string) {
			if strings.Contains(statement, "processlist WHERE info") {
				looks++
			}
			if reader == nil && (looks > 0 || strings.HasPrefix(statement, "LOCK TABLES")) {
				reader = must.Get(s.db.Begin())(s)
				must.Get(reader.Exec("SELECT * FROM t"))(s)
				altering.Go(func() { s.exec(alter) })
				must.Eventually(s, "the ALTER", func() bool {
					return s.rows("SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND info = ?", alter) != nil
				})
			}
			if looks > 1 || strings.HasPrefix(statement, "LOCK TABLES") {
				_ = reader.Rollback() // it may have ended already
				altering.Wait()
			}
		})
		must.Fail(s, must.Err(m.Run(s.Context(), migrations.Widen)), "has been changed during its copy", "taken back")
		must.Equal(s, s.rows("SELECT paid FROM t"), []string{"99"})
	})
}

// The run is also stopped right after that rename, and the next one has to notice.
func TestTableThatIsChangedJustBeforeItsRenameIsKept(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(pair...)
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		m := s.atSwap(func(statement string) {
			if strings.Contains(statement, "RENAME TABLE") && ctx.Err() == nil {
				s.exec("ALTER TABLE c ADD paid INT", "UPDATE c SET paid = 99")
				cancel()
			}
		})
		must.Be(s, must.Err(m.Run(ctx, migrations.Widen)), context.Canceled)
		err := s.online().try(migrations.Widen)
		must.Fail(s, err, "the copy is complete", "`c`", "gormflake_kept_")
		kept := s.rows("SHOW TABLES LIKE 'gormflake_kept%'")
		must.Equal(s, len(kept), 1)
		must.Fail(s, err, kept[0])

		// It is in the way of neither writes nor a later copy.
		s.exec("INSERT INTO c VALUES (2, 2)", "DELETE FROM c WHERE id = 1", "DELETE FROM p WHERE id = 1")
		must.Fail(s, must.Err(s.db.Exec("DELETE FROM p")), "owner")
		must.Equal(s, s.rows("SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()"), []string(nil))
		must.Equal(s, len(s.plan(migrations.Widen).Copies), 0)
		must.Equal(s, s.rows("SELECT paid FROM "+kept[0]), []string{"99"})
	})
}

func TestACopyKeepsItsRateAndGoesOnFromItsLastChunk(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.MariaDB).online()
	s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO t SELECT seq FROM seq_1_to_300", "ANALYZE TABLE t")
	var seen []migrations.Progress
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	options := []migrations.Option{migrations.WithMaxRate(400), migrations.WithProgress(func(p migrations.Progress) {
		if p.Rows > 0 {
			seen = append(seen, p)
		}
		if p.Rows >= 200 {
			cancel()
		}
	})}
	must.Be(t, must.Err(s.migrator(options...).Run(ctx, migrations.Widen)), context.Canceled)
	must.True(t, seen[0].Rows <= 100 && seen[0].TotalRows == 300 && seen[0].Rate > 0 && seen[0].Left > 0, "the first chunk: %+v", seen[0])
	shadow := s.rows("SHOW TABLES LIKE 'gormflake_new%'")[0]
	must.Equal(t, s.rows("SELECT COUNT(*) >= 200 FROM "+shadow), []string{"1"})
	seen = nil
	must.OK(t, s.try(migrations.Widen, options...))
	must.True(t, len(seen) <= 3, "the rest took the chunks %+v", seen)
	must.Equal(t, s.rows("SELECT COUNT(*) FROM t"), []string{"300"})

	s.exec("CREATE TABLE u (id INT AUTO_INCREMENT PRIMARY KEY)")
	must.Fail(t, s.try(migrations.Widen, migrations.WithReplicas(time.Second, s.db)), "replica 1", "no replica")
}

func TestOnlineCopyRefusesAHiddenForeignKey(t *testing.T) {
	eachServer(t, func(s *site) {
		s.other = s.Server.New(s).Schema
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE "+s.other+".mail (t_id INT, FOREIGN KEY (t_id) REFERENCES "+s.Schema+".t (id))")
		before, account := s.describe(), s.Account(s, "ALL")
		widen := func() error {
			return must.Err(must.Get(migrations.New(account.Open(s)))(s).Run(s.Context(), migrations.Widen))
		}
		must.Be(s, widen(), migrations.ErrBlocked, "PROCESS")
		s.exec("GRANT PROCESS, SUPER ON *.* TO " + must.Get(mysql.ParseDSN(account.DSN))(s).User + "@'127.0.0.1'")
		must.Fail(s, widen(), "/mail refers to it")
		s.same(s.describe(), before)
	})
}

// The states are built by hand: they are what a kill of pt-online-schema-change left before its swap and after it.
func TestCopyOfAnEarlierReleaseIsCleanedUp(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		s.run(migrations.Widen)
		want := s.describe()
		for _, swap := range []string{"ALTER TABLE t MODIFY id INT AUTO_INCREMENT", "RENAME TABLE t TO gormflake_original, gormflake_copy TO t"} {
			s.exec("CREATE TABLE gormflake_copy LIKE t", "INSERT INTO gormflake_copy SELECT * FROM t",
				"CREATE TRIGGER pt_osc_x_ins AFTER INSERT ON t FOR EACH ROW REPLACE INTO `gormflake_copy` VALUES (NEW.id)", swap,
				strings.ReplaceAll("INSERT INTO gormflake_journal VALUES ('copy `DB`.`t`', 1, '"+`{"copied":{"schema":"DB","table":"t"}}')`, "DB", s.Schema))
			must.Be(s, s.try(migrations.Switch), migrations.ErrOutOfOrder, "widen comes next")
			s.online().run(migrations.Widen)
			s.same(s.describe(), want)
		}
	})
}
