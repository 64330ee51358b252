package verify

import (
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// A Violation is a constraint that does not hold across databases, or will not after a move.
type Violation struct {
	Kind string
	// Name is that of the table, or of a constraint or a column with its table before it.
	Name            string
	Problem, Remedy string
}

func (f Violation) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s: %s. %s", f.Kind, f.Name, f.Problem, f.Remedy))
}

// UnfitIndex returns the finding on a unique index that cannot have the claims that it needs.
func UnfitIndex(e placement.UnfitIndexError) Violation {
	return Violation{"unique index", e.Table + "." + e.Index, "it cannot hold across databases, because it " + e.Why, placement.UnfitRemedy}
}

// Counter returns the finding on a sharded table's column, if the database counts it.
func Counter(t *placement.Table, c schema.Column) (Violation, bool) {
	f := Violation{"counter", t.Name + "." + c.Name, "each database counts it by itself, so its numbers repeat", "Let the application fill it, and take the counter off the column"}
	if t.Confines([]string{c.Name}) {
		f.Problem, f.Remedy = "the database still counts it, so an INSERT that bypasses the router would get an ID that another shard has", "Take the counter off, on MySQL with gormflake migrate"
	}
	return f, c.Counter && !t.Broadcast
}
