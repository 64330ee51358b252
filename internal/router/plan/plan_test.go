package plan_test

import (
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

const (
	mysql    = db.MySQL
	postgres = db.Postgres
	sqlite   = db.SQLite
)

// Both shards look in app first, and one also in extra. The IDs of orders up to 100 are from before a migration.
var tables = placement.NewTables([][]string{{"app"}, {"app", "extra"}},
	placement.Table{Name: "users", Key: placement.Column{Name: "id"}},
	placement.Table{Name: "orders", Key: placement.Column{Name: "user_id"}, ID: placement.Column{Name: "id"}, Floor: 100},
	placement.Table{Name: "old", Key: placement.Column{Name: "user_id"}, ID: placement.Column{Name: "id"}, Strays: true},
	placement.Table{Name: "logs.events", Key: placement.Column{Name: "id", Text: true}},
)

func makePlan(d db.Dialect, text string) *plan.Plan {
	return plan.Make(sqlparse.Parse(d, text), tables, &plan.Advice{Pin: "Pin it", All: "allow all"})
}

// describe says where a statement goes with these arguments.
func describe(p *plan.Plan, passed ...any) string {
	switch {
	case p.Refusal != nil:
		return p.Refusal.Error()
	case p.Table == nil:
		return "home"
	}
	args, err := p.Bind(passed)
	if err != nil {
		return err.Error()
	}
	slots, known := p.Keys.Slots(args.Values)
	for i, row := range p.Rows {
		keys := row.In(args.Values)
		if err := keys.Check(p.Table); err != nil {
			return err.Error()
		}
		if i == 0 {
			slots, known = placement.Slots{}, true
		}
		slots = slots.Or(placement.SlotOf(keys.Key.ID))
	}
	slots = p.Together(slots, args.Values)
	switch {
	case !known:
		return "no key"
	case slots == placement.EverySlot:
		return "every slot"
	}
	return fmt.Sprint("slots ", slices.Collect(slots.All))
}

func TestConditions(t *testing.T) {
	for where, want := range map[string]string{
		"user_id = 1":                                      "slots [1]",
		"129 = o.USER_ID AND a > 1":                        "slots [1]",
		"(`o`.`user_id` IN (1, '2', NULL)) AND a > 1":      "slots [1 2]",
		"user_id = 1 OR (user_id = 2 AND a = 3)":           "slots [1 2]",
		"user_id IN (1, 2) AND id IN (130, 131)":           "slots [2]",
		"user_id = NULL":                                   "slots []",
		"(a, user_id) IN ((1, 2), (3, 4))":                 "slots [2 4]",
		"id = 101":                                         "slots [101]",
		"id = 100":                                         "every slot",
		"user_id = 1 AND o.or = 2 AND offset = 3":          "slots [1]",
		"a BETWEEN 1 AND 2 && user_id = CAST(5 AS SIGNED)": "slots [5]",

		"a > 1\nOR b > 1 AND user_id = 1":              "no key",
		"user_id = 1 AND offset = 2 OR a":              "no key",
		"user_id = 1 AND a XOR b":                      "no key",
		"user_id = 1 AND a || b":                       "no key",
		"user_id = 1 AND a = 1. OR b":                  "no key",
		"NOT @a := b AND user_id = 1":                  "no key",
		"NOT user_id = 1":                              "no key",
		"user_id = 1 + 1":                              "no key",
		"user_id >= 1":                                 "no key",
		"user_id != 1":                                 "no key",
		"user_id = 1 IS FALSE":                         "no key",
		"user_id IN (1) = 0":                           "no key",
		"user_id NOT IN (1)":                           "no key",
		"user_id IN (1, a)":                            "no key",
		"user_id = 'abc'":                              "no key",
		"x.user_id = 1":                                "no key",
		"a BETWEEN 1 AND user_id = 1":                  "no key",
		"CASE WHEN a AND user_id = 1 AND b THEN 1 END": "no key",
		`"user_id" = 1`:                                "no key",
		"a = ' AND user_id = 1'":                       "no key",
		"a > 1 -- AND user_id = 1":                     "no key",
	} {
		must.Equal(t, where+": "+describe(makePlan(mysql, "SELECT * FROM orders o WHERE "+where)), where+": "+want)
	}
}

func TestArguments(t *testing.T) {
	for _, c := range []struct {
		dialect db.Dialect
		where   string
		args    []any
		want    string
	}{
		{mysql, "a = ? AND id IN (?, ?, ?, ?)", []any{9, uint8(1), "2", sql.NullInt64{Int64: 3, Valid: true}, (*int)(nil)}, "slots [1 2 3]"},
		{mysql, "id = ?", []any{1.0}, "no key"},
		{mysql, "id = ?", []any{uint64(1 << 63)}, "no key"},
		{mysql, "id = ?", []any{1, 2}, "1 placeholders and 2 arguments"},
		{sqlite, "a = ?2 AND id = ?1", []any{1, 2}, "slots [1]"},
		{sqlite, "a = ?2 AND id = ?", []any{1, 2, 3}, "slots [3]"},
		{sqlite, "a = $1 AND id = $2", []any{1, 2}, "slots [2]"},
		{sqlite, "a = :a AND id = @id OR id = @id", []any{sql.Named("id", 1), sql.Named("a", 2)}, "slots [1]"},
		{sqlite, "id = :id", []any{sql.Named("other", 1)}, "named arguments"},
		{postgres, "a = $2 AND id = $1::bigint", []any{1, 2}, "slots [1]"},
		{postgres, "id = $1::int", []any{1}, "no key"},
		{postgres, "id = ANY($1)", []any{[]int64{1, 2}}, "slots [1 2]"},
		{postgres, "id = ANY($1::bigint[])", []any{`{"1",NULL, 3}`}, "slots [1 3]"},
		{postgres, "id = ANY($1)", []any{[]int64{}}, "slots []"},
		{postgres, "id = ANY($1)", []any{"{{1},{2}}"}, "no key"},
		{postgres, "id <> ANY($1)", []any{[]int64{1}}, "no key"},
		{postgres, "id = ALL($1)", []any{[]int64{}}, "no key"},
	} {
		must.Contain(t, c.where+": "+describe(makePlan(c.dialect, "DELETE FROM users WHERE "+c.where), c.args...), c.want)
	}
}

var statements = map[string]string{
	"SELECT users FROM home WHERE users = 1":                                            "home",
	"INSERT INTO home (users) VALUES (1)":                                               "home",
	"SELECT * FROM archive.users":                                                       "home",
	"SELECT * FROM events":                                                              "home",
	"SELECT * FROM app.users WHERE id = 1":                                              "slots [1]",
	"SELECT * FROM logs.events WHERE id = '1'":                                          "slots [1]",
	"SELECT * FROM extra.users WHERE id = 1":                                            "schemas differ",
	"SELECT * FROM users u LEFT JOIN orders o ON a AND o.user_id = u.id WHERE u.id = 1": "slots [1]",
	"SELECT * FROM users JOIN old ON old.user_id = users.id WHERE users.id = 1":         "slots [1]",
	"SELECT * FROM users JOIN old ON old.id = users.id":                                 "joins by old.id, and some of those IDs are from before a migration",
	"SELECT * FROM users JOIN orders ON orders.user_id = users.id OR a":                 "its rows of orders are not tied to those of users",
	"SELECT * FROM users JOIN home ON a = b":                                            "also uses home, which is in the home database",
	"SELECT * FROM (home, users) WHERE id = 1":                                          "also uses home",
	"SELECT * FROM home WHERE a IN (SELECT a FROM users)":                               "also uses home",
	"SELECT * FROM home UNION SELECT * FROM users":                                      "also uses home",
	"SELECT 1; DELETE FROM users":                                                       "several statements",
	"UPDATE home, users SET a = 1":                                                      "also uses home",
	"DELETE FROM home USING home, users":                                                "also uses home",
	"INSERT INTO home (a) SELECT a FROM users":                                          "it fills home",
	"INSERT users VALUES (1)":                                                           "name the columns",

	"SELECT * FROM users u, orders o WHERE o.user_id = u.id AND u.id = 1":                                           "slots [1]",
	"SELECT * FROM users u RIGHT JOIN orders o ON o.user_id = u.id WHERE o.id = 129":                                "slots [1]",
	"SELECT * FROM users u LEFT JOIN orders o ON o.user_id = u.id AND u.id = 1":                                     "no key",
	"SELECT * FROM users u LEFT JOIN orders o ON a LEFT JOIN old ON old.user_id = u.id AND old.user_id = o.user_id": "are not tied",
	"SELECT * FROM users u FULL JOIN orders o ON o.user_id = u.id":                                                  "are not tied",
	"SELECT * FROM orders JOIN old USING (user_id) WHERE user_id = 1":                                               "slots [1]",
	"SELECT * FROM orders WHERE user_id IN (SELECT id FROM users WHERE id = 1)":                                     "slots [1]",
	"SELECT * FROM orders WHERE id = (SELECT MAX(id) FROM orders WHERE user_id = 2)":                                "slots [2]",
	"SELECT * FROM orders WHERE id IN (SELECT id FROM orders ORDER BY a LIMIT 3)":                                   "are not tied",
	"SELECT * FROM users u WHERE id = 1 AND EXISTS (SELECT 1 FROM orders u WHERE u.user_id = u.id)":                 "are not tied",
	"SELECT * FROM users u WHERE id = 1 AND a > (SELECT AVG(a) FROM orders WHERE user_id = u.id)":                   "slots [1]",
	"SELECT a FROM users WHERE id = 1 UNION SELECT a FROM orders WHERE user_id = 2":                                 "slots [1 2]",
	"WITH x AS (SELECT * FROM users) SELECT * FROM x WHERE id = 3":                                                  "slots [3]",
	"WITH x AS (SELECT * FROM users LIMIT 9) SELECT * FROM x WHERE id = 3":                                          "no key",
	"WITH users AS (SELECT 1 AS id) SELECT * FROM users WHERE id = 3":                                               "does not follow",
	"SELECT * FROM (SELECT id, mine(a) FROM users) u WHERE id = 3":                                                  "no key",
	"SELECT * FROM (SELECT user_id, mine(a) FROM orders GROUP BY user_id) o WHERE user_id = 3":                      "slots [3]",
	"SELECT * FROM (SELECT id, rank() OVER (PARTITION BY user_id) FROM orders) o WHERE id = 131":                    "no key",
	"DELETE o FROM orders o JOIN users u ON u.id = o.user_id WHERE u.id = 1":                                        "slots [1]",
	"UPDATE orders o JOIN users u ON u.id = o.user_id SET o.user_id = 1 WHERE u.id = 1":                             "through a join",
	"INSERT INTO orders (id, user_id) SELECT id, user_id FROM orders WHERE user_id = 1":                             "slots [1]",
	"INSERT INTO orders (id, user_id) SELECT id, user_id FROM old WHERE user_id = 1":                                "neither a value nor a key",
	"INSERT INTO users (id) SELECT 1 FROM orders WHERE user_id = 2":                                                 "slots [1 2]",
	"REPLACE INTO users (id) VALUES (1)":                                                                            "slots [1]",
	"INSERT INTO users (id) VALUES (1) ON DUPLICATE KEY UPDATE id = id + 1":                                         "would move",
	"INSERT INTO users (id) VALUES (1) ON CONFLICT (a) DO NOTHING":                                                  "can conflict on (a)",
	"INSERT INTO users (a, id) VALUES (9, 1), (9, 2)":                                                               "slots [1 2]",
	"INSERT INTO users (a) VALUES (1)":                                                                              "no plain value for id",
	"INSERT INTO users (id) VALUES (DEFAULT)":                                                                       "no plain value for id",
	"INSERT INTO orders SET user_id = 1, id = 129":                                                                  "slots [1]",
	"INSERT INTO orders (id, user_id) VALUES (130, 1)":                                                              "is in slot 2",
	"LOCK TABLES users WRITE": "not a plain",
}

func TestStatements(t *testing.T) {
	for text, want := range statements {
		must.Contain(t, text+" -> "+describe(makePlan(mysql, text)), want)
	}
}

func TestMerges(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT a FROM orders o":                                   "SELECT a, o.`id` FROM orders o",
		"SELECT a FROM users ORDER BY id DESC, a LIMIT 1, 2":       "SELECT a, id FROM users ORDER BY id DESC, a LIMIT 9",
		"SELECT a AS id, b FROM users ORDER BY id, 2":              "SELECT a AS id, b, a, b FROM users ORDER BY id, 2 LIMIT 9",
		"SELECT DISTINCT a FROM users ORDER BY a LIMIT 5":          "SELECT DISTINCT a, a FROM users LIMIT 9",
		"SELECT a, avg(b) FROM users GROUP BY a HAVING max(c) > 1": "SELECT a, avg(b), a, SUM(b), COUNT(b), max(c) FROM users GROUP BY a LIMIT 9",
		"SELECT count(DISTINCT a + 1) FROM users":                  "count(DISTINCT a + 1), MIN(a + 1), COUNT(*) FROM users GROUP BY a + 1 LIMIT 9",
		"SELECT my(a) FROM users GROUP BY id HAVING my(a) > 1":     "SELECT my(a), id FROM users GROUP BY id HAVING my(a) > 1",
		"SELECT a AS b FROM users GROUP BY b":                      "needs columns",
		"SELECT a FROM users GROUP BY a WITH ROLLUP":               "ROLLUP",
		"SELECT rank() OVER (ORDER BY a) FROM users":               "a window is not partitioned",
		"SELECT * FROM (SELECT id FROM users LIMIT 3) u":           "a subquery has a LIMIT",
		"SELECT * FROM (SELECT id FROM users ORDER BY a) u":        "its order comes from a subquery",
		"SELECT (SELECT MAX(a) FROM `USERS`)":                      "only a subquery reads the table",
		"DELETE FROM users LIMIT 1":                                "LIMIT",
	} {
		p := makePlan(mysql, text)
		got := p.Merge.Obstacle
		if p.Merge.NeedsColumns {
			got = "needs columns"
		} else if got == "" {
			got, _ = p.Split(plan.Arguments{}, formOf(p, 9), nil).For(placement.EverySlot)
		}
		must.Contain(t, text+" -> "+strings.Join(strings.Fields(gainedName.ReplaceAllString(got, "")), " "), want)
	}
}

var gainedName = regexp.MustCompile(` AS gormflake_\d+ `)

// formOf returns a query with its keys as they are, or nil for a write.
func formOf(p *plan.Plan, limit int64) *plan.Form {
	if p.Writes || p.Merge.Obstacle != "" || p.Merge.NeedsColumns {
		return nil
	}
	form := &plan.Form{Merge: &p.Merge, Limit: limit}
	for _, k := range p.Merge.Keys {
		form.Columns = append(form.Columns, k.Expr)
	}
	return form
}

func TestMoves(t *testing.T) {
	for text, want := range map[string]string{
		"SET user_id = 1 WHERE user_id = 129":      "",
		"SET a = a + offset, user_id = 2 WHERE a":  "(COALESCE(`user_id`, `id`) & 127) <> 2",
		"SET user_id = NULL WHERE id = 129":        "(COALESCE(`user_id`, `id`) & 127) <> (`id` & 127)",
		"SET id = 5 WHERE user_id = 5":             "`id` <> 5",
		"SET user_id = user_id + 1 WHERE id = 129": "refused",
		"SET (a, user_id) = (1, 1) WHERE id = 129": "refused",
		"SET _rowid = 129 WHERE id = 129":          "refused",
	} {
		p := makePlan(mysql, "UPDATE orders "+text)
		slots, _ := p.Keys.Slots(nil)
		got, err := p.Moved(p.Moves[0], nil, slots)
		if errors.Is(err, plan.ErrWrongShard) {
			got = "refused"
		}
		must.Equal(t, text+": "+got, text+": "+want)
	}
}

func TestSplitNumbersPlaceholdersAnew(t *testing.T) {
	even := placement.Slots{}.With(2).With(4)
	split := func(text string, conditions []string, args ...any) string {
		p := makePlan(postgres, text)
		text, args = p.Split(plan.Arguments{Values: args}, formOf(p, 6), conditions).For(even)
		return fmt.Sprint(text, args)
	}
	must.Equal(t, split(`SELECT name FROM "users" WHERE id IN ($1,$2,$3,$4) AND a IN ($5, $2) FOR SHARE LIMIT $6`, nil, 1, 2, 3, 4, 5, 6),
		`SELECT name, "users"."id" AS gormflake_0  FROM "users" WHERE id IN ($1,$2) AND a IN ($3, $1) ORDER BY "users"."id"  LIMIT $4  FOR SHARE [2 4 5 6]`)
	must.Equal(t, split("UPDATE orders SET a = 1 WHERE (a, user_id) IN ((7, 1), (8, 2)) OR id IN (129, 131) -- end", []string{"kept"}),
		"UPDATE orders SET a = 1 WHERE ((a, user_id) IN ((8, 2)) OR id IN (129)) AND kept  -- end[]")
	must.Equal(t, split("DELETE FROM orders WHERE id = ANY($1) AND user_id = ANY($2)", nil, []int{7, 129, 130}, "{1,2,4}"),
		"DELETE FROM orders WHERE id = ANY($1) AND user_id = ANY($2)[[7 130] {2,4}]")

	text, args := makePlan(postgres, "INSERT INTO users (id, a) VALUES ($1, $4), ($2, $4), ($3, $4) RETURNING a").WithRows(plan.Arguments{Values: []any{1, 2, 3, 4}}, []int{0, 2})
	must.Equal(t, fmt.Sprint(text, args), "INSERT INTO users (id, a) VALUES ($1, $2),($3, $2) RETURNING a[1 4 3]")
}

func TestSplitOfALongListCostsItsLengthOnce(t *testing.T) {
	ids := make([]any, 100_000)
	for i := range ids {
		ids[i] = int64(1000 + i)
	}
	p := makePlan(mysql, "SELECT * FROM users WHERE id IN (?"+strings.Repeat(",?", len(ids)-1)+")")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	split, sent := p.Split(plan.Arguments{Values: ids}, formOf(p, -1), nil), 0
	for slot := range 128 {
		_, args := split.For(placement.Slots{}.With(slot))
		sent += len(args)
	}
	runtime.ReadMemStats(&after)
	must.Equal(t, sent, len(ids))
	must.True(t, after.TotalAlloc-before.TotalAlloc < 20<<20, "it took %d MB", (after.TotalAlloc-before.TotalAlloc)>>20)
}

// FuzzPlan checks that a statement which is split for a database that has every slot still means the same slots.
func FuzzPlan(f *testing.F) {
	for text := range statements {
		f.Add(text, uint8(len(text)))
	}
	f.Add("UPDATE orders SET user_id = 1 WHERE (id, a) IN ((200, 1), (201, 2)) OR user_id = ANY('{1}')", uint8(1))
	f.Fuzz(func(t *testing.T, text string, kind uint8) {
		d := []db.Dialect{mysql, postgres, sqlite}[kind%3]
		p := makePlan(d, text)
		_, defines := p.Statement.Body.(*sqlparse.Definition)
		if p.Table == nil || p.Refusal != nil || p.Statement.Arguments > 0 || defines || p.Rows != nil {
			return
		}
		if p.Moves != nil {
			p.Probe(plan.Arguments{}, plan.SQL("1"), "1", "")
		} else if !p.Writes {
			p.AsksByShardKey(nil)
		}
		split, _ := p.Split(plan.Arguments{}, formOf(p, 1), nil).For(placement.EverySlot)
		must.Equal(t, split+describe(makePlan(d, split)), split+describe(p))
	})
}
