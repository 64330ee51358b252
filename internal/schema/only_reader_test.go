package schema_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

// catalogueNames matches the ways to ask a server for columns, indexes and keys. A SHOW counts where it starts a string.
var catalogueNames = regexp.MustCompile(`(?i)information_schema\.(columns|statistics|key_column_usage|(referential|table|check)_constraints)` +
	`|\bpg_(attribute|attrdef|index(es)?|constraint|get_indexdef)\b|\bpragma[_ ](table_x?info|index_(list|x?info)|foreign_key_list)|\bsql FROM (main\.)?sqlite_(master|schema)` +
	"|[\"`]SHOW ((FULL )?(COLUMNS|FIELDS)|INDEX(ES)?|KEYS|CREATE TABLE) [^%]")

func TestNoOtherPackageReadsColumnsIndexesOrKeys(t *testing.T) {
	module := os.DirFS("../..")
	var readers []string
	must.OK(t, fs.WalkDir(module, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "internal/testkit/") {
			return err
		}
		text, err := fs.ReadFile(module, name)
		if found := catalogueNames.Find(text); found != nil && path.Dir(name) != "internal/schema" {
			t.Errorf("%s has %s: ask package schema", name, found)
		} else if found != nil {
			readers = append(readers, path.Base(name))
		}
		return err
	}))
	for _, file := range []string{"mysql.go", "postgres.go", "sqlite.go"} {
		must.True(t, slices.Contains(readers, file), "the search does not even find the queries of %s", file)
	}
}
