package placement

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestWhichChangesOutdateAWrite(t *testing.T) {
	orders := Table{Name: "orders", Key: Column{Name: "user_id"}, ID: Column{Name: "id"}, Floor: 100}
	with := func(edit func(*Table), indexes ...*Unique) *Tables {
		changed := orders
		edit(&changed)
		return NewTables(nil, changed).WithUnique(indexes...)
	}
	same, none := func(*Table) {}, NewTables(nil)
	index := func(claims string, ready bool) *Unique { return &Unique{Table: "orders", Claims: claims, Ready: ready} }
	for name, c := range map[string]struct {
		then, now *Tables
		want      bool
	}{
		"still at home":     {none, none, false},
		"only declared":     {none, with(func(t *Table) { t.Pending = true }), false},
		"adopted":           {none, with(same), true},
		"no longer pending": {with(func(t *Table) { t.Pending = true }), with(same), false},
		"another key":       {with(same), with(func(t *Table) { t.Key.Name = "shop_id" }), true},
		"now broadcast":     {with(same), with(func(t *Table) { *t = Table{Name: "orders", Broadcast: true} }), true},
		"strays under it":   {with(same), with(func(t *Table) { t.Strays = true }), false},
		"a higher floor":    {with(same), with(func(t *Table) { t.Strays, t.Floor = true, 101 }), true},
		"a new index":       {with(same), with(same, index("a", false)), true},
		"an index is ready": {with(same, index("a", false)), with(same, index("a", true)), false},
		"an index remade":   {with(same, index("a", true)), with(same, index("b", true)), true},
		"an index dropped":  {with(same, index("a", true)), with(same), false},
	} {
		must.True(t, c.now.Outdates(c.then, "ORDERS") == c.want, "%s: want %v", name, c.want)
		must.True(t, !c.now.Outdates(c.then, "users"), "%s: another table is outdated", name)
	}
}

func TestANewerRecordChangesOnlyWhatIsPublished(t *testing.T) {
	own := Entries{ClusterEntry: "mine", "writes:plans": "3", "unique:old": "x", "unique:kept": "y", VersionEntry: "1"}
	newer := Entries{ClusterEntry: "theirs", "writes:plans": "4", "unique:kept": "y", "broadcast:plans": "z", VersionEntry: "2", "move": "m"}
	must.Equal(t, own.ChangesTo(newer), Entries{"unique:old": "", "broadcast:plans": "z", VersionEntry: "2"})
}
