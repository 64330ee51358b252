package testdb

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var announced sync.Map

// Missing skips a test that needs a server or program that is not there. Under CI=true it fails it.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing, and CI=true allows no skipping: run scripts/test", what)
	}
	// `go test ./...` hides the output of a package that passes, so the notice goes to the terminal.
	if _, again := announced.LoadOrStore(what, true); !again {
		if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			pkg := strings.TrimSuffix(filepath.Base(os.Args[0]), ".test")
			fmt.Fprintf(terminal, "skip\t%s: the tests that need %s (scripts/test runs them)\n", pkg, what)
			_ = terminal.Close()
		}
	}
	t.Skipf("needs %s: run scripts/test", what)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}
