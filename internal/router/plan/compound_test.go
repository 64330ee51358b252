package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

type textCase struct {
	dialect    db.Dialect
	text, want string
}

func checkTexts(t *testing.T, cases []textCase, summary func(*plan.Plan) string) {
	t.Helper()
	for _, c := range cases {
		got := strings.Join(strings.Fields(gainedName.ReplaceAllString(summary(makePlan(c.dialect, c.text)), " ")), " ")
		must.True(t, strings.Contains(got, c.want), "%s\ngot  %s\nwant %s", c.text, got, c.want)
	}
}

func TestChainsOfUsing(t *testing.T) {
	const start = "SELECT 1 FROM orders a "
	checkTexts(t, []textCase{
		{sqlite, start + "JOIN orders b USING (user_id) LEFT JOIN old c USING (user_id) WHERE user_id = 1", "slots [1]"},
		{mysql, start + "LEFT JOIN orders b USING (user_id) LEFT JOIN old c USING (user_id) WHERE user_id = 1", "slots [1]"},
		{mysql, start + "RIGHT JOIN orders b USING (user_id) JOIN old c USING (user_id) WHERE b.user_id = 1", "slots [1]"},
		{postgres, start + "FULL JOIN orders b USING (user_id) JOIN old c USING (user_id)", "not tied"},
		{postgres, start + "JOIN orders b USING (user_id) JOIN old c USING (name)", "not tied"},
		// After a comma it is b's column that counts, and SQLite would take one that users may have.
		{mysql, start + ", (SELECT 5 AS user_id) b JOIN old c USING (user_id) WHERE a.user_id = 1", "not tied"},
		{mysql, "SELECT 1 FROM users u JOIN orders o ON o.user_id = u.id JOIN old USING (user_id) WHERE u.id = 1", "slots [1]"},
		{sqlite, "SELECT 1 FROM users u JOIN orders o ON o.user_id = u.id JOIN old USING (user_id) WHERE u.id = 1", "not tied"},
	}, func(p *plan.Plan) string { return describe(p) })
}

func TestInsertGetsItsColumns(t *testing.T) {
	columns := []*schema.Column{{Name: "Id"}, {Name: "twice", Generated: true}, {Name: "a"}}
	checkTexts(t, []textCase{
		{mysql, "INSERT users () VALUES (1, DEFAULT, 2)", "INSERT users (`Id`, `twice`, `a`) VALUES (1, DEFAULT, 2)"},
		{mysql, "INSERT users VALUES (1, 2)", "<>"},
		{postgres, "INSERT INTO users AS u OVERRIDING SYSTEM VALUE VALUES (1)", `AS u ("Id") OVERRIDING`},
		{postgres, "INSERT INTO users VALUES (1), (1, DEFAULT)", "<>"},
		{sqlite, "INSERT INTO users VALUES (1, 2)", "users (`Id`, `a`) VALUES"},
		{sqlite, "INSERT INTO users DEFAULT VALUES", "lacks none"},
		{sqlite, "INSERT INTO home VALUES ((SELECT 1 FROM users))", "lacks none"},
	}, func(p *plan.Plan) string {
		if !p.LacksColumns() {
			return "lacks none"
		}
		return "<" + p.WithColumns(append(columns, &schema.Column{Name: "unseen", Invisible: true})) + ">"
	})
}

func TestCounts(t *testing.T) {
	checkTexts(t, []textCase{
		{postgres, "SELECT COUNT(*) FROM (SELECT a FROM users WHERE b = $2 ORDER BY a LIMIT $1) t LIMIT $3", "SELECT a FROM users WHERE b = $1 LIMIT $2 [b a]"},
		{mysql, "WITH w AS (SELECT a FROM users) SELECT COUNT(1) FROM (SELECT DISTINCT a FROM w) t", "WITH w AS (SELECT a FROM users) SELECT DISTINCT a FROM w []"},
		{postgres, "SELECT COUNT(*) FROM (SELECT a FROM users ORDER BY unnest(b) LIMIT 9) t", "ORDER BY unnest(b) LIMIT 9"},
		{mysql, "SELECT COUNT(*) FROM (SELECT a FROM users) t", "as a whole"},
		{mysql, "SELECT COUNT(a) FROM (SELECT DISTINCT a FROM users) t", "as a whole"},
		{mysql, "SELECT COUNT(*) FROM (SELECT DISTINCT a FROM users) t WHERE a", "as a whole"},
		{mysql, "SELECT COUNT(*) FROM (SELECT DISTINCT a FROM users) t GROUP BY a", "as a whole"},
		{mysql, "SELECT COUNT(*) FROM (SELECT a FROM users LIMIT 1 FOR UPDATE) t", "as a whole"},
	}, func(p *plan.Plan) string {
		if p.Counted == nil {
			return "as a whole"
		}
		return fmt.Sprint(p.Counted.Plan.Statement.Text, " ", p.Counted.Args(plan.Arguments{Values: []any{"a", "b", "c"}}))
	})
}

// TestUnions wants the text for the database that has the first part alone, or the refusal if each part spans several.
func TestUnions(t *testing.T) {
	const first, second = "SELECT a FROM users UNION ALL ", "SELECT b FROM orders"
	checkTexts(t, []textCase{
		{mysql, first + second + " LIMIT 2, 3", "SELECT a, 0 FROM users UNION ALL (SELECT b, 1 FROM orders LIMIT 0 ) LIMIT 9"},
		{postgres, first + "(SELECT 1 OFFSET 1 LIMIT 5)", "UNION ALL (SELECT 1, 1 LIMIT 0 )"},
		{postgres, first + second + " ORDER BY 1", "SELECT gormflake_union.*, gormflake_union.a FROM (SELECT a FROM users UNION ALL (SELECT b FROM orders LIMIT 0 )) gormflake_union ORDER BY 1"},
		{sqlite, first + second + " WHERE c OR d ORDER BY a", "SELECT a, a FROM users UNION ALL SELECT b, b FROM orders WHERE 0 AND (c OR d) ORDER BY a"},
		{sqlite, `SELECT "a" FROM users UNION ALL SELECT "a" FROM users ORDER BY 1`, `SELECT "a", "a" FROM users WHERE 0`},
		{sqlite, first + "SELECT COUNT(*)", "SELECT COUNT(*), 1 WHERE 0 GROUP BY NULL"},

		{mysql, first + second + " UNION SELECT 1", "only UNION ALL"},
		{mysql, first + second + " FOR UPDATE", "locks rows"},
		{mysql, first + "SELECT a FROM home", "in the home database"},
		{mysql, first + "(" + second + " LIMIT 1)", "part 2 of its UNION ALL"},
		{mysql, first + "SELECT mine(b) FROM orders", "part 2 of its UNION ALL"},
		{mysql, first + "SELECT b FROM orders, old", "not tied"},
		{mysql, first + second + " ORDER BY a + 1", "by a + 1: give"},
		{mysql, "SELECT a, A FROM users UNION ALL SELECT 1, 2 ORDER BY 2", "a name of its own"},
		{sqlite, "SELECT TRUE FROM users UNION ALL " + second + " ORDER BY 1", "by 1: list"},
		{sqlite, `SELECT "a" FROM users UNION ALL ` + second + " ORDER BY 1", "by 1: list"},
		{sqlite, first + "SELECT random() ORDER BY 1", "by 1: list"},
		{sqlite, "SELECT id FROM users UNION ALL " + second + " ORDER BY 1", "by 1: list"},
	}, func(p *plan.Plan) string {
		err := p.Refusal
		if err == nil && p.Merge.Obstacle != "" {
			err = p.CannotMerge(p.Merge.Obstacle)
		}
		parts := []placement.Slots{placement.SlotOf(1), placement.SlotOf(2)}
		if err == nil {
			err = p.CheckParts(parts, func(placement.Slots) bool { return false })
		}
		if err != nil {
			must.Be(t, err, plan.ErrCannotMerge)
			return err.Error()
		}
		text, _ := p.Split(plan.Arguments{Parts: parts}, formOf(p, 9), nil).For(parts[0])
		return text
	})
}

func TestLookupsInSubqueries(t *testing.T) {
	for text, want := range map[string]int{
		"SELECT EXISTS (SELECT 1 FROM users WHERE email = 'a')":                                               1,
		"SELECT a FROM (SELECT a FROM users WHERE email = 'a' OR email = 'b' LIMIT 1) t":                      2,
		"SELECT 1 FROM pages p WHERE NOT EXISTS (SELECT 1 FROM users WHERE id = p.id AND email = 'a')":        0,
		"SELECT 1 FROM users u WHERE EXISTS (SELECT 1 FROM plans WHERE u.email = 'a') OR a":                   0,
		"SELECT EXISTS (SELECT 1 FROM users WHERE email = 'a'), EXISTS (SELECT 1 FROM users WHERE name = '')": 0,
	} {
		p := plan.Make(sqlparse.Parse(mysql, text), featured, new(plan.Advice))
		must.True(t, len(p.Lookups) == want, "%s: %d lookups", text, len(p.Lookups))
	}
}

func TestDescriptions(t *testing.T) {
	const anyShard, refused = "slots []", "not a plain SELECT"
	checkTexts(t, []textCase{
		{mysql, "describe `users`;", anyShard},
		{mysql, "DESC users 'a%'", anyShard},
		{mysql, "SHOW CREATE TABLE users", anyShard},
		{mysql, "SHOW EXTENDED FULL FIELDS IN users LIKE 'a%'", anyShard},
		{mysql, "SHOW KEYS FROM users WHERE Key_name = 'orders'", anyShard},
		{sqlite, `PRAGMA table_xinfo("users")`, anyShard},
		{mysql, "DESCRIBE notes users", "home"},
		{mysql, "SHOW COLUMNS FROM users FROM archive", "home"},
		{mysql, "SHOW COLUMNS FROM", "home"},
		{mysql, "DESCRIBE TABLE users", refused},
		{mysql, "DESCRIBE ANALYZE DELETE FROM users", refused},
		{mysql, "SHOW TABLE STATUS LIKE 'users'", refused},
		{mysql, "SHOW COLUMNS FROM users WHERE Field IN (SELECT a FROM orders)", refused},
		{mysql, "DESCRIBE users; DELETE FROM users", refused},
		{sqlite, "PRAGMA foreign_key_check(users)", refused},
	}, func(p *plan.Plan) string { return describe(p) })
}
