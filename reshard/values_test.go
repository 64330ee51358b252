package reshard_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// A sample is a column, some awkward values for it, and SQL that shows one exactly.
type sample struct {
	declaration, show string
	values            []string
}

func samples(server testdb.Server) []sample {
	const hex = "HEX(%s)"
	switch server {
	case testdb.SQLite:
		const show = "typeof(%[1]s) || hex(%[1]s) || quote(%[1]s)"
		return []sample{
			{"", show, []string{"1", "'1'", "x'31'", "1.0", "0.1 + 0.2", "9e999", "-9e999", "5e-324", "-9223372036854775807 - 1"}},
			{"TEXT", show, []string{"''", "'it''s'", "'a' || char(0) || 'b'", "CAST(x'ff' AS TEXT)", "x''"}},
			{"DATETIME", show, []string{"'2024-02-30 25:00'", "1700000000", "'2024-01-01T00:00:00+05:30'"}},
			{"INT GENERATED ALWAYS AS (id + 1) STORED", show, nil},
		}
	case testdb.Postgres:
		const text = "COALESCE(%s::text, 'null')"
		return []sample{
			{"real", "float4send(%s)", []string{"1.1754944e-38", "'NaN'", "'-0'", "16777217"}},
			{"float8", "float8send(%s)", []string{"0.1::float8 + 0.2", "'-Infinity'", "5e-324"}},
			{"numeric", text, []string{"1.1000", "'NaN'", "1e100"}},
			{"text", text, []string{"''", `'it''s \ $1 ? %s'`, "'NULL'", "'😀'", `E'\n\r\t'`}},
			{"bpchar", "bpcharsend(%s)", []string{"'a  '"}},
			{"bytea", text, []string{`'\x00ff27'`, "''"}},
			{"timestamptz", "timestamptz_send(%s)", []string{"'2023-11-05 01:30:00.000001-05'", "'infinity'", "'0044-03-15 BC'"}},
			{"date", "date_send(%s)", []string{"'2024-01-02'"}},
			{"interval", "interval_send(%s)", []string{"'-1 day +02:03:04'", "'-1 mon'"}},
			{"json", text, []string{`'{"a": 1.10,  "a": 2}'`, "'null'"}},
			{"jsonb", text, []string{`'{"a": 1.10}'`}},
			{"text[]", text, []string{`'[2:4]={NULL,"NULL",""}'`, "'{}'"}},
			{"money", "cash_send(%s)", []string{"1234.56"}},
			{"inet", "inet_send(%s)", []string{"'10.0.0.1'", "'10.0.0.1/8'"}},
			{"bit varying", text, []string{"B'0010'"}},
			{"mood", text, []string{"'so''so'"}},
			{"pair", text, []string{"ROW(NULL, NULL)", "ROW(1, 'a,b')"}},
			{"positive", text, []string{"7"}},
			{"tstzrange", "range_send(%s)", []string{"'[2020-01-01 00:00+00,)'", "'empty'"}},
			{"bigint GENERATED ALWAYS AS (id + 1) STORED", text, nil},
		}
	}
	list := []sample{
		{"FLOAT", "%s * 1e0", []string{"1.2345678", "16777217", "3.4e38", "1.17549435e-38", "1e-45"}},
		{"DOUBLE", "%s", []string{"0.1e0 + 0.2e0", "-0e0", "1.7976931348623157e308", "5e-324"}},
		{"FLOAT(7,2)", "%s * 1e0", []string{"12345.67"}},
		{"DECIMAL(65,30)", "%s", []string{"-12345678901234567890123456789012345.123456789012345678901234567891"}},
		{"BIGINT UNSIGNED", "%s", []string{"18446744073709551615"}},
		{"INT(5) ZEROFILL", "%s", []string{"10"}},
		{"BIT(64)", "%s + 0", []string{"18446744073709551615", "0", "49"}},
		{"ENUM('2','1','')", "CONCAT(%[1]s + 0, %[1]s)", []string{"'2'", "'1'", "''", "'none of these'"}},
		{"SET('4','2','1')", "%s + 0", []string{"'4,1'", "''"}},
		{"YEAR", "%s + 0", []string{"0", "2000", "1901"}},
		{"DATE", "CONCAT(%s)", []string{"'0000-00-00'", "'2023-02-30'", "'2023-00-01'"}},
		{"DATETIME(6)", "CONCAT(%s)", []string{"'0000-00-00 00:00:00'", "'9999-12-31 23:59:59.999999'"}},
		{"TIMESTAMP(3) NULL ON UPDATE CURRENT_TIMESTAMP(3)", "UNIX_TIMESTAMP(%s)", []string{"FROM_UNIXTIME(1699165800.123)", "0"}},
		{"TIME(2)", "%s", []string{"'-838:59:58.99'"}},
		{"VARCHAR(40)", hex, []string{"''", `'it''s \\ ? %s'`, "'NULL'", "'😀 '", `'a\0b\n\Z'`}},
		{"VARCHAR(9) CHARACTER SET latin1", hex, []string{"x'81e9ff'", "x'c3a9'"}},
		{"VARCHAR(9) CHARACTER SET sjis", hex, []string{"x'955c'"}},
		{"CHAR(4) CHARACTER SET utf16", hex, []string{"x'0027005c'"}},
		{"BINARY(3)", hex, []string{"x'00'"}},
		{"LONGBLOB", "SHA2(%s, 256)", []string{"REPEAT(x'275cff00', 100000)", "''", "x'e0'", "x'e027'"}},
		{"JSON", "CONCAT(%s)", []string{`'{"a": [1.5, "😀", null, 18446744073709551615, "\\\\"]}'`, "'null'"}},
		{"GEOMETRY", hex, []string{"ST_GeomFromText('POINT(0.1 2)', 4326)"}},
		{"INT INVISIBLE", "%s", []string{"3"}},
		{"BIGINT AS (id + 1) STORED", "%s", nil},
		{"BIGINT AS (id + 2) VIRTUAL", "%s", nil},
	}
	if server == testdb.MariaDB {
		list = append(list, sample{"UUID", "%s", []string{"'123e4567-e89b-12d3-a456-426655440000'"}}, sample{"INET6", "%s", []string{"'2001:db8::1'"}})
	} else {
		list = append(list, sample{"JSON", "CONCAT_WS(' ', %[1]s, JSON_TYPE(%[1]s), JSON_TYPE(%[1]s->'$[0]'), JSON_TYPE(%[1]s->'$[1].a[0]'), JSON_TYPE(%[1]s->'$[2]'), JSON_STORAGE_SIZE(%[1]s->'$[1].a'))", []string{
			"CAST(9.99 AS JSON)", "CAST(DATE '0000-00-00' AS JSON)", "CAST(REPEAT(x'ff', 99) AS JSON)", "CAST(CAST(0.11111111111111112e0 AS DOUBLE) AS JSON)",
			`JSON_ARRAY(1.10, JSON_OBJECT('a', JSON_ARRAY(NOW(6), NULL, TRUE, 'it''s \\ "😀"'), 'b''\\"', JSON_OBJECT('', 12345678901234567890.123456)), CAST(5 AS DECIMAL), 1.5e0)`,
			"JSON_ARRAY(CAST(5 AS UNSIGNED), JSON_OBJECT('a', JSON_ARRAY(TIME '-30:00:00.5')), 5000000000, -0e0, 5e-324)",
			"(SELECT JSON_ARRAY(v) FROM JSON_TABLE('[\"2024-01-02 03:04:05.5\"]', '$[*]' COLUMNS (v TIMESTAMP(1) PATH '$')) t)",
			"(WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 600) SELECT JSON_ARRAYAGG(SIN(n) * POW(10, n % 40 - 20)) FROM r)",
		}})
	}
	return list
}

// awkward returns a database whose connections have settings that would change values on their way.
func awkward(d testdb.Database) testdb.Database {
	switch {
	case d.Server.IsMySQL():
		return d.With("charset=latin1&time_zone=%27%2B05:30%27&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH%27&sql_select_limit=1&autocommit=0&sql_safe_updates=1")
	case d.Server == testdb.Postgres:
		return d.With("DateStyle=SQL,DMY&IntervalStyle=sql_standard&extra_float_digits=-3&TimeZone=Asia/Kolkata&bytea_output=escape&array_nulls=off&default_transaction_isolation=serializable")
	}
	return d
}

func TestValuesArriveExactly(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		writer := s.pool("home")
		if s.server.IsMySQL() {
			writer = s.database("home").With("sql_mode=ALLOW_INVALID_DATES").Open(s)
		} else if s.server == testdb.Postgres {
			s.exec("home", "CREATE TYPE mood AS ENUM ('so''so')", "CREATE TYPE pair AS (a int, b text)", "CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
		}
		columns, shown := []string{"id BIGINT PRIMARY KEY"}, []string{"id"}
		for i, c := range samples(s.server) {
			columns, shown = append(columns, fmt.Sprint("c", i, " ", c.declaration)), append(shown, fmt.Sprintf(c.show, fmt.Sprint("c", i)))
		}
		testdb.Exec(s, writer, "CREATE TABLE things ("+strings.Join(columns, ", ")+")")
		s.start(shardsql.WithTables(shardsql.Table{Name: "things", Key: "id"}))
		id := 0
		fill := func() {
			for i, c := range samples(s.server) {
				for _, value := range c.values {
					testdb.Exec(s, writer, fmt.Sprintf("INSERT INTO things (id, c%d) VALUES (%d, %s)", i, id, value))
					id++
				}
			}
		}
		fill()
		plain := map[string]*sql.DB{}
		for _, name := range split("home,a,b") {
			plain[name], s.pools[name] = s.pool(name), awkward(s.database(name)).Open(s)
		}
		s.copy("home", "a,b")
		if s.server != testdb.SQLite {
			fill() // these go through the log
		}
		query := "SELECT " + strings.Join(shown, ", ") + " FROM things"
		m := must.Get(reshard.New(s.pools["home"], func(_ context.Context, name string) (*sql.DB, error) { return awkward(s.database(name)).Open(s), nil }))(s)
		s.pools = plain
		want := s.rows("home", query)
		must.Get(m.Switch(s.Context()))(s)
		must.Equal(s, s.rows("a,b", query), want)
		must.Equal(s, len(want), id)
		s.verify()
	})
}

func TestValueThatCannotArriveAfterTheChecksums(t *testing.T) {
	testdb.NoStandIn(t)
	t.Parallel()
	s := newSite(t, testdb.MySQL).shop(2, "ALTER TABLE users ADD odd JSON, ADD flag BIT DEFAULT 1")
	s.copy("home", "a,b")
	must.Be(t, s.trySwitch(at("cutting over", func() { s.exec("home", "UPDATE users SET odd = JSON_ARRAY(flag, NOW())") })), reshard.ErrDiverged, "(in: odd)", "cannot be copied exactly")
}

// The types of a document's values are matched with its text by their order, which random nesting puts to the test.
func TestValuesInRandomJSON(t *testing.T) {
	testdb.Soak(t)
	testdb.NoStandIn(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	leaves := []string{"1.5", "1.5e0", "'1.5'", "1", "CAST(1 AS UNSIGNED)", "CAST(1 AS DECIMAL)", "DATE '2020-01-01'", "'2020-01-01'", "NULL", "TRUE", "RAND(7)", "x'00'", "x''",
		"-9223372036854775808", "18446744073709551615", "4294967295", "CAST(4294967295 AS UNSIGNED)", `'a\0\n\\'`, "TIME '-31:59:59'", "-0.000000000000000000000000000001"}
	var document func(depth int) string
	document = func(depth int) string {
		kind := random.IntN(3)
		if depth == 0 || kind == 0 {
			return leaves[random.IntN(len(leaves))]
		}
		parts := make([]string, random.IntN(5))
		for i := range parts {
			parts[i] = map[int]string{2: []string{"'bb', ", "'c', ", `'é\0"', `, "'', "}[i]}[kind] + document(depth-1)
		}
		return map[int]string{1: "JSON_ARRAY(", 2: "JSON_OBJECT("}[kind] + strings.Join(parts, ", ") + ")"
	}
	rows := []string{"(0, " + strings.Repeat("JSON_ARRAY(", 99) + "1.50" + strings.Repeat(")", 99) + ")"}
	for id := 1; id < 400; id++ {
		rows = append(rows, fmt.Sprintf("(%d, JSON_EXTRACT(JSON_ARRAY(%s), '$[0]'))", id, document(5)))
	}
	s := newSite(t, testdb.MySQL)
	s.exec("home", "CREATE TABLE things (id BIGINT PRIMARY KEY, j JSON)", "INSERT INTO things VALUES "+strings.Join(rows, ", "))
	s.start(shardsql.WithTables(shardsql.Table{Name: "things", Key: "id"}))
	describe := func(names string) (lines []string) {
		for _, path := range []string{"$", "$**[*]", "$**.*"} {
			lines = append(lines, s.rows(names, "SELECT id, n, v, JSON_TYPE(v) FROM things, JSON_TABLE(j, '"+path+"' COLUMNS (n FOR ORDINALITY, v JSON PATH '$')) t")...)
		}
		return lines
	}
	want := describe("home")
	s.move("home", "a,b")
	got := describe("a,b")
	must.Equal(t, len(got), len(want))
	for i := range want {
		must.Equal(t, got[i], want[i])
	}
}

// Each table has enough rows for several chunks, and every row changes while it is copied.
func TestKindsOfKey(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Durable, func(s *site) {
		tables := map[string]string{
			"pairs":    "(owner BIGINT NOT NULL, word VARCHAR(9) NOT NULL, n INT, PRIMARY KEY (word, owner))",
			"words":    "(owner BIGINT NOT NULL, word VARCHAR(9) NOT NULL PRIMARY KEY, n INT)",
			"uniques":  "(owner BIGINT NOT NULL, word VARCHAR(9) NOT NULL UNIQUE, n INT)",
			"repeats":  "(owner BIGINT, word VARCHAR(9), n INT)",
			"heap":     "(owner BIGINT, word VARCHAR(9), n INT)",
			"Odd `'\"": "(owner VARCHAR(20) NOT NULL, word VARCHAR(9) NOT NULL, n INT, PRIMARY KEY (owner, word))",
		}
		quote := must.Get(db.Detect(s.Context(), s.pool("home")))(s).Quote
		var declared []shardsql.Table
		var rows []string
		for i := range 60 {
			rows = append(rows, fmt.Sprintf("('%d', '%c%d', 0)", 100+i%7, "aBcD"[i%4], i))
		}
		for name, columns := range tables {
			s.exec("home", "CREATE TABLE "+quote(name)+" "+columns, "INSERT INTO "+quote(name)+" VALUES "+strings.Join(rows, ", "))
			declared = append(declared, shardsql.Table{Name: name, Key: "owner", UniquePerShard: []string{"word"}})
		}
		s.exec("home", "CREATE INDEX by_owner ON repeats (owner)", "INSERT INTO repeats SELECT * FROM repeats")
		s.start(shardsql.WithTables(declared...))
		must.Contain(s, s.findings("home", "a,b"), "table heap: it has no primary key and no index on owner")

		changes := 0
		change := func() {
			for name := range tables {
				s.exec("home", fmt.Sprintf("UPDATE %s SET n = n + 1, word = %s(word) WHERE owner = '%d'", quote(name), []string{"UPPER", "LOWER"}[changes%2], 100+changes%7),
					fmt.Sprintf("DELETE FROM %s WHERE LOWER(word) = 'a%d'", quote(name), 4*changes))
			}
			changes++
		}
		stop := errors.New("stopped")
		for chunks := 0; ; chunks++ { // the first run ends halfway through a table
			ctx, cancel := context.WithCancelCause(s.Context())
			_, err := s.mover(reshard.WithMaxRate(180), reshard.WithProgress(func(p reshard.Progress) {
				if p.Total > 0 && s.server != testdb.SQLite {
					change()
				}
				if p.Rows > 60 && chunks == 0 {
					cancel(stop)
				}
			})).Copy(ctx, split("home"), split("a,b"))
			cancel(nil)
			if chunks > 0 {
				must.OK(s, err)
				break
			}
			must.Be(s, err, context.Canceled)
		}
		want := map[string][]string{}
		for name := range tables {
			want[name] = s.rows("home", "SELECT * FROM "+quote(name))
		}
		must.OK(s, s.trySwitch())
		for name := range tables {
			must.Equal(s, s.rows("a,b", "SELECT * FROM "+quote(name)), want[name])
		}
	})
}
