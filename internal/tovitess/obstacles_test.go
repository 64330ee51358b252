package tovitess

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

// readyFacts returns a cluster with nothing in the way. Its home is the last database.
func readyFacts(shardOf func(slot int) int) *Facts {
	f := &Facts{Wanted: placement.Vitess{Keyspace: "app", HomeKeyspace: "home", Account: "vt", Stage: placement.Prepared}, Reserved: []string{"ORDER"}}
	add := func(name string, kinds map[string]string) *Database {
		settings := map[string]string{"version": "8.4.2", "server_uuid": name, "gtid_mode": "ON", "log_bin": "ON", "binlog_format": "ROW", "binlog_row_image": "FULL"}
		f.Databases = append(f.Databases, &Database{Name: name, Schema: "shop_" + name, Server: Server{mySQL, settings}, Kinds: kinds})
		return f.Databases[len(f.Databases)-1]
	}
	const table, view = schema.BaseTable, schema.View
	for slot := range shard.Slots {
		for shardOf(slot) >= len(f.Databases) {
			add(string(rune('a'+len(f.Databases))), map[string]string{"users": table, "notes": table, "plans": table, "recent": view, placement.MarksTable: table})
		}
		d := f.Databases[shardOf(slot)]
		d.Slots = d.Slots.With(slot)
	}
	add("home", map[string]string{"users": view, "plans": table, "jobs": table, "due": view, "recent": view}).Home = true
	id, user := placement.Column{Name: "id"}, placement.Column{Name: "user_id"}
	f.Tables = placement.NewTables(nil, placement.Table{Name: "users", Key: id}, placement.Table{Name: "notes", Key: user, ID: id, Strays: true}, placement.Table{Name: "plans", Broadcast: true}).
		WithUnique(&placement.Unique{Table: "users", Claims: "gormflake_unique_email_x", Columns: []schema.Column{{Name: "email"}}, Ready: true})
	return f
}

func modulo(n int) func(int) int { return func(slot int) int { return slot % n } }

func TestObstacles(t *testing.T) {
	type change func(*Facts)
	dealt := func(shardOf func(int) int) change { return func(f *Facts) { *f = *readyFacts(shardOf) } }
	set := func(at int, name, value string) change {
		return func(f *Facts) { f.Databases[at].Server.Settings[name] = value }
	}
	key := func(child, column, parent, onDelete string) change {
		return func(f *Facts) {
			for _, d := range f.shards() {
				d.ForeignKeys = []schema.ForeignKey{{Name: "fk", Child: child, Columns: []string{column}, Parent: parent, ParentColumns: []string{"id"}, OnDelete: onDelete}}
			}
		}
	}
	email := func(f *Facts) *placement.Unique { return f.Tables.Unique(&placement.Table{Name: "users"})[0] }
	router := func(age time.Duration) change {
		return func(f *Facts) {
			f.Processes = []presence.Process{{Program: "shop", Mode: presence.Following, Age: age}}
		}
	}
	prepared := func(f *Facts) { f.Was = f.Wanted }
	finishing := func(f *Facts) { f.Was, f.Wanted.Stage = f.Wanted, placement.Finished }
	leased := func(f *Facts) { f.Holders = []snowflake.Holder{{Host: "web1", Process: 7}} }

	// Each wants a part of the text of every obstacle.
	for name, c := range map[string]struct {
		changes []change
		want    []string
	}{
		"two shards":        {},
		"unequal ranges":    {changes: []change{dealt(func(slot int) int { return []int{0, 1, 0, 2}[slot%4] })}},
		"three shards":      {[]change{dealt(modulo(3)), func(f *Facts) { f.Taken = []string{"V2"} }}, []string{"reshard copy --from a,b,c --to v1,v3,v4 --balance rows"}},
		"halves by slot":    {[]change{dealt(func(slot int) int { return slot / 64 })}, []string{"are not: a, b."}},
		"one shard":         {[]change{dealt(modulo(1))}, []string{"--from a --to v1,v2 --balance rows"}},
		"one server":        {[]change{set(1, "server_uuid", "a")}, []string{"--from b --to v1 gormflake reshard switch"}},
		"the home's server": {[]change{set(0, "server_uuid", "home"), set(1, "server_uuid", "home"), func(f *Facts) { f.Taken = []string{"v1"} }}, []string{"--from a --to v2 ", "--from b --to v3 "}},
		"one move for both": {[]change{dealt(modulo(3)), set(1, "server_uuid", "a")}, []string{"a and b have one server_uuid"}},
		"home is a shard":   {[]change{func(f *Facts) { f.Databases, f.Databases[0].Home = f.Databases[:2], true }}, []string{"--from a --to v1 "}},
		"MariaDB":           {[]change{func(f *Facts) { f.Databases[0].Server = Server{Product: "MariaDB"} }}, []string{"runs on MariaDB"}},
		"settings": {[]change{set(0, "version", "5.7.44"), set(0, "log_bin", "OFF"), set(1, "gtid_mode", "OFF"), set(2, "gtid_mode", "ON_PERMISSIVE"), set(2, "binlog_row_image", "MINIMAL")},
			[]string{"older than 8.0", "log_bin", "of b, home, gtid_mode", "binlog_row_image = 'FULL'"}},
		"statement log":  {[]change{set(0, "binlog_format", "MIXED")}, []string{"whole rows"}},
		"account":        {[]change{func(f *Facts) { f.Wanted.Account, f.Databases[1].AccountFault = "vt@%", "no user. Create it" }}, []string{"without a host", "Database b: no user. {Create it."}},
		"keyspaces":      {[]change{func(f *Facts) { f.Wanted.Keyspace, f.Wanted.HomeKeyspace = "a;b", "order" }}, []string{`"a;b"`, `"order"`}},
		"one keyspace":   {[]change{func(f *Facts) { f.Wanted.Keyspace = "home" }}, []string{"same name"}},
		"renamed":        {[]change{prepared, func(f *Facts) { f.Wanted.Keyspace = "shop" }}, []string{"keyspaces app and home"}},
		"moving":         {[]change{dealt(modulo(3)), func(f *Facts) { f.Moving, f.Databases[0].Kinds["gormflake_log"] = true, schema.BaseTable }}, []string{"reshard status"}},
		"unfinished":     {[]change{func(f *Facts) { f.Retired = true }}, []string{"reshard finish"}},
		"not on":         {[]change{func(f *Facts) { email(f).Ready, f.Tables.Broadcast()[0].Unfinished = false, true }}, []string{"users (email) is still being turned on", "verify --repair"}},
		"reserved word":  {[]change{func(f *Facts) { email(f).Columns[0].Name = "order" }}, []string{"Rename the column"}},
		"NULL keys":      {[]change{func(f *Facts) { f.Databases[1].Unplaced = []string{"notes"} }}, []string{"SELECT * FROM `notes` WHERE `user_id` IS NULL OR `user_id` < 0;"}},
		"no primary key": {[]change{func(f *Facts) { f.Databases[0].Keyless, f.Databases[1].Keyless = []string{"notes"}, []string{"notes"} }}, []string{"notes has no primary key"}},
		"other tables": {[]change{func(f *Facts) {
			f.Databases[0].Kinds[leases], f.Databases[2].Kinds["a.b"] = schema.BaseTable, schema.BaseTable
		}}, []string{`"a.b"`, "the table gormflake_nodes"}},
		"plain key":     {changes: []change{key("notes", "user_id", "users", "RESTRICT")}},
		"key to a copy": {changes: []change{key("users", "plan_id", "plans", "")}},
		"cascade":       {[]change{key("notes", "user_id", "users", "CASCADE")}, []string{"sql --write 'ALTER TABLE `notes` DROP FOREIGN KEY `fk`'"}},
		"crossing key":  {[]change{key("notes", "editor_id", "users", "")}, []string{"would cross databases"}},
		"verify":        {[]change{func(f *Facts) { f.Findings = []verify.Finding{{Database: "a", Problem: "it differs"}} }}, []string{"database a: it differs"}},
		"routers":       {changes: []change{router(0), leased}},
		"old release":   {[]change{router(time.Hour), leased}, []string{"Process 7 on web1"}},
		"on vtgate":     {changes: []change{prepared, leased}},
		"router left":   {[]change{finishing, router(time.Second)}, []string{"shop (build ) still runs"}},
		"routers gone":  {changes: []change{finishing, router(time.Minute), leased}},
		"finished":      {changes: []change{finishing, prepared, router(0)}},
	} {
		t.Run(name, func(t *testing.T) {
			f := readyFacts(modulo(2))
			for _, change := range c.changes {
				change(f)
			}
			found := f.Obstacles()
			must.True(t, len(found) == len(c.want), "found %v", found)
			for i, want := range c.want {
				must.Contain(t, fmt.Sprint(found[i]), want)
				must.True(t, strings.HasSuffix(found[i].Problem, ".") && found[i].Remedy.Text != "", "no remedy: %v", found[i])
			}
		})
	}
}
