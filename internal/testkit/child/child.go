// Package child runs a function of a test binary in a process of its own.
package child

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const variable = "GORMFLAKE_TEST_CHILD"

// A Program is the main function of a child process.
type Program func(args []string) error

// Main is a TestMain that runs the program that Command named, or else the tests.
func Main(m *testing.M, programs map[string]Program) {
	name := os.Getenv(variable)
	if name == "" {
		m.Run()
		return
	}
	if err := programs[name](os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Command returns a command that runs the named program. It is killed when the test ends.
func Command(t testing.TB, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	// The race detector otherwise sleeps for a second at exit.
	cmd.Env = append(os.Environ(), variable+"="+name, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Build compiles a main package, without the race detector and its slow start, and returns the program.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), filepath.Base(pkg))
	build := exec.Command("go", "build", "-o", program, pkg)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, out)
	}
	return program
}
