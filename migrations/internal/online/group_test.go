package online

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func named(table string) schema.Name { return schema.Name{Schema: "shop", Table: table} }

// keysOf reads pairs such as "child>parent".
func keysOf(pairs string) (keys []schema.QualifiedKey) {
	for pair := range strings.FieldsSeq(pairs) {
		child, parent, _ := strings.Cut(pair, ">")
		keys = append(keys, schema.QualifiedKey{Name: pair, Child: named(child), Parent: named(parent)})
	}
	return keys
}

func TestGroupsAreCopiedParentsFirstAndSwappedChildrenFirst(t *testing.T) {
	keys := keysOf("item>order order>user item>product user>team team>user team>country note>note other>elsewhere")
	var copies, swaps []string
	for _, tables := range Tied([]schema.Name{named("order"), named("alone"), named("user"), named("note")}, keys) {
		g := new(Group)
		for _, table := range tables {
			m := &Member{Table: table}
			for _, k := range keys {
				if k.Child == table {
					m.Keys = append(m.Keys, ForeignKey{QualifiedKey: k})
				}
			}
			g.Members, copies = append(g.Members, m), append(copies, table.Table)
		}
		for _, unit := range g.units() {
			var names []string
			for _, m := range unit {
				names = append(names, m.Table.Table)
			}
			swaps = append(swaps, strings.Join(names, "+"))
		}
		copies, swaps = append(copies, "|"), append(swaps, "|")
	}
	must.Equal(t, fmt.Sprint(copies), "[country team user order product item | alone | note |]")
	must.Equal(t, fmt.Sprint(swaps), "[item order team+user country product | alone | note |]")
}

func TestOnlyConstraintsThatTheServerNamedFollowTheirTable(t *testing.T) {
	for constraint, want := range map[string]string{"users_ibfk_2": "_ibfk_2", "users_chk_1": "_chk_1", "users_team": "", "old_users_ibfk_1": "", "chk_users_age": ""} {
		must.Equal(t, ownSuffix(constraint, "users"), want)
	}
}

func TestNamesAreFoundInInnoDBsDictionary(t *testing.T) {
	pattern := inDictionary(named("é$ a"))
	for listed, want := range map[string]bool{"shop/@0p@0024@0020a": true, "shop/é$ a": true, "shop/é$ a#p#p0": true, "shop/é$ ab": false, "workshop/é$ a": false} {
		must.True(t, pattern.MatchString(listed) == want, "%s: want %v", listed, want)
	}
}
