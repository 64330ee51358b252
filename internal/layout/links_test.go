package layout

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestWhatProgramsLink(t *testing.T) {
	extras := []string{"redis", "zookeeper", "prometheus", "cobra", "testkit"}
	for pattern, unwanted := range map[string][]string{
		"internal/router/...": {"gorm.io/"},
		"shard/shardsql":      append([]string{"gorm.io/", "mattn", "jackc", "go-sql-driver"}, extras...),
		"gormflake":           append([]string{"gorm.io/driver", "mattn"}, extras...),
		"examples/sqlc/...":   {"gorm.io/"},
	} {
		linked := string(must.Get(exec.CommandContext(t.Context(), "go", "list", "-deps", module+pattern).Output())(t))
		must.Contain(t, linked, module+"internal/router/plan")
		for _, name := range unwanted {
			must.True(t, !strings.Contains(linked, name), "%s links %s", pattern, name)
		}
	}
}
