// Package plan decides what a statement needs, from its tree and the tables' declarations alone. It does no I/O, and
// names slots, never databases. A statement that it cannot prove to be safe gets a refusal.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Plan is what one SQL text needs, whatever its arguments. It never changes.
type Plan struct {
	Statement *sqlparse.Statement
	// Tables is what it was made for.
	Tables *placement.Tables
	Advice *Advice
	Step   Step

	// Table is the statement's main table if that is sharded, or else some sharded table that it names. It is nil for a
	// statement that belongs at home.
	Table *placement.Table
	// Sharded are all the sharded tables that it names.
	Sharded []*placement.Table
	// Broadcast are the broadcast tables that it names, and Copies those of them that it writes.
	Broadcast, Copies []*placement.Table
	// Defines is the sharded or broadcast table that its DDL is about.
	Defines *placement.Table
	// UnknownTables are the tables that it names and that are on no record, which another process may have changed since.
	UnknownTables []string
	// Programs are the names in it that may stand for a view or a routine.
	Programs []sqlparse.ProgramName
	// Refusal says why it cannot be routed. A pinned session may still run it, unless the refusal is Final.
	Refusal error
	Final   bool

	Writes bool
	// Locks is true if it writes, or locks the rows that it reads.
	Locks bool

	// FitsReplica reports whether its text does nothing but read rows.
	FitsReplica func() bool

	// Keys is what a SELECT, UPDATE or DELETE requires of its keys, or nil.
	Keys *Condition
	// Lookups lead to its rows if it has no key.
	Lookups []Lookup
	// Others is like Keys, for each of its tables that is not tied to the main one. All then have to be in one database.
	Others []*Condition
	// Attached are the tables of which no row may have NULL for its shard key, wherever the statement runs.
	Attached []*placement.Table
	// Involved is true if it has a subquery or a WITH, or writes through a join.
	Involved bool
	// Rows are those of an INSERT whose keys are values.
	Rows []Row
	// SameSlot is set for an INSERT that has a value for one of a row's keys, and a column for the other.
	SameSlot *Value
	// Upsert is set for any INSERT.
	Upsert Upsert
	// AnyIndex is true of an upsert that meets a stored row by any of the table's unique indexes.
	AnyIndex bool
	// Moves are the assignments of an UPDATE to a key.
	Moves []Move
	// Claims are what it writes to unique indexes that hold across databases.
	Claims []Claim
	// Unclaimable is the refusal that it would get if the indexes that have no claims yet had them.
	Unclaimable error
	Merge       Merge
	// Union is set for a UNION ALL whose parts can go to different databases.
	Union *Union
	// Counted is set for a query that only counts the rows of another, and that no database could do its share of.
	Counted *Counted

	server traits
	// isCounted is true of the plan of a Counted.
	isCounted bool
	// local is like Claims, for the indexes that have none while one database has every slot.
	local []Claim
	// scope and where are those of the outermost SELECT, UPDATE or DELETE. If it has no WHERE clause, one would start at whereAt.
	scope   *scope
	where   *sqlparse.Expr
	whereAt int
	// relation has the rows of a SELECT.
	relation relation
	anchor   nodeSet // the nodes that Keys limits
	apart    error   // see NotTogether
}

// Make plans a statement.
func Make(s *sqlparse.Statement, tables *placement.Tables, advice *Advice) *Plan {
	return fill(&Plan{Statement: s, Tables: tables, Advice: advice})
}

func fill(p *Plan) *Plan {
	s := p.Statement
	p.server, p.Writes, p.Locks = traitsOf[s.Dialect], true, true
	p.FitsReplica = sync.OnceValue(p.fitsReplica)
	defer func() { p.Step = p.step() }()
	if s.Opaque {
		p.Refusal, p.Final = fmt.Errorf("%w: the statement is not routed, because %s", ErrNoShardKey, s.Unreadable), true
		return p
	}
	if query, ok := s.Body.(*sqlparse.Query); ok && !slices.ContainsFunc(query.With, writes) && !query.Into {
		p.Writes, p.Locks = false, query.Locks != nil
	}
	p.findTables()
	p.findPrograms()
	if p.Refusal != nil {
		return p
	}
	if p.Table != nil {
		p.planSharded()
	}
	if p.Broadcast != nil {
		p.planBroadcast()
	}
	p.refuseHiddenWrites()
	return p
}

func (p *Plan) planBroadcast() {
	if d, defines := p.Statement.Body.(*sqlparse.Definition); defines && p.Table == nil {
		p.Refusal = p.copiedDefinition(d)
	} else if err := p.planCopies(); err != nil {
		p.Refusal, p.Final = err, true
	}
}

func (p *Plan) planSharded() {
	s := p.Statement
	if err := p.planClaims(); err != nil {
		p.Refusal, p.Final = err, true
		return
	}
	p.Involved = slices.ContainsFunc(s.Tables, func(t sqlparse.TableName) bool { return t.Nested })
	switch body := s.Body.(type) {
	case *sqlparse.Query:
		p.Refusal = p.query(body)
		p.planCount(body)
	case *sqlparse.Insert:
		p.Refusal = p.insert(body)
	case *sqlparse.Update:
		p.Refusal = p.update(body)
	case *sqlparse.Delete:
		p.Refusal = p.write(body.Sources, body.Where, nil, body.Tail)
	case *sqlparse.Definition:
		p.Refusal = p.definition(body)
	case nil:
		p.Refusal = p.NoKey(s.Unreadable)
	default:
		if p.Describes() { // it needs no slot, so any one shard will do
			p.Writes, p.Locks = false, false
			p.Keys = &Condition{Table: p.Table, Values: []Value{{constant: Operand{Null: true}}}}
		} else {
			p.Refusal = p.NoKey("it is not a plain SELECT, INSERT, UPDATE or DELETE")
		}
	}
}

// Describes reports whether the statement only asks for a table's definition.
func (p *Plan) Describes() bool { return p.Statement.Body == sqlparse.Other{Describes: true} }

func writes(w sqlparse.With) bool {
	q, reads := w.Body.(*sqlparse.Query)
	return !reads || slices.ContainsFunc(q.With, writes)
}

func (p *Plan) find(name sqlparse.TableName) (*placement.Table, placement.Match) {
	if name.Guessed {
		return p.Tables.Guess(name.Name)
	}
	return p.Tables.Find(name.Schema, name.Name)
}

// sharded returns the table of a name that surely is a sharded one's, or nil.
func (p *Plan) sharded(name sqlparse.TableName) *placement.Table {
	if t, match := p.find(name); match == placement.Sharded {
		return t
	}
	return nil
}

func (p *Plan) findTables() {
	_, guessing := p.Statement.Body.(sqlparse.Other)
	unknown := map[string]bool{}
	for _, name := range p.Statement.Tables {
		t, match := p.find(name)
		switch match {
		case placement.Sharded:
			p.Sharded = appendNew(p.Sharded, t)
			if !name.Nested {
				p.Table = cmp.Or(p.Table, t)
			}
		case placement.Broadcast:
			p.Broadcast = appendNew(p.Broadcast, t)
		case placement.Unsure:
			p.Refusal = p.Advice.Unsure(t, strings.TrimPrefix(name.Schema+"."+name.Name, "."))
		case placement.Unclaimed:
			p.Refusal = p.Advice.Unclaimed(name.Name)
		}
		if t == nil && !name.Guessed && !guessing && !unknown[name.Name] {
			unknown[name.Name], p.UnknownTables = true, append(p.UnknownTables, name.Name)
		}
	}
	if p.Table == nil && p.Sharded != nil {
		p.Table = p.Sharded[0]
	}
}

func (p *Plan) text(part sqlparse.Span) string { return p.Statement.Text[part.Start:part.End] }

func (p *Plan) tokens() sqlparse.Run { return sqlparse.Tokens(p.Statement.Dialect, p.Statement.Text) }

// appendNew appends an item unless it is nil, or in the list already.
func appendNew[T any](list []*T, item *T) []*T {
	if item == nil || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
