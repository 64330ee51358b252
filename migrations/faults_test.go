package migrations_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

func TestMain(m *testing.M) { child.Main(m, map[string]child.Program{"migrate": migrateUntilKilled}) }

// migrateUntilKilled runs a step, and kills its own process after a number of statements that change something.
func migrateUntilKilled(args []string) error {
	left, _ := strconv.Atoi(args[2])
	connector, err := mysql.MySQLDriver{}.OpenConnector(args[0])
	if err != nil {
		return err
	}
	m, err := migrations.New(sql.OpenDB(&fuse{connector, left}), migrations.WithBlockingCopy())
	if err == nil {
		_, err = m.Run(context.Background(), migrations.Step(args[1]))
	}
	return err
}

var laterGuard = regexp.MustCompile(`gormflake_away_\w+_[1-9]`)

type fuse struct {
	driver.Connector
	left int
}

func (f *fuse) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := f.Connector.Connect(ctx)
	return fusedConn{conn, f}, err
}

type fusedConn struct {
	driver.Conn
	fuse *fuse
}

func (c fusedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
	// A key's guards are all alike, so only the first counts.
	if !strings.HasPrefix(query, "SET ") && !strings.HasPrefix(query, "USE ") && !laterGuard.MatchString(query) {
		c.fuse.left--
		if c.fuse.left == 0 {
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
	}
	return result, err
}

func (c fusedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.Conn.(driver.QueryerContext).QueryContext(ctx, query, args)
}

// The schema has a cycle, a self-reference and an implicit index, and is small because it is built for every kill.
var small = []string{
	"CREATE TABLE a (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, b_id INT, a_id INT UNSIGNED, FOREIGN KEY (a_id) REFERENCES a (id)) AUTO_INCREMENT = 70",
	"CREATE TABLE b (id INT AUTO_INCREMENT PRIMARY KEY, a_id INT UNSIGNED, FOREIGN KEY (a_id) REFERENCES a (id) ON DELETE CASCADE)",
	"ALTER TABLE a ADD CONSTRAINT back FOREIGN KEY (b_id) REFERENCES b (id)",
	"INSERT INTO a (id) VALUES (1)", "INSERT INTO b VALUES (1, 1)",
}

func TestKillAfterEachStatement(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		for _, steps := range [][]migrations.Step{{"widen", "switch", "rollback", "switch", "finish"}, {"all"}} {
			s := newSite(t, server)
			s.exec(small...)
			var want []string
			for _, step := range steps {
				s.run(step)
				want = append(want, s.describe())
			}
			// Round n kills every step after its nth statement. Only a soak has every round.
			stride := 5
			if os.Getenv("GORMFLAKE_SOAK") != "" {
				stride = 1
			}
			for n, killed := (stride+1)/2, true; killed; n += stride {
				t.Run(fmt.Sprint(steps[0], n), func(t *testing.T) {
					s := newSite(t, server)
					s.exec(small...)
					killed = false
					for i, step := range steps {
						out, err := child.Command(t, "migrate", s.DSN, string(step), strconv.Itoa(n)).CombinedOutput()
						must.True(t, err == nil || err.Error() == "signal: killed", "%s: %v: %s", step, err, out)
						killed = killed || err != nil
						must.OK(t, s.try(step))
						s.same(s.describe(), want[i])
					}
					must.True(t, killed || n > 15, "a whole migration took only %d statements", n)
				})
			}
		}
	})
}

func TestLongTransactionDoesNotStallWriters(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(small...)
		long := must.Get(s.db.Begin())(s)
		must.Get(long.Exec("SELECT * FROM b"))(s)
		done := make(chan error)
		var waits atomic.Int64
		go func() {
			done <- s.online().try(migrations.Widen, migrations.WithProgress(func(p migrations.Progress) {
				if p.Waiting && waits.Add(1) == 3 {
					_ = long.Commit()
				}
			}))
		}()
		// The server fails a writer that has waited 2 s for the table.
		writer := s.With("lock_wait_timeout=2").Open(s)
		for {
			select {
			case err := <-done:
				must.OK(s, err)
				must.True(s, waits.Load() >= 3, "the migration waited %d times", waits.Load())
				return
			case <-time.After(50 * time.Millisecond):
				_, err := writer.Exec("INSERT INTO b VALUES ()")
				// Changing a foreign key can also make a writer a deadlock's victim.
				must.True(s, err == nil || strings.Contains(err.Error(), "Deadlock"), "%v", err)
			}
		}
	})
}

func TestCancelEndsTheStatementOnTheServer(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE p (id INT AUTO_INCREMENT PRIMARY KEY, a CHAR(200), KEY (a))", "CREATE TABLE c (p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))", "INSERT INTO p VALUES ()")
		for range 16 {
			s.exec("INSERT INTO p (a) SELECT UUID() FROM p")
		}
		copying := func() int {
			return len(s.rows("SELECT id FROM information_schema.processlist WHERE db = ? AND info LIKE 'ALTER TABLE % MODIFY %'", s.Schema))
		}
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		done, asked, answer := make(chan error), make(chan struct{}), make(chan error)
		go func() {
			done <- must.Err(s.migrator(migrations.WithConfirm(func(*migrations.Plan) error {
				close(asked)
				return <-answer
			})).Run(ctx, migrations.Widen))
		}()
		<-asked
		must.Be(s, s.try(migrations.Widen), migrations.ErrBusy)
		answer <- nil
		must.Eventually(s, "the copy", func() bool { return copying() > 0 })
		cancel()
		must.Be(s, <-done, context.Canceled, "run again")
		must.Equal(s, copying(), 0)
		must.Equal(s, s.columnType("p", "id"), "int")
		must.Contain(s, s.rows("SHOW CREATE TABLE c")[0], "FOREIGN KEY")
	})
}

func TestWritesThatAnAbsentKeyWouldActOnAreRefused(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE g (id BIGINT PRIMARY KEY)", "INSERT INTO g VALUES (1), (2)",
			"CREATE TABLE p (id INT AUTO_INCREMENT PRIMARY KEY, g_id BIGINT, FOREIGN KEY (g_id) REFERENCES g (id) ON DELETE CASCADE)", "INSERT INTO p VALUES (1, 1), (2, 1)",
			"CREATE TABLE c (id INT PRIMARY KEY, p_id INT, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)", "INSERT INTO c VALUES (1, 1)")
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		must.Fail(s, must.Err(s.migrator(once("widen c", cancel)).Run(ctx, migrations.Widen)), "are absent")
		for _, write := range []string{"DELETE FROM p WHERE id = 1", "UPDATE p SET id = 9 WHERE id = 1", "DELETE FROM g WHERE id = 1", "INSERT INTO c VALUES (2, 404)", "UPDATE c SET p_id = 404"} {
			must.Fail(s, must.Err(s.db.Exec(write)), "c_ibfk_1 is away")
		}
		s.exec("INSERT INTO c VALUES (2, 1), (3, NULL)", "UPDATE c SET id = 4 WHERE id = 2", "DELETE FROM p WHERE id = 2", "DELETE FROM g WHERE id = 2")

		must.Equal(s, s.online().run(migrations.Widen).Orphans, []migrations.Orphans{})
		s.exec("DELETE FROM g")
		must.Equal(s, s.rows("SELECT id FROM c"), []string{"3"})
		must.True(s, !strings.Contains(s.describe(), "gormflake_"), "something is left: %s", s.describe())
	})
}

func TestOrphansAreReportedAndKept(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec(small...)
		result := must.Get(s.migrator(migrations.WithProgress(func(p migrations.Progress) {
			if strings.HasPrefix(p.Doing, "widen b") {
				s.with("foreign_key_checks=0").exec("INSERT INTO b VALUES (2, 404)")
			}
		})).Run(s.Context(), migrations.Widen))(s)
		must.Equal(s, fmt.Sprint(len(result.Orphans), result.Orphans[0].Table, result.Orphans[0].Rows), "1b1")
		must.Equal(s, s.rows(result.Orphans[0].Query), []string{"2 | 404"})
		must.Equal(s, len(s.run(migrations.Switch).Orphans), 1)
		s.exec("DELETE FROM b WHERE id = 2")
		must.Equal(s, len(must.Get(s.migrator().Status(s.Context()))(s).Orphans), 0)
	})
}

func TestLongQueryDoesNotStallWritersOfAParent(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE p (id BIGINT AUTO_INCREMENT PRIMARY KEY, n INT)", "INSERT INTO p VALUES (1, 0)",
			"CREATE TABLE c (id BIGINT AUTO_INCREMENT PRIMARY KEY, p_id BIGINT, FOREIGN KEY (p_id) REFERENCES p (id))")
		var group errgroup.Group
		group.Go(func() error { return must.Err(s.db.Exec("SELECT SLEEP(7) FROM p")) })
		must.Eventually(s, "the query", func() bool {
			return len(s.rows("SELECT id FROM information_schema.processlist WHERE db = ? AND state = 'User sleep'", s.Schema)) > 0
		})
		group.Go(func() error { return s.try(migrations.Switch, migrations.WithTables("c")) })
		writer := s.With("lock_wait_timeout=2").Open(s)
		for range 50 {
			time.Sleep(100 * time.Millisecond)
			must.Get(writer.Exec("UPDATE p SET n = n + 1"))(s)
		}
		must.OK(s, group.Wait())
	})
}
