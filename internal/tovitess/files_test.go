package tovitess

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func noAddress(*Database) ([]string, error) { return nil, nil }

func TestFilesOfEachStage(t *testing.T) {
	f := readyFacts(modulo(2))
	f.Wanted.Keyspace, f.Wanted.HomeKeyspace = "shop", "main"
	f.home().Kinds["gormflake_unique_email_x"] = schema.BaseTable
	texts := func() map[string]string {
		all := map[string]string{}
		for _, file := range must.Get(f.Files(nil))(t) {
			all[file.Name] = strings.Join(strings.Fields(string(file.Text)), "")
		}
		return all
	}
	sharded := func(plans string) string {
		return `{"sharded":true,"vindexes":{"gormflake_unique_email_x":{"type":"consistent_lookup_unique","params":{"from":"email","ignore_nulls":"true",` +
			`"table":"main.gormflake_unique_email_x","to":"keyspace_id"},"owner":"users"},"reverse_bits":{"type":"reverse_bits"}},"tables":{` +
			`"notes":{"column_vindexes":[{"column":"user_id","name":"reverse_bits"}]},"plans":` + plans + `,` +
			`"users":{"column_vindexes":[{"column":"id","name":"reverse_bits"},{"columns":["email"],"name":"gormflake_unique_email_x"}]}}}`
	}
	rules := func(more ...string) string {
		var each []string
		for _, name := range append([]string{"due", "gormflake_nodes", "gormflake_placement", "jobs"}, more...) {
			each = append(each, fmt.Sprintf(`{"from_table":"shop.%s","to_tables":["main.%[1]s"]}`, name))
		}
		return `{"rules":[` + strings.Join(each, ",") + `]}`
	}
	must.Equal(t, texts(), map[string]string{
		"vschema.json": sharded(`{"type":"reference"}`), "routing-rules.json": rules("plans"),
		"home-vschema.json": `{"sharded":false,"tables":{"due":{},"gormflake_nodes":{},"gormflake_placement":{},"gormflake_unique_email_x":{},"jobs":{},"plans":{}}}`,
	})
	f.Wanted.Stage = placement.Finished
	must.Equal(t, texts(), map[string]string{"final-vschema.json": sharded(`{"type":"reference","source":"main.plans"}`), "final-routing-rules.json": rules()})
	must.Contain(t, fmt.Sprint(f.Steps("my files")), "TRUNCATE TABLE `plans`;", "--target-keyspace shop create --source-keyspace main --reference-tables plans", "'my files/final-vschema.json' shop")
}

func TestTabletsHaveTheirRanges(t *testing.T) {
	var got []string
	for _, tablet := range must.Get(readyFacts(func(slot int) int { return []int{0, 1, 0, 2}[slot%4] }).Tablets(noAddress))(t) {
		got = append(got, tablet.Database+" "+tablet.Keyspace+"/"+tablet.Range)
	}
	must.Equal(t, got, []string{"a app/-80", "b app/80-c0", "c app/c0-", "home home/0"})
}

func TestNamesStayTextInATabletsScript(t *testing.T) {
	f, folder := readyFacts(modulo(2)), t.TempDir()
	f.Databases[0].Schema = "it's \"$HOME\" `echo x`;\n*"
	tablet := must.Get(f.Tablets(noAddress))(t)[0]
	must.OK(t, os.WriteFile(filepath.Join(folder, "tablet.sh"), tablet.script().Text, 0o600))
	// printf stands in for the exec, and shows each argument.
	show := exec.CommandContext(t.Context(), "sh", "-c", `alias exec="printf '%s|'"`+"\n. ./tablet.sh", "sh", "--port", "1")
	show.Dir = folder
	must.Equal(t, string(must.Get(show.Output())(t)), "vttablet|"+strings.Join(tablet.Flags, "|")+"|--port|1|")
}
