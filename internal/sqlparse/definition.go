package sqlparse

import (
	"github.com/gormflake/gormflake/internal/db"
)

// objects are the words that say what DDL is about. Those that are false are left to Other.
var objects = map[string]bool{
	"table": true, "index": true, "trigger": true, "type": true, "domain": true, "extension": true, "collation": true, "function": true,
	"column": true, "view": false, "procedure": false, "event": false, "database": false, "schema": false, "sequence": false,
	"user": false, "role": false, "rule": false, "policy": true, "publication": false, "statistics": false,
}

// definition reads as much of DDL as says which tables it changes, and which others it refers to.
func (p *parser) definition() Body {
	d := &Definition{Verb: p.take().Value}
	if d.Verb == "truncate" || d.Verb == "analyze" {
		p.accept("table")
		d.Object = "table"
	}
	for d.Object == "" && p.more() && !p.sees("(") {
		t := p.take()
		if _, isObject := objects[t.Value]; isObject && t.Kind == WordToken {
			d.Object = t.Value
		}
	}
	returnsTrigger := p.tokens.Has("trigger")
	if !objects[d.Object] || !p.more() || d.Object == "function" && (d.Verb == "create" && !returnsTrigger || !p.is(db.Postgres)) {
		return p.other()
	}
	p.accept("concurrently")
	if p.accept("if") {
		p.skipAny("not", "exists")
	}

	switch d.Object {
	case "table":
		p.tableDefinition(d)
		d.Counted = countedColumns(p.tokens[p.at:])
	case "index", "trigger", "policy":
		p.attachedDefinition(d)
	case "column": // COMMENT ON COLUMN table.column
		table := p.tableName()
		p.statement.Tables[0] = TableName{Name: table.Schema}
		d.Object, d.Targets = "table", p.statement.Tables[:1:1]
	default:
		p.objectNames(d)
	}
	// A trigger's body is statements of its own. Anything else after a semicolon is a second statement.
	if d.Object == "trigger" && d.Verb == "create" && p.endsWithBody() {
		p.guessRest()
	}
	if p.tokens[p.at:].Has(";") {
		p.fail("it is several statements")
	}
	p.restOfDefinition(d)
	return d
}

func (p *parser) tableDefinition(d *Definition) {
	for again := true; again; again = d.Verb != "alter" && p.accept(",") {
		p.accept("only")
		d.Targets = append(d.Targets, p.tableName())
		if d.Verb == "rename" && p.accept("to") {
			d.Renames = true
			p.tableName()
		}
	}
}

// countedColumns returns the columns that get a counter from the part of a CREATE or ALTER TABLE after the table's name.
func countedColumns(rest Run) (columns []string) {
	if rest.At(0).Is("(") {
		rest = rest[1:]
	}
	items, _ := rest.List()
	for _, item := range items {
		renames := item.At(0).Is("change")
		for item.At(0).isAny("add", "alter", "modify", "change", "column", "if", "not", "exists", "(") {
			item = item[1:]
		}
		if renames && len(item) > 0 {
			item = item[1:]
		}
		counted := item.At(1).isAny("serial", "bigserial", "smallserial", "serial2", "serial4", "serial8")
		for i := 1; i < len(item); i++ {
			t, next := item[i], item.At(i+1)
			counted = counted || t.isAny("auto_increment", "autoincrement") && !next.Is("=") && next.Kind != NumberToken ||
				t.Is("as") && next.Is("identity") || t.Is("nextval") && next.Is("(") || t.Is("next") && next.Is("value")
		}
		if counted && !item[0].isAny("drop", "rename", "index", "key", "constraint", "unique") {
			columns = append(columns, item[0].Value)
		}
	}
	return columns
}

// objectNames reads one name or several, each of which may have a function's arguments after it.
func (p *parser) objectNames(d *Definition) {
	for again := true; again; again = d.Verb == "drop" && p.accept(",") {
		d.Names = append(d.Names, p.columnName())
		if d.Object == "function" && p.accept("(") {
			for p.more() && !p.accept(")") {
				p.at++
			}
		}
	}
}

// attachedDefinition reads the start of DDL on something that belongs to a table.
func (p *parser) attachedDefinition(d *Definition) {
	if !p.sees("on") {
		p.objectNames(d)
	}
	for p.more() && !p.peek(0).isAny("(", ";") {
		if p.take().Is("on") {
			p.accept("only")
			d.Targets = []TableName{p.tableName()}
			return
		}
	}
}

// endsWithBody reports whether the rest is one trigger: it has no semicolon, or none outside BEGIN ... END.
func (p *parser) endsWithBody() bool {
	depth := 0
	for i, t := range p.tokens[p.at:] {
		switch {
		case t.isAny("begin", "case") && !p.peek(i-1).Is("end"):
			depth++
		case t.Is("end") && !p.peek(i+1).isAny("if", "loop", "while", "repeat"):
			depth--
		case t.Is(";") && depth <= 0:
			return false
		}
	}
	return true
}

func (p *parser) restOfDefinition(d *Definition) {
	alters := d.Verb == "alter" && d.Object == "table"
	for p.more() {
		switch t := p.take(); {
		case t.Is("references"), t.isAny("like", "inherit", "inherits", "of", "table", "partition") && d.Object == "table" && p.seesTable():
			p.accept("(")
			p.tableName()
		case t.Is("select"):
			d.Copies = true
			p.guessRest()
		case alters && t.Is("set") && p.sees("schema"):
			d.Renames = true
		case alters && t.isAny("drop", "rename", "change"):
			p.alteredColumn(d, t)
		}
	}
}

// seesTable reports whether a table's name can come next, as after LIKE in CREATE TABLE and not in a CHECK.
func (p *parser) seesTable() bool {
	if p.peek(-1).Is("partition") {
		return p.peek(-2).isAny("attach", "detach")
	}
	if p.peek(-1).Is("like") && !p.peek(-2).isAny("(", ",") && p.peek(-3).Value != "table" && p.peek(-3).Value != "exists" {
		return false
	}
	return p.peek(0).IsName() || p.peek(-1).Is("inherits")
}

func (p *parser) alteredColumn(d *Definition, verb Token) {
	if p.peek(0).isAny("index", "key", "constraint", "foreign", "primary", "check", "partition", "default", "not") {
		return
	}
	isColumn := p.accept("column")
	if verb.Is("rename") && !isColumn && !p.peek(1).Is("to") {
		d.Renames = true
		p.acceptAny("to", "as")
		p.tableName()
		return
	}
	p.accept("if", "exists")
	if name := p.name(); !verb.Is("change") || p.peek(0).Value != name {
		d.Dropped = append(d.Dropped, name)
	}
}
