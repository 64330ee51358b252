package reshard_test

import (
	"bufio"
	"database/sql"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// inSession runs statements in one session of the home, whose settings nothing else gets.
func (s *site) inSession(statements ...string) {
	s.Helper()
	pool := s.database("home").Open(s)
	pool.SetMaxOpenConns(1)
	testdb.Exec(s, pool, statements...)
}

// newAccount returns user@host of one that has some privileges in the home only.
func (s *site) newAccount(privileges string) string {
	user, _, _ := strings.Cut(s.database("home").Account(s, privileges).DSN, "@")
	return user + "@127.0.0.1"
}

// dumper returns the server's own program, which dumps a database.
func (s *site) dumper(name string, options ...string) *exec.Cmd {
	program := map[testdb.Server]string{testdb.MySQL: "mysqldump", testdb.MariaDB: "mariadb-dump"}[s.server]
	if _, err := exec.LookPath(program); err != nil {
		testdb.Missing(s, program)
	}
	config := must.Get(mysqldriver.ParseDSN(s.database(name).DSN))(s)
	host, port, _ := net.SplitHostPort(config.Addr)
	return exec.CommandContext(s.Context(), program, append([]string{"--no-defaults", "-h", host, "-P", port, "-u", config.User, "--single-transaction", config.DBName}, options...)...)
}

func TestPlanNamesWhatMySQLsTargetsWouldLack(t *testing.T) {
	eachSite(t, testdb.MySQLs, func(s *site) {
		home, other, owner := s.database("home").Schema, s.database("other").Schema, s.newAccount("SELECT, TRIGGER")
		before := " BEFORE INSERT ON users FOR EACH ROW "
		s.shop(2, "CREATE TABLE diary (n INT)", "ALTER TABLE users ADD mood ENUM('😀', 'x'), ADD photo LONGBLOB",
			"CREATE FUNCTION total() RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM orders)",
			"CREATE TRIGGER calls"+before+"SET NEW.n = total()",
			"CREATE TRIGGER ranks"+before+"SET NEW.n = (SELECT COUNT(*) FROM users)",
			"CREATE TRIGGER abroad"+before+"INSERT INTO "+other+".log VALUES ("+other+".f(1), "+home+".total())",
			"CREATE TRIGGER escapes"+before+"BEGIN SET NEW.email = 'it''s'; DELETE FROM diary; END",
			"CREATE DEFINER = "+owner+" TRIGGER owned"+before+"SET NEW.n = 1",
			"CREATE TRIGGER harmless"+before+"SELECT EXTRACT(DAY FROM NEW.n) + LENGTH('FROM diary') INTO @n")
		s.inSession("SET sql_mode = ANSI_QUOTES", `CREATE TRIGGER quoted`+before+`INSERT INTO "diary" VALUES (1)`)
		s.exec("a", "CREATE FUNCTION total() RETURNS INT NO SQL RETURN 0")
		s.exec("b", "ALTER DATABASE COLLATE latin1_bin")
		want := []string{
			"!setting collation_database", "ALTER DATABASE `" + s.database("b").Schema + "` COLLATE utf8mb4_", "!table users.mood: one of its labels",
			"!routine total: it uses orders, and will see", "--accept total", "!routine total: the target a has one", "!trigger calls: it uses orders", "!trigger ranks: it uses users",
			"!trigger abroad: it uses ", other + ".log", other + ".f", home + ".total", "!trigger owned: its definer is " + owner,
			"!trigger escapes: it is on users, which moves, and uses diary", "!trigger quoted: it is on users, which moves, and uses diary",
		}
		if s.server == testdb.MariaDB {
			s.exec("home", "CREATE SEQUENCE tickets", "ALTER TABLE orders ADD ticket INT DEFAULT NEXTVAL(tickets), ADD sign CHAR(1) DEFAULT '😀'",
				"CREATE TRIGGER draws"+before+"SET NEW.n = NEXT VALUE FOR tickets", fmt.Sprint("UPDATE users SET photo = REPEAT('''', @@max_allowed_packet / 2) WHERE id = ", base))
			want = append(want, "!counter orders.ticket", "!trigger draws: it uses the sequence tickets", "!table orders.sign: its default",
				fmt.Sprintf("!rows users: its row with the key (%d) takes a statement", base))
		} else {
			s.exec("home", "ALTER TABLE orders ADD odd JSON, ADD flag BIT DEFAULT 1", "UPDATE orders SET odd = JSON_OBJECT('a', flag)",
				"ALTER TABLE items ADD span JSON DEFAULT (JSON_ARRAY(TIME '100:00:00'))")
			s.exec("home", "UPDATE users SET photo = REPEAT('x', 500000)")
			s.pools["b"] = s.database("b").With("maxAllowedPacket=400000").Open(s)
			want = append(want, "!rows orders.odd: its JSON has a value from a BIT", "!rows items.span", "which the driver does not send to the target b")
		}
		found := s.findings("home", "a,b")
		must.Contain(s, found, want...)
		must.True(s, !strings.Contains(found, "harmless"), "%s", found)
		_, aboutOdd, _ := strings.Cut(found, "orders.odd")
		if _, remedy, has := strings.Cut(aboutOdd, "sees them: "); has {
			remedy, _, _ = strings.Cut(remedy, "\n")
			s.exec("home", remedy)
			found = s.findings("home", "a,b", reshard.WithAccepted("ranks"))
			must.True(s, !strings.Contains(found, "orders.odd") && strings.Contains(found, "\ntrigger ranks"), "%s", found)
		}
	})
}

// The pipe holds the dump up in a table that comes after the move's own, and before the sharded ones.
func TestDumpThatSpansTheSwitchFails(t *testing.T) {
	servers := []testdb.Server{testdb.MariaDB}
	if version, _ := exec.Command("mysqldump", "--version").Output(); version != nil && !strings.Contains(string(version), "MariaDB") {
		servers = testdb.MySQLs
	}
	eachSite(t, servers, func(s *site) {
		s.shop(2, "CREATE TABLE heavy (b LONGTEXT)", "INSERT INTO heavy VALUES (REPEAT('x', 1 << 20))")
		s.copy("home", "a")
		dump := s.dumper("home")
		out := bufio.NewReader(must.Get(dump.StdoutPipe())(s))
		must.OK(s, dump.Start())
		for line := ""; !strings.Contains(line, "Dumping data for table `heavy`"); {
			line = must.Get(out.ReadString('\n'))(s)
		}
		must.OK(s, s.trySwitch())
		must.Get(io.Copy(io.Discard, out))(s)
		must.Fail(s, dump.Wait(), "exit status 2")
		must.OK(s, s.dumper("home").Run())
	})
}

func TestChangesPastMySQLsTriggersStopTheMove(t *testing.T) {
	testdb.Soak(t)
	eachSite(t, testdb.MySQLs, func(s *site) {
		const columns = " (id BIGINT PRIMARY KEY, n INT)"
		s.exec("home", "CREATE TABLE parts"+columns+" PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (10), PARTITION q VALUES LESS THAN (99))", "CREATE TABLE spare"+columns, "CREATE TABLE whole"+columns)
		s.start(shardsql.WithTables(shardsql.Table{Name: "parts", Key: "id"}, shardsql.Table{Name: "whole", Key: "id"}))
		const exchange = "ALTER TABLE parts EXCHANGE PARTITION q WITH TABLE spare"
		root, limited := s.pool("home"), s.database("home").Account(s, "ALL").Open(s)
		for _, change := range [][]string{
			{"ALTER TABLE parts TRUNCATE PARTITION q"},
			{exchange},
			{exchange, "UPDATE spare SET n = 7", exchange},
			{"TRUNCATE whole", "INSERT INTO whole VALUES (1, 0)"},
			{"RENAME TABLE whole TO t, spare TO whole, t TO spare"},
			{"ALTER TABLE parts DROP PARTITION p"},
		} {
			for i, name := range []string{"with PROCESS", "without"} {
				if i == 1 && s.server == testdb.MySQL { // whose binary log asks for SUPER
					continue
				}
				if strings.Contains(change[0], "DROP") && i == 1 {
					change = []string{"ALTER TABLE parts ADD PARTITION (PARTITION r VALUES LESS THAN (200))"}
				}
				testdb.Exec(s, root, "REPLACE INTO parts VALUES (1, 0), (21, 0), (22, 0)", "REPLACE INTO whole VALUES (1, 0), (22, 0)", "DELETE FROM spare", "INSERT INTO spare VALUES (21, 1)")
				if s.pools["home"] = root; i == 1 {
					s.pools["home"] = limited
				}
				s.copy("home", "a,b", reshard.WithAccepted("PROCESS"))
				s.Log(change, name)
				must.Be(s, s.trySwitch(at("cutting over", func() { testdb.Exec(s, root, change...) })), reshard.ErrDiverged)
				s.abort()
			}
		}
	})
}

// With many rows, the checksums are compared again outside the lock.
func TestTruncateThatMySQLsTableIDsCannotShow(t *testing.T) {
	testdb.Soak(t)
	eachSite(t, []testdb.Server{testdb.MariaDB}, func(s *site) {
		s.databases["home"] = s.server.NewAt(s, testdb.StartPrivate(s, string(s.server)).Address) // where no other test alters a table
		s.exec("home", "CREATE TABLE many (id BIGINT PRIMARY KEY)", "INSERT INTO many SELECT seq FROM seq_1_to_11000", "CREATE TABLE spare (id INT)")
		s.start(shardsql.WithTables(shardsql.Table{Name: "many", Key: "id"}))
		s.pools["home"] = s.database("home").Account(s, "ALL").Open(s)
		s.copy("home", "a", reshard.WithAccepted("PROCESS"))
		must.Be(s, s.trySwitch(at("cutting over", func() { s.exec("home", "TRUNCATE many", "INSERT INTO many SELECT seq FROM seq_1_to_10999") })), reshard.ErrDiverged, "many")
		s.abort()
		s.copy("home", "a", reshard.WithAccepted("PROCESS"))
		must.OK(s, s.trySwitch(at("cutting over", func() { s.exec("home", "TRUNCATE spare") })))
	})
}

func TestSwitchWaitsForADumpFromBeforeTheCopy(t *testing.T) {
	testdb.Soak(t)
	eachSite(t, testdb.MySQLs, func(s *site) {
		snapshot := func() *sql.Tx {
			tx := must.Get(s.pool("home").Begin())(s)
			s.Cleanup(func() { _ = tx.Rollback() })
			must.Get(tx.Exec("SELECT * FROM countries"))(s)
			return tx
		}
		s.shop(2)
		old := snapshot()
		s.exec("home", "DO SLEEP(1.1)") // the server's times are in seconds
		s.copy("home", "a")
		snapshot()
		must.Fail(s, s.trySwitch(reshard.WithLockPatience(time.Second)), "a transaction from before the copy")
		must.OK(s, old.Rollback())
		must.OK(s, s.trySwitch())
	})
}

// The source has a server of its own, whose settings and files the test may change.
func TestSourceOnAnotherMySQL(t *testing.T) {
	testdb.Soak(t)
	eachSite(t, testdb.MySQLs, func(s *site) {
		s.databases["home"] = s.server.NewAt(s, testdb.StartPrivate(s, string(s.server)).Address)
		reader := s.newAccount("USAGE")
		s.shop(2, "SET GLOBAL time_zone = '+03:17', GLOBAL sql_mode = 'STRICT_ALL_TABLES'", "GRANT SELECT ON users TO "+reader,
			"CREATE TABLE whole (id BIGINT PRIMARY KEY, n INT)", "INSERT INTO whole VALUES (1, 0)")
		s.start(shardsql.WithTables(shardsql.Table{Name: "whole", Key: "id"}))
		must.Contain(s, s.findings("home", "a"), `!setting time_zone: it is "UTC plus 197 minutes`, "!setting sql_mode", "!rights "+reader+": it has rights to users")

		file := filepath.Join(s.rows("home", "SELECT @@datadir")[0], s.database("home").Schema, "whole.ibd")
		exporter := s.database("home").Open(s)
		exporter.SetMaxOpenConns(1)
		testdb.Exec(s, exporter, "FLUSH TABLES whole FOR EXPORT")
		saved := must.Get(os.ReadFile(file))(s)
		testdb.Exec(s, exporter, "UNLOCK TABLES", "UPDATE whole SET n = 1")
		s.copy("home", "a", reshard.WithAccepted("time_zone", "sql_mode", reader))
		must.Be(s, s.trySwitch(at("cutting over", func() {
			s.exec("home", "ALTER TABLE whole DISCARD TABLESPACE")
			must.OK(s, os.WriteFile(file, saved, 0o600))
			s.exec("home", "ALTER TABLE whole IMPORT TABLESPACE")
		})), reshard.ErrDiverged, "(in: n)")
	})
}

// wholeSchema has what the manuals' pages on CREATE TABLE, CREATE INDEX, CREATE TRIGGER and stored routines list, and InnoDB takes.
func wholeSchema(server testdb.Server, definer string) []string {
	statements := []string{
		`CREATE TABLE kinds (id BIGINT UNSIGNED PRIMARY KEY COMMENT 'the CHARACTER SET x COLLATE y, é', a TINYINT(1) NOT NULL DEFAULT 1, b SMALLINT(4) ZEROFILL, c MEDIUMINT, d INT DEFAULT -1,
			e DECIMAL(20,5) DEFAULT 1.5, f FLOAT DEFAULT 0.5, g DOUBLE(9,2), h BIT(9) DEFAULT b'101', i DATE DEFAULT '0000-00-00', j TIME(3), k DATETIME(6) DEFAULT NOW(6) ON UPDATE NOW(6),
			l TIMESTAMP NOT NULL DEFAULT '2020-06-01 12:00:00', m YEAR, n CHAR(3) CHARACTER SET latin1 DEFAULT 'é', o VARCHAR(20) COLLATE utf8mb4_bin DEFAULT 'it''s \\', p BINARY(3) DEFAULT x'ff0027',
			q VARBINARY(9), r TINYBLOB, s BLOB DEFAULT (x'ff'), t MEDIUMTEXT CHARACTER SET utf16, u LONGTEXT DEFAULT (CONCAT('😀', 'é')), v ENUM('a','it''s','é') DEFAULT 'é', w SET('x','y') DEFAULT 'x,y',
			x JSON, y GEOMETRY, z INT INVISIBLE DEFAULT 3, stored_one VARCHAR(30) AS (CONCAT(o, '😀')) STORED, virtual_one INT AS (d + 1) VIRTUAL,
			CONSTRAINT positive CHECK (c > 0), CONSTRAINT no_smile CHECK (o <> '😀'), KEY by_virtual (virtual_one), KEY prefix (o(5), d DESC) COMMENT 'why', KEY tree (c) USING BTREE)
			COMMENT 'all kinds' STATS_PERSISTENT=1 STATS_AUTO_RECALC=0 STATS_SAMPLE_PAGES=7 MAX_ROWS=99 MIN_ROWS=1 AVG_ROW_LENGTH=50 CHECKSUM=1 DELAY_KEY_WRITE=1 PACK_KEYS=1 ROW_FORMAT=DYNAMIC`,
		`CREATE TABLE children (id BIGINT PRIMARY KEY, kind_id BIGINT UNSIGNED, words TEXT, place POINT NOT NULL, code INT, UNIQUE KEY one_code (kind_id, code), FULLTEXT KEY text (words), SPATIAL KEY map (place),
			CONSTRAINT parent FOREIGN KEY (kind_id) REFERENCES kinds (id) ON DELETE CASCADE ON UPDATE RESTRICT) CHARSET latin1 COLLATE latin1_german2_ci ROW_FORMAT=COMPRESSED KEY_BLOCK_SIZE=8`,
		`CREATE TABLE ranges (id BIGINT, day DATE, PRIMARY KEY (id, day)) ROW_FORMAT=COMPACT PARTITION BY RANGE (YEAR(day)) SUBPARTITION BY HASH (id) SUBPARTITIONS 2
			(PARTITION old VALUES LESS THAN (2000) COMMENT 'old', PARTITION rest VALUES LESS THAN MAXVALUE)`,
		`CREATE TABLE lists (id BIGINT, land CHAR(2), KEY (id)) ROW_FORMAT=REDUNDANT PARTITION BY LIST COLUMNS (land) (PARTITION p VALUES IN ('de', 'é'), PARTITION q VALUES IN (NULL))`,
		"CREATE TABLE `ké y` (id BIGINT PRIMARY KEY) PARTITION BY LINEAR KEY () PARTITIONS 2",
		"CREATE DEFINER = " + definer + " FUNCTION `smile`(x VARCHAR(9)) RETURNS VARCHAR(20) DETERMINISTIC NO SQL COMMENT 'it''s' RETURN CONCAT(x, '😀\\\\')",
		"CREATE PROCEDURE `smile`(INOUT x INT, OUT y INT) SQL SECURITY INVOKER CONTAINS SQL SET x = x + 1, y = 2",
		"CREATE DEFINER = " + definer + " TRIGGER `first` BEFORE INSERT ON `kinds` FOR EACH ROW SET NEW.o = smile('a')",
		"CREATE TRIGGER `second` BEFORE INSERT ON `kinds` FOR EACH ROW BEGIN DECLARE x INT DEFAULT 1; /* why */ CALL smile(x, @y); END",
		"SET NAMES latin1 COLLATE latin1_bin, sql_mode = 'PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES'",
		"CREATE TRIGGER `third` BEFORE UPDATE ON `kinds` FOR EACH ROW SET NEW.n = '\xe9' || '\\'",
		"SET NAMES utf8mb4, sql_mode = ''",
	}
	for _, when := range []string{"AFTER INSERT", "AFTER UPDATE", "BEFORE DELETE", "AFTER DELETE"} {
		statements = append(statements, "CREATE TRIGGER `"+when+"` "+when+" ON `kinds` FOR EACH ROW SET @seen = 1")
	}
	if server == testdb.MariaDB {
		return append(statements, `CREATE TABLE own (id BIGINT PRIMARY KEY, a UUID, b INET6, c INET4, d TEXT COMPRESSED, e INT CHECK (e > 0), f DATE NOT NULL, g DATE NOT NULL, h TEXT,
			PERIOD FOR stay (f, g), UNIQUE KEY once (id, stay WITHOUT OVERLAPS), UNIQUE KEY long_one (id, h), KEY unused (e) IGNORED) PAGE_COMPRESSED=1 PAGE_COMPRESSION_LEVEL=3`,
			"INSERT INTO own (id, d, f, g, h) VALUES (1, REPEAT('x', 999), '2020-01-01', '2021-01-01', 'h')")
	}
	return append(statements, `CREATE TABLE own (id BIGINT PRIMARY KEY, a POINT NOT NULL SRID 4326, b JSON, c INT COLUMN_FORMAT FIXED STORAGE DISK, d TEXT, e BINARY(16) DEFAULT (UUID_TO_BIN(UUID())),
		f VARCHAR(5) DEFAULT '😀', KEY computed ((c * 2)), KEY many ((CAST(b->'$.n' AS UNSIGNED ARRAY))), KEY unused (c) INVISIBLE, FULLTEXT KEY grams (d) WITH PARSER ngram,
		CONSTRAINT lax CHECK (c > 0) NOT ENFORCED) AUTOEXTEND_SIZE=4M COMPRESSION='none' ENCRYPTION='N' SECONDARY_ENGINE_ATTRIBUTE='{"a": 1}' TABLESPACE innodb_file_per_table`,
		`INSERT INTO own (id, a, b, c) VALUES (1, ST_SRID(POINT(1, 2), 4326), '{"n": [1, 2]}', -1)`)
}

// A target's dump differs only as the manual says: a trigger's body is put inside a test for the mover.
func TestWholeSchemaMySQL(t *testing.T) {
	testdb.Soak(t)
	eachSite(t, testdb.MySQLs, func(s *site) {
		definer, reader := s.newAccount("ALL"), s.newAccount("USAGE")
		s.exec("a", "GRANT ALL ON "+s.database("a").Schema+".* TO "+definer)
		s.exec("b", "GRANT ALL ON "+s.database("b").Schema+".* TO "+definer)
		s.inSession(append([]string{"SET sql_mode = ''"}, wholeSchema(s.server, definer)...)...)
		s.inSession("SET sql_mode = ''", "INSERT INTO kinds (id, c) VALUES (1, 1), (2, 2), (3, 3)", "INSERT INTO children VALUES (129, 1, 'word', POINT(1, 1), 1)",
			"INSERT INTO ranges VALUES (1, '1999-01-01')", "INSERT INTO lists VALUES (1, 'é')",
			"GRANT SELECT (id, a), INSERT ON kinds TO "+reader+" WITH GRANT OPTION", "GRANT EXECUTE ON FUNCTION smile TO "+reader,
			"ANALYZE TABLE kinds "+map[testdb.Server]string{testdb.MySQL: "UPDATE HISTOGRAM ON c WITH 9 BUCKETS", testdb.MariaDB: "PERSISTENT FOR ALL"}[s.server])
		tables, declared := []string{"children"}, []shardsql.Table{{Name: "children", Key: "kind_id", ID: "id"}}
		for _, name := range split("kinds,ranges,lists,ké y,own") {
			tables, declared = append(tables, name), append(declared, shardsql.Table{Name: name, Key: "id"})
		}
		s.start(shardsql.WithTables(declared...))
		wrapper := regexp.MustCompile(`(?s)IF @gormflake_mover IS NULL THEN\n(.*?)\n; END IF`)
		describe := func(name string) []string {
			dump := must.Get(s.dumper(name, append([]string{"--no-data", "--routines", "--triggers", "--skip-comments"}, tables...)...).Output())(s)
			lines := strings.Split(string(wrapper.ReplaceAll(dump, []byte("$1"))), "\n")
			for i, line := range lines { // MySQL shows a character set that a collation implies only if the collation was written
				if strings.HasPrefix(line, "  `") {
					lines[i] = schema.PlainDefinition(line)
				} else if strings.Contains(line, "GTID_PURGED") { // which is the server's position, and no part of a schema
					lines[i] = ""
				}
			}
			rights := must.Get(schema.AccountRights(s.Context(), s.pool(name)))(s)
			var granted []string
			for _, r := range rights {
				if r.Account == reader {
					granted = append(granted, fmt.Sprintf("%q", fmt.Sprint(r)))
				}
			}
			return append(append(lines, s.rows(name, "SELECT "+strings.Join(granted, " UNION SELECT "))...), s.rows(name, map[testdb.Server]string{
				testdb.MySQL:   `SELECT table_name, column_name, histogram->>'$."number-of-buckets-specified"' FROM information_schema.column_statistics WHERE schema_name = DATABASE()`,
				testdb.MariaDB: "SELECT table_name FROM mysql.table_stats WHERE db_name = DATABASE()",
			}[s.server])...)
		}
		want := describe("home")
		must.Contain(s, strings.Join(want, "\n"), "CREATE TABLE `own`", "TRIGGER `third`", "FUNCTION `smile`", "GRANT OPTION")
		must.True(s, !strings.Contains(s.findings("home", "a,b"), "!"), "%s", s.findings("home", "a,b"))
		s.copy("home", "a,b")
		s.abort()
		must.Equal(s, s.objects("b"), nil)
		must.Equal(s, s.rows("b", "SELECT table_name FROM information_schema.table_privileges WHERE table_schema = DATABASE()"), nil)
		s.move("home", "a,b")
		got := describe("b")
		for i := range min(len(got), len(want)) {
			must.Equal(s, got[i], want[i])
		}
		must.Equal(s, len(got), len(want))
		must.Equal(s, s.rows("b", "SELECT n_rows FROM mysql.innodb_table_stats WHERE database_name = DATABASE() AND table_name = 'kinds'"), []string{"2"})
	})
}

func TestSQLiteKeepsItsTriggersAndStatistics(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.SQLite).shop(4, "CREATE TRIGGER loud BEFORE DELETE ON USERS BEGIN SELECT RAISE(ABORT, 'kept'); END", "ANALYZE", "PRAGMA user_version = 7")
	s.exec("wide", "PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (n); DROP TABLE t")
	must.Contain(t, s.findings("home", "a,wide"), "!setting encoding", "\nsetting user_version: it is 7")
	s.move("home", "a,b")
	must.Fail(t, must.Err(s.pool("a").Exec("DELETE FROM users")), "kept")
	must.Equal(t, s.rows("a", "SELECT stat FROM sqlite_stat1 WHERE tbl = 'items'"), []string{"2 1"})
}
