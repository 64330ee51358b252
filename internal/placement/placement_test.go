package placement_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/shard"
)

func TestSlots(t *testing.T) {
	ends, low := placement.Slots{}.With(0).With(63).With(64).With(127), placement.SlotOf(128+63)
	must.Equal(t, slices.Collect(ends.All), []int{0, 63, 64, 127})
	must.Equal(t, ends.And(low), low)
	must.Equal(t, ends.Without(low).List(), "(-1,0,64,127)")
	must.Equal(t, []int{placement.EverySlot.Without(ends).Len(), placement.Slots{}.Lowest(), low.Lowest()}, []int{124, -1, 63})
}

// as returns a record as another database has it.
func as(r placement.Record, index int) placement.Record {
	r.Database = index
	return r
}

func TestListIsCheckedAgainstTheRecord(t *testing.T) {
	two, four := must.Get(shard.Modulo(2))(t), must.Get(shard.Modulo(4))(t)
	halves := must.Get(shard.NewMap(slices.Concat(slices.Repeat([]int{0}, 64), slices.Repeat([]int{1}, 64))))(t)
	first := placement.Record{ID: "A", Generation: 1, State: placement.Active, Database: placement.Home, Layout: "L", Owners: two.Owners()}
	foreign, otherLayout := as(first, 0), as(first, 0)
	foreign.ID, otherLayout.Layout = "B", "M"

	moving := first.Named()
	moving.Names = append(moving.Names, "a")
	move := &placement.Move{From: []int{0}, To: []int{2}, Owners: slices.Repeat([]int{2, 1}, 64)}
	moved := moving.After(move)

	for name, c := range map[string]struct {
		newest, own placement.Record
		list        *shard.Map
		refusal     string
	}{
		"in its place":     {first, as(first, 0), two, ""},
		"swapped":          {first, as(first, 1), two, "recorded as database 1"},
		"another number":   {first, as(first, 0), four, "one of 2 databases, and 4 were given"},
		"another table":    {first, as(first, 0), halves, "another slot table"},
		"another cluster":  {first, foreign, two, "another cluster"},
		"another layout":   {first, otherLayout, two, "layout M"},
		"the home":         {first, first, two, "the home database"},
		"target too early": {moving, moving.Filling(move, 2), two, "has not completed"},
		"target":           {moved, moving.Filling(move, 2), two, ""},
		"retired":          {moved, as(moving, 0), two, placement.ErrRetired.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			if err := c.newest.CheckListed(c.own, c.list, 0); c.refusal == "" {
				must.OK(t, err)
			} else {
				must.Fail(t, err, c.refusal)
			}
		})
	}
	must.Equal(t, placement.Newest(first, []placement.Record{moving.Filling(move, 2), foreign}), first)
	must.Equal(t, placement.Newest(first, []placement.Record{as(moved, 1), as(moving, 0)}), as(moved, 1))
}

func TestDamagedRecordIsRefused(t *testing.T) {
	owners := strings.TrimSuffix(strings.Repeat("0,1,", 64), ",")
	for body, refusal := range map[string]string{
		``:  "no placement record",
		`{`: "damaged",
		`{"generation":1,"state":"active","owners":[0]}`:                               "damaged",
		`{"generation":1,"state":"active","database":2,"owners":[` + owners + `]}`:     "damaged",
		`{"generation":2,"state":"active","names":["home"],"owners":[` + owners + `]}`: "damaged",
		`{"generation":1,"state":"frozen","owners":[` + owners + `]}`:                  "upgrade",
	} {
		must.Fail(t, must.Err(placement.Entries{placement.ClusterEntry: body}.Record()), refusal)
	}
}

func TestMergedTablesHaveTheHighestFloor(t *testing.T) {
	orders := placement.Table{Name: "Orders", Key: placement.Column{Name: "user_id"}, ID: placement.Column{Name: "id"}, Floor: 5}
	raised := orders
	raised.Floor, raised.Strays = 9, true
	entry := placement.TableEntry(orders.Name)
	merged := must.Get(placement.MergeTables([]placement.Entries{{entry: placement.Encode(raised)}, {entry: placement.Encode(orders)}, {}}))(t)
	must.Equal(t, merged, []placement.Table{raised})
}

func TestWhatANameStandsFor(t *testing.T) {
	declared := []placement.Table{{Name: "users", Key: placement.Column{Name: "id"}}, {Name: "plans", Broadcast: true}}
	alike, apart := placement.NewTables([][]string{{"public"}, {"public"}}, declared...), placement.NewTables([][]string{{"a"}, {"b"}}, declared...)
	changed := alike.Clone()
	changed.MarkUnclaimed("users")
	for _, c := range []struct {
		tables *placement.Tables
		name   string
		want   placement.Match
	}{
		{alike, "Users", placement.Sharded}, {alike, "public.users", placement.Sharded}, {alike, "archive.users", placement.AtHome},
		{alike, "plans", placement.Broadcast}, {alike, "notes", placement.AtHome}, {apart, "a.users", placement.Unsure}, {changed, "users", placement.Unclaimed},
	} {
		_, match := c.tables.Named(c.name)
		must.True(t, match == c.want, "%s is %d, want %d", c.name, match, c.want)
	}
}

func TestIndexThatCannotHoldAcrossDatabases(t *testing.T) {
	users := schema.Table{Columns: []*schema.Column{{Name: "email", Type: "varchar(50)"}, {Name: "bio", Type: "text"}, {Name: "n", Type: "int", Counter: true}}}
	for column, refusal := range map[string]string{"": "an expression", "bio": "the type text", "n": "only the database knows"} {
		index := schema.Index{Name: "i", Unique: true, Columns: []string{column}}
		_, why := placement.NewUnique(db.MySQL, "users", users, index)
		must.Contain(t, why, refusal)
	}
	u, _ := placement.NewUnique(db.MySQL, "users", users, schema.Index{Name: "by`email", Unique: true, Columns: []string{"email"}})
	must.Contain(t, u.Claims, placement.ClaimsPrefix+"byemail_")
	must.Equal(t, u.String(), "users (email)")
}

func TestWhichIndexesNeedClaims(t *testing.T) {
	type rules = placement.UniqueRules
	table := &placement.Table{Key: placement.Column{Name: "owner"}}
	found := schema.Table{Columns: []*schema.Column{{Name: "id", Type: "bigint unsigned"}}, Indexes: []schema.Index{{Primary: true, Columns: []string{"id"}}}}
	a, b, id := []string{"a"}, []string{"B"}, []string{"id"}
	for _, c := range []struct {
		columns string
		rules   rules
		want    bool
	}{
		{"a b", rules{}, true},
		{"a owner", rules{Required: a}, false},
		{"a id", rules{}, false},
		{"id", rules{Chosen: id}, true},
		{"id", rules{Chosen: id, Generated: id}, false},
		{"id", rules{Required: id}, true},
		{"a b", rules{Generated: b}, false},
		{"a b", rules{PerShard: b}, false},
		{"a b", rules{PerShard: []string{"the_index"}}, false},
		{"a b", rules{PerShard: b, Required: a}, true},
		{"a", rules{PerShard: a}.With(rules{}), false},
		{"a", rules{PerShard: a}.With(rules{Required: a}), true},
		{"a", rules{Required: a}.With(rules{PerShard: a}), false},
	} {
		got := c.rules.NeedsClaims(db.MySQL, table, found, schema.Index{Name: "the_index", Unique: true, Columns: strings.Fields(c.columns)})
		must.True(t, got == c.want, "(%s) under %+v: got %v", c.columns, c.rules, got)
	}
}
