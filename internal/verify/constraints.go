package verify

import (
	"fmt"
	"slices"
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

// UniqueIndex returns the finding on a sharded table's index, if that is unique within each database only. Global are the table's
// indexes that have claims.
func UniqueIndex(t *placement.Table, global []*placement.Unique, index schema.Index) (Violation, bool) {
	if !index.Unique || t.Broadcast || t.Confines(index.Columns) || t.Declares(index.Columns) ||
		slices.ContainsFunc(global, func(u *placement.Unique) bool { return u.IsOn(index.Columns) }) {
		return Violation{}, false
	}
	return Violation{"unique index", t.Name + "." + index.Name, "(" + strings.Join(index.Columns, ", ") + ") is unique within each database only",
		`To make it hold across them, tag one of its fields gormflake:"unique", or name the column in the Unique of its shardsql.Table`}, true
}

// Counter returns the finding on a sharded table's column, if the database counts it.
func Counter(t *placement.Table, c schema.Column) (Violation, bool) {
	f := Violation{"counter", t.Name + "." + c.Name, "each database counts it by itself, so its numbers repeat", "Let the application fill it, and take the counter off the column"}
	if t.Confines([]string{c.Name}) {
		f.Problem, f.Remedy = "the database still counts it, so an INSERT that bypasses the router would get an ID that another shard has", "Take the counter off, on MySQL with gormflake migrate"
	}
	return f, c.Counter && !t.Broadcast
}
