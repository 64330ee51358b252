// Package sqlshape reads as much of a SQL statement as routing needs: its tables, the conditions that
// pin a column to some values, and whether its answers from several databases can be put together.
//
// It reads the final text, since that is all that the database sees. GORM's clauses would mislead: it
// leaves some raw fragments without parentheses, and adds conditions of its own late. Whatever the
// package does not fully understand, it reports as an obstacle.
package sqlshape

import (
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// A Verb is what a statement does.
type Verb uint8

// The verbs.
const (
	Other Verb = iota
	Select
	Insert
	Update
	Delete
	Savepoint
	RollbackTo
	Release
)

// A Statement is the shape of one SQL text. It never changes. Names are in lower case.
type Statement struct {
	Verb Verb
	// Names holds every name that may be a table, and some that are not.
	Names []string
	// Nested is true if some of them are in a subquery.
	Nested bool
	// Arguments is how many the text takes.
	Arguments int
	// Obstacle says why no key can be trusted. Where it is set, the fields below may be incomplete.
	Obstacle string

	// Sources are the main table and those joined to it.
	Sources []Source
	// Where is nil if the statement has no condition that pins a column.
	Where *Condition
	// Assignments are the SET list of an UPDATE, or one row after another of an INSERT.
	Assignments [][]Assignment
	// Savepoint is the name in a statement about one.
	Savepoint string

	Merge

	sql     string
	dialect dialect.Dialect
	tokens  span
	source  span // the text of the main table
	where   span
	set     span
}

// A Column is a column's name, and the table or alias before it if there is one.
type Column struct{ Table, Name string }

// A Source is a table in a FROM clause.
type Source struct {
	Table, Alias string // Alias is Table if there is no other
	// Links are the pairs of columns that its ON clause requires to be equal.
	Links [][2]Column
}

// An Assignment gives a column a value.
type Assignment struct {
	Column string
	Value  Value
}

// Parse returns the shape of a statement.
func Parse(d dialect.Dialect, sql string) *Statement {
	s := &Statement{sql: sql, dialect: d}
	var ok bool
	s.tokens, s.Arguments, ok = tokenize(d, sql)
	if !ok || s.tokens.index(";") >= 0 {
		s.Obstacle, s.Names = "its text is not one plain statement", roughNames(sql)
		return s
	}

	switch first := s.tokens.at(0); {
	case first.is("select"):
		s.Verb = Select
	case first.isAny("insert", "replace"):
		s.Verb = Insert
	case first.is("update"):
		s.Verb = Update
	case first.is("delete"):
		s.Verb = Delete
	default:
		s.parseOther()
		return s
	}
	s.Names, s.Nested = tableNames(s.tokens, false)
	if s.Verb == Insert {
		s.parseInsert()
	} else {
		s.parseClauses()
	}
	for _, source := range s.Sources { // even one that is named like a keyword
		s.Names = append(s.Names, source.Table)
	}
	if s.Nested {
		s.Obstacle = "it has a subquery, whose rows may be in other databases"
	}
	return s
}

func (s *Statement) parseOther() {
	t := s.tokens
	switch {
	case t.at(0).is("savepoint"):
		s.Verb = Savepoint
	case t.at(0).is("rollback") && t.index("to") > 0:
		s.Verb = RollbackTo
	case t.at(0).is("release"):
		s.Verb = Release
	default:
		s.Obstacle = "it is not a plain SELECT, INSERT, UPDATE or DELETE"
		for _, token := range t {
			if token.isName() || token.kind == text {
				s.Names = append(s.Names, token.value)
			}
		}
		return
	}
	s.Savepoint = t[len(t)-1].value
}

// roughNames returns every word of a text, and whatever stands between two quotes.
func roughNames(sql string) []string {
	sql = strings.ToLower(sql)
	names := strings.FieldsFunc(sql, func(c rune) bool { return c < 0x80 && !isWordByte(byte(c)) })
	return append(names, strings.FieldsFunc(sql, func(c rune) bool { return strings.ContainsRune("`\"'[]", c) })...)
}

// tableNames returns the names that stand where a table can, and whether any is inside parentheses.
func tableNames(s span, amongTables bool) (names []string, nested bool) {
	inFrom, isQuery, isInsert := amongTables, false, s.at(0).isAny("insert", "replace")
	for i, t := range s.outer {
		switch previous := s.at(i - 1); {
		case t.closer > 0:
			// After INSERT's table come its columns, and after INDEX the names of indexes.
			inherits := amongTables && (!isInsert || isQuery) && !previous.isAny("index", "key")
			inner, _ := tableNames(s[i+1:i+t.closer], inherits)
			names, nested = append(names, inner...), nested || len(inner) > 0
		case t.is("select"):
			inFrom, amongTables, isQuery = false, false, true
		case i == 0 && t.isAny("insert", "replace", "update", "delete") && !s.at(1).is("("), t.isAny("join", "table"):
			inFrom, amongTables = true, true
		case t.is("from") && (isQuery || s.at(0).isAny("update", "delete")) && !previous.is("distinct"):
			inFrom, amongTables = true, true
		case t.isAny(",", "straight_join"):
			amongTables = inFrom
		case t.is("on"):
			amongTables = false
		case t.isAny("where", "set", "group", "order", "limit", "having", "values", "union") && !previous.is("for"):
			inFrom, amongTables = false, false
		case amongTables && (t.isName() || t.kind == text):
			names = append(names, t.value)
		case previous.is("in") && t.isName() && !t.is("share"): // SQLite's x IN table
			names, nested = append(names, t.value, s.at(i+2).value), true
		}
	}
	return names, nested
}
