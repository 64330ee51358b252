package plan

import (
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/router/topology"
)

// The kinds of refusal. The package gormflake documents them.
var (
	ErrNoShardKey  = errors.New("gormflake: no shard key")
	ErrCannotMerge = errors.New("gormflake: the answers of several databases cannot be merged")
	ErrWrongShard  = errors.New("gormflake: a row would be in the wrong database")
)

// Advice holds the ways out of a refusal, in the words of one front.
type Advice struct {
	// Pin says how to run a statement in one database or in each, Each only the second, and All how to let it visit all.
	Pin, Each, All string
	// Declare says how a table becomes known.
	Declare string
}

// NoKey returns the refusal of a statement whose databases do not follow from it.
func (a *Advice) NoKey(table, why string) error {
	return fmt.Errorf("%w for the table %s: %s. %s", ErrNoShardKey, table, why, a.Pin)
}

// Unsure returns the refusal of a name that leads to a sharded table in some databases only.
func (a *Advice) Unsure(t *topology.Table, written string) error {
	return a.NoKey(t.Name, written+" is that table in only some of the databases, since their schemas differ: write it as "+t.Name)
}

// NoKey is Advice.NoKey for the plan's table.
func (p *Plan) NoKey(why string) error { return p.Advice.NoKey(p.Table.Name, why) }

// NeedsAll is NoKey for a statement that may run if it is allowed to visit every database.
func (p *Plan) NeedsAll(why string) error { return fmt.Errorf("%w, or %s", p.NoKey(why), p.Advice.All) }

// CannotMerge returns the refusal of a statement whose answers do not make one.
func (p *Plan) CannotMerge(why string) error {
	return fmt.Errorf("%w for the table %s: %s. %s", ErrCannotMerge, p.Table.Name, why, p.Advice.Each)
}

// WouldMove returns the refusal of a write that gives a stored row another slot.
func WouldMove(t *topology.Table, column string) error {
	return fmt.Errorf("%w: the new %s.%s would move a row to another slot: create a new row and delete the old one", ErrWrongShard, t.Name, column)
}
