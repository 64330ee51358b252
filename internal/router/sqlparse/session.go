package sqlparse

import (
	"github.com/gormflake/gormflake/internal/dialect"
)

// sessionStatement reads a statement about the transaction or the session's settings, or passes over another.
func (p *parser) sessionStatement() Body {
	if hasSemicolon(p.tokens) {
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
	case first.Is("reset") && p.is(dialect.Postgres), p.sees("pragma", "defer_foreign_keys", "="):
		body = new(Setting)
	case first.Is("set") && p.setsConstants():
		body = &Setting{Lasting: !p.is(dialect.Postgres) || !p.peek(1).isAny("local", "transaction", "constraints")}
	default:
		return p.other()
	}
	p.at = len(p.tokens)
	return body
}

// unrepeatable are the settings that would mean something else in another database, or are not a session's.
var unrepeatable = words("search_path", "schema", "snapshot", "autocommit", "@@autocommit", "@@session.autocommit", "statement",
	"global", "persist", "persist_only", "password")

// setsConstants reports whether a SET gives the same values in any database: it calls and reads nothing.
func (p *parser) setsConstants() bool {
	for i, t := range p.tokens {
		readsVariable := t.Kind == VariableToken && !p.peek(i+1).isAny("=", ":=")
		if t.Is("(") || readsVariable || unrepeatable[t.Value] || len(t.Value) > 8 && t.Value[:8] == "current_" {
			return false
		}
	}
	return true
}

// setConfig reads PostgreSQL's SELECT set_config('name', value, true), ..., or returns nil.
func (p *parser) setConfig() *Setting {
	if !p.is(dialect.Postgres) || !p.sees("select", "set_config", "(") {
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

// maySet reports whether any statement of a text changes its session, as far as the text shows.
func maySet(d dialect.Dialect, tokens []Token) bool {
	p := parser{tokens: tokens}
	for ; p.more(); p.at++ {
		t, starts := p.peek(0), p.at == 0 || p.peek(-1).Is(";")
		switch {
		case starts && t.Is("set") && !p.peek(1).isAny("global", "persist", "persist_only", "password", "statement"),
			starts && t.isAny("use", "attach"),
			starts && t.Is("pragma") && p.peek(2).isAny("=", "(") && !harmlessPragmas[p.peek(1).Value],
			d == dialect.Postgres && p.sees("set_config", "("),
			t.Kind == VariableToken && (p.peek(1).Is(":=") || p.peek(-1).Is("into")):
			return true
		}
	}
	return false
}
