package sqlparse_test

import (
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestWhatAViewNeeds(t *testing.T) {
	for definition, want := range map[string]string{
		"select `f`() AS `n`,`app`.`g`(1) AS `m`,count(0) AS `k`":                          ".f() app.g()",
		"select 1 from ((`app`.`a` `x` join `app`.`b`) left join `logs`.`c` on(`x`.`i`))":  "app.a app.b logs.c",
		"select extract(year from `x`.`at`),trim('0' from `x`.`s`) from `app`.`a` `x`":     "app.a",
		"select straight_join `x`.`i` from (`app`.`a` `x` straight_join `app`.`b`)":        "app.a app.b",
		"with `w` (`a`,`b`) as (select 1,2) select 1 from (`w` join (select 1) `d` (`c`))": "",
		"select trim((select `s` from `app`.`a`)),oracle_schema.decode(1,2,3)":             "app.a",
	} {
		needs := sqlparse.ViewNeeds(definition)
		var got []string
		for _, name := range needs.Tables {
			got = append(got, name.Schema+"."+name.Name)
		}
		for _, name := range needs.Calls {
			got = append(got, name.Schema+"."+name.Name+"()")
		}
		must.Equal(t, definition+": "+strings.Join(got, " "), definition+": "+want)
	}
}

func TestWhatABodyAsksOfItsCaller(t *testing.T) {
	for body, want := range map[string]sqlparse.Facts{
		"RETURN LAST_INSERT_ID()": sqlparse.LastNumber,
		"BEGIN INSERT INTO t VALUES (); RETURN LAST_INSERT_ID() + ROW_COUNT(); END": 0,
		"BEGIN UPDATE t SET a = 1; RETURN LAST_INSERT_ID() + ROW_COUNT(); END":      sqlparse.LastNumber,
		"INSERT INTO t VALUES (LAST_INSERT_ID())":                                   sqlparse.LastNumber,
	} {
		got := sqlparse.BodyUses(db.MySQL, body).Asks
		must.True(t, got == want, "%s: got %05b, want %05b", body, got, want)
	}
}
