package sqlparse

import "github.com/gormflake/gormflake/internal/db"

// A ProgramName is a name as SQL writes it, in lower case: that of a routine, or of a table that may be a view.
type ProgramName struct {
	Schema, Name string
	Routine      bool
}

func (n ProgramName) String() string {
	if n.Routine {
		return "the routine " + n.Name
	}
	return "the view " + n.Name
}

// A Program is a view or a stored routine.
type Program struct {
	// Writes is true if its own body may change rows.
	Writes bool
	ProgramName
	Uses
	// Hidden is true if the account may not read its definition, and Unseen if it may not even see that it exists.
	Hidden, Unseen bool

	// Path has the schemas of a PostgreSQL routine's own search_path.
	Path []string
	// Needs are the names in a MySQL view that surely stand for something.
	Needs []ProgramName
}

// ProgramNames returns the names in some SQL that may stand for a view or a routine.
func ProgramNames(d db.Dialect, u Uses) (names []ProgramName) {
	for _, t := range u.Tables {
		names = append(names, ProgramName{Schema: t.Schema, Name: t.Name})
	}
	for _, call := range u.Calls {
		if d != db.SQLite { // which stores no routines
			names = append(names, ProgramName{Schema: call.Schema, Name: call.Name, Routine: true})
		}
	}
	return names
}

// MayWrite reports whether the body of a routine has a word that starts a write.
func MayWrite(d db.Dialect, body string) bool {
	words := Tokens(d, body)
	for i, word := range words {
		locks := i > 0 && words[i-1].Is("for") || i > 1 && words[i-2].Is("no") && words[i-1].Is("key")
		isFunction := i+1 < len(words) && words[i+1].Is("(")
		if word.isAny("insert", "update", "delete", "replace", "merge", "truncate", "call") && !locks && !isFunction {
			return true
		}
	}
	return false
}
