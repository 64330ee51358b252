package plan_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

// In longStatements, what stands between « and » is repeated, with its number in the place of #.
var longStatements = []string{
	"SELECT * FROM users WHERE email IN ('a'«, 'a#'»)",
	"SELECT * FROM users WHERE email = 'a'« OR email = 'a#'»",
	"SELECT * FROM users WHERE «a# = 1 AND »(email = 'a'« OR email = 'a#'»)",
	"SELECT * FROM users WHERE a« AND (email = 'a#' OR b)»",
	"SELECT * FROM users WHERE «(a AND (email = 'a#' OR »b«))»",
	"SELECT * FROM users WHERE «(a AND »email = 'a'«)»",
	"SELECT * FROM pages WHERE deleted_at IS NULL AND site IN (0«, #») AND (path = 'a'« OR path = 'a#'»)",
	"SELECT * FROM users WHERE id IN (0«, #»)",
	"SELECT * FROM users WHERE id = 0« OR id IN (#, 1)»",
	"SELECT * FROM users WHERE id = 0« AND id = #»",
	"SELECT * FROM users WHERE (id«, id») IN ((0«, #»), (1«, #»))",
	"SELECT SUM(a)« + #» FROM users",
	"SELECT SUM(a)« + SUM(a#)» FROM users",
	"SELECT SUM(a)« + users.a#» FROM users GROUP BY a«, users.a#»",
	"SELECT «ABS(1 + »SUM(a)«)» FROM users",
	"SELECT «ABS(1 + »a«)» + RANK() OVER (PARTITION BY id) FROM users",
	"SELECT «ABS(a + »RANK() OVER (PARTITION BY id)«)» FROM users",
	"SELECT a«, COUNT(DISTINCT a#)» FROM users",
	"SELECT a«, COUNT(DISTINCT id)» FROM users",
	"SELECT a«, AVG(a#)» FROM users GROUP BY a",
	"SELECT a«, a#» FROM users ORDER BY a«, a#»",
	"SELECT a«, a + # AS b#» FROM users ORDER BY a«, b#»",
	"SELECT a«, a + #» FROM users GROUP BY 1«, #»",
	"SELECT u.*«, a#» FROM users u JOIN plans ORDER BY a«, b#»",
	"SELECT DISTINCT a«, a#» FROM users ORDER BY a«, a#»",
	"SELECT DISTINCT id«, id» FROM users",
	"SELECT a« + a#» AS b FROM users GROUP BY id HAVING b« + b» ORDER BY b« + b»",
	"SELECT a« + a#» AS b FROM users ORDER BY b«, b»",
	"SELECT a, COUNT(*) FROM users GROUP BY a HAVING a« AND SUM(b) > #»",
	"SELECT a«, RANK() OVER (PARTITION BY id ORDER BY a#)» FROM users",
	"SELECT a«, RANK() OVER w#» FROM users WINDOW w AS (PARTITION BY id)«, w# AS (w)»",
	"SELECT a«, *» FROM (SELECT id«, a#» FROM users) u",
	"SELECT a«, a#» FROM (SELECT id«, a#» FROM users) u WHERE a« AND a# = 1»",
	"SELECT * FROM users u« JOIN users u# ON u#.id = u.id» WHERE u.id = 1",
	"SELECT * FROM users« JOIN users u# USING (id)» WHERE id = 1",
	"SELECT * FROM users« LEFT JOIN plans p# ON p#.id = a»",
	"SELECT * FROM users«, home#»",
	"SELECT * FROM users«, (SELECT #) t#» WHERE a« AND t#.a = 1»",
	"SELECT * FROM «(»users« JOIN plans p# ON a)»",
	"SELECT * FROM users u WHERE a« AND EXISTS (SELECT 1 FROM users WHERE id = u.id)»",
	"SELECT a«, (SELECT #)» FROM users",
	"SELECT «(SELECT »a«)» FROM users",
	"SELECT * FROM «(SELECT * FROM »users«) t»",
	"SELECT * FROM users WHERE id IN «(SELECT id FROM users WHERE id IN »(1)«)»",
	"SELECT * FROM users u WHERE id IN «(SELECT id FROM users u# WHERE id = u.id AND id = 1 AND id IN »(1)«)»",
	"SELECT * FROM «(SELECT *, t.* FROM »users t«) t»",
	"SELECT a«, RANK() OVER w» FROM users WINDOW w AS (PARTITION BY id«, a#»)",
	"SELECT «(a + a + a + a + »1«)», 1 FROM users ORDER BY 1«, 1»",
	"«SELECT COUNT(*) FROM (»SELECT DISTINCT a FROM users«) t»",
	"WITH w AS (SELECT * FROM users)«, w# AS (SELECT #)» SELECT * FROM w",
	"WITH w AS (SELECT id«, a#» FROM users) SELECT 1 FROM plans WHERE a« AND EXISTS (SELECT 1 FROM w WHERE id = 1)»",
	"SELECT a FROM users« UNION ALL SELECT a FROM users WHERE id = #»",
	"SELECT a FROM users« UNION ALL SELECT #» ORDER BY a«, a»",
	"INSERT INTO users (id, email) VALUES (0, 'a')«, (#, 'a#')»",
	"INSERT INTO users (id«, a#») VALUES (0«, #») ON DUPLICATE KEY UPDATE a = 1«, a# = VALUES(a#)»",
	"INSERT INTO users (id, email) VALUES (0, «LOWER(»'a'«)»)",
	"UPDATE users SET email = 'a'«, a# = #» WHERE id = 1",
	"UPDATE users SET a = CASE id« WHEN # THEN 1» END WHERE id IN (0«, #»)",
	"UPDATE plans«, plans p#» SET a = 1«, p#.a = 1»",
	"SELECT f(1)«, f#(1)» FROM users",
	"SELECT «INTERVAL (»1«) DAY» FROM users",
	"SELECT 1«; DELETE FROM users#»; DELETE FROM users",
	"ALTER TABLE users ADD a INT«, DROP a#»",
	"DROP TABLE users«, t#»",
}

func lengthened(pattern string, n int) string {
	var out strings.Builder
	for pattern != "" {
		var before, repeated string
		before, pattern, _ = strings.Cut(pattern, "«")
		repeated, pattern, _ = strings.Cut(pattern, "»")
		out.WriteString(before)
		for i := range n {
			out.WriteString(strings.ReplaceAll(repeated, "#", fmt.Sprint(i+1)))
		}
	}
	return out.String()
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// planFully does all that the router does with a text before it reaches a database.
func planFully(text string) {
	p := plan.Make(sqlparse.Parse(mysql, text), featured, new(plan.Advice))
	if p.Refusal != nil || p.Table == nil || p.Writes {
		return
	}
	var args plan.Arguments
	p.Keys.Slots(nil)
	for _, l := range p.Lookups {
		p.ClaimsQuery(l, args, false)
	}
	if p.Union != nil {
		args.Parts = make([]placement.Slots, len(p.Union.Parts))
	}
	if p.Merge.NeedsColumns {
		resolved := *p
		resolved.Merge = p.MergeWith(plan.Columns{"a": true})
		p = &resolved
	}
	p.Split(args, formOf(p, 1), nil).For(placement.EverySlot)
}

func TestPlanningGrowsInLineWithTheText(t *testing.T) {
	defer func(usual int) { *plan.BaseBudget = usual }(*plan.BaseBudget)
	*plan.BaseBudget = 1 << 10
	for _, pattern := range longStatements {
		short, long := lengthened(pattern, 100), lengthened(pattern, 400)
		few, many := allocated(func() { planFully(short) }), allocated(func() { planFully(long) })
		if many > 6*few {
			t.Errorf("%s: %d bytes, and %d for four times the length", pattern, few, many)
		}
	}
}

func TestBudgetLeavesLongStatementsAlone(t *testing.T) {
	for pattern, n := range map[string]int{
		"SELECT * FROM users WHERE email IN ('a'«, 'a#'»)":                                            15_000,
		"SELECT * FROM pages WHERE deleted_at IS NULL AND site = 1 AND (path = 'a'« OR path = 'a#'»)": 5_000,
		"SELECT SUM(a)« + #» FROM users WHERE email = 'a' GROUP BY b, c ORDER BY b":                   20_000,
		"SELECT DISTINCT a«, a#» FROM users WHERE email = 'a' ORDER BY a":                             400,
		"SELECT * FROM users u« JOIN users u# ON u#.id = u.id» WHERE u.email = 'a'":                   200,
		"SELECT id FROM users WHERE email = 'a' AND id IN «(SELECT id FROM users WHERE id IN »(a)«)»": 60,
	} {
		p := plan.Make(sqlparse.Parse(mysql, lengthened(pattern, n)), featured, new(plan.Advice))
		must.True(t, p.Refusal == nil && p.Merge.Obstacle == "" && p.Lookups != nil, "%s: %v %s", pattern, p.Refusal, p.Merge.Obstacle)
	}
}

func TestRefusalAtTheLimitOfTokensIsCheap(t *testing.T) {
	text := "SELECT * FROM users WHERE id IN (" + strings.Repeat("?,A,", sqlparse.MaxTokens/4) + "1)"
	var p *plan.Plan
	bytes := allocated(func() { p = makePlan(mysql, text) })
	must.Be(t, p.Refusal, plan.ErrNoShardKey, "limit of 4000000 tokens")
	must.True(t, bytes < 1<<20, "it took %d bytes", bytes)
}
