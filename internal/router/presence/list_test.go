package presence

import (
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestNotesBecomeProcesses(t *testing.T) {
	must.Equal(t, processesIn([]cluster.Note{
		{Name: "process:1", Age: time.Hour, Body: `{"program":"api","build":"1","mode":"WithDatabases"}`},
		{Name: "process:2", Age: 9 * time.Hour, Body: `{"program":"job\u001b[2J","build":"3","mode":"a\nb"}`},
		{Name: "process:3", Age: time.Second, Body: `{"program":"api","build":"2","mode":"WithDatabases","asked":7,"unusable":[{"name":"a\r","fault":"\u009b"}]}`},
		{Name: "process:4", Body: "damaged"},
		{Name: "refusal:1", Body: `{"build":"1","caller":"old.go:1","statement":"DELETE FROM t"}`},
		{Name: "refusal:2", Body: `{"build":"3","caller":"é\u202e.go:1","statement":"\u0007"}`},
		{Name: "process:5", Age: 2 * time.Second, Body: `{"program":"api","mode":"WithDatabases","asked":6,"unusable":[{"name":"a"}]}`},
		{Name: "targets", Written: time.UnixMicro(7)},
		{Name: "turn", Body: "{}"},
	}), []Process{
		{Program: "api", Build: "2", Mode: Following, Age: time.Second, Asked: 7, Unusable: []Target{{"a\ufffd", "\ufffd"}}},
		{Program: "api", Mode: Following, Age: 2 * time.Second, Asked: 6},
		{Program: "job\ufffd[2J", Build: "3", Mode: "a\ufffdb", Age: 9 * time.Hour, Refusals: []Refusal{{"3", "é\ufffd.go:1", "\ufffd"}}},
	})
}

func TestDamagedRequestHasNoTargets(t *testing.T) {
	for _, body := range []string{"", "[", `{"next":{"names":["home"]},"to":[1]}`, `{"to":[-1]}`} {
		must.Equal(t, newTrial(cluster.Note{Body: body}, false).request, request{})
	}
}
