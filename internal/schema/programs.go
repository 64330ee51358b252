package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// The kinds of program.
const (
	View    = "view"
	Routine = "routine"
	Trigger = "trigger"
	Event   = "event"
	Policy  = "policy"
	// BaseTable is no program. Only a Lookup gives it.
	BaseTable = "table"
)

// A Program is SQL that the database keeps.
type Program struct {
	Kind, Name string
	// Table is that of a trigger or a policy.
	Table string
	// Body is "" if the account may not read it.
	Body string
	// Bound has the tables that it would follow through a rename, as PostgreSQL's views do.
	Bound []string
	// SearchPath is a PostgreSQL routine's own. Only a Lookup gives it.
	SearchPath string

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

// WithRoutines returns a program, and after it the routines among some others that it calls, directly or through each other.
func (p Program) WithRoutines(d db.Dialect, others []Program) []Program {
	all := []Program{p}
	for i := 0; i < len(all); i++ {
		body := sqlparse.Tokens(d, all[i].Body)
		for _, r := range others {
			if r.Kind == Routine && !slices.ContainsFunc(all[1:], func(known Program) bool { return known.Name == r.Name }) && sqlparse.Calls(body, r.Name) {
				all = append(all, r)
			}
		}
	}
	return all
}

// A Lookup asks what some names of one schema stand for. All are in lower case.
type Lookup struct {
	// Schema is "" for wherever a bare name leads. Own is true if it is the connection's.
	Schema string
	Own    bool
	Names  []string
}

// Programs has ask run one query, and returns the views and routines that have the names, and perhaps others. On MySQL it also
// lists the tables, and a routine's body starts by declaring its parameters.
func (l Lookup) Programs(d db.Dialect, ask func(query string, args []any) ([][]string, error)) (found []Program, err error) {
	rows, err := ask(readers[d].lookup(l))
	for _, row := range rows {
		found = append(found, Program{Kind: row[0], Name: row[1], Body: row[2], SearchPath: row[3]})
	}
	return found, err
}

// condition returns a function that writes the lookup's condition on a catalogue's two columns, and that condition's arguments.
// InSchema is the first half, with %s for the column, or "" to go by the schema's name.
func (l Lookup) condition(inSchema string) (named func(schema, name string) string, args []any) {
	if inSchema == "" {
		inSchema, args = "LOWER(%s) = ?", append(args, l.Schema)
	}
	for _, name := range l.Names {
		args = append(args, name)
	}
	return func(schema, name string) string {
		return fmt.Sprintf(inSchema+" AND LOWER(%s) IN (?%s)", schema, name, strings.Repeat(", ?", len(l.Names)-1))
	}, args
}

// FirstTrigger returns the name of the one of a table's triggers that fires first at some point, such as BEFORE and INSERT, or "".
func FirstTrigger(triggers []Program, timing, on string) string {
	if at := slices.IndexFunc(triggers, func(p Program) bool { return p.Timing == timing && p.On == on }); at >= 0 {
		return triggers[at].Name
	}
	return ""
}
