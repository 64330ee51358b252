package shardtest

import (
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// A columnType is a column of the table that TestEveryTypeMergesExactlyOrIsRefused reads.
type columnType struct {
	declared string
	// values are SQL, with " | " between them. No two are equal and spelt otherwise, since either could stand for their group.
	values string
	// ordinary is true if no dashboard may be refused for it.
	ordinary bool
}

func longText(last string) string { return "'" + strings.Repeat("x", 200) + last + "'" }

const someWords = `'a' | 'B' | '' | 'é' | '10' | '9' | 'z z' | '_' | 'it''s'`

var mysqlTypes = []columnType{
	{"INT", "0 | -1 | 7 | 10 | 2147483647 | -2147483648", true},
	{"BIGINT", "1 | -1 | 9007199254740993 | 9007199254740992", true},
	{"BOOLEAN", "0 | 1", true},
	{"DECIMAL(9, 2)", "0 | 19.99 | -0.01 | 10 | 9999999.99 | -9999999.99", true},
	{"DOUBLE", "0.5 | -0.125 | 1024 | 19.99", true},
	{"VARCHAR(20)", someWords + " | '😀'", true},
	{"TEXT", someWords + " | " + longText("a") + " | " + longText("b"), true},
	{"DATE", "'0001-01-01' | '0069-12-31' | '0999-01-01' | '1969-12-31' | '2024-02-29' | '9999-12-31'", true},
	{"DATETIME(3)", "'0001-01-01' | '0100-01-01 00:00:00.001' | '1970-01-01' | '2024-02-29 12:00:00.5' | '9999-12-31 23:59:59.999'", true},
	{"TIMESTAMP(6) NULL", "'1970-01-02' | '2024-02-29 12:00:00.000001' | '2038-01-18 03:14:07.999999'", true},
	{"TINYINT", "-128 | 127 | 0", false},
	{"SMALLINT UNSIGNED", "0 | 65535 | 10", false},
	{"MEDIUMINT", "-8388608 | 8388607 | 10", false},
	{"BIGINT", "-9223372036854775808 | 9223372036854775807 | 0", false},
	{"BIGINT UNSIGNED", "0 | 18446744073709551615 | 9223372036854775808 | 10", false},
	{"INT(5) ZEROFILL", "0 | 42 | 123456", false},
	{"DECIMAL(6, 2) ZEROFILL", "0 | 19.99 | 9999.99", false},
	{"DECIMAL(6, 2) UNSIGNED", "0 | 19.99 | 9999.99", false},
	{"DECIMAL(14, 5)", "0.00001 | 1 | 2.00002 | -7", false},
	{"DECIMAL(65, 30)", "1e-30 | -1 | 99999999999999999999999999999999999.999999999999999999999999999999", false},
	{"DECIMAL(65, 30)", "1e-30 | -1 | 19.99 | 1000000", false},
	{"DECIMAL(65, 0)", "1 | -7 | " + strings.Repeat("9", 65), false},
	{"FLOAT", "19.99 | 0.1 | 16777216 | 1.0000001 | 1.0000002", false},
	{"FLOAT", "3.4e38 | 1.2e-38 | -1", false},
	{"FLOAT(7, 2)", "19.99 | 0.1 | 99999.99 | -5", false},
	{"DOUBLE(9, 2)", "19.99 | 0.1 | 9999999.99 | -5", false},
	{"DOUBLE ZEROFILL", "19.99 | 0.5", false},
	{"DOUBLE", "1.7976931348623157e308 | 5e-324 | 0.1 | 0.10000000000000002 | 1e15", false},
	{"DOUBLE", "1e300 | -2.2250738585072014e-308 | 2.5 | 3.5", false},
	{"BIT(1)", "0 | 1", false},
	{"BIT(64)", "0 | 65 | 256 | 18446744073709551615", false},
	{"YEAR", "0 | 1901 | 2010 | 2155", false},
	{"DATE", "'0000-00-00' | '0001-01-01' | '2024-02-29'", false},
	{"DATE", "'0000-00-00' | '2024-00-00' | '2024-02-29'", false},
	{"DATE", "'2024-02-31' | '0000-01-01' | '2024-02-29'", false},
	{"DATETIME", "'0000-00-00' | '0001-01-01' | '2024-02-29 23:59:59'", false},
	{"DATETIME(6)", "'0001-01-01 00:00:00.000001' | '9999-12-31 23:59:59.999999' | '9999-12-31 23:59:59.999998'", false},
	{"TIMESTAMP NULL", "'0000-00-00' | '1970-01-02' | '2024-02-29'", false},
	{"TIME", "'-838:59:59' | '838:59:59' | '00:00:00' | '00:00:10' | '24:00:00'", false},
	{"TIME(6)", "'-00:00:00.000001' | '838:59:58.999999' | '12:00:00.5'", false},
	{"CHAR(5)", someWords, false},
	{"VARCHAR(20) COLLATE utf8mb4_bin", someWords + ` | 'A' | 'a\t' | 'a\0' | '\\' | '"'`, false},
	{"VARCHAR(20) COLLATE utf8mb4_unicode_ci", someWords + " | 'ß'", false},
	{"VARCHAR(20) CHARACTER SET latin1", someWords + " | 'Å'", false},
	{"VARCHAR(20) CHARACTER SET utf16", someWords, false},
	{"VARCHAR(20) CHARACTER SET utf8mb3", someWords, false},
	{"TINYTEXT", someWords, false},
	{"LONGTEXT", someWords, false},
	{"BINARY(3)", "'' | 'a' | 0xFF | 0x0001 | '10'", false},
	{"VARBINARY(9)", "'' | 'a' | 'A' | 0xFF | 0x00 | 0x0000 | '10'", false},
	{"BLOB", "'' | 'a' | 0xFF | 0x00 | '10'", false},
	{"ENUM('small', 'medium', 'large', '10')", "'small' | 'medium' | 'large' | '10'", false},
	{"SET('z', 'a', 'm')", "'' | 'z' | 'a' | 'z,m'", false},
	{"JSON", `'1' | '10' | '9' | '"a"' | '[1]' | '{"a": 1}' | 'null' | 'true'`, false},
	{"POINT", "POINT(1, 2) | POINT(-1, 0)", false},
}

const someUUIDs = `'00000000-0000-0000-0000-000000000000' | 'ffffffff-ffff-ffff-ffff-ffffffffffff' | '10000000-0000-1000-8000-000000000002' | ` +
	`'20000000-0000-1000-8000-000000000001' | '0f000000-0000-4000-8000-000000000003' | '01000000-0000-7000-8000-000000000004'`

var mariadbTypes = []columnType{
	{"UUID", someUUIDs, false},
	{"INET6", "'::' | '::1' | 'ffff::' | '9::' | '10::'", false},
	{"INET4", "'0.0.0.0' | '9.0.0.1' | '10.0.0.1' | '255.255.255.255'", false},
}

var postgresTypes = []columnType{
	{"integer", "0 | -1 | 7 | 10 | 2147483647 | -2147483648", true},
	{"bigint", "1 | -1 | 9007199254740993 | 9007199254740992", true},
	{"boolean", "false | true", true},
	{"numeric(9, 2)", "0 | 19.99 | -0.01 | 10 | 9999999.99 | -9999999.99", true},
	{"double precision", "0.5 | -0.125 | 1024 | 19.99", true},
	{"varchar(20)", someWords + " | '😀'", true},
	{"text", someWords + ` | '\' | '"' | 'NULL' | ` + longText("a") + " | " + longText("b"), true},
	{"date", "'0001-01-01' | '1969-12-31' | '2024-02-29' | '9999-12-31'", true},
	{"timestamptz", "'0001-01-01 00:00:00+00' | '2025-10-26 00:30:00+00' | '2025-10-26 01:30:00.000001+00' | '9999-12-30 00:00:00+00'", true},
	{"uuid", someUUIDs, true},
	{"smallint", "-32768 | 32767 | 0", false},
	{"bigint", "-9223372036854775808 | 9223372036854775807 | 0", false},
	{"numeric", "1e-40 | 1e100 | 1.50 | -7 | 10", false},
	{"numeric", "'NaN' | 'Infinity' | '-Infinity' | 1", false},
	{"real", "19.99 | 0.1 | 1024 | 1.0000001", false},
	{"real", "3.4e38 | 1e-45 | -1", false},
	{"double precision", "1.7976931348623157e308 | 5e-324 | 0.1 | 0.10000000000000002", false},
	{"double precision", "'NaN' | 'Infinity' | '-Infinity' | 1", false},
	{"money", "0 | 19.99 | -1000 | 9", false},
	{"date", "'4713-01-01 BC' | '5874897-12-31' | '300000-01-01' | '2024-02-29' | 'infinity' | '-infinity'", false},
	{"timestamp", "'4713-01-01 BC' | '294276-12-31 23:59:59.999999' | '2024-02-29' | 'infinity' | '-infinity'", false},
	{"timestamptz", "'4713-01-02 BC' | '294276-12-30' | '2024-02-29' | 'infinity' | '-infinity'", false},
	{"time", "'00:00' | '24:00' | '09:00:00.000001' | '10:00'", false},
	{"timetz", "'00:00+15' | '24:00-15' | '09:00+00' | '10:00+02'", false},
	{"interval", "'1 month' | '29 days' | '-178000000 years' | '1 microsecond' | '25 hours'", false},
	{"char(5)", someWords, false},
	{`"char"`, "'a' | 'B' | '1'", false},
	{"name", someWords, false},
	{`text COLLATE "C"`, someWords + " | 'A' | 'a '", false},
	{`text COLLATE "POSIX"`, someWords, false},
	{"bytea", `'' | 'a' | '\xff' | '\x00' | '\x0000'`, false},
	{"bit(3)", "'000' | '101' | '111'", false},
	{"varbit", "'' | '0' | '00' | '1'", false},
	{"inet", "'9.0.0.1' | '10.0.0.1' | '10.0.0.0/8' | '::1'", false},
	{"cidr", "'9.0.0.0/8' | '10.0.0.0/8' | '::/0'", false},
	{"macaddr", "'00:00:00:00:00:00' | 'ff:ff:ff:ff:ff:ff'", false},
	{"macaddr8", "'00:00:00:00:00:00:00:00' | 'ff:ff:ff:ff:ff:ff:ff:ff'", false},
	{"json", `'1' | '{"a":  1}'`, false},
	{"jsonb", `'1' | '10' | '9' | '"a"' | '[1]' | '{"a": 1}' | 'null' | 'true'`, false},
	{"integer[]", "'{}' | '{10}' | '{9,NULL}' | '{{1,2},{3,4}}' | '[0:0]={9}'", false},
	{`text[] COLLATE "C"`, `'{}' | '{a}' | '{B,"x,y"}' | '{NULL}'`, false},
	{"int4range", "'empty' | '[9,10)' | '[10,)' | '(,)'", false},
	{"tstzrange", "'empty' | '[2024-01-01,infinity)' | '(,)'", false},
	{"int4multirange", "'{}' | '{[9,10)}' | '{[10,11),[20,)}'", false},
	{"tsvector", "'' | 'a b' | 'z:1'", false},
	{"tsquery", "'a & b' | 'z'", false},
	{"oid", "0 | 9 | 4294967295", false},
	{"xid", "'9' | '10'", false},
	{"pg_lsn", "'0/9' | '0/10' | 'FFFFFFFF/FFFFFFFF'", false},
	{"point", "'(1,2)' | '(-1,0)'", false},
	{"box", "'(1,2),(0,0)' | '(3,3),(0,0)'", false},
	{"size", "'small' | 'medium' | 'large'", false},
	{"amount", "1 | 19.99 | 10", false},
	{"pair", "'(10,a)' | '(9,b)' | '(,)'", false},
}

var postgresOwnTypes = []string{
	"CREATE TYPE size AS ENUM ('small', 'medium', 'large')", "CREATE DOMAIN amount AS numeric(9, 2) CHECK (VALUE > 0)", "CREATE TYPE pair AS (n integer, s text)",
}

var sqliteTypes = []columnType{
	{"INTEGER", "0 | -1 | 7 | 10 | 2147483647 | 9007199254740993", true},
	{"REAL", "0.5 | -0.125 | 1024 | 19.99", true},
	{"DECIMAL(9, 2)", "0 | 19.99 | -0.01 | 10", true},
	{"BOOLEAN", "0 | 1", true},
	{"TEXT", someWords + ` | 'A' | 'a ' | '😀' | '\' | '"' | '[1]'`, true},
	{"DATETIME", "'0001-01-01 00:00:00+00:00' | '2024-02-29 12:00:00.5+02:00' | '2024-02-29 11:00:00+00:00' | '9999-12-31 23:59:59+00:00'", true},
	{"DATE", "'0001-01-01' | '2024-02-29' | 1700000000", false},
	{"INTEGER", "9223372036854775807 | 1 | 0", false},
	{"INTEGER", "-9223372036854775808 | -1 | 0", false},
	{"REAL", "1.7976931348623157e308 | 5e-324 | 0.1 | 0.10000000000000002 | 1.2345678901234567e-300 | 7.654321987654321e250", false},
	{"REAL", "9e999 | -9e999 | 1", false},
	{"TEXT COLLATE NOCASE", someWords, false},
	{"TEXT COLLATE RTRIM", someWords, false},
	{"TEXT", "'a' | 'a' || char(0) || 'b' | CAST(x'ff' AS TEXT)", false},
	{"BLOB", "x'' | x'61' | x'ff' | x'00'", false},
	{"NUMERIC", "10 | 9.5 | 'a' | ''", false},
	{"", "10 | 9.5 | '10' | 'a' | x'00' | 9007199254740993", false},
}

func typesOf(server testdb.Server) []columnType {
	switch server {
	case testdb.MySQL:
		return mysqlTypes
	case testdb.MariaDB:
		return append(mariadbTypes, mysqlTypes...)
	case testdb.Postgres:
		return postgresTypes
	}
	return sqliteTypes
}

// isServersFault reports whether one database is itself wrong about a type in a place, so that there is nothing to compare with.
func isServersFault(server testdb.Server, c columnType, place string) bool {
	switch {
	case server.IsMySQL() && strings.Contains(c.values, "e308"): // a sum that overflows is 0
		return addsUp.MatchString(place)
	case server.IsMySQL() && strings.Contains(c.values, "e-308"): // it cuts the double's text short, to ...e-3
		return strings.Contains(place, "COALESCE(@, MAX(@))") && regexp.MustCompile(`CONCAT|LOWER|AS CHAR`).MatchString(place)
	case server == testdb.MariaDB && c.declared == "TINYTEXT": // it makes one group of all texts
		return strings.Contains(place, "GROUP BY NULLIF")
	}
	return false
}

// dashboards are the places, with @ for the column, in which an ordinary type is never refused.
var dashboards = []string{
	"SELECT id FROM things ORDER BY @, id",
	"SELECT id, @ FROM things ORDER BY @ DESC, id LIMIT 7",
	"SELECT @ AS v, id FROM things ORDER BY v, id DESC LIMIT 5 OFFSET 9",
	"SELECT @, COUNT(*) FROM things GROUP BY @ ORDER BY @",
	"SELECT MIN(id), COUNT(*) FROM things GROUP BY @ ORDER BY @ DESC LIMIT 3",
	"SELECT DISTINCT @ FROM things ORDER BY 1 DESC",
	"SELECT COUNT(@), COUNT(DISTINCT @) FROM things",
	"SELECT MIN(@), MAX(@) FROM things",
	"SELECT MIN(@), COUNT(@) FROM things WHERE id < 0",
	"SELECT g, MIN(@), MAX(@), COUNT(DISTINCT @) FROM things GROUP BY g ORDER BY g",
	"SELECT g FROM things GROUP BY g ORDER BY MAX(@) DESC, g",
	"SELECT SUM(@) FROM things",
	"SELECT AVG(@) FROM things",
	"SELECT g, SUM(@), AVG(@) FROM things GROUP BY g ORDER BY g",
	"SELECT g, AVG(@) AS a FROM things WHERE g < 2 GROUP BY g ORDER BY a, g",
	"SELECT g, COALESCE(SUM(@), 0), ROUND(AVG(@)) FROM things GROUP BY g HAVING SUM(@) > 3 OR COUNT(@) = 0 ORDER BY g",
	"SELECT g FROM things GROUP BY g HAVING MAX(@) > MIN(@) ORDER BY g",
	"SELECT g FROM things GROUP BY g HAVING MAX(@) = {first} OR MIN(@) = {second} ORDER BY g",
	"SELECT g FROM things GROUP BY g HAVING MIN(@) < {second} ORDER BY g",
	"SELECT MIN(id) FROM things GROUP BY @ HAVING COUNT(*) > 1 AND @ <> {first} ORDER BY 1",
	"SELECT g, COALESCE(MAX(@), MIN(@)) AS v FROM things GROUP BY g ORDER BY v, g",
}

// otherPlaces may be refused.
var otherPlaces = []string{
	"SELECT SUM(DISTINCT @), AVG(DISTINCT @) FROM things",
	"SELECT id FROM things ORDER BY @ / 3, id",
	"SELECT id FROM things ORDER BY COALESCE(@, {first}) DESC, id LIMIT 9",
	"SELECT COUNT(*) FROM things GROUP BY NULLIF(@, {first}) ORDER BY MIN(id)",
	"SELECT id FROM things GROUP BY id ORDER BY MAX(@), id",
	"SELECT SUM(@ / 7), AVG(@ / 7) FROM things",
	"SELECT SUM(@ / 100), SUM(ROUND(@ / 7, 3)) FROM things",
	"SELECT MAX(@ / 7) * 100 FROM things",
	"SELECT MAX(q) * 100 FROM (SELECT id, @ / 7 AS q FROM things) t",
	"SELECT AVG(@) * 100, SUM(@) / 7 FROM things",
	"SELECT g, AVG(@) * 100, SUM(@) / COUNT(*) FROM things GROUP BY g ORDER BY g",
	"SELECT g FROM things GROUP BY g HAVING MAX(@) > '10' ORDER BY g",
	"SELECT g FROM things GROUP BY g HAVING MAX(@) > 10 ORDER BY g",
	"SELECT g FROM things GROUP BY g HAVING MIN(@) IN ('A', 'b', '') ORDER BY g",
	"SELECT MIN(id) FROM things GROUP BY @ HAVING @ > COUNT(*) ORDER BY 1",
	"SELECT MIN(id) FROM things GROUP BY @ HAVING MAX(word) >= @ ORDER BY 1",
	"SELECT MIN(id) FROM things GROUP BY @ HAVING MAX(word) >= +@ ORDER BY 1",
	"SELECT MIN(id), CASE @ WHEN MAX(word) THEN 1 WHEN 10 THEN 2 END FROM things GROUP BY @ ORDER BY 1",
	"SELECT g, MAX(@) > MIN(word), MIN(word) < MAX(@) FROM things GROUP BY g ORDER BY g",
}

// expressions are put around a MIN, a MAX and a grouped column in turn.
var expressions = []string{"# + 0", "# - 1", "-#", "# / 7", "# * 1.5", "COALESCE(#, {first})", "NULLIF(#, {second})", "LENGTH(#)", "# IS NULL", "LOWER(#)"}

var ownExpressions = map[string][]string{
	"mysql": {
		"CONCAT(#, '')", "CONCAT(#, MAX(word))", "HEX(#)", "YEAR(#)", "# + INTERVAL 1 DAY", "DATE_FORMAT(#, '%Y %j %f')", "UNIX_TIMESTAMP(#)", "TIME_TO_SEC(#)",
		"CAST(# AS CHAR)", "CAST(# AS SIGNED)", "ROUND(#, 1)", "# | 1", "COLLATION(#)", "# = 'A' COLLATE utf8mb4_bin", "GREATEST(#, {second})", "JSON_ARRAY(#)", "IFNULL(#, 0)",
	},
	"pgx": {
		"(#)::text", "concat(#, MAX(word))", "EXTRACT(YEAR FROM #)", "# + interval '1 day'", "pg_typeof(#)::text", "to_jsonb(#)", "GREATEST(#, {second})", "ROUND(#, 1)", `# < 'a' COLLATE "C"`,
	},
	"sqlite3": {
		"# || ''", "typeof(#)", "quote(#)", "hex(#)", "strftime('%Y', #)", "CAST(# AS INTEGER)", "# = 'A' COLLATE NOCASE", "max(#, 'B')", "json_array(#)", "# = CAST(10 AS TEXT)", "# = CAST('10' AS INTEGER)",
	},
}

var aroundExpressions = []string{
	"SELECT g, {MIN(@)} FROM things GROUP BY g ORDER BY g",
	"SELECT {MAX(@)} FROM things",
	"SELECT {MAX(@)} FROM things WHERE g = 5",
	"SELECT MIN(id), {@} FROM things GROUP BY @ ORDER BY 1",
}

// A knownCase is a statement that the merge once got wrong. It has the columns that knownColumns adds.
type knownCase struct {
	// drivers has those that it is for, or is empty for all.
	drivers, text string
	// advice is part of its refusal, or is empty if it has to be answered.
	advice string
}

var knownColumns = map[string][]columnType{
	"mysql": {
		{declared: "since DATE", values: "'0001-01-01' | '2024-02-29'"},
		{declared: "day INT", values: "1 | 2"},
		{declared: "date INT", values: "1 | 2"},
		{declared: "price FLOAT(7, 2)", values: "19.99 | 5"},
		{declared: "size ENUM('small', 'large')", values: "'small' | 'large'"},
		{declared: "code INT(5) ZEROFILL", values: "42 | 7"},
		{declared: "exact VARCHAR(9) COLLATE utf8mb4_bin", values: "'a' | 'A' | 'b'"},
	},
	"pgx": {
		{declared: "since timestamp", values: "'294276-12-31' | '2024-02-29'"},
		{declared: "day integer", values: "1 | 2"},
		{declared: "span interval", values: "'1 day' | '1 hour'"},
		{declared: `exact text COLLATE "C"`, values: "'a' | 'A' | 'b'"},
	},
	"sqlite3": {{declared: "exact TEXT COLLATE NOCASE", values: "'A' | 'b'"}, {declared: "code TEXT", values: "'12' | '7'"}},
}

var knownCases = []knownCase{
	{"mysql", "SELECT YEAR(MIN(since)) FROM things", ""},
	{"mysql", "SELECT g FROM things GROUP BY g HAVING MIN(since) < '1970-01-01' ORDER BY g", ""},
	{"pgx", "SELECT id FROM things ORDER BY since, id", ""},
	{"mysql", "SELECT g FROM things GROUP BY g HAVING MAX(price) = 19.99 ORDER BY g", "CAST"},
	{"mysql", "SELECT g FROM things GROUP BY g HAVING MAX(CAST(price AS DECIMAL(7, 2))) = 19.99 ORDER BY g", ""},
	{"mysql", "SELECT SUM(price) FROM things", "CAST"},
	{"mysql", "SELECT SUM(CAST(price AS DECIMAL(7, 2))) FROM things", ""},
	{"mysql", "SELECT MAX(1 / (g + 3)) * 100 FROM things", "ROUND"},
	{"mysql", "SELECT MAX(ROUND(1 / (g + 3), 6)) * 100, SUM(g / 100) FROM things", ""},
	{"mysql", "SELECT MAX(size) + 0 FROM things", "CAST"},
	{"mysql", "SELECT MAX(CAST(size AS SIGNED)) + 0, UPPER(MAX(CAST(size AS CHAR))) FROM things", ""},
	{"mysql", "SELECT CONCAT(code, COUNT(*)) FROM things GROUP BY code ORDER BY 1", "ZEROFILL"},
	{"mysql", "SELECT CONCAT(MAX(CAST(code AS CHAR)), COUNT(*)) FROM things GROUP BY code ORDER BY 1", ""},
	{"sqlite3", "SELECT code FROM things GROUP BY code HAVING code > COUNT(*) ORDER BY 1", "+code"},
	{"sqlite3", "SELECT code FROM things GROUP BY code HAVING code BETWEEN -1 AND COUNT(*) ORDER BY 1", "+code"},
	{"sqlite3", "SELECT code FROM things GROUP BY code HAVING +code > COUNT(*) ORDER BY 1", ""},
	{"sqlite3", "SELECT MIN(id), LOWER(MAX(exact)) = +exact, MIN(word) < +exact FROM things GROUP BY exact ORDER BY 1", ""},
	{"sqlite3", "SELECT LOWER(MAX(word COLLATE NOCASE)) = 'Z Z' FROM things", "COLLATE"},
	{"mysql", "SELECT FLOOR(RAND() * 10) AS d FROM things ORDER BY d", "random"},
	{"pgx sqlite3", "SELECT ROUND(RANDOM() * 10) AS d FROM things ORDER BY d", "random"},
	{"pgx sqlite3", "SELECT COUNT(*) FROM things GROUP BY RANDOM() > 0.5", "random"},
	{"pgx sqlite3", "SELECT r FROM (SELECT id, RANDOM() AS r FROM things) t ORDER BY r", "subquery"},
	{"pgx sqlite3", "SELECT COUNT(*) * RANDOM() AS r FROM things GROUP BY g ORDER BY r", "random"},
	{"mysql", `SELECT -id AS "id" FROM things ORDER BY "id" LIMIT 3`, "backquotes"},
	{"mysql", `SELECT g, COUNT(*) AS n FROM things GROUP BY g HAVING "n" > 4 ORDER BY g`, "backquotes"},
	{"mysql", "SELECT -id AS `id` FROM things ORDER BY `id` LIMIT 3", ""},
	{"mysql", `SELECT "id" FROM things ORDER BY "word", id LIMIT 9`, ""},
	{"mysql", `SELECT MIN(id), CONCAT("g", COUNT(*)) FROM things GROUP BY "g" ORDER BY 1`, ""},
	{"mysql", `SELECT MIN(id) FROM things GROUP BY "size" ORDER BY "size"`, ""},
	{"", "SELECT g % 3 AS g, COUNT(*) FROM things GROUP BY g ORDER BY 1, 2", ""},
	{"mysql", "SELECT TIMESTAMPDIFF(day, MIN(since), MAX(since)), CAST(MAX(since) AS date), CONVERT(MAX(since), date) FROM things", ""},
	{"mysql", "SELECT g, MAX(since) + INTERVAL g DAY, DATE_ADD(MAX(since), INTERVAL 1 DAY) FROM things GROUP BY g ORDER BY g", ""},
	{"mysql", "SELECT MAX(word) = BINARY 'Z Z', MAX(word) = CAST('Z Z' AS BINARY), MAX(word COLLATE utf8mb4_bin) > MIN(word) FROM things", ""},
	{"mysql", "SELECT MAX(YEAR(since)) - MIN(YEAR(since)), CONCAT(MIN(YEAR(since)), ''), MAX(YEAR(since)) = 24 FROM things", ""},
	{"mysql", "SELECT CONCAT(YEAR(since), ':', COUNT(*)) FROM things GROUP BY since ORDER BY since", ""},
	{"mysql sqlite3", "SELECT g, MAX(word) AS w FROM things GROUP BY g HAVING JSON_ARRAY(w) = '[1]'", "JSON"},
	{"mysql pgx", "SELECT EXTRACT(day FROM MIN(since)) FROM things", ""},
	{"pgx", "SELECT LN(COUNT(*)) FROM things WHERE id = 1 OR id % 4 = 0", "plain aggregates"},
	{"pgx", "SELECT AVG(span) FROM things", "EPOCH"},
	{"pgx", "SELECT AVG(EXTRACT(EPOCH FROM span)) FROM things", ""},
	{"pgx", "SELECT id FROM things ORDER BY (g, id)", "one by one"},
	{"pgx", "SELECT id FROM things ORDER BY ROW(g, id)", "one by one"},
	{"mysql pgx", "SELECT CONCAT(word, exact, COUNT(*)) FROM things GROUP BY word, exact ORDER BY MIN(id)", ""},
	{"", "SELECT g, MAX(exact) > MIN(word) FROM things GROUP BY g ORDER BY g", ""},
	{"", "SELECT -id AS id FROM things ORDER BY id + 0 LIMIT 5", ""},
	{"", "SELECT id, -g AS g FROM things ORDER BY g * 2, id LIMIT 5", ""},
	{"", "SELECT g, SUM(id) AS id FROM things GROUP BY g ORDER BY SUM(id) + 0, g", ""},
	{"", "SELECT -g AS g, COUNT(*) FROM things GROUP BY things.g ORDER BY g + COUNT(*), 1", ""},
	{"", "SELECT word, SUM(g) AS g FROM things GROUP BY word ORDER BY SUM(g) * 1.0 / COUNT(*), word", ""},
	{"", "SELECT id, SUM(g) AS g FROM things GROUP BY id ORDER BY -SUM(g), id", ""},
	{"mysql sqlite3", "SELECT -id AS id FROM things ORDER BY +id LIMIT 5", "another alias"},
	{"sqlite3", "SELECT id, exact AS word FROM things ORDER BY word COLLATE BINARY, id", "another alias"},
}
