package sqlparse

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// Facts is a set of the things that a connection remembers of its earlier statements, and that SQL can ask for.
type Facts uint8

// The facts.
const (
	// LastStatement is its number of rows and its warnings.
	LastStatement Facts = 1 << iota
	// LastQuery and LastWrite are their numbers of rows.
	LastQuery
	LastWrite
	// LastNumber is the last value that a counter has given.
	LastNumber
	// AllWrites is the number of rows of all writes together.
	AllWrites

	// FactCount is how many there are.
	FactCount = iota

	// WriteFacts are those that an UPDATE or a DELETE changes, and InsertFacts those that an INSERT does.
	WriteFacts  = LastStatement | LastWrite | AllWrites
	InsertFacts = WriteFacts | LastNumber
	AllFacts    = InsertFacts | LastQuery
)

// questions are the functions and variables that ask for a fact.
var questions = map[db.Dialect]map[string]Facts{
	db.MySQL: {
		"row_count": LastStatement, "found_rows": LastQuery, "last_insert_id": LastNumber, "lastval": LastNumber,
		"@@warning_count": LastStatement, "@@error_count": LastStatement, "@@last_insert_id": LastNumber, "@@identity": LastNumber,
	},
	db.Postgres: {"lastval": LastNumber, "currval": LastNumber},
	db.SQLite:   {"changes": LastWrite, "total_changes": AllWrites, "last_insert_rowid": LastNumber},
}

// noteFacts fills in the statement's Asks and Changes.
func (s *Statement) noteFacts(tokens Run) {
	switch body := s.Body.(type) {
	case *Query:
		s.Changes = LastStatement | LastQuery
		if slices.ContainsFunc(body.With, func(w With) bool { _, inserts := w.Body.(*Insert); return inserts }) {
			s.Changes = AllFacts
		}
	case *Insert:
		s.Changes = InsertFacts
	case *Update, *Delete:
		s.Changes = WriteFacts
	case *Setting, *Definition:
		s.Changes = LastStatement
	default:
		s.Changes = AllFacts
	}
	// In a text of several statements, the later ones ask about those before them.
	for run := range tokens.statements {
		switch first := run.At(0); {
		case first.Is("show") && run.At(1).isAny("warnings", "errors", "count"), first.Is("get"):
			s.Asks, s.Changes = LastStatement, LastStatement
		case !inert[first.Value]:
			asks, sets := questionsIn(run, s.Dialect)
			s.Asks, s.Changes = asks, s.Changes|sets
		}
		return
	}
}

// questionsIn returns the facts that one statement asks for before it has set them, and those that its calls set.
func questionsIn(run Run, d db.Dialect) (asks, sets Facts) {
	for i, t := range run {
		isCall, hasArguments := t.IsName() && run.At(i+1).Is("("), !run.At(i+2).Is(")")
		switch {
		case t.Kind == VariableToken:
			asks |= questions[d][sessionScope.Replace(t.Value)]
		case !isCall:
		case t.Value == "nextval", t.Value == "setval", t.Value == "last_insert_id" && hasArguments:
			sets = LastNumber
		case !hasArguments, t.Value == "currval", t.Value == "lastval": // otherwise it may be a table with its columns
			asks |= questions[d][t.Value] &^ sets
		}
	}
	return asks, sets
}

var sessionScope = strings.NewReplacer("@@session.", "@@", "@@local.", "@@")
