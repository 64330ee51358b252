package schema

import (
	"context"

	"github.com/gormflake/gormflake/internal/db"
)

// The kinds of program.
const (
	View    = "view"
	Routine = "routine"
	Trigger = "trigger"
	Event   = "event"
)

// A Program is SQL that the database keeps.
type Program struct {
	Kind, Name string
	// Table is that of a trigger.
	Table string
	// Body is "" if the account may not read it.
	Body string
	// Bound has the tables that it would follow through a rename, as PostgreSQL's views do.
	Bound []string

	// These are MySQL's. Timing and On are a trigger's, such as BEFORE and INSERT. Form is FUNCTION or PROCEDURE.
	Schema, Definer  string
	Timing, On, Form string
	// Only Routines gives these.
	Parameters []Parameter
}

// A Parameter is a routine's. One with no name is a function's result.
type Parameter struct{ Name, Type string }

// Programs returns the triggers, views, routines and events of the connection's schema, and on PostgreSQL the policies that
// read another table. Triggers are in the order in which they have to be created.
func Programs(ctx context.Context, q db.Querier, d db.Dialect) ([]Program, error) {
	return readers[d].programs(ctx, q)
}
