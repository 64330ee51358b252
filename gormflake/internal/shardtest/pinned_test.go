package shardtest

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

var repin = flag.Bool("pin", false, "record which of the differential test's operations are answered")

// pins says which operations of a differential test have been answered before. None of those may ever be refused.
// Its file has one mark for each operation.
type pins struct {
	path  string
	marks []byte // nil for a seed or a length that has no record
	now   []byte
}

func loadPins(t *testing.T, name string) *pins {
	p := &pins{path: filepath.Join("testdata", strings.ReplaceAll(name, " ", "-")+".answered")}
	if *seed != 1 || *operations != defaultOperations {
		return p
	}
	text, err := os.ReadFile(p.path)
	if !*repin || !os.IsNotExist(err) {
		must.OK(t, err)
		p.marks = []byte(strings.ReplaceAll(string(text), "\n", ""))
		must.Equal(t, len(p.marks), *operations)
	}
	return p
}

// The marks. A write that came to be answered after the first record is rolled back, since what later operations
// find, and so whether they are refused, would otherwise change.
const (
	answeredFirst = '+'
	answeredLater = '*'
	refusedSoFar  = '.'
)

func (p *pins) mustAnswer(i int) bool { return p.marks != nil && p.marks[i] != refusedSoFar }
func (p *pins) rollsBack(i int) bool  { return p.marks != nil && p.marks[i] != answeredFirst }

func (p *pins) note(i int, answered bool) {
	switch {
	case !answered:
		p.now = append(p.now, refusedSoFar)
	case p.rollsBack(i):
		p.now = append(p.now, answeredLater)
	default:
		p.now = append(p.now, answeredFirst)
	}
	if (i+1)%100 == 0 {
		p.now = append(p.now, '\n')
	}
}

func (p *pins) save(t *testing.T) {
	if *repin {
		must.True(t, *seed == 1 && *operations == defaultOperations, "-pin takes the default seed and length")
		must.OK(t, os.WriteFile(p.path, p.now, 0o644))
	}
}
