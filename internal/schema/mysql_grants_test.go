package schema_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestGrants(t *testing.T) {
	g := schema.Grants{}.With("GRANT SELECT, LOCK TABLES ON `shop\\_%`.* TO `u`@`%`").With("GRANT ALL PRIVILEGES ON `a_b`.`t` TO `role`")
	allow := func(privilege, database, table string) bool {
		return g.Allow(privilege, schema.Name{Schema: database, Table: table})
	}
	must.Equal(t, []bool{allow("LOCK TABLES", "shop_1", ""), allow("ALTER", "a_b", "t")}, []bool{true, true})
	must.Equal(t, []bool{allow("SELECT", "shopx1", "t"), allow("ALTER", "axb", "t"), allow("ALTER", "a_b", ""), allow("SELECT", "", "")}, make([]bool, 4))
}

func TestWhoMayMakeATriggerWithTheBinaryLogOn(t *testing.T) {
	for privileges, want := range map[string][]bool{"SUPER": {true, true}, "PROCESS,SET_USER_ID": {true, false}, "SET USER": {false, false}} {
		g := schema.Grants{}.With("GRANT " + privileges + " ON *.* TO `u`@`%`")
		must.Equal(t, []bool{g.AllowLoggedTriggers(false), g.AllowLoggedTriggers(true)}, want)
	}
}

func FuzzGrants(f *testing.F) {
	f.Add("GRANT SELECT ON `a(\\_%`.* TO `u`@`%`")
	f.Fuzz(func(t *testing.T, line string) {
		must.True(t, len(schema.Grants{}.With(line)) <= 1, "one line gave several grants")
	})
}
