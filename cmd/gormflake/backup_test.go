package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestBackupRestoresUnderOtherNames(t *testing.T) {
	eachServer(t, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server.New(t), server.New(t))
		s.at["home"].FindDumper(t)
		contents := "SELECT HEX(data), HEX(text), UNIX_TIMESTAMP(at), twice(2), (SELECT COUNT(*) FROM information_schema.events WHERE event_schema = DATABASE()) FROM seen"
		objects := []string{
			"CREATE TABLE things (data BLOB, text VARCHAR(9), at TIMESTAMP NULL) CHARSET utf8mb4",
			"CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n",
			"CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO SELECT 1",
			"INSERT INTO things VALUES (x'00ff275c0d0a1a', '😀''', FROM_UNIXTIME(1700000000))",
			"CREATE TRIGGER marked BEFORE INSERT ON things FOR EACH ROW SET NEW.text = 'fired'",
			"CREATE TABLE gone (n INT)", "CREATE VIEW broken AS SELECT n FROM gone", "DROP TABLE gone",
			"ALTER DATABASE CHARACTER SET latin1",
		}
		if server == testdb.Postgres {
			contents = "SELECT encode(data, 'hex'), text, extract(epoch FROM at), twice(2) FROM seen"
			objects = []string{
				"CREATE TABLE things (data BYTEA, text TEXT, at TIMESTAMPTZ)",
				"CREATE FUNCTION twice(n INT) RETURNS INT RETURN 2 * n",
				`INSERT INTO things VALUES ('\x00ff275c0d0a1a', '😀''', to_timestamp(1700000000))`,
				"CREATE FUNCTION mark() RETURNS TRIGGER LANGUAGE plpgsql AS 'BEGIN NEW.text = ''fired''; RETURN NEW; END'",
				"CREATE TRIGGER marked BEFORE INSERT ON things FOR EACH ROW EXECUTE FUNCTION mark()",
			}
		}
		s.exec("home", append(objects, "CREATE VIEW seen AS SELECT * FROM things")...)

		folder := filepath.Join(t.TempDir(), "monday")
		said := s.run("backup --to " + folder)
		must.Contain(t, said, "home.sql", "1.sql", "were held")
		if server.IsMySQL() {
			must.Contain(t, said, `"broken" of database home is left out`)
			dump := string(must.Get(os.ReadFile(filepath.Join(folder, "home.sql")))(t))
			must.True(t, !strings.Contains(dump, "`"+s.at["home"].Schema+"`"), "the dump names its database: %s", dump)
		}
		for name, want := range map[string]os.FileMode{".": 0o700, "home.sql": 0o600, "1.sql": 0o600, "backup.json": 0o600} {
			must.Equal(t, must.Get(os.Stat(filepath.Join(folder, name)))(t).Mode().Perm(), want)
		}
		must.Fail(t, s.try("backup --to "+folder), "overwrites nothing")

		restored := s
		for name, d := range s.at {
			restored = restored.with(name, server.New(t))
			restored.at[name].LoadBackup(t, d, filepath.Join(folder, name+".sql"))
		}
		restored.run("accept --yes")
		restored.run("verify")
		must.OK(t, restored.start())
		must.Contain(t, restored.rows("home", contents), "1700000000", s.rows("home", contents))
		restored.exec("home", "INSERT INTO things (text) VALUES ('new')")
		must.Equal(t, restored.rows("home", "SELECT text FROM things WHERE data IS NULL"), "[[fired]]")

		s.exec("1", "INSERT INTO gormflake_placement (name, format, body) VALUES ('change:1', 2, '{}')")
		must.Fail(t, s.try("backup --to "+folder+"2"), "database 1", "a schema change")
		must.Equal(t, fmt.Sprint(must.Get(os.ReadDir(filepath.Dir(folder)))(t)), "[d monday/]")
	})
}
