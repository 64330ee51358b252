package plan_test

import (
	"fmt"
	"testing"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestCacheKeepsWhatIsInUse(t *testing.T) {
	cache := plan.Cache{Dialect: mysql, Advice: new(plan.Advice)}
	const often, once = "SELECT * FROM users WHERE id = ?", "SELECT * FROM orders WHERE id = ?"
	kept, dropped := cache.Plan(often, tables), cache.Plan(once, tables)
	for i := range 600 { // more than fits
		cache.Plan(fmt.Sprintf("SELECT '%01000d'", i), tables)
		must.True(t, cache.Plan(often, tables) == kept, "planned again after %d other texts", i)
	}
	must.True(t, cache.Plan(once, tables) != dropped, "the cache has no bound")
	must.Equal(t, testing.AllocsPerRun(100, func() { cache.Plan(often, tables) }), 0)

	changed := tables.Clone()
	changed.MarkUnclaimed("users")
	must.Be(t, cache.Plan(often, changed).Refusal, plan.ErrNoShardKey)
}
