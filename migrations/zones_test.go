package migrations_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

// Those that take a site run in TestOnAServerOfItsOwn, in New York's time.

// In UTC: the two moments that were both 01:30 in New York, and one that was still the day before there.
const firstHalfPastOne, secondHalfPastOne, lateEvening = "'2024-11-03 05:30:00'", "'2024-11-03 06:30:00'", "'2024-06-02 03:00:00'"

func (s *site) inUTC() *site {
	return s.with("time_zone=%27%2B00:00%27&sql_mode=%27ALLOW_INVALID_DATES%27")
}

// everyType has each column type with three awkward values. A fourth row is all NULL.
var everyType = [][4]string{
	{"TINYINT", "-128", "127", "0"},
	{"SMALLINT UNSIGNED", "65535", "0", "1"},
	{"MEDIUMINT", "-8388608", "8388607", "0"},
	{"INT(5) ZEROFILL", "4294967295", "7", "0"},
	{"BIGINT UNSIGNED", "18446744073709551615", "9007199254740993", "0"},
	{"DECIMAL(65, 30)", "-99999999999999999999999999999999999.999999999999999999999999999999", "0.000000000000000000000000000001", "0"},
	{"FLOAT", "1.0000001", "3.402823e38", "1e-38"},
	{"DOUBLE", "0.1e0 + 0.2e0", "1.7976931348623157e308", "4.9e-324"},
	{"BIT(64)", "0xFFFFFFFFFFFFFFFF", "0", "0x5C27"},
	{"DATE", "'0000-00-00'", "'2020-02-30'", "'9999-12-31'"},
	{"TIME(6)", "'-838:59:59'", "'-00:00:00.000001'", "'838:59:59'"},
	{"DATETIME(6)", "'2024-03-10 02:30:00.999999'", "'2024-11-03 01:30:00'", "'2020-00-00 00:00:00'"},
	{"YEAR", "0", "1901", "2155"},
	{"CHAR(4) CHARSET latin1", "'é '", "''", "' '"},
	{"VARCHAR(9) CHARSET utf8mb4", "'👍 '", "'\\\\''\\0'", "'NULL'"},
	{"VARCHAR(9) CHARSET gbk", "_gbk 0xBF5C", "'中'", "''"},
	{"BINARY(3)", "0x00", "0xFF20", "''"},
	{"VARBINARY(3)", "0x0000", "0xC328", "''"},
	{"TINYTEXT", "'a\\r\\n'", "' '", "''"},
	{"LONGTEXT", "REPEAT('é', 40000)", "'\\t'", "''"},
	{"MEDIUMBLOB", "REPEAT(0xFF00, 40000)", "0x1A", "''"},
	{"ENUM('2', '1', 'a,b')", "'1'", "'a,b'", "1"},
	{"SET('a', 'b', '3')", "'a,3'", "''", "3"},
	{"JSON", `'{"b": 1.0, "a": 18446744073709551615}'`, "'null'", `'"👍"'`},
	{"GEOMETRY", "POINT(0.1, -1e300)", "ST_GeomFromText('LINESTRING(0 0, 1 1)')", "ST_GeomFromText('POINT(1 2)', 4326)"},
	{"TIMESTAMP NULL", firstHalfPastOne, secondHalfPastOne, "'0000-00-00 00:00:00'"},
	{"TIMESTAMP(6) NULL DEFAULT " + firstHalfPastOne + " ON UPDATE NOW(6)", "'2024-11-03 05:30:00.000001'", "'2024-11-03 06:30:00.999999'", "'2038-01-19 03:14:07'"},
}

// createEveryType makes the table t, and returns a function that reads its definition and its exact values.
func (s *site) createEveryType() (read func() string) {
	types := slices.Clone(everyType)
	if s.Server == testdb.MariaDB {
		types = append(types, [4]string{"UUID", "UUID()", "UUID()", "UUID()"}, [4]string{"INET6", "'::'", "'::ffff:1.2.3.4'", "'fe80::1'"})
	}
	columns, cells, rows := "id INT AUTO_INCREMENT PRIMARY KEY", "id", [4]string{"(1", "(2", "(3", "(4"}
	for i, c := range types {
		columns += fmt.Sprintf(", c%d %s", i, c[0])
		cells += fmt.Sprintf(", MD5(c%d)", i)
		if c[0] == "FLOAT" || strings.HasPrefix(c[0], "ENUM") {
			cells += fmt.Sprintf(", c%d + 0e0", i)
		}
		for row, value := range []string{c[1], c[2], c[3], "NULL"} {
			rows[row] += ", " + value
		}
	}
	s.exec("DROP TABLE IF EXISTS t, gormflake_journal", "CREATE TABLE t ("+columns+")", "INSERT INTO t VALUES "+strings.Join(rows[:], "), ")+")")
	return func() string {
		return anyCounter(strings.Join(append(s.rows("SHOW CREATE TABLE t"), s.rows("SELECT "+cells+" FROM t ORDER BY id")...), "\n"))
	}
}

func everyTypeSurvivesEveryCopy(s *site) {
	check := func(way string, copyTable func()) {
		read := s.inUTC().createEveryType()
		before := read()
		copyTable()
		s.Log(way)
		s.same(read(), before)
	}
	check("widen, switch, rollback and finish", func() {
		for _, step := range []migrations.Step{"widen", "switch", "rollback", "switch", "finish"} {
			s.run(step)
		}
	})
	check("all", func() { s.run(migrations.All) })
	if s.Server == testdb.MySQL {
		s.setGlobal("explicit_defaults_for_timestamp", "0")
	}
	check("online", func() {
		for _, step := range []migrations.Step{"widen", "switch", "finish"} {
			s.with("timeout=10s").online().run(step)
		}
	})
}

func generatedColumnsKeepTheirValues(s *site) {
	const key = "id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP(3) NULL"
	s.exec("CREATE TABLE local ("+key+", day DATE AS (at) STORED, hour INT AS (HOUR(at)) VIRTUAL, next BIGINT AS (hour + 1) STORED, CHECK (HOUR(at) > 20))",
		"CREATE TABLE indexed ("+key+", local_id INT, day DATE AS (DATE(at)) VIRTUAL, KEY by_day (day), FOREIGN KEY (local_id) REFERENCES local (id))",
		"CREATE TABLE child (id BIGINT PRIMARY KEY, local_id INT, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED, FOREIGN KEY (local_id) REFERENCES local (id))",
		"CREATE TABLE old ("+key+", day DATE AS (DATE(at)) STORED) ENGINE=MyISAM",
		"CREATE TABLE universal ("+key+", day DATE AS (DATE(at)) STORED, live TINYINT AS (IF(at IS NULL, 1, NULL)) VIRTUAL, UNIQUE KEY (live))")
	for _, table := range []string{"local", "indexed", "child", "old"} {
		s.exec("INSERT INTO " + table + " (id, at) VALUES (1, '2024-06-01 23:00:00')")
	}
	s.inUTC().exec("INSERT INTO universal (at) VALUES (" + firstHalfPastOne + "), (" + secondHalfPastOne + "), (" + lateEvening + ")")
	s.inUTC().exec("CREATE TABLE defaults ("+key+" DEFAULT "+firstHalfPastOne+", b TIMESTAMP DEFAULT "+secondHalfPastOne+", zero TIMESTAMP DEFAULT 0, day DATE AS (DATE(at)) STORED)",
		"CREATE TABLE unfilled LIKE defaults", "INSERT INTO defaults (at, b) VALUES (NULL, '2024-01-01')")
	const stored = `SELECT UNIX_TIMESTAMP(at), CONCAT(day, next) FROM local UNION ALL SELECT UNIX_TIMESTAMP(at), day FROM child
		UNION ALL SELECT UNIX_TIMESTAMP(at), day FROM old UNION ALL SELECT UNIX_TIMESTAMP(at), day FROM universal`
	before := s.rows(stored)
	for _, step := range []migrations.Step{"widen", "switch", "rollback", "switch", "finish"} {
		s.run(step)
		must.Equal(s, s.rows(stored), before)
		must.Equal(s, s.rows("SELECT id FROM indexed FORCE INDEX (by_day) WHERE day = '2024-06-01'"), []string{"1"})
	}
	for _, table := range []string{"defaults", "unfilled"} {
		must.Contain(s, s.inUTC().rows("SHOW CREATE TABLE " + table)[0], "2024-11-03 05:30:00", "2024-11-03 06:30:00")
	}
}

func tableThatNoZoneKeepsIsRefused(s *site) {
	s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED)",
		"CREATE TABLE c (t_id INT, FOREIGN KEY (t_id) REFERENCES t (id))", "INSERT INTO t (at) VALUES ('2024-06-01 23:00:00')")
	if s.Server == testdb.MySQL {
		s.inUTC().exec("INSERT INTO t (at) VALUES (" + firstHalfPastOne + "), (" + secondHalfPastOne + ")")
	} else {
		s.inUTC().exec("INSERT INTO t (at) VALUES (" + lateEvening + ")") // a second writer, in another zone
	}
	before := s.inUTC().describe()
	for _, step := range []migrations.Step{migrations.Widen, migrations.All} {
		must.Be(s, s.try(step), migrations.ErrBlocked, "t cannot be copied unchanged", "in the time zone +00:00 the generated column day", "ordinary column")
	}
	s.same(s.inUTC().describe(), before)

	values := s.rows("SELECT UNIX_TIMESTAMP(at), day FROM t")
	s.inUTC().exec("ALTER TABLE t MODIFY day DATE")
	s.run(migrations.All)
	must.Equal(s, s.rows("SELECT UNIX_TIMESTAMP(at), day FROM t"), values)
}

func indexOnLocalTimeIsNotRebuiltInUTC(s *site) {
	if s.Server == testdb.MariaDB {
		// It drops a counter without a copy, so that step needs no zone.
		s.exec("CREATE TABLE t (id BIGINT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED)", "INSERT INTO t (at) VALUES ('2024-06-01 23:00:00')")
		s.inUTC().exec("INSERT INTO t (at) VALUES (" + lateEvening + ")")
		s.run(migrations.All)
		must.Equal(s, s.rows("SELECT day FROM t ORDER BY id"), []string{"2024-06-01", "2024-06-02"})
		return
	}
	s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP NULL, KEY by_day ((DATE(at))))")
	s.inUTC().exec("INSERT INTO t (at) VALUES (" + firstHalfPastOne + "), (" + secondHalfPastOne + ")")
	must.Be(s, s.try(migrations.Widen), migrations.ErrBlocked, "the hour that repeats", "the index by_day")
	s.inUTC().run(migrations.Widen) // the DSN says in which zone the rows were written
	must.Equal(s, s.rows("SELECT UNIX_TIMESTAMP(at) FROM t ORDER BY id"), []string{"1730611800", "1730615400"})
}

func rowNewerThanThePlanIsKept(s *site) {
	s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED)")
	err := s.try(migrations.Widen, migrations.WithProgress(func(p migrations.Progress) {
		if strings.HasPrefix(p.Doing, "widen t") {
			s.inUTC().exec("INSERT INTO t (at) VALUES (" + lateEvening + ")")
		}
	}))
	must.Fail(s, err, "newer than the plan", "generated column day")
	s.run(migrations.Widen)
	must.Equal(s, s.rows("SELECT day FROM t"), []string{"2024-06-02"})
}

// A shadow is changed behind the copy's back, in ways that plain text does not show.
func checksumSeesAMovedTimestamp(s *site) {
	for i, damage := range []string{"at = " + secondHalfPastOne, "n = 1", "e = 'no member'"} {
		table := fmt.Sprint("t", i)
		s.inUTC().exec("CREATE TABLE "+table+" (id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP NULL, n FLOAT, e ENUM('', 'x'))", "INSERT INTO "+table+" VALUES (1, "+firstHalfPastOne+", 1.0000001, '')")
		read := func() []string { return s.rows("SELECT UNIX_TIMESTAMP(at), n * 1e0, e + 0 FROM " + table) }
		before := read()
		s.online().run(migrations.Widen, once("comparing", func() { s.inUTC().exec("UPDATE " + s.rows("SHOW TABLES LIKE 'gormflake_new%'")[0] + " SET " + damage) }))
		must.Equal(s, read(), before)
	}
}

func TestRoundedGeneratedColumnsAreNotTakenForChanged(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP NULL, d DOUBLE(6, 2) AS (HOUR(at) / 7) STORED, "+
			"f FLOAT(6, 2) AS (HOUR(at) / 7) STORED, c CHAR(12) AS (CONCAT(DATE(at), ' ')) STORED)", "INSERT INTO t (at) VALUES ('2024-06-01 23:00:00')")
		s.run(migrations.Widen)
		must.Equal(s, s.rows("SELECT CONCAT(d), CONCAT(f), c FROM t"), []string{"3.29 | 3.29 | 2024-06-01"})
	})
}

func TestPlanNamesTheZoneOfAnIndexOnLocalTime(t *testing.T) {
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) VIRTUAL, KEY by_day (day))")
		must.Contain(s, strings.Join(s.with("time_zone=%27-05:00%27").plan(migrations.Widen).Warnings, "\n"), "the index by_day of t", "in the time zone -05:00")
	})
}
