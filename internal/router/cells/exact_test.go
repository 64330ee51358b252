package cells_test

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestATypeThatIsNotListedIsRefused(t *testing.T) {
	for _, c := range []struct {
		dialect db.Dialect
		name    string
		key     plan.Key
		advice  string
	}{
		{db.MySQL, "UNSIGNED INT", plan.Key{Computed: true}, ""},
		{db.MySQL, "FLOAT", plan.Key{Whole: true}, ""},
		{db.MySQL, "FLOAT", plan.Key{Computed: true}, "CAST"},
		{db.MySQL, "VECTOR", plan.Key{}, "cast"},
		{db.MySQL, "DECIMAL", plan.Key{Quotient: true}, ""},
		{db.MySQL, "DECIMAL", plan.Key{Quotient: true, Added: true}, "ROUND"},
		{db.MySQL, "DOUBLE", plan.Key{Quotient: true, Added: true}, ""},
		{db.Postgres, "16400", plan.Key{}, ""},
		{db.Postgres, "XID", plan.Key{}, "cast"},
		{db.Postgres, "INTERVAL", plan.Key{Added: true}, "EPOCH"},
	} {
		why := cells.TypeOf(c.dialect, c.key, c.name).Obstacle(c.dialect, c.key)
		must.True(t, (why == "") == (c.advice == "") && strings.Contains(why, c.advice), "%s %+v: %q", c.name, c.key, why)
	}
}

func TestOnlyDatesOutsideTheCalendarAreImpossible(t *testing.T) {
	date := cells.TypeOf(db.MySQL, plan.Key{}, "DATE")
	for number, want := range map[int64]bool{0: false, 10101: false, 20240229: false, 20230229: true, 20240100: true, 20240001: true, 101: true} {
		must.True(t, date.IsImpossibleDate(cells.Cell{nil, number}) == want, "%d", number)
	}
}
