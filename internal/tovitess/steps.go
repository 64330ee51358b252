package tovitess

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/shell"
)

// A Step is something for the operator to do. A command that ends in a semicolon is SQL, and any other is for a shell.
type Step struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands,omitempty"`
}

// Steps returns what is left to do at the wanted stage, with its files in a folder.
func (f *Facts) Steps(folder string) []Step {
	v := f.Wanted
	in := func(name string) string { return shell.Word(filepath.Join(folder, name)) }
	applyVSchema := func(name, keyspace string) string {
		return "vtctldclient ApplyVSchema --vschema-file " + in(name) + " " + keyspace
	}
	applyRules := func(name string) string { return "vtctldclient ApplyRoutingRules --rules-file " + in(name) }
	if v.Stage == placement.Finished {
		return append(f.broadcastSteps(applyVSchema(finalPrefix+vschemaFile, v.Keyspace), applyRules(finalPrefix+rulesFile)), f.reshardStep())
	}
	const reload = "vtctldclient ReloadSchemaKeyspace --include-primary "
	return []Step{
		{Text: "On each server, give the account " + v.Account + " ALL on the database and on _vt, SELECT on mysql.func, and REPLICATION CLIENT, REPLICATION SLAVE, PROCESS and RELOAD. No router may use it."},
		{"Create the keyspaces.", []string{"vtctldclient CreateKeyspace " + v.HomeKeyspace, "vtctldclient CreateKeyspace " + v.Keyspace}},
		{"Start the tablet-NAME.sh of each database above with your own flags added, and make it the primary of its shard.", []string{"vtctldclient TabletExternallyReparented ALIAS"}},
		{"Apply the files. The rules replace any that Vitess has, so add yours to them.",
			[]string{applyVSchema(homeVSchemaFile, v.HomeKeyspace), applyVSchema(vschemaFile, v.Keyspace), applyRules(rulesFile)}},
		{"Have the tablets read their tables now, or vtgate refuses some queries until they do.", []string{reload + v.HomeKeyspace, reload + v.Keyspace}},
		{Text: "Deploy the application with the plain plugin, and a DSN for vtgate that names the database " + v.Keyspace + ". Routers can run beside it."},
		{"When the last router has stopped, end the handover.", []string{"gormflake vitess finish --to " + shell.Word(folder)}},
	}
}

// KeysToCopies returns the shards' foreign keys to broadcast tables, which Shut drops.
func (f *Facts) KeysToCopies() (keys []string) {
	for _, d := range f.shards() {
		for _, key := range d.ForeignKeys {
			if _, match := f.Tables.Named(key.Parent); match == placement.Broadcast && !slices.Contains(keys, key.ID()) {
				keys = append(keys, key.ID())
			}
		}
	}
	return keys
}

func (f *Facts) broadcastSteps(apply ...string) []Step {
	var names, truncates []string
	for _, t := range f.Tables.Broadcast() {
		names, truncates = append(names, t.Name), append(truncates, "TRUNCATE TABLE "+db.MySQL.Quote(t.Name)+";")
	}
	if names == nil {
		return nil
	}
	return []Step{
		{"Unless you have done the next step already, empty the copies of the broadcast tables, which Vitess insists on filling itself. " +
			"Run this on the MySQL server of each shard, and never through vtgate or in the home, which has the rows that count.", truncates},
		{"Have Vitess keep the copies.", []string{fmt.Sprintf("vtctldclient Materialize --workflow broadcast --target-keyspace %s create --source-keyspace %s --reference-tables %s --tablet-types PRIMARY",
			f.Wanted.Keyspace, f.Wanted.HomeKeyspace, shell.Word(strings.Join(names, ",")))}},
		{"Once that workflow is Running, let queries use the copies. They lag a little behind the home.", apply},
	}
}

func (f *Facts) reshardStep() Step {
	text := "From now on, reshard with Vitess's Reshard and VDiff. Give the targets their tables from mysqldump --no-data --skip-triggers, and pass --skip-schema-copy."
	if triggers := f.shards()[0].Triggers; triggers != nil {
		text += " The triggers of " + strings.Join(triggers, ", ") + " have to be made again in the targets as traffic switches."
	}
	return Step{Text: text + " Drop the old databases as soon as the workflow is complete."}
}
