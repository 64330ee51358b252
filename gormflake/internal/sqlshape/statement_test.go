package sqlshape

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/must"
)

func describe(c *Condition) string {
	if c == nil {
		return "none"
	}
	var parts []string
	for _, part := range slices.Concat(c.All, c.Any) {
		parts = append(parts, describe(part))
	}
	switch {
	case c.All != nil:
		return "(" + strings.Join(parts, " & ") + ")"
	case c.Any != nil:
		return "(" + strings.Join(parts, " | ") + ")"
	}
	return fmt.Sprint(c.Column.Name, ":", len(c.Values))
}

var conditions = map[string]string{
	"id = ?":                                  "id:1",
	"(`t`.`id` IN (1, ?, NULL)) AND a > 1":    "(id:3)",
	"id = 1 OR (id = 2 AND a = 3)":            "(id:1 | (id:1 & a:1))",
	"(a, id) IN ((1, 2), (3, 4))":             "(a:2 & id:2)",
	"a > 1\nOR b > 1 AND id = 1":              "none",
	"id = 1 AND a XOR b":                      "none",
	"id = 1 AND a || b":                       "none",
	"NOT id = 1":                              "none",
	"id = 1 + 1":                              "none",
	"id >= 1":                                 "none",
	"id = 1 IS FALSE":                         "none",
	"id IN (1) = 0":                           "none",
	"a BETWEEN 1 AND id = 1":                  "none",
	"CASE WHEN a AND id = 1 AND b THEN 1 END": "none",
	`"id" = 1`:                                "none",
	"a = ' AND id = 1'":                       "none",
	"a > 1 -- AND id = 1":                     "none",
	"id = 1 AND a = 1.OR b":                   "none",
	"id = 1 AND t.or = 2 LIMIT 1":             "(id:1 & or:1)",
}

func TestConditions(t *testing.T) {
	for where, want := range conditions {
		s := Parse(dialect.MySQL, "SELECT * FROM t WHERE "+where)
		must.Equal(t, where+": "+s.Obstacle+describe(s.Where), where+": "+want)
	}
}

var obstacles = []string{
	"SELECT * FROM t WHERE id = 1 AND offset = 2 OR a",
	"SELECT * FROM t WHERE id = 1 /*! OR 1 */",
	`SELECT * FROM t WHERE id = 1 AND a = '\' OR a = '`,
	"SELECT * FROM t WHERE id = 1 AND a = 1e1OR b",
	"SELECT * FROM home, t WHERE id = 1",
	"SELECT * FROM home JOIN other ON a = b, t",
	"SELECT * FROM (home, t)",
	"SELECT * FROM home RIGHT JOIN t ON a = b",
	"SELECT * FROM home WHERE a IN (SELECT a FROM t)",
	"SELECT (SELECT MAX(a) FROM `db`.`T`)",
	"SELECT * FROM home UNION SELECT * FROM t",
	"SELECT 1; DELETE FROM t",
	"WITH x AS (SELECT * FROM t) SELECT * FROM x",
	"UPDATE home, t SET a = 1",
	"UPDATE home SET a = 1 FROM t",
	"DELETE home FROM home JOIN t ON a = b",
	"DELETE FROM home USING t",
	"INSERT INTO home (a) SELECT a FROM t",
	"INSERT t VALUES (1)",
	"INSERT IGNORE INTO t (id) VALUES (1)",
	"REPLACE INTO t (id) VALUES (1)",
	"TRUNCATE t",
}

func TestObstaclesStillNameTheirTables(t *testing.T) {
	for _, text := range obstacles {
		s := Parse(dialect.MySQL, text)
		must.True(t, s.Obstacle != "" && slices.Contains(s.Names, "t"), "%s: obstacle %q, names %q", text, s.Obstacle, s.Names)
	}
}

func TestColumnsAreNotTakenForTables(t *testing.T) {
	for _, text := range []string{
		"SELECT t, EXTRACT(YEAR FROM t), REPLACE(t, 'a', 'b') FROM home FORCE INDEX (t) WHERE a IS DISTINCT FROM t ORDER BY a, t",
		"INSERT INTO home (t) VALUES (1)",
		"UPDATE home SET a = 1, t = 2",
	} {
		s := Parse(dialect.MySQL, text)
		must.True(t, s.Obstacle == "" && !slices.Contains(s.Names, "t"), "%s: obstacle %q, names %q", text, s.Obstacle, s.Names)
	}
}

func TestRewriteNumbersPlaceholdersAnew(t *testing.T) {
	s := Parse(dialect.Postgres, `SELECT name FROM "t" WHERE id IN ($1,$2,$3,$4) AND a = $5 LIMIT $6`)
	text, args := s.Rewrite(Rewrite{Sort: s.MainColumn("id"), Keep: func(_ Column, v Value) bool { return v.Argument%2 == 1 }}, []any{1, 2, 3, 4, 5, 6})
	must.Equal(t, text, `SELECT name, "t"."id" AS gormflake_order FROM "t" WHERE id IN ($1,$2) AND a = $3  ORDER BY "t"."id" LIMIT $4`)
	must.Equal(t, args, []any{2, 4, 5, 6})
}

func FuzzParse(f *testing.F) {
	for where := range conditions {
		f.Add("SELECT a FROM t WHERE "+where+" ORDER BY id", uint8(0))
		f.Add("UPDATE t SET a = ? WHERE "+where, uint8(2))
	}
	f.Add("UPDATE t SET a = 1 WHERE () IN (,())", uint8(0))
	for _, text := range obstacles {
		f.Add(text, uint8(1))
	}
	f.Fuzz(func(t *testing.T, text string, kind uint8) {
		d := []dialect.Dialect{dialect.MySQL, dialect.Postgres, dialect.SQLite}[kind%3]
		s := Parse(d, text)
		if s.Obstacle != "" || s.Verb < Select || s.Verb > Delete || s.Verb == Insert || s.Arguments > 1000 {
			return
		}
		must.True(t, slices.Contains(s.Names, s.Sources[0].Table), "%q is not among %q", s.Sources[0].Table, s.Names)
		s.MainColumn("id")
		s.Probe("1", make([]any, s.Arguments))
		rewritten, args := s.Rewrite(Rewrite{Keep: func(Column, Value) bool { return true }}, make([]any, s.Arguments))
		again := Parse(d, rewritten)
		must.Equal(t, describe(again.Where), describe(s.Where))
		must.Equal(t, again.Arguments, len(args))
	})
}
