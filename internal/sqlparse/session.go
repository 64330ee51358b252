package sqlparse

import (
	"github.com/gormflake/gormflake/internal/db"
)

// sessionStatement reads a statement about the transaction or the session's settings, or passes over another.
func (p *parser) sessionStatement() Body {
	if setting := p.settings(); setting != nil && p.more() {
		p.at = len(p.tokens)
		return setting
	}
	if p.tokens.Has(";") {
		return p.other()
	}
	first, last := p.peek(0), p.peek(len(p.tokens)-1)
	var body Body
	switch {
	case first.Is("savepoint"):
		body = &Savepoint{SetSavepoint, last.Value}
	case first.Is("release"):
		body = &Savepoint{ReleaseSavepoint, last.Value}
	case first.Is("rollback") && (p.peek(1).Is("to") || p.peek(2).Is("to")):
		body = &Savepoint{RollBackToSavepoint, last.Value}
	case first.isAny("begin", "commit", "rollback", "end", "abort", "xa"), p.sees("start", "transaction"), p.sees("prepare", "transaction"):
		body = Control{}
	case first.isAny("describe", "desc", "show", "pragma") && p.description():
		body = Other{Describes: true}
	default:
		return p.other()
	}
	p.at = len(p.tokens)
	return body
}

// settings returns what a text does if it has nothing but settings that can be repeated, or else nil.
func (p *parser) settings() *Setting {
	s, postgres := new(Setting), p.is(db.Postgres)
	for one := range p.tokens.statements {
		switch {
		case postgres && (one.startsWith("reset") || one.startsWith("discard")):
			s.Resets = true
		case one.startsWith("pragma", "defer_foreign_keys", "="):
		case !one.startsWith("set") || !setsConstants(one):
			return nil
		case postgres && one.startsWith("set", "constraints") && !one.At(2).Is("all") && !p.tokens.Has(";"):
			s.Constraints = p.statement.Text[p.tokens[0].Start:p.tokens[len(p.tokens)-1].End]
		default:
			s.Lasting = s.Lasting || !postgres || !one.At(1).isAny("local", "transaction", "constraints")
		}
	}
	return s
}

var (
	// unrepeatable are the settings that would mean something else in another database, or are not a session's.
	unrepeatable = words("search_path", "schema", "snapshot", "autocommit", "@@autocommit", "@@session.autocommit", "statement",
		"global", "persist", "persist_only", "password")
	// clocks are the functions that need no parentheses.
	clocks = words("current_timestamp", "current_date", "current_time", "current_user", "localtime", "localtimestamp", "utc_timestamp")
)

// setsConstants reports whether a SET gives the same values in any database: it calls and reads nothing.
func setsConstants(run Run) bool {
	for i, t := range run {
		before := run.At(i - 1)
		isValue := before.isAny("=", ":=", "to")
		readsVariable := t.Kind == VariableToken && !run.At(i+1).isAny("=", ":=")
		names := t.Kind != StringToken && !isValue && !before.Is(".") && !run.At(i+1).Is(".") && unrepeatable[t.Value]
		if t.Is("(") || readsVariable || names || isValue && t.Kind == WordToken && clocks[t.Value] {
			return false
		}
	}
	return true
}

// setConfig reads PostgreSQL's SELECT set_config('name', value, true), ..., or returns nil.
func (p *parser) setConfig() *Setting {
	if !p.is(db.Postgres) || !p.sees("select", "set_config", "(") && !p.sees("select", "pg_catalog", ".", "set_config", "(") {
		return nil
	}
	p.take()
	setting := new(Setting)
	varies := func(e *Expr) bool { return e.Kind == Call || e.Kind == Subquery || e.Kind == Column }
	for _, item := range p.items() {
		call := item.Expr
		if call.Kind != Call || call.Name != "set_config" || len(call.Args) != 3 || unrepeatable[call.Args[0].Name] ||
			call.Args[0].Has(varies) || call.Args[1].Has(varies) {
			setting = nil
			break
		}
		setting.Lasting = setting.Lasting || call.Args[2].Name != "true"
	}
	if setting == nil || p.more() {
		p.at, p.failure, p.statement.Tables = 0, "", nil
		return nil
	}
	return setting
}

// harmlessPragmas are stored in the database, only tell something, or do nothing in a transaction.
var harmlessPragmas = words("user_version", "application_id", "table_info", "table_xinfo", "table_list", "index_list", "index_info",
	"index_xinfo", "foreign_key_list", "foreign_key_check", "integrity_check", "quick_check", "wal_checkpoint", "optimize")

// noteEffects looks through every statement of a text, readable or not, for what reaches beyond its tables.
func (s *Statement) noteEffects(tokens Run) {
	several := tokens.Has(";") && !tokens[0].Is("create") // the body of a routine does nothing yet
	for run := range tokens.statements {
		s.Sets = s.Sets || maySet(run, s.Dialect)
		s.Locks = s.Locks || asksForLock(run)
		s.Ends = s.Ends || several && run.At(0).isAny("commit", "rollback") && !run.At(1).Is("to")
		if _, isRead := s.Body.(*Definition); !isRead {
			s.HidesDefinition = s.HidesDefinition || hidesDefinition(s.Dialect, run)
		}
	}
}

var advisoryLocks = words("pg_advisory_xact_lock", "pg_advisory_xact_lock_shared", "pg_try_advisory_xact_lock", "pg_try_advisory_xact_lock_shared")

func asksForLock(run Run) bool {
	for i, t := range run {
		next := run.At(i + 1)
		if t.Is("for") && next.isAny("update", "share", "no", "key") || t.Is("lock") && (i == 0 || next.Is("in") && run.At(i+2).Is("share")) || next.Is("(") && advisoryLocks[t.Value] {
			return true
		}
	}
	return false
}

// maySet reports whether a statement changes its session, as far as its text shows.
func maySet(run Run, d db.Dialect) bool {
	switch first := run.At(0); {
	case first.Is("set"):
		return !run.At(1).isAny("global", "persist", "persist_only", "password", "statement")
	case first.Is("pragma"):
		return run.At(2).isAny("=", "(") && !harmlessPragmas[run.At(1).Value]
	case first.isAny("use", "attach"):
		return true
	}
	return assigns(run, d)
}

// assigns reports whether a statement other than SET gives a variable or a setting a value.
func assigns(run Run, d db.Dialect) bool {
	for i, t := range run {
		if t.Kind == VariableToken && (run.At(i+1).Is(":=") || run.At(i-1).Is("into")) || d == db.Postgres && t.Is("set_config") {
			return true
		}
	}
	return false
}

// hidesDefinition reports whether some tokens have DDL that names no table, and may be meant for the shards.
func hidesDefinition(d db.Dialect, tokens Run) bool {
	run := tokens
	if run.startsWith("do") && run.At(1).Kind == StringToken {
		run = Tokens(d, run.At(1).Value)
	}
	namesTable := tokens.Has("on") || tokens.Has("table")
	for i, t := range run {
		object := run.At(i + 1)
		if t.isAny("create", "alter", "drop") && object.isAny("type", "domain", "extension") && (i == 0 || tokens[0].Is("do")) ||
			t.isAny("alter", "drop") && object.isAny("index", "trigger") && !namesTable {
			return true
		}
	}
	return false
}
