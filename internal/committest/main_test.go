// Package committest has only tests. They break commits that span databases, in real processes and on real servers, and check that
// each is stored whole or not at all. `go test` runs a short form, and scripts/test-commits the long one.
package committest

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	presence.Chance = 0
	child.Main(m, map[string]child.Program{"writer": writerProcess})
	if long {
		fmt.Printf("Faults: %v\nWrites: %v\nLongest time to free the rows: %v\n", figures.faults, figures.outcomes, figures.longest)
	}
}

// long is true under scripts/test-commits.
var long = os.Getenv("GORMFLAKE_SOAK") != ""

// patience bounds every wait. It is below MySQL's own limit on a wait for a row, which must not be what ends one.
const patience = 40 * time.Second

func onlyLong(t *testing.T) {
	if !long {
		t.Skip("scripts/test-commits runs this")
	}
}

// together starts a subtest at once. These mostly wait, so they do not count against -parallel.
func together(t *testing.T, group *sync.WaitGroup, name string, test func(*testing.T)) {
	group.Go(func() { t.Run(name, test) })
}

// eachServer runs a test on some servers at once.
func eachServer(t *testing.T, servers []testdb.Server, test func(*testing.T, testdb.Server)) {
	t.Parallel()
	eachServerAlone(t, servers, test)
}

// eachServerAlone does that while no other test runs.
func eachServerAlone(t *testing.T, servers []testdb.Server, test func(*testing.T, testdb.Server)) {
	testdb.Long(t)
	var group sync.WaitGroup
	for _, server := range servers {
		together(t, &group, string(server), func(t *testing.T) {
			testdb.Address(t, string(server))
			test(t, server)
		})
	}
	group.Wait()
}

// await waits for a condition, without keeping the servers busy.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// figures are what the long form prints at its end.
var figures = struct {
	sync.Mutex
	faults   map[mishap]int
	outcomes map[outcome]int
	longest  map[mishap]time.Duration
}{faults: map[mishap]int{}, outcomes: map[outcome]int{}, longest: map[mishap]time.Duration{}}

func count[Key comparable](counts map[Key]int, key Key) {
	figures.Lock()
	defer figures.Unlock()
	counts[key]++
}

// freed notes how long rows have stayed locked. Only the long form judges that, since the short one shares its machine.
func freed(t *testing.T, f fault, since time.Time) {
	t.Helper()
	took := time.Since(since).Round(10 * time.Millisecond)
	figures.Lock()
	defer figures.Unlock()
	figures.longest[f.Mishap] = max(figures.longest[f.Mishap], took)
	if limit := map[mishap]time.Duration{kill: 5 * time.Second, pause: 8 * time.Second}[f.Mishap]; long && took > limit {
		t.Errorf("%v: the rows were locked for %v, want at most %v", f, took, limit)
	}
}
