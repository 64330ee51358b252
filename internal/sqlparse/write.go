package sqlparse

import (
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// modifiers reads the words after the verb of a write, and reports whether they change what it does about a conflict.
func (p *parser) modifiers() bool {
	if p.accept("or") {
		p.take()
		return true
	}
	if !p.is(db.MySQL) {
		return false
	}
	p.skipAny("low_priority", "high_priority", "delayed", "quick")
	return p.accept("ignore")
}

func (p *parser) insert() *Insert {
	s := &Insert{Replaces: p.take().Is("replace") || p.sees("or") && !p.sees("or", "ignore")}
	s.Upsert = p.modifiers() || s.Replaces
	p.accept("into")
	s.Table = p.tableName()
	if p.accept("partition") {
		p.nameList()
	}
	if p.accept("as") {
		p.name()
	}
	s.List.Start = p.peek(-1).End
	if p.sees("(") && !p.startsQuery(1) && !p.peek(1).Is("(") {
		s.Columns = p.nameList()
	}
	s.List.End = p.peek(-1).End
	if p.accept("overriding") {
		p.take()
		p.expect("value")
	}
	p.insertedRows(s)
	if p.accept("as") {
		s.NewRow = p.operand().Name
	}
	anyIndex := s.Upsert
	for p.accept("on") {
		target := p.conflictClause(s)
		s.Upsert, s.Targets, anyIndex = true, append(s.Targets, target), anyIndex || target == nil
	}
	if anyIndex {
		s.Targets = nil
	}
	p.returning()
	return s
}

func (p *parser) insertedRows(s *Insert) {
	switch first := p.peek(0); {
	case p.accept("default", "values"):
		s.Rows = []*Expr{{Kind: Row}}
	case p.acceptAny("values", "value"):
		for again := true; again; again = p.accept(",") {
			first := p.peek(0)
			p.accept("row")
			p.expect("(")
			row := &Expr{Kind: Row}
			if !p.sees(")") {
				row.Args = p.list()
			}
			p.expect(")")
			row.Span = p.from(first)
			s.Rows = append(s.Rows, row)
		}
	case p.accept("set"):
		row := &Expr{Kind: Row}
		for _, a := range p.assignments() {
			s.Columns, row.Args = append(s.Columns, a.Column), append(row.Args, a.Value)
		}
		row.Span = p.from(first)
		s.Rows = []*Expr{row}
	default:
		s.Query = p.subquery()
	}
}

// conflictClause reads what follows the ON of an upsert, and returns the columns of its index, or nil if it does not name them.
func (p *parser) conflictClause(s *Insert) (target []string) {
	if p.accept("duplicate", "key", "update") {
		s.Updates = append(s.Updates, p.assignments()...)
		return nil
	}
	p.expect("conflict")
	if p.accept("on", "constraint") {
		s.Constraint = p.name()
	} else if p.sees("(") {
		parts, _ := p.group()
		for _, part := range parts {
			name := "" // of an expression
			if part.Kind == Column {
				name = part.Name
			}
			target = append(target, name)
		}
		p.where()
	}
	if !p.accept("do", "nothing") {
		p.expect("do", "update", "set")
		s.Updates = append(s.Updates, p.assignments()...)
		p.where()
	}
	return target
}

func (p *parser) returning() {
	if p.accept("returning") {
		p.items()
	}
}

func (p *parser) assignments() (assignments []Assignment) {
	for again := true; again; again = p.accept(",") {
		var columns []string
		var table string
		whole := !p.sees("(")
		if whole {
			columns = []string{p.columnName()}
			if p.peek(-2).Is(".") {
				table = strings.ToLower(p.peek(-3).Value)
			}
		} else {
			columns = p.nameList()
		}
		for p.sees("[") {
			whole = false
			p.group()
		}
		if !p.acceptAny("=", ":=") {
			p.unexpected()
		}
		value := p.expr(lenient)
		if !whole {
			value = nil
		}
		for _, column := range columns {
			assignments = append(assignments, Assignment{table, column, value})
		}
	}
	return assignments
}

func (p *parser) update() *Update {
	p.expect("update")
	s := &Update{Modified: p.modifiers()}
	s.Sources = p.sources()
	p.expect("set")
	s.Set = p.assignments()
	s.SetEnd = p.peek(-1).End
	if p.accept("from") {
		s.Sources = append(s.Sources, &Source{Join: InnerJoin, Group: p.sources()})
	}
	s.Where = p.where()
	p.endWrite(&s.Tail)
	return s
}

func (p *parser) delete() *Delete {
	p.expect("delete")
	p.modifiers()
	s := new(Delete)
	for again := !p.sees("from"); again; again = p.accept(",") { // MySQL's targets, which FROM names again
		target := p.operand()
		if target.Kind == Star {
			target.Name = target.Table
		}
		s.Targets = append(s.Targets, target.Name)
	}
	p.expect("from")
	named := len(p.statement.Tables)
	s.Sources = p.sources()
	if p.accept("using") {
		if p.is(db.MySQL) { // those were its targets too
			for _, target := range s.Sources {
				s.Targets = append(s.Targets, target.Alias)
			}
			s.Sources, p.statement.Tables = nil, p.statement.Tables[:named]
		}
		s.Sources = append(s.Sources, &Source{Join: InnerJoin, Group: p.sources()})
	}
	s.Where = p.where()
	p.endWrite(&s.Tail)
	return s
}

// endWrite takes RETURNING where SQLite has it, before the ORDER BY, or where MariaDB does.
func (p *parser) endWrite(t *Tail) {
	p.returning()
	p.tail(t)
	p.returning()
}
