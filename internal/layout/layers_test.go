package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

const module = "github.com/gormflake/gormflake/"

// layers has the packages from the lowest up. Each may import only those on earlier lines. A name that ends in / stands for
// the packages in that folder.
var layers = []string{
	"sqltype internal/abandon internal/caller internal/options internal/shell internal/vschema",
	"shard internal/db internal/redisconfig",
	"snowflake internal/sqlparse internal/handover internal/sharedtable internal/vtgate",
	"snowflake/internal/ keygen metrics",
	"snowflake/ keygen/",
	"internal/schema",
	"internal/admin internal/rowcopy internal/placement",
	"internal/router/plan internal/router/trace",
	"internal/router/cluster internal/router/cells",
	"internal/router/twophase internal/router/presence internal/router/replica",
	"internal/router/txn",
	"internal/router/session",
	"internal/router/merge internal/router/unique internal/router/broadcast internal/router/ddl",
	"internal/router/upkeep cmd/gormflake/internal/dsn",
	"internal/router internal/verify",
	"shard/shardsql internal/tovitess gormflake/internal/model gormflake/internal/source migrations/internal/ reshard/internal/",
	"gormflake/internal/statement",
	"gormflake/internal/catalog gormflake/internal/migrator migrations reshard",
	"gormflake/internal/handover gormflake/internal/vitess",
	"gormflake/internal/upsert",
	"gormflake/internal/fill",
	"gormflake/internal/pool",
	"gormflake/internal/auditor",
	"gormflake cmd/gormflake/internal/",
	"cmd/gormflake",
}

// pure are the packages that do no I/O.
var pure = []string{"internal/sqlparse", "internal/placement"}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer string) bool {
		return slices.ContainsFunc(strings.Fields(layer), func(name string) bool {
			return pkg == name || strings.HasSuffix(name, "/") && strings.HasPrefix(pkg, name)
		})
	})
}

func isForTestsOrShow(pkg string) bool {
	return strings.HasPrefix(pkg, "examples/") || strings.HasPrefix(pkg, "internal/testkit/") || pkg == "snowflake/storetest"
}

func TestPackagesImportOnlyLowerLayers(t *testing.T) {
	listed := must.Get(exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output())(t)
	must.Contain(t, string(listed), module+"internal/router/session ")
	for line := range strings.Lines(string(listed)) {
		names := strings.Fields(line)
		pkg, imports := strings.TrimPrefix(names[0], module), names[1:]
		if isForTestsOrShow(pkg) || len(imports) == 0 {
			continue
		}
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
		}
		if slices.Contains(pure, pkg) && slices.Contains(imports, "database/sql") {
			t.Errorf("%s imports database/sql", pkg)
		}
		for _, path := range imports {
			if imported, own := strings.CutPrefix(path, module); own && (layerOf(imported) < 0 || layerOf(imported) >= layerOf(pkg)) {
				t.Errorf("%s imports %s, which is in no lower layer", pkg, imported)
			}
		}
	}
}
