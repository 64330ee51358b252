package plan

import (
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// These say what a statement shows of the ID that its session was pinned by.

// StaysIn reports whether the statement's keys limit all of its rows to some slots. Those of an INSERT are checked as they are placed.
func (p *Plan) StaysIn(own placement.Slots, args []any) bool {
	slots, keyed := p.Keys.Slots(args)
	return p.Refusal == nil && (p.Rows != nil && !p.Involved || keyed && p.Together(slots, args).Without(own).Len() == 0)
}

// AsksByID reports whether the statement asks for the child with this ID.
func (p *Plan) AsksByID(t *placement.Table, args []any, id sqltype.ID) bool {
	for c := range p.Keys.leaves {
		for _, o := range c.operands(args) {
			if c.ByID && c.Table == t && o.Known && o.ID == id {
				return true
			}
		}
	}
	return false
}

// ComparesKey reports whether a table's shard key stands beside = or before IN, anywhere in the text.
func (p *Plan) ComparesKey(t *placement.Table) bool {
	tokens := p.tokens()
	for i, token := range tokens {
		if !token.IsName() || !t.Key.Is(token.Value) {
			continue
		}
		start := i
		for start >= 2 && tokens.At(start-1).Is(".") {
			start -= 2
		}
		if tokens.At(i+1).Is("=") || tokens.At(i+1).Is("in") || tokens.At(start-1).Is("=") {
			return true
		}
	}
	return false
}

// HasValue reports whether an ID is among the statement's arguments and literals.
func (p *Plan) HasValue(args []any, id sqltype.ID) bool {
	return slices.ContainsFunc(args, func(arg any) bool { o := OperandOf(arg); return o.Known && o.ID == id }) ||
		slices.ContainsFunc(p.tokens(), func(t sqlparse.Token) bool { return t.Value == id.String() })
}
