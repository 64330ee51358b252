package docs

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

const tutorialPage = "tutorial.md"

// A Go block of the page is a file, whose first line names it. The lines of a text block are in the output of the commands before it.
func TestTheTutorialWorks(t *testing.T) {
	server := strings.TrimSuffix(testdb.StartPrivate(t, "mariadb").Address, "/")
	host, port, err := net.SplitHostPort(strings.TrimSuffix(strings.TrimPrefix(server, "root@tcp("), ")"))
	must.OK(t, err)
	script := fmt.Sprintf("mysql() { %q --no-defaults -h%s -P%s -uroot \"$@\"; }\n", testdb.Program(t, "mariadb"), host, port)
	const divider = "--- the next block ---"
	var wanted [][]string
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(must.Get(os.ReadFile(tutorialPage))(t)), -1) {
		switch first, _, _ := strings.Cut(block[2], "\n"); block[1] {
		case "go":
			script += "cat >" + strings.TrimPrefix(first, "// ") + " <<'FILE'\n" + block[2] + "FILE\n"
		case "sh":
			script, wanted = script+"echo '"+divider+"'\n"+block[2], append(wanted, nil)
		case "text":
			wanted[len(wanted)-1] = strings.Split(strings.TrimSpace(block[2]), "\n")
		}
	}

	bin, shell := t.TempDir(), exec.CommandContext(t.Context(), "bash", "-ec", script)
	shell.Dir = t.TempDir()
	shell.Env = append(os.Environ(), "SERVER="+server, "CHECKOUT="+must.Get(filepath.Abs(".."))(t), "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"))
	// scripts/test-newest replaces go.mod, which must not reach the tutorial's own module.
	shell.Env = append(shell.Env, "GOFLAGS="+regexp.MustCompile(`-modfile=\S+`).ReplaceAllString(os.Getenv("GOFLAGS"), ""))
	out, err := shell.CombinedOutput()
	must.True(t, err == nil, "%v\n%s", err, out)
	outputs := strings.Split(string(out), divider)[1:]
	must.True(t, len(outputs) == len(wanted) && len(wanted) > 5, "%d of %d blocks have run", len(outputs), len(wanted))
	for i, output := range outputs {
		must.Contain(t, output, wanted[i]...)
	}
	t.Log(string(out))
}
