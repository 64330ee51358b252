package tovitess

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/internal/vschema"
)

// An Obstacle is something that Vitess would fail on, or get wrong.
type Obstacle struct {
	Problem string `json:"problem"`
	Remedy  Step   `json:"remedy"`
}

// obstacles has each only once, since the shards mostly say the same.
type obstacles []Obstacle

func (list *obstacles) add(problem, remedy string, commands ...string) {
	if !slices.ContainsFunc(*list, func(o Obstacle) bool { return o.Problem == problem }) {
		*list = append(*list, Obstacle{problem, Step{remedy, commands}})
	}
}

// addSentences takes a text whose first sentence is the problem.
func (list *obstacles) addSentences(text string) {
	problem, remedy, _ := strings.Cut(text+".", ". ")
	list.add(problem+".", remedy)
}

// Obstacles returns all that stands in the way of the wanted stage.
func (f *Facts) Obstacles() []Obstacle {
	var found obstacles
	if product := f.otherProduct(); product != "" {
		found.add("The cluster runs on "+product+", and Vitess takes over only MySQL.", "Stay with the router, or import the rows into a new keyspace.")
	}
	if found != nil || f.Was.Stage == placement.Finished {
		return found
	}
	f.checkNames(&found)
	f.checkLayout(&found)
	f.checkServers(&found)
	f.checkTables(&found)
	f.checkForeignKeys(&found)
	f.checkIndexes(&found)
	f.checkProcesses(&found)
	for _, finding := range f.Findings {
		found.add("gormflake verify finds this in "+finding.String()+".", "Mend it, and check again.", "gormflake verify")
	}
	return found
}

func (f *Facts) checkNames(found *obstacles) {
	was, wanted := f.Was, f.Wanted
	for _, name := range []string{wanted.Keyspace, wanted.HomeKeyspace} {
		if !vschema.IsPlain(name) || schema.HasName(f.Reserved, name) || schema.HasName([]string{"mysql", "sys", "information_schema", "performance_schema", "_vt"}, name) {
			found.add(fmt.Sprintf("A keyspace cannot be called %q.", name), "Choose a name of letters, digits and underscores, which is no reserved word and no system database.")
		}
	}
	if !plainAccount.MatchString(wanted.Account) {
		found.add(fmt.Sprintf("The tablets' account cannot be %q.", wanted.Account), "Give a user name without a host, of at most 32 letters, digits, dots, hyphens and underscores.")
	}
	if strings.EqualFold(wanted.Keyspace, wanted.HomeKeyspace) {
		found.add("The two keyspaces have the same name.", "Change --keyspace or --home-keyspace.")
	}
	if was.Stage != "" && (was.Keyspace != wanted.Keyspace || was.HomeKeyspace != wanted.HomeKeyspace) {
		found.add(fmt.Sprintf("The cluster has been prepared with the keyspaces %s and %s, which running processes may rely on.", was.Keyspace, was.HomeKeyspace),
			"Leave out --keyspace and --home-keyspace.")
	}
}

// move returns the commands that take some shards to new databases, whose names it takes. A balance deals the slots as key ranges.
func move(sources []*Database, targets int, taken *[]string) []string {
	var from, to []string
	for _, d := range sources {
		from = append(from, shell.Word(d.Name))
	}
	for n := 1; len(to) < targets; n++ {
		if name := fmt.Sprint("v", n); !schema.HasName(*taken, name) {
			to, *taken = append(to, name), append(*taken, name)
		}
	}
	start := "gormflake reshard copy --from " + strings.Join(from, ",") + " --to " + strings.Join(to, ",")
	if targets > 1 {
		start += " --balance rows"
	}
	return []string{start, "gormflake reshard switch", "gormflake reshard finish"}
}

func (f *Facts) checkLayout(found *obstacles) {
	if f.Moving {
		found.add("A move is under way.", "Complete it, or take it back. This says how:", "gormflake reshard status")
		return // and it changes the layout
	} else if f.Retired {
		found.add("The last move has not been finished, and its old tables are still there.", "Drop them.", "gormflake reshard finish")
	}
	shards, taken := f.shards(), slices.Clone(f.Taken)
	const regroup = "Move the rows to new, empty databases, each on a server of its own. You may choose their names and how many there are, from two up."
	var scattered, problems []string
	for _, d := range shards {
		if len(d.Slots.KeyRanges()) > 1 {
			scattered = append(scattered, d.Name)
		}
	}
	if scattered != nil {
		problems = append(problems, "A shard of Vitess is one key range, and the slots of these shards are not: "+strings.Join(scattered, ", ")+".")
	} else if len(shards) == 1 {
		problems = append(problems, "The cluster has one shard, so nothing has shown that its constraints hold across several.")
	}
	// One move of all the shards also cures what is wrong with a single one.
	allMove := problems != nil
	misplaced := func(d *Database, problem string) {
		if allMove {
			problems = append(problems, problem)
		} else {
			found.add(problem, "Move "+d.Name+" to a new, empty database on another server. You may choose its name.", move([]*Database{d}, 1, &taken)...)
		}
	}
	first := map[string]*Database{f.home().Server.Settings["server_uuid"]: f.home()}
	for _, d := range shards {
		switch uuid := d.Server.Settings["server_uuid"]; {
		case d.Home:
			misplaced(d, "The home database is also a shard, and Vitess needs it for a keyspace of its own.")
		case first[uuid] != nil:
			misplaced(d, fmt.Sprintf("Databases %s and %s have one server_uuid, and each tablet needs a server of its own.", first[uuid].Name, d.Name))
		default:
			first[uuid] = d
		}
	}
	if allMove {
		found.add(strings.Join(problems, " "), regroup, move(shards, max(len(shards), 2), &taken)...)
	}
}

func (f *Facts) checkServers(found *obstacles) {
	faults := map[string][]string{}
	for _, d := range f.Databases {
		if d.AccountFault != "" {
			faults[d.AccountFault] = append(faults[d.AccountFault], d.Name)
		}
	}
	for _, fault := range slices.Sorted(maps.Keys(faults)) {
		found.addSentences("Database " + strings.Join(faults[fault], ", ") + ": " + fault)
	}
	// needing returns the databases whose servers lack a setting, as the start of a sentence.
	needing := func(lacks func(settings map[string]string) bool) (subject string, some bool) {
		var names []string
		for _, d := range f.Databases {
			if lacks(d.Server.Settings) {
				names = append(names, d.Name)
			}
		}
		return "On the server of " + strings.Join(names, ", ") + ", ", names != nil
	}
	if on, lacks := needing(func(s map[string]string) bool { return strings.HasPrefix(s["version"], "5.") }); lacks {
		found.add(on+"MySQL is older than 8.0, which Vitess needs.", "Upgrade it.")
	}
	if on, lacks := needing(func(s map[string]string) bool { return s["log_bin"] != "ON" }); lacks {
		found.add(on+"the binary log is off, and Vitess's workflows read it.", "Restart the server with log_bin.")
	}
	if on, lacks := needing(func(s map[string]string) bool { return s["gtid_mode"] != "ON" }); lacks {
		found.add(on+"gtid_mode is not ON, so Vitess's workflows would start again and again.",
			"Run each of these on the server and all its replicas before the next. Before the last, let running transactions end and the replicas catch up.",
			"SET PERSIST enforce_gtid_consistency = ON;", "SET PERSIST gtid_mode = OFF_PERMISSIVE;", "SET PERSIST gtid_mode = ON_PERMISSIVE;", "SET PERSIST gtid_mode = ON;")
	}
	if on, lacks := needing(func(s map[string]string) bool { return s["binlog_format"] != "ROW" || s["binlog_row_image"] != "FULL" }); lacks {
		found.add(on+"the binary log does not have whole rows, which Vitess's workflows need.", "Run this there, and restart the applications, since open sessions keep their settings.",
			"SET PERSIST binlog_format = 'ROW', binlog_row_image = 'FULL';")
	}
}

func (f *Facts) checkTables(found *obstacles) {
	if len(f.Tables.All()) == 0 {
		found.add("No table is on record as sharded.", "Start the application with its tagged models.")
	}
	names := f.homeTables()
	for _, t := range f.recorded() {
		names = append(names, t.Name)
	}
	for _, name := range names {
		if !vschema.CanName(name) {
			found.add(fmt.Sprintf("The table %q is in another schema, or has a dot or a backtick in its name, so no VSchema or routing rule can name it.", name), "Give it a plain name in the database itself.")
		}
	}
	for _, d := range f.shards() {
		for _, name := range d.Keyless {
			found.add("The table "+name+" has no primary key, by which Vitess's workflows tell its rows apart.", "Add one with gormflake sql --write 'ALTER TABLE ...'.")
		}
		for _, name := range d.Unplaced {
			t, _ := f.Tables.Named(name)
			found.add(fmt.Sprintf("In database %s, rows of %s have a NULL or negative key, for which Vitess has no shard.", d.Name, name),
				"Delete them, or insert them again with a valid "+t.Key.Name+". This lists them there:", "SELECT * FROM "+unplacedRows(t)+";")
		}
		if d.Home || f.Moving { // the home has tables of its own, and so has a move
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(d.Kinds)) {
			if t, _ := f.Tables.Named(name); t == nil && d.Kinds[name] == schema.BaseTable && !slices.Contains(routerTables, name) {
				found.add(fmt.Sprintf("Database %s has the table %s, which is neither sharded nor broadcast, so vtgate would not read it there and Vitess could not move it.", d.Name, name),
					"Start an application that declares it. Or copy any rows that you need to the home database, and drop it in the shard.")
			}
		}
	}
}

func (f *Facts) checkForeignKeys(found *obstacles) {
	for _, d := range f.shards() {
		for _, key := range d.ForeignKeys {
			child, _ := f.Tables.Named(key.Child)
			parent, _ := f.Tables.Named(key.Parent)
			drop := "gormflake sql --write " + shell.Word("ALTER TABLE "+db.MySQL.QuoteTable(key.Child)+" DROP FOREIGN KEY "+db.MySQL.Quote(key.Name))
			if crossing, crosses := (verify.Reference{ForeignKey: key, From: child, To: parent}).Crossing(); crosses {
				found.add("The foreign key "+key.ID()+" cannot hold in Vitess: "+crossing.Problem+".", "Drop it, and check the reference in the application.", drop)
			} else if child != nil && key.Acts() {
				found.add("The foreign key "+key.ID()+" cascades or sets NULL. The binary log does not have those changes, so Vitess would miss them while it copies rows.",
					"Let the application make those changes, and then drop the key. You may add it again without its action.", drop)
			}
		}
	}
}

func (f *Facts) checkIndexes(found *obstacles) {
	for _, t := range f.recorded() {
		if t.Unfinished {
			found.add("The broadcast table "+t.Name+" is still being turned on, so its copies may lack rows.", "Complete that.", "gormflake verify --repair")
		}
		for _, u := range f.Tables.Unique(t) {
			if fault := indexObstacle(u, f.Reserved); fault != "" {
				found.addSentences("The unique index on " + u.String() + " " + fault)
			}
		}
	}
}

func (f *Facts) checkProcesses(found *obstacles) {
	routers := slices.DeleteFunc(slices.Clone(f.Processes), func(p presence.Process) bool { return !p.IsRunning() || p.Mode == presence.Handover })
	if f.Wanted.Stage == placement.Finished {
		for _, p := range routers {
			found.add(fmt.Sprintf("%s (build %s) still runs with the router.", p.Program, p.Build),
				"Deploy it on vtgate with the plain plugin, or stop it. A process counts for 30 s after it has stopped.")
		}
	}
	// An earlier release reports nothing, and shows only by its lease. Once the cluster is prepared, so does a process on vtgate.
	if f.Was.Stage == "" && len(routers) == 0 && len(f.Holders) > 0 {
		found.add(fmt.Sprintf("Process %d on %s leases a node, and no router has reported, so it may be of an earlier release, which cannot write beside vtgate.", f.Holders[0].Process, f.Holders[0].Host),
			"Deploy this release everywhere, with an account that may write "+cluster.NotesTable+". Or stop the processes that this lists, until the cluster is prepared:", "gormflake nodes")
	}
}
