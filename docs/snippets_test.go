package docs

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/gotool"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

const module = "github.com/gormflake/gormflake/"

var imports = []string{
	"context", "database/sql", "errors", "fmt", "os", "strings", "time", "gorm.io/gorm", "gorm.io/driver/mysql", "gorm.io/driver/sqlite",
	"github.com/DATA-DOG/go-sqlmock", "github.com/redis/go-redis/v9", "github.com/prometheus/client_golang/prometheus",
	module + "gormflake", module + "keygen", module + "metrics", module + "reshard", module + "shard", module + "shard/shardsql", module + "sqltype",
	module + "snowflake", module + "snowflake/redisstore", module + "snowflake/sqlstore",
}

// given is what a snippet may take its reader to have already.
const given = `
type User struct { ID sqltype.ID; Name string }
type Order struct{ ID sqltype.ID }
type Item struct{ ID sqltype.ID }
var (
	ctx context.Context
	err error
	db *gorm.DB
	shards []*sql.DB
	sqlDB *sql.DB
	id, lastSeen sqltype.ID
	ids []sqltype.ID
	users []User
	name string
	yesterday, today time.Time
	open func(context.Context, string) (*sql.DB, error)
	transfer func(*gorm.DB) error
	load func(context.Context, *sql.DB, []sqltype.ID) error
)`

// compiler returns a function that type-checks a snippet as a function body. Unused names are allowed.
func compiler(t *testing.T) func(snippet string) []error {
	files := token.NewFileSet()
	packages := gotool.Importer(t, ".", files, imports)
	return func(snippet string) (faults []error) {
		source := fmt.Sprintf("package p\nimport (\"%s\")\n%s\nfunc _() {\n%s}", strings.Join(imports, `";"`), given, snippet)
		file, err := parser.ParseFile(files, "snippet", source, 0)
		if err != nil {
			return []error{err}
		}
		config := types.Config{Importer: packages, Error: func(err error) {
			if !strings.Contains(err.Error(), "and not used") {
				faults = append(faults, err)
			}
		}}
		_, _ = config.Check("p", files, []*ast.File{file}, nil) // config.Error has seen every fault
		return faults
	}
}

func TestEverySnippetCompiles(t *testing.T) {
	compile := compiler(t)
	if len(compile("err = db.Use(gormflake.Missing)\n")) == 0 {
		t.Fatal("a snippet with an unknown name compiled")
	}
	pages, _ := filepath.Glob("*.md")
	fenced, found := regexp.MustCompile("(?s)```go\n(.*?)```"), 0
	for _, page := range append(slices.DeleteFunc(pages, func(page string) bool { return page == integrationsPage || page == tutorialPage }), "../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range fenced.FindAllStringSubmatch(string(text), -1) {
			found++
			if faults := compile(match[1]); len(faults) > 0 {
				t.Errorf("%s: %v in\n%s", page, faults, match[1])
			}
		}
	}
	if found == 0 {
		t.Error("no snippets found")
	}
}

// The snippets of this page need other modules, so they are quoted from the one that runs them.
const integrationsPage = "integrations.md"

func TestIntegrationSnippetsAreQuoted(t *testing.T) {
	words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	var sources string
	for _, pattern := range []string{"*.go", "*.yml", "*.yaml", "ent/schema/*.go"} {
		for _, file := range must.Get(filepath.Glob("../integrations/" + pattern))(t) {
			sources += words(must.Get(os.ReadFile(file))(t))
		}
	}
	snippets := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllSubmatch(must.Get(os.ReadFile(integrationsPage))(t), -1)
	must.True(t, len(snippets) > 0, "no snippets found")
	for _, match := range snippets {
		must.True(t, strings.Contains(sources, words(match[1])), "integrations/ does not have:\n%s", match[1])
	}
}
