package plan_test

import (
	"fmt"
	"testing"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestAFrontsUpsertFollowsTheRulesOfAText(t *testing.T) {
	orders, _ := tables.Named("orders")
	must.Be(t, plan.Upsert{Table: orders, Changed: []string{"total", "USER_ID"}}.Check(), plan.ErrWrongShard)
	byCode := plan.Upsert{Table: orders, Dialect: postgres, Targets: [][]string{{"code"}}}
	must.Be(t, byCode.Check(), plan.ErrWrongShard, "(code)")
	byCode.Generated = []string{"code"}
	must.OK(t, byCode.Check())
	must.Equal(t, byCode.MeetsByAnyIndex(), false)
	byCode.Dialect = mysql
	must.Equal(t, byCode.MeetsByAnyIndex(), true)
}

func TestEachKindOfStatementHasItsStep(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 1 FROM users FOR UPDATE":                            "plan.Read",
		"WITH d AS (DELETE FROM notes RETURNING 1) SELECT 1 FROM d": "plan.Write",
		"DELETE FROM users":                                         "plan.Write",
		"DROP TABLE users":                                          "plan.Definition",
		"SET LOCAL a = 1":                                           "plan.Setting",
		"ROLLBACK TO a":                                             "plan.Savepoint",
		"ROLLBACK":                                                  "plan.Control",
	} {
		must.Equal(t, fmt.Sprintf("%s: %T", text, makePlan(postgres, text).Step), text+": "+want)
	}
}
