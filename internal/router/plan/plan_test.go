package plan_test

import (
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/sqlparse"
	"github.com/gormflake/gormflake/internal/router/topology"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

const (
	mysql    = dialect.MySQL
	postgres = dialect.Postgres
	sqlite   = dialect.SQLite
)

// Both shards look in app first, and one also in extra. The IDs of orders up to 100 are from before a migration.
var tables = topology.NewTables([][]string{{"app"}, {"app", "extra"}},
	topology.Table{Name: "users", Key: topology.Column{Name: "id"}},
	topology.Table{Name: "orders", Key: topology.Column{Name: "user_id"}, ID: topology.Column{Name: "id"}, Floor: 100},
	topology.Table{Name: "old", Key: topology.Column{Name: "user_id"}, ID: topology.Column{Name: "id"}, Strays: true},
	topology.Table{Name: "logs.events", Key: topology.Column{Name: "id", Text: true}},
)

func makePlan(d dialect.Dialect, text string) *plan.Plan {
	return plan.Make(sqlparse.Parse(d, text), tables, &plan.Advice{Pin: "Pin it", Each: "Run each", All: "allow all"})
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
			slots, known = topology.Slots{}, true
		}
		slots = slots.Or(topology.SlotOf(keys.Key.ID))
	}
	switch {
	case !known:
		return "no key"
	case slots == topology.EverySlot:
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
		dialect dialect.Dialect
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
	"SELECT * FROM users JOIN old ON old.id = users.id":                                 "joins old by other columns",
	"SELECT * FROM users JOIN orders ON orders.user_id = users.id OR a":                 "joins orders by other columns",
	"SELECT * FROM users JOIN home ON a = b":                                            "joins home, which is in the home database",
	"SELECT * FROM home, users WHERE id = 1":                                            "joins home",
	"SELECT * FROM (home, users)":                                                       "its tables are not",
	"SELECT * FROM users RIGHT JOIN orders ON orders.user_id = users.id":                "its tables are not",
	"SELECT * FROM home WHERE a IN (SELECT a FROM users)":                               "subquery",
	"SELECT (SELECT MAX(a) FROM `USERS`)":                                               "subquery",
	"SELECT * FROM home UNION SELECT * FROM users":                                      "UNION",
	"SELECT 1; DELETE FROM users":                                                       "several statements",
	"WITH x AS (SELECT * FROM users) SELECT * FROM x":                                   "subquery",
	"UPDATE home, users SET a = 1":                                                      "its tables are not",
	"UPDATE home SET a = 1 FROM users":                                                  "its tables are not",
	"DELETE home FROM home JOIN users ON a = b":                                         "its tables are not",
	"DELETE FROM home USING users":                                                      "its tables are not",
	"INSERT INTO home (a) SELECT a FROM users":                                          "subquery",
	"INSERT users VALUES (1)":                                                           "not of the form",
	"INSERT IGNORE INTO users (id) VALUES (1)":                                          "upsert",
	"REPLACE INTO users (id) VALUES (1)":                                                "upsert",
	"INSERT INTO users (a, id) VALUES (9, 1), (9, 2)":                                   "slots [1 2]",
	"INSERT INTO users (a) VALUES (1)":                                                  "no plain value for id",
	"INSERT INTO users (id) VALUES (DEFAULT)":                                           "no plain value for id",
	"INSERT INTO orders SET user_id = 1, id = 129":                                      "slots [1]",
	"INSERT INTO orders (id, user_id) VALUES (130, 1)":                                  "is in slot 2",
	"LOCK TABLES users WRITE":                                                           "not a plain",
}

func TestStatements(t *testing.T) {
	for text, want := range statements {
		must.Contain(t, text+" -> "+describe(makePlan(mysql, text)), want)
	}
}

func TestMerges(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT a FROM orders o":                        "by o.`id`",
		"SELECT a FROM orders ORDER BY user_id DESC, a": "by user_id descending",
		"SELECT id FROM logs.events ORDER BY id":        "by id as text",
		"SELECT count(a) AS n FROM users":               "count",
		"SELECT a FROM users ORDER BY a":                "by ",
		"SELECT a AS id FROM users ORDER BY id":         "by ",
		"SELECT a FROM users LIMIT 1 OFFSET 1":          "OFFSET",
		"SELECT a FROM users LIMIT 1, 1":                "OFFSET",
		"SELECT DISTINCT a FROM users":                  "DISTINCT",
		"SELECT a FROM users GROUP BY a":                "a group",
		"SELECT max(a) FROM users":                      "calls a function",
		"SELECT count(DISTINCT a) FROM users":           "calls a function",
		"DELETE FROM users LIMIT 1":                     "LIMIT",
	} {
		m := makePlan(mysql, text).Merge
		got := "by " + m.Sort + map[bool]string{true: " descending"}[m.Descending] + map[bool]string{true: " as text"}[m.Text]
		switch {
		case m.Obstacle != "":
			must.Contain(t, m.Obstacle, want)
		case m.Count:
			must.Equal(t, "count", want)
		default:
			must.Equal(t, text+": "+got, text+": "+want)
		}
	}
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
	even := topology.Slots{}.With(2).With(4)
	split := func(text string, sorted bool, conditions []string, args ...any) string {
		text, args = makePlan(postgres, text).Split(plan.Arguments{Values: args}, sorted, conditions).For(even)
		return fmt.Sprint(text, args)
	}
	must.Equal(t, split(`SELECT name FROM "users" WHERE id IN ($1,$2,$3,$4) AND a IN ($5, $2) FOR SHARE LIMIT $6`, true, nil, 1, 2, 3, 4, 5, 6),
		`SELECT name, "users"."id" AS gormflake_order  FROM "users" WHERE id IN ($1,$2) AND a IN ($3, $1) ORDER BY "users"."id"  FOR SHARE LIMIT $4[2 4 5 6]`)
	must.Equal(t, split("UPDATE orders SET a = 1 WHERE (a, user_id) IN ((7, 1), (8, 2)) OR id IN (129, 131) -- end", false, []string{"kept"}),
		"UPDATE orders SET a = 1 WHERE ((a, user_id) IN ((8, 2)) OR id IN (129)) AND kept  -- end[]")
	must.Equal(t, split("DELETE FROM orders WHERE id = ANY($1) AND user_id = ANY($2)", false, nil, []int{7, 129, 130}, "{1,2,4}"),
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
	split, sent := p.Split(plan.Arguments{Values: ids}, true, nil), 0
	for slot := range 128 {
		_, args := split.For(topology.Slots{}.With(slot))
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
		d := []dialect.Dialect{mysql, postgres, sqlite}[kind%3]
		p := makePlan(d, text)
		_, defines := p.Statement.Body.(*sqlparse.Definition)
		if p.Table == nil || p.Refusal != nil || p.Statement.Arguments > 0 || defines || p.Rows != nil {
			return
		}
		p.Probe(plan.Arguments{}, "1")
		p.AsksByShardKey(nil)
		split, _ := p.Split(plan.Arguments{}, p.Merge.Sort != "", nil).For(topology.EverySlot)
		must.Equal(t, split+describe(makePlan(d, split)), split+describe(p))
	})
}
