package plan

import "github.com/gormflake/gormflake/internal/sqlparse"

// A Step says what kind of statement a plan is for. The router has one way to run each.
type Step interface{ isStep() }

// The steps.
type (
	// Read is a query that changes nothing. The answers of several databases have to be merged.
	Read struct{}
	// Write is any statement that no other step is for.
	Write struct{}
	// UniqueWrite is an INSERT or an UPDATE that needs the plan's Claims first.
	UniqueWrite struct{}
	// BroadcastWrite changes the plan's Copies, at home and then in every shard.
	BroadcastWrite struct{}
	// Definition is DDL.
	Definition struct{ *sqlparse.Definition }
	// Setting changes settings in a way that can be repeated in another database.
	Setting struct{ *sqlparse.Setting }
	// Savepoint sets one, releases one, or rolls back to one.
	Savepoint struct{ *sqlparse.Savepoint }
	// Control begins or ends a transaction.
	Control struct{}
)

func (Read) isStep()           {}
func (Write) isStep()          {}
func (UniqueWrite) isStep()    {}
func (BroadcastWrite) isStep() {}
func (Definition) isStep()     {}
func (Setting) isStep()        {}
func (Savepoint) isStep()      {}
func (Control) isStep()        {}

func (p *Plan) step() Step {
	switch body := p.Statement.Body.(type) {
	case *sqlparse.Definition:
		return Definition{body}
	case *sqlparse.Setting:
		return Setting{body}
	case *sqlparse.Savepoint:
		return Savepoint{body}
	case sqlparse.Control:
		return Control{}
	}
	switch {
	case p.Copies != nil:
		return BroadcastWrite{}
	case p.Claims != nil:
		return UniqueWrite{}
	case p.Writes:
		return Write{}
	}
	return Read{}
}

// HasOwnWrites reports whether the router adds writes of its own to the statement, which it must therefore never run without.
func (p *Plan) HasOwnWrites() bool { return p.Step == UniqueWrite{} || p.Step == BroadcastWrite{} }
