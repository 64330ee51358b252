// Package gotool runs the go command for tests that inspect or compile Go code.
package gotool

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

// Run runs the go command in a folder, and returns its output.
func Run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	return string(must.Get(cmd.Output())(t))
}

// Importer compiles packages as the module in a folder has them, and returns an importer of their types.
func Importer(t *testing.T, dir string, files *token.FileSet, packages []string) types.Importer {
	t.Helper()
	list := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}
	exports := map[string]string{}
	for line := range strings.Lines(Run(t, dir, append(list, packages...)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = file
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}
