package vschema

import (
	"encoding/json"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestEachKindOfTableGetsItsVindexes(t *testing.T) {
	text := must.Get(Marshal([]Table{
		{Name: "users", Column: "id", Unique: [][]string{{"email"}, {"org", "login"}, {"email"}}},
		{Name: "countries", Reference: true},
	}, "main"))(t)
	var k keyspace
	must.OK(t, json.Unmarshal(text, &k))

	must.Equal(t, k.Tables, map[string]table{
		"countries": {Type: "reference", Source: "main.countries"},
		"users": {ColumnVindexes: []columnVindex{
			{Column: "id", Name: "reverse_bits"},
			{Columns: []string{"email"}, Name: "users_email_lookup"},
			{Columns: []string{"org", "login"}, Name: "users_org_login_lookup"},
		}},
	})
	must.Equal(t, k.Vindexes["users_email_lookup"].Type, "consistent_lookup_unique")
	must.Equal(t, k.Vindexes["users_org_login_lookup"], vindex{
		Type: "consistent_lookup", Owner: "users",
		Params: map[string]string{"table": "main.users_org_login_lookup", "from": "org,login", "to": "keyspace_id", "ignore_nulls": "true"},
	})
}

func TestIncompleteTablesAreRefused(t *testing.T) {
	must.Fail(t, must.Err(Marshal(nil, Home)), "at least one table")
	must.Fail(t, must.Err(Marshal([]Table{{Name: "users", Column: " "}}, Home)), `"users"`, "needs both names")
	must.Fail(t, must.Err(Marshal([]Table{{Name: "shop.users", Column: "id"}}, Home)), "no name with a schema")
	must.Fail(t, must.Err(Marshal([]Table{{Name: "users", Column: "id"}}, "my-home")), "home keyspace")
	must.Fail(t, must.Err(Marshal([]Table{{Name: "users", Column: "id", Unique: [][]string{{"a,b"}}}}, Home)), "Rename")
	must.Fail(t, must.Err(Marshal([]Table{
		{Name: "user", Column: "id", Unique: [][]string{{"login_name"}}}, {Name: "user_login", Column: "id", Unique: [][]string{{"name"}}},
	}, Home)), `"user_login_name_lookup"`)
}
