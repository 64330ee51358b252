package sqlparse

import (
	"slices"

	"github.com/gormflake/gormflake/internal/db"
)

// Uses is what some SQL refers to when it runs.
type Uses struct {
	// Tables may be views, and Calls may be the server's own functions. Where the SQL cannot be read, they hold every name that may be one.
	Tables, Calls []TableName
	// Sets is true if it may change a setting or a variable of its session.
	Sets bool
	// Builds is true if it runs SQL that it puts together at run time.
	Builds bool
	// Asks is what the body of a routine asks about the statements before its call, and Changes what it may set by itself.
	Asks, Changes Facts
}

func (u *Uses) add(other Uses) {
	u.Tables, u.Calls = append(u.Tables, other.Tables...), append(u.Calls, other.Calls...)
	u.Sets, u.Builds = u.Sets || other.Sets, u.Builds || other.Builds
}

// InSchemas returns the uses with each bare name repeated in each of some schemas.
func (u Uses) InSchemas(schemas []string) Uses {
	repeat := func(names []TableName) []TableName {
		all := slices.Clip(names)
		for _, schema := range schemas {
			for _, name := range names {
				if name.Schema == "" {
					all = append(all, TableName{Schema: schema, Name: name.Name})
				}
			}
		}
		return all
	}
	u.Tables, u.Calls = repeat(u.Tables), repeat(u.Calls)
	return u
}

// guess takes each name of some tokens for a table, and for a routine if it may be called there.
func (u *Uses) guess(run Run) {
	for i, t := range run {
		if !t.IsName() || t.Is("call") || t.Kind == WordToken && reserved[t.Value] {
			continue
		}
		name, start := TableName{Name: t.Value}, i
		if run.At(i - 1).Is(".") {
			name.Schema, start = run.At(i-2).Value, i-2
		}
		if run.At(i+1).Is("(") || run.At(start-1).Is("call") {
			u.Calls = append(u.Calls, name)
		}
		if !run.At(start - 1).Is("call") {
			u.Tables = append(u.Tables, name)
		}
	}
}

// inert are the first words of the statements that can name a view or a routine without running it.
var inert = words("create", "alter", "drop", "rename", "comment", "grant", "revoke", "show", "describe", "desc", "pragma", "savepoint", "release", "rollback")

// snapshotFree are the first words of PostgreSQL's statements that read no table, and so leave a transaction without a snapshot.
var snapshotFree = words("lock", "set", "reset", "show", "fetch", "move", "listen", "unlisten", "notify", "checkpoint", "begin", "start", "savepoint", "release")

// DefersSnapshot reports whether a PostgreSQL text starts with such a statement.
func (s *Statement) DefersSnapshot() bool {
	return s.Dialect == db.Postgres && snapshotFree[Tokens(s.Dialect, s.Text).At(0).Value]
}

// noteUses fills in the statement's Uses. The parser has listed the calls of one that it has read.
func (s *Statement) noteUses(tokens Run) {
	switch body := s.Body.(type) {
	case *Query, *Insert, *Update, *Delete:
		s.Uses.Tables = s.Tables
		return
	case *Definition:
		if body.Copies {
			s.Uses.guess(tokens)
		}
		return
	case *Setting:
		s.Uses = Uses{}
		return
	}
	for run := range tokens.statements {
		switch first := run.At(0); {
		case first.Is("create") && run.Has("begin"):
			return // what follows is the body of a routine
		case first.Is("do") && s.Dialect == db.Postgres:
			for _, t := range run {
				if t.Kind == StringToken {
					s.Uses.add(BodyUses(s.Dialect, t.Value))
				}
			}
		case s.Dialect == db.Postgres && snapshotFree[first.Value]:
		case !inert[first.Value]:
			s.Uses.guess(run)
			isLiteral := run.At(len(run)-1).Kind == StringToken && run.At(len(run)-2).isAny("from", "immediate")
			s.Uses.Builds = s.Uses.Builds || s.Dialect == db.MySQL && (first.Is("prepare") || run.startsWith("execute", "immediate")) && !isLiteral
		}
	}
	s.Sets = s.Sets || s.Uses.Sets
}

// BodyUses reads the query of a view, or the body of a routine. A MySQL routine's parameters have to be declared in it.
func BodyUses(d db.Dialect, body string) (u Uses) {
	declared := map[string]bool{}
	for run := range Tokens(d, body).statements {
		declares := false
		for _, t := range run {
			declares = declares || t.Is("declare")
			declared[t.Value] = declared[t.Value] || declares && t.IsName()
			u.Builds = u.Builds || t.Is("execute")
		}
		u.Sets = u.Sets || setsInBody(run, d, declared)
		u.noteQuestions(d, run)

		// Columns often have the names of tables, so as much as can be parsed is.
		if at := run.Index("select", "with", "insert", "update", "delete"); at >= 0 {
			if s := Parse(d, body[run[at].Start:run[len(run)-1].End]); s.Body != nil {
				u.add(s.Uses)
				run = run[:at]
			}
		}
		u.guess(run)
	}
	return u
}

// noteQuestions adds what one statement of a body asks about, unless an earlier one has set it.
func (u *Uses) noteQuestions(d db.Dialect, run Run) {
	asks, sets := questionsIn(run, d)
	u.Asks |= asks &^ u.Changes
	u.Changes |= sets
	for i, t := range run {
		switch {
		case t.Is("select"):
			u.Changes |= LastStatement | LastQuery
		case t.Is("call"):
			u.Changes |= AllFacts
		case t.isAny("update", "delete"):
			u.Changes |= WriteFacts
		case t.isAny("insert", "replace") && !run.At(i+1).Is("("):
			u.Changes |= InsertFacts
		}
	}
}

// ViewNeeds returns the tables and stored functions that have to exist for a view's definition, as MySQL or MariaDB has written it.
// They write each table with its schema, and a stored function in quotes or with its schema.
func ViewNeeds(definition string) (u Uses) {
	run := Tokens(db.MySQL, definition)
	var opened []Token // what stands before each open parenthesis
	atTable := false
	for i, t := range run {
		before, next := run.At(i-1), run.At(i+1)
		switch {
		case t.Is("("):
			opened = append(opened, before)
			continue
		case t.Is(")") && len(opened) > 0:
			opened = opened[:len(opened)-1]
		case atTable && next.Is("."):
			u.Tables = append(u.Tables, TableName{Schema: t.Value, Name: run.At(i + 2).Value})
		case !t.IsName() || !next.Is("("):
		case before.Is("."):
			if schema := run.At(i - 2).Value; schema != "mariadb_schema" && schema != "oracle_schema" {
				u.Calls = append(u.Calls, TableName{Schema: schema, Name: t.Value})
			}
		case t.Kind == QuotedToken && !namesColumns(run, i):
			u.Calls = append(u.Calls, TableName{Name: t.Value})
		}
		inCall := len(opened) > 0 && opened[len(opened)-1].isAny("extract", "trim", "substr", "substring")
		atTable = t.isAny("join", "straight_join") && !before.isAny("select", "distinct") || t.Is("from") && !inCall
	}
	return u
}

// namesColumns reports whether a name before a parenthesis is that of a derived table or of a WITH entry, with its columns.
func namesColumns(run Run, at int) bool {
	end := at + 2
	for run.At(end).IsName() || run.At(end).Is(",") {
		end++
	}
	return run.At(at-1).Is(")") || run.At(end).Is(")") && run.At(end+1).Is("as") && run.At(end+2).Is("(")
}

// setsInBody is maySet for a part of a routine's body, where a statement can follow a condition, and MySQL's SET also assigns
// the routine's own variables.
func setsInBody(run Run, d db.Dialect, declared map[string]bool) bool {
	hasOwnSet, inSet := false, false // as UPDATE has
	for i, t := range run {
		before := run.At(i - 1)
		hasOwnSet = hasOwnSet || t.isAny("update", "insert", "replace", "create", "alter", "signal", "resignal")
		starts := t.isAny("set", "reset") && !before.Is("character") && !run.At(i+1).Is("(") && (!hasOwnSet || before.isAny("then", "else", "begin", "do", "loop"))
		inSet = inSet || starts
		isAssignment := starts || inSet && t.Is(",") && run.At(i+2).isAny("=", ":=")
		if isAssignment && (d == db.Postgres || !declared[run.At(i+1).Value]) {
			return true
		}
	}
	return assigns(run, d)
}
