package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// restoredFrom loads a backup into new databases, and makes them a cluster.
func (s site) restoredFrom(folder string, names ...string) site {
	restored := site{s.T, map[string]testdb.Database{}}
	for _, name := range names {
		restored.at[name] = s.at[name].Server.New(s)
		restored.at[name].LoadBackup(s, s.at[name], filepath.Join(folder, name+".sql"))
	}
	restored.run("accept --yes")
	return restored
}

func TestBackupAtEachStepOfAMove(t *testing.T) {
	testdb.Soak(t)
	eachServer(t, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server.New(t)).with("a", server.New(t)).with("b", server.New(t))
		s.at["home"].FindDumper(t)
		copying, switched := t.TempDir(), t.TempDir()
		s.run("reshard copy --from home --to a,b --yes --ignore-processes")
		must.Contain(t, s.run("backup --to "+copying), "reshard abort")

		// The cut-over begins while a dump has the table open, and is stuck there.
		var once sync.Once
		var mover sync.WaitGroup
		var switchErr error
		ended := make(chan struct{})
		proxy := &testdb.Proxy{Meddle: func(_ int64, fromClient bool, packet string) bool {
			if fromClient && (strings.Contains(packet, "FROM `users`") && strings.Contains(packet, "SQL_NO_CACHE") || strings.Contains(packet, "TO stdout")) {
				once.Do(func() { mover.Go(func() { switchErr = s.try("reshard switch --yes --ignore-processes") }) })
				<-ended
			}
			return true
		}}
		err := s.with("home", proxy.Before(t, s.at["home"])).try("backup --to " + switched)
		close(ended)
		mover.Wait()
		must.Fail(t, err, "a cut-over")
		must.OK(t, switchErr)
		must.Contain(t, s.run("backup --to "+switched), "reshard finish")

		before := s.restoredFrom(copying, "home")
		before.run("reshard abort --yes --gone a --gone b")
		before.run("verify")
		must.OK(t, before.start())
		after := s.restoredFrom(switched, "home", "a", "b")
		after.run("reshard finish --yes")
		after.run("verify")
		must.OK(t, after.start())
		must.Fail(t, must.Err(after.at["home"].Open(t).Exec("SELECT * FROM users")))
		s.run("verify")
	})
}

func TestBackupThatIsDisturbed(t *testing.T) {
	testdb.Soak(t)
	program := child.Build(t, "../gormflake")
	eachServer(t, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server.New(t), server.New(t))
		s.at["home"].FindDumper(t)
		s.exec("1", "CREATE TABLE things (n INT)", "INSERT INTO things VALUES (1)")
		// attempt disturbs a backup when shard 1 is first sent some text, and returns what it has said and left.
		attempt := func(shell, at string, disturb func(*os.Process) (passOn bool)) (said, left string) {
			parent, started := t.TempDir(), make(chan *os.Process, 1)
			var once sync.Once
			proxy := &testdb.Proxy{Meddle: func(_ int64, fromClient bool, packet string) bool {
				passOn := true
				if at != "" && fromClient && strings.Contains(packet, at) {
					once.Do(func() { passOn = disturb(<-started) })
				}
				return passOn
			}}
			var out strings.Builder
			args := s.with("1", proxy.Before(t, s.at["1"])).args("backup --to " + parent + "/monday")
			cmd := exec.Command("sh", append([]string{"-c", shell + ` exec "$@"`, "sh", program}, args...)...)
			cmd.Stdout, cmd.Stderr = &out, &out
			must.OK(t, cmd.Start())
			started <- cmd.Process
			err := cmd.Wait()
			return fmt.Sprint(err, &out), fmt.Sprint(must.Get(os.ReadDir(parent))(t))
		}
		fails := func(shell, at string, disturb func(*os.Process) bool, want string) {
			t.Helper()
			said, left := attempt(shell, at, disturb)
			must.Contain(t, said, "exit status", want)
			must.Equal(t, left, "[]")
		}
		inHold, inDump, afterSnapshot := "READ UNCOMMITTED", "FROM `things`", "SAVEPOINT sp"
		if server == testdb.Postgres {
			inHold, inDump, afterSnapshot = "pg_export_snapshot", "COPY ", "pg_relation_filenode"
		}
		fails("PATH=/none;", "", nil, "the PATH has no")
		fails("ulimit -f 1;", "", nil, "file too large")
		fails("", inDump, func(*os.Process) bool { return false }, "dump has failed")
		fails("", inDump, func(p *os.Process) bool { return p.Signal(os.Interrupt) != nil }, "exit status")
		fails("", afterSnapshot, func(*os.Process) bool {
			s.exec("1", map[bool]string{true: "ALTER TABLE things ADD m INT", false: "TRUNCATE things"}[server.IsMySQL()])
			return true
		}, "")

		// The hold is there, and ends by itself.
		decide := func(wait time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			defer cancel()
			return db.ExecAll(ctx, s.at["home"].Open(t), "DELETE FROM gormflake_decisions WHERE id = ''")
		}
		said, left := attempt("", inHold, func(p *os.Process) bool {
			if _ = p.Signal(syscall.SIGSTOP); decide(300*time.Millisecond) == nil || decide(30*time.Second) != nil {
				t.Error("a paused backup should hold commits at first, and then let them go")
			}
			return p.Signal(syscall.SIGCONT) == nil
		})
		must.Contain(t, said+left, "<nil>", "[d monday/]")
		_, left = attempt("", inHold, func(p *os.Process) bool { return p.Kill() != nil })
		must.OK(t, decide(30*time.Second))
		must.Contain(t, left, "[d .monday.unfinished-")
	})
}

func TestBackupWithTheLeastAccount(t *testing.T) {
	testdb.Soak(t)
	const password = " a\"b'c\\n#d;$e\n@/é "
	eachServer(t, func(t *testing.T, server testdb.Server) {
		private := testdb.StartPrivate(t, string(server))
		s := newSite(t, server.NewAt(t, private.Address), server.NewAt(t, private.Address))
		s.at["home"].FindDumper(t)
		admin, limited := s.at["home"].Open(t), s
		if server == testdb.Postgres {
			rules := testdb.Value[string](t, admin, "SHOW hba_file")
			must.OK(t, os.WriteFile(rules, []byte("host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"), 0o600))
			testdb.Exec(t, admin, "SELECT pg_reload_conf()", "CREATE USER keeper IN ROLE pg_read_all_data, pg_write_all_data PASSWORD '"+strings.ReplaceAll(password, "'", "''")+"'")
			for name, d := range s.at {
				limited = limited.with(name, d.With("user=keeper&password="+url.QueryEscape(password)))
			}
			must.Contain(t, limited.run("backup --to "+t.TempDir()), "1.sql")
			return
		}
		const account, folder = "keeper@'127.0.0.1'", "/monday"
		testdb.Exec(t, admin, "CREATE USER "+account+" IDENTIFIED BY "+db.MySQLString(password), "CREATE FUNCTION one() RETURNS INT DETERMINISTIC RETURN 1")
		for name, d := range s.at {
			config := must.Get(mysql.ParseDSN(d.DSN))(t)
			if config.User, config.Passwd = "keeper", password; server == testdb.MySQL {
				config.TLSConfig = "skip-verify"
			}
			d.DSN = config.FormatDSN()
			limited = limited.with(name, d)
		}
		parent := t.TempDir()
		grant := func(privileges string) {
			for _, d := range s.at {
				testdb.Exec(t, admin, "GRANT "+privileges+" ON "+d.Schema+".* TO "+account)
			}
		}
		grant("SELECT, SHOW VIEW, EVENT")
		must.Fail(t, limited.try("backup --to "+parent+folder), "lacks TRIGGER")
		grant("TRIGGER")
		must.Fail(t, limited.try("backup --to "+parent+folder), "SHOW_ROUTINE")
		testdb.Exec(t, admin, map[testdb.Server]string{testdb.MySQL: "GRANT SHOW_ROUTINE ON *.* TO ", testdb.MariaDB: "GRANT SELECT ON mysql.proc TO "}[server]+account)
		must.Fail(t, limited.try("backup --to "+parent+folder), "needs LOCK TABLES")
		grant("LOCK TABLES")
		limited.run("backup --to " + parent + folder)
		must.Contain(t, string(must.Get(os.ReadFile(parent+folder+"/home.sql"))(t)), "FUNCTION `one`")

		home := s.at["home"]
		home.DSN = "root@unix(" + testdb.Value[string](t, admin, "SELECT @@socket") + ")/" + home.Schema
		s.with("home", home).run("backup --to " + t.TempDir())
		if server == testdb.MySQL { // which makes a certificate authority of its own
			cmd := exec.Command(child.Build(t, "../gormflake"), s.with("1", s.at["1"].With("ssl-mode=VERIFY_CA")).args("backup --to "+t.TempDir())...)
			cmd.Env = append(os.Environ(), "SSL_CERT_FILE="+testdb.Value[string](t, admin, "SELECT CONCAT(@@datadir, 'ca.pem')"))
			out, err := cmd.CombinedOutput()
			must.True(t, err == nil, "%v: %s", err, out)
		}
	})
}

func TestBackupSaysWhatPartialCommitsCost(t *testing.T) {
	testdb.Soak(t)
	s := newSite(t, testdb.Postgres.New(t), testdb.Postgres.New(t))
	must.True(t, !strings.Contains(s.run("backup --positions"), "WithPartialCommits"), "no program has used that option")
	home := s.at["home"].Open(t)
	must.OK(t, must.Get(shardsql.Open(t.Context(), home, shardsql.WithShards(home, s.at["1"].Open(t)), shardsql.WithPartialCommits()))(t).Close())
	must.Contain(t, s.run("backup --positions"), "have lately run with WithPartialCommits", "in part")
}
