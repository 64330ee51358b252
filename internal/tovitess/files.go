package tovitess

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/internal/vschema"
)

// The names of the files. Those of a finished handover have finalPrefix before them.
const (
	vschemaFile     = "vschema.json"
	homeVSchemaFile = "home-vschema.json"
	rulesFile       = "routing-rules.json"
	finalPrefix     = "final-"
)

// A File is one that Vitess needs.
type File struct {
	Name string
	Mode fs.FileMode
	Text []byte
}

// A Tablet is the vttablet that stands before one database.
type Tablet struct {
	Database string `json:"database"`
	Keyspace string `json:"keyspace"`
	// Range is the name of its shard.
	Range string `json:"range"`
	// Flags have the form --name=value, or no value.
	Flags []string `json:"flags"`
}

// Tablets returns one for each database. Address gives the flags with which a tablet finds the server of a database.
func (f *Facts) Tablets(address func(d *Database) ([]string, error)) (tablets []Tablet, err error) {
	v := f.Wanted
	for _, d := range f.Databases {
		t := Tablet{Database: d.Name, Keyspace: v.HomeKeyspace, Range: "0"}
		if d.isShard() {
			t.Keyspace, t.Range = v.Keyspace, d.Slots.KeyRanges()[0]
		}
		server, err := address(d)
		if err != nil {
			return nil, err
		}
		t.Flags = append([]string{"--unmanaged", "--init-keyspace=" + t.Keyspace, "--init-shard=" + t.Range, "--init-tablet-type=replica", "--init-db-name-override=" + d.Schema}, server...)
		for _, role := range []string{"app", "dba", "allprivs", "filtered", "repl", "appdebug"} {
			t.Flags = append(t.Flags, "--db-"+role+"-user="+v.Account)
		}
		tablets = append(tablets, t)
	}
	return tablets, nil
}

func (t Tablet) script() File {
	text := "#!/bin/sh\n# Add the flags for the topology, the tablet's path and ports, and the password, as in --db-credentials-file.\nexec vttablet \\\n"
	for _, flag := range t.Flags {
		if name, value, hasValue := strings.Cut(flag, "="); hasValue {
			flag = name + "=" + shell.Word(value)
		}
		text += "  " + flag + " \\\n"
	}
	return File{"tablet-" + t.Database + ".sh", 0o755, []byte(text + "  \"$@\"\n")}
}

// homeTables returns the tables and views that only the home has a use for, and gormflake's own. The record and the leases are
// among them even if they are missing, so that no process on vtgate makes others in the shards.
func (f *Facts) homeTables() []string {
	names := map[string]bool{placement.TableName: true, leases: true}
	for name, kind := range f.home().Kinds {
		// A view that the shards have too is about their rows, and the home's would answer with none.
		isShards := kind == schema.View && slices.ContainsFunc(f.shards(), func(d *Database) bool { return !d.Home && d.Kinds[name] != "" })
		if t, _ := f.Tables.Named(name); t == nil && !isShards {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Files returns those for the wanted stage. Until it is finished, the home answers for the broadcast tables, because
// nothing would bring vtgate's writes to the copies.
func (f *Facts) Files(tablets []Tablet) ([]File, error) {
	v := f.Wanted
	final := v.Stage == placement.Finished
	var tables []vschema.Table
	// A rule for a table of claims would hide the vindex of that name, which the plugin asks.
	atHome, routed := f.homeTables(), slices.DeleteFunc(f.homeTables(), func(name string) bool { return strings.HasPrefix(name, placement.ClaimsPrefix) })
	for _, t := range f.recorded() {
		described := f.Tables.ForVitess(t)
		for _, u := range f.Tables.Global(t) {
			described.Lookups = append(described.Lookups, u.Claims)
		}
		if t.Broadcast {
			atHome = append(atHome, t.Name)
		}
		if t.Broadcast && !final {
			described.Routed, routed = true, append(routed, t.Name)
		}
		tables = append(tables, described)
	}
	sharded, shardedErr := vschema.Marshal(tables, v.HomeKeyspace)
	home, homeErr := vschema.MarshalHome(atHome)
	rules, rulesErr := vschema.MarshalRules(routed, v.Keyspace, v.HomeKeyspace)
	if err := cmp.Or(shardedErr, homeErr, rulesErr); err != nil {
		return nil, err
	}
	file := func(name string, text []byte) File { return File{name, 0o644, append(text, '\n')} }
	if final {
		return []File{file(finalPrefix+vschemaFile, sharded), file(finalPrefix+rulesFile, rules)}, nil
	}
	files := []File{file(vschemaFile, sharded), file(homeVSchemaFile, home), file(rulesFile, rules)}
	for _, t := range tablets {
		files = append(files, t.script())
	}
	return files, nil
}
