package sqlparse

import "github.com/gormflake/gormflake/internal/db"

// description reads a statement that only asks for a table's definition. It is false, and has taken nothing, for any other.
func (p *parser) description() bool {
	if p.is(db.MySQL) {
		p.mysqlDescription()
	} else {
		p.sqliteDescription()
	}
	if p.failure != "" || p.more() {
		p.at, p.failure, p.statement.Tables = 0, "", nil
		return false
	}
	return true
}

func (p *parser) mysqlDescription() {
	switch {
	case p.acceptAny("describe", "desc"):
		if p.peek(0).isAny("select", "table") { // then it stands for EXPLAIN
			p.unexpected()
		}
		if p.tableName(); p.more() {
			p.name() // a column, or a pattern
		}
	case p.accept("show", "create", "table"):
		p.tableName()
	default:
		p.expect("show")
		p.skipAny("extended", "full")
		if !p.acceptAny("columns", "fields", "index", "indexes", "keys") || !p.acceptAny("from", "in") {
			p.unexpected()
		}
		if p.tableName(); p.acceptAny("from", "in") {
			p.statement.Tables[0].Schema = p.name()
		}
		readsRows := func(e *Expr) bool { return e.Kind == Call || e.Kind == Subquery }
		if p.acceptAny("like", "where") && p.expr(lenient).Has(readsRows) {
			p.unexpected()
		}
	}
}

func (p *parser) sqliteDescription() {
	if !p.accept("pragma") || !p.acceptAny("table_info", "table_xinfo", "index_list", "foreign_key_list") {
		p.unexpected()
	}
	p.expect("(")
	p.tableName()
	p.expect(")")
}
