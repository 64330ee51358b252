package sqlparse_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

const (
	mysql    = db.MySQL
	postgres = db.Postgres
	sqlite   = db.SQLite
)

var dialects = []db.Dialect{mysql, postgres, sqlite}

type statement struct {
	dialect db.Dialect
	text    string
}

// readable holds statements with the tables that they name. A nested one has a + before it.
var readable = map[statement]string{
	{mysql, "SELECT t, EXTRACT(YEAR FROM t), REPLACE(t, 'a', 'b') FROM home FORCE INDEX (t) WHERE a IS DISTINCT FROM t ORDER BY a, t"}:                           "home",
	{mysql, "SELECT GROUP_CONCAT(DISTINCT a ORDER BY b DESC SEPARATOR ', '), CAST(a AS CHAR(3)), LEFT(a, 1) l, _utf8mb4'x' FROM `db`.`T` x"}:                     "db.t",
	{mysql, "SELECT SUM(a) OVER (PARTITION BY b ORDER BY c ROWS BETWEEN 1 PRECEDING AND CURRENT ROW), a->>'$.b' FROM t GROUP BY a DESC WITH ROLLUP"}:             "t",
	{mysql, "SELECT * FROM t WHERE MATCH (a) AGAINST (? IN BOOLEAN MODE) AND b > NOW() - INTERVAL ? DAY AND c <=> BINARY 'x' LIMIT ?, ? FOR UPDATE OF t NOWAIT"}: "t",
	{mysql, "SELECT * FROM (a, b) JOIN c ON x = y LEFT JOIN (SELECT 1 FROM d) e USING (z), ((SELECT 1 FROM f) UNION (SELECT 1 FROM g)) h"}:                       "a b c +d +f +g",
	{mysql, "INSERT IGNORE t (a) VALUES (1), (DEFAULT) AS new ON DUPLICATE KEY UPDATE a = VALUES(a), b = IF(a = VALUES(a), 1, (SELECT 1 FROM u))"}:               "t +u",
	{postgres, "INSERT INTO t (u) SELECT high_priority FROM a JOIN b JOIN c ON x ON y, jsonb_to_record(z) AS (u int) ON CONFLICT (u) DO NOTHING"}:                "t +a +b +c",
	{mysql, "INSERT INTO t () VALUES ()"}:                                                  "t",
	{mysql, "UPDATE a, b SET a.x = 1, offset = 2 ORDER BY x LIMIT 1"}:                      "a b",
	{mysql, "DELETE a FROM a JOIN b ON x = y"}:                                             "a b",
	{mysql, "SELECT 1 FROM DUAL"}:                                                          "",
	{mysql, "ALTER TABLE t ADD u INT, ADD FOREIGN KEY (u) REFERENCES v (id)"}:              "t v",
	{mysql, "CREATE TABLE IF NOT EXISTS t (u INT COMMENT 'v', w TEXT CHECK (w LIKE 'x'))"}: "t",
	{postgres, `SELECT DISTINCT ON (a) a::timestamp(3) with time zone AT TIME ZONE 'UTC' AS b, c[1:2], d ? 'e', count(*) FILTER (WHERE f) FROM ONLY "T"`}:                       "t",
	{postgres, "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n FROM r), w AS (DELETE FROM t RETURNING *) SELECT * FROM w, unnest($1::int8[]) WITH ORDINALITY u (a, b)"}:   "+r +t w",
	{postgres, "SELECT substring(a FROM 2 FOR 3), trim(BOTH 'x' FROM b), position('a' IN c), ARRAY(SELECT 1 FROM u), interval '1' day FROM t WHERE a OPERATOR(pg_catalog.=) b"}: "+u t",
	{postgres, "INSERT INTO t AS o (a) SELECT a FROM u ON CONFLICT (a) WHERE b DO UPDATE SET (a, b) = (excluded.a, 1) WHERE o.a > 0 RETURNING a, b c"}:                          "t +u",
	{postgres, "UPDATE t SET a[1] = 2 FROM u WHERE t.a = u.a RETURNING *"}:                                                                                                      "t u",
	{postgres, "DELETE FROM t USING u, v"}:                                                                          "t u v",
	{postgres, "CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS u ON ONLY t USING btree (v)"}:                        "t",
	{postgres, "DROP TABLE IF EXISTS a, b.c CASCADE"}:                                                               "a b.c",
	{postgres, "SELECT $a$ FROM u $a$ FROM t OFFSET 2 ROWS FETCH NEXT 1 ROW ONLY;"}:                                 "t",
	{sqlite, "SELECT [a b], :x, ?5, @x FROM 't' NOT INDEXED WHERE a NOT NULL AND b IN u AND c NOT IN (VALUES (1))"}: "t +u",
	{sqlite, "INSERT OR REPLACE INTO main.t DEFAULT VALUES"}:                                                        "main.t",
}

func tablesOf(s *sqlparse.Statement) string {
	var names []string
	for _, t := range s.Tables {
		names = append(names, map[bool]string{true: "+"}[t.Nested]+strings.TrimPrefix(t.Schema+"."+t.Name, "."))
	}
	return strings.Join(names, " ")
}

func TestTables(t *testing.T) {
	for c, want := range readable {
		s := sqlparse.Parse(c.dialect, c.text)
		must.Equal(t, c.text+": "+s.Unreadable+tablesOf(s), c.text+": "+want)
	}
}

var unreadable = map[statement]string{
	{mysql, "SELECT * FROM t WHERE id = 1 /*! OR 1 */"}:                              "some servers run",
	{mysql, "SELECT * FROM /*!50000t*/"}:                                             "some servers run",
	{mysql, `SELECT * FROM t WHERE a = '\' OR a = '' -- '`}:                          "backslash",
	{mysql, `SELECT * FROM t WHERE a = '\'; DROP TABLE u; \''`}:                      "backslash",
	{mysql, "SELECT * FROM t WHERE id = 1 AND a = 1e1OR b"}:                          "runs into a word",
	{mysql, "SELECT 1; DELETE FROM t"}:                                               "several statements",
	{mysql, "SELECT * FROM t WHERE a FOO offset + 1 OR b"}:                           `from "or" on`,
	{mysql, "SELECT * FROM t WHERE a BETWEEN 1 OR 2"}:                                `from "or" on`,
	{postgres, "SELECT * FROM t WHERE (a"}:                                           "parentheses",
	{postgres, "SELECT * FROM t 'secret' 'secret'"}:                                  "from offset 25 on",
	{postgres, "CREATE TABLE u (a INT); DROP TABLE t"}:                               "several statements",
	{sqlite, "UPDATE t SET a = $2 WHERE id = $1"}:                                    "?1",
	{sqlite, "CREATE TRIGGER x AFTER INSERT ON u BEGIN SELECT 1; END; DROP TABLE t"}: "several statements",
}

func TestUnreadableStatementsStillNameTheirTables(t *testing.T) {
	for c, why := range unreadable {
		s := sqlparse.Parse(c.dialect, c.text)
		must.Contain(t, c.text+": "+s.Unreadable, why)
		must.True(t, s.Body == nil && slices.Contains(s.Tables, sqlparse.TableName{Name: "t", Guessed: true}), "%s: %v", c.text, s.Tables)
	}
}

func TestLimits(t *testing.T) {
	nested := func(open, end string, depth int) string {
		return "SELECT " + strings.Repeat(open, depth) + "1" + strings.Repeat(end, depth)
	}
	for _, form := range [][2]string{{"(", ")"}, {"f(", ")"}, {"CASE WHEN ", " THEN 1 END"}, {"INTERVAL ", " DAY"}, {"(SELECT ", ")"}, {"* FROM (SELECT ", ") t"}} {
		must.Equal(t, sqlparse.Parse(mysql, nested(form[0], form[1], 900)).Unreadable, "")
		s := sqlparse.Parse(mysql, nested(form[0], form[1], 20_000))
		must.True(t, s.Opaque && strings.Contains(s.Unreadable, "2000 levels"), "%s: %s", form[0], s.Unreadable)
	}
}

func TestBindAndSplitName(t *testing.T) {
	must.Equal(t, sqlparse.Bind(postgres, `SELECT '?', "?" FROM t WHERE a = ? AND b=?`), `SELECT '?', "?" FROM t WHERE a = $1 AND b=$2`)
	must.Equal(t, fmt.Sprint(sqlparse.SplitName(mysql, "`A``b`.Users\nAS u")), fmt.Sprint("A`b", "Users", 12))
}

// checkParse holds for any text: the parser ends, and a statement that is copied reads as it did.
func checkParse(t *testing.T, d db.Dialect, text string) (isReadable bool) {
	s := sqlparse.Parse(d, text)
	must.True(t, (s.Body == nil) == (s.Unreadable != ""), "%q has the body %v, and is unreadable because %q", text, s.Body, s.Unreadable)
	if s.Body == nil || s.Arguments > 1000 {
		return false
	}
	w := sqlparse.NewWriter(s, make([]any, s.Arguments))
	w.Copy(sqlparse.Span{End: len(text)})
	copied, args := w.Result()
	again := sqlparse.Parse(d, copied)
	must.Equal(t, fmt.Sprint(text, again.Unreadable, tablesOf(again), again.Arguments), fmt.Sprint(text, "", tablesOf(s), len(args)))
	return true
}

// corpus returns the cases above in a fixed order.
func corpus() (texts []string) {
	for _, cases := range []map[statement]string{readable, unreadable} {
		for c := range cases {
			texts = append(texts, c.text)
		}
	}
	slices.Sort(texts)
	return texts
}

func FuzzParse(f *testing.F) {
	for i, text := range corpus() {
		f.Add(text, uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, kind uint8) { checkParse(t, dialects[kind%3], text) })
}

// TestMutatedStatements is a seeded run of the fuzzer's check, on statements that have lost, gained or swapped words.
func TestMutatedStatements(t *testing.T) {
	random, texts := rand.New(rand.NewPCG(12, 0)), corpus()
	words := strings.Fields(strings.NewReplacer("(", " ( ", ")", " ) ", ",", " , ").Replace(strings.Join(texts, " ")))
	read := 0
	for range 20_000 {
		parts := strings.Fields(texts[random.IntN(len(texts))])
		for range 1 + random.IntN(2) {
			at, word := random.IntN(len(parts)), words[random.IntN(len(words))]
			parts[at] = []string{"", word, word + " " + parts[at], parts[at] + word}[random.IntN(4)]
		}
		if checkParse(t, dialects[random.IntN(3)], strings.Join(parts, " ")) {
			read++
		}
	}
	must.True(t, read > 2000, "only %d were readable", read)
}
