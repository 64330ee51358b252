package migrations_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

func (s *site) online() migrations.Option {
	testdb.Program(s, "pt-online-schema-change")
	config := must.Get(mysql.ParseDSN(s.DSN))(s)
	host, port, _ := strings.Cut(config.Addr, ":")
	return migrations.WithOnline(migrations.Online{Host: host, Port: port, User: config.User, Password: config.Passwd})
}

func TestOnline(t *testing.T) {
	eachServer(t, func(s *site) {
		plan := must.Get(s.loadAwkward().migrator(s.online()).Plan(s.Context(), migrations.Widen))(s)[0]
		must.Contain(s, strings.Join(plan.Warnings, "\n"), "audit has no primary key", "cannot take")
		s.takesSnowflakes(s.wholeWay(s.online(), migrations.WithDismissed("audit.user_id")))
	})
}

func TestOnlineLeavesOutTablesThatTheToolWouldDamage(t *testing.T) {
	eachServer(t, func(s *site) {
		const key = "id INT AUTO_INCREMENT PRIMARY KEY"
		s.exec("CREATE TABLE a ("+key+", v VARCHAR(9) COMMENT 'user''s generated key')", "INSERT INTO a VALUES (1, 'k')",
			"CREATE TABLE b (k FLOAT PRIMARY KEY, a_id INT, FOREIGN KEY (a_id) REFERENCES a (id))",
			"CREATE TABLE c ("+key+", v ENUM('ok', '👍') CHARSET utf8mb4)", "INSERT INTO c VALUES (1, '👍')",
			"CREATE TABLE d ("+key+", v INT)", "CREATE TRIGGER own BEFORE INSERT ON d FOR EACH ROW SET NEW.v = 1",
			"CREATE TABLE e ("+key+", v INT, CONSTRAINT positive CHECK (v > 0))",
			"CREATE TABLE f ("+key+") ENGINE=MyISAM",
			"CREATE TABLE g ("+key+", v JSON COMMENT 'why?', twice BIGINT AS (length(v) * 2), at POINT, n FLOAT)", "INSERT INTO g (v, at, n) VALUES ('[1]', POINT(1, 2), 1/7)")
		before, result := s.describe(), s.run(migrations.Widen, s.online())
		var online []string
		for _, action := range result.Actions {
			if strings.HasPrefix(action.Description, "widen") && !action.BlocksWrites {
				online = append(online, action.Description)
			}
		}
		must.Equal(s, online, []string{"widen g (id) with pt-online-schema-change"})
		must.Equal(s, len(result.Warnings), 6)
		s.same(anyWidth(s.describe()), anyWidth(before))
	})
}

func TestOnlineKeepsConcurrentWrites(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 0)")
		done, online, writes := make(chan error), s.online(), 0
		go func() { done <- s.try(migrations.Widen, online) }()
		for ; ; writes++ {
			select {
			case err := <-done:
				must.OK(s, err)
				must.Equal(s, s.rows("SELECT COUNT(*) - 1, SUM(n) FROM t"), []string{fmt.Sprint(writes, " | ", writes)})
				return
			case <-time.After(5 * time.Millisecond):
				for _, write := range []string{"INSERT INTO t (n) VALUES (0)", "UPDATE t SET n = n + 1 WHERE id = 1"} {
					must.Eventually(s, write, func() bool { return must.Err(s.db.Exec(write)) == nil }) // it may be a deadlock's victim
				}
			}
		}
	})
}

// wrapTool runs a shell script in the tool's place. It gets the tool as $tool and its ALTER as $alter, and the
// other arguments as its own.
func (s *site) wrapTool(script string) migrations.Option {
	online, dir := s.online(), s.TempDir()
	script = fmt.Sprintf("#!/bin/sh\ntool=%s alter=$2; shift 2\ncase $alter in MODIFY*) ;; *) exit;; esac\n%s\n", testdb.Program(s, "pt-online-schema-change"), script)
	must.OK(s, os.WriteFile(filepath.Join(dir, "pt-online-schema-change"), []byte(script), 0o700))
	s.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return online
}

func TestOnlineRefusesAnUnequalCopy(t *testing.T) {
	s := newSite(t, testdb.MySQL)
	s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 5), (2, NULL)")
	before := s.describe()
	must.Fail(t, s.try(migrations.Widen, s.wrapTool(`exec $tool --alter "$alter, MODIFY n DECIMAL(5, 1)" "$@"`)), "2 rows with checksum", "left as it was")
	s.same(s.describe(), before)
}

func TestOnlineRefusesATableThatWasAlteredMeanwhile(t *testing.T) {
	s, dir := newSite(t, testdb.MariaDB), t.TempDir()
	s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	online, done := s.wrapTool(`$tool --alter "$alter" "$@"; cd `+dir+`; touch copied; until [ -e altered ]; do sleep 0.05; done`), make(chan error)
	go func() { done <- s.try(migrations.Widen, online) }()
	must.Eventually(t, "the copy", func() bool { return must.Err(os.Stat(filepath.Join(dir, "copied"))) == nil })
	s.exec("ALTER TABLE t ADD paid INT DEFAULT 99")
	must.OK(t, os.WriteFile(filepath.Join(dir, "altered"), nil, 0o600))
	must.Fail(t, <-done, "altered during its copy")
	must.Equal(t, s.rows("SELECT * FROM t"), []string{"1 | 99"})
}

func TestOnlineRefusesAHiddenForeignKey(t *testing.T) {
	eachServer(t, func(s *site) {
		s.other = s.Server.New(s).Schema
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE "+s.other+".mail (t_id INT, FOREIGN KEY (t_id) REFERENCES "+s.Schema+".t (id))")
		before, account := s.describe(), s.Account(s, "ALL")
		m := must.Get(migrations.New(account.Open(s), s.online()))(s)
		must.Be(s, must.Err(m.Run(s.Context(), migrations.Widen)), migrations.ErrBlocked, "PROCESS")
		s.exec("GRANT PROCESS, SUPER ON *.* TO " + must.Get(mysql.ParseDSN(account.DSN))(s).User + "@'127.0.0.1'")
		m = must.Get(migrations.New(account.Open(s), s.online()))(s)
		must.Fail(s, must.Err(m.Run(s.Context(), migrations.Widen)), "/mail refers to the table")
		s.same(s.describe(), before)
	})
}

// The states are built by hand: they are what a kill leaves before the swap and after it.
func TestInterruptedOnlineCopyIsCleanedUp(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		s.run(migrations.Widen)
		want := s.describe()
		for _, swap := range []string{"DO 0", "RENAME TABLE t TO gormflake_original, gormflake_copy TO t"} {
			s.exec("CREATE TABLE gormflake_copy LIKE t", "INSERT INTO gormflake_copy SELECT * FROM t",
				"CREATE TRIGGER pt_osc_x_ins AFTER INSERT ON t FOR EACH ROW REPLACE INTO `gormflake_copy` VALUES (NEW.id)", swap,
				strings.ReplaceAll("INSERT INTO gormflake_journal VALUES ('copy `DB`.`t`', 1, '"+`{"copied":{"schema":"DB","table":"t"}}')`, "DB", s.Schema))
			must.Be(s, s.try(migrations.Switch), migrations.ErrOutOfOrder, "interrupted")
			s.run(migrations.Widen)
			s.same(s.describe(), want)
		}
	})
}
