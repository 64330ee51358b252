package plan

import (
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// The kinds of refusal. The package gormflake documents them.
var (
	ErrNoShardKey  = errors.New("gormflake: no shard key")
	ErrCannotMerge = errors.New("gormflake: the answers of several databases cannot be merged")
	ErrWrongShard  = errors.New("gormflake: a row would be in the wrong database")

	ErrCannotEnforce = placement.ErrCannotEnforce
)

// Advice holds the ways out of a refusal, in the words of one front.
type Advice struct {
	// Pin says how to run a statement in one database or in each, and All how to let it visit all.
	Pin, All string
	// Apart says how to read two tables without joining them.
	Apart string
	// Hold says how to let a merge hold more rows.
	Hold string
	// Declare says how a table becomes known, and Broadcast how it gets a copy in every shard.
	Declare, Broadcast string
}

// NoKey returns the refusal of a statement whose databases do not follow from it.
func (a *Advice) NoKey(table, why string) error {
	return fmt.Errorf("%w for the table %s: %s. %s", ErrNoShardKey, table, why, a.Pin)
}

// Unsure returns the refusal of a name that leads to a sharded table in some databases only.
func (a *Advice) Unsure(t *placement.Table, written string) error {
	return a.NoKey(t.Name, written+" is that table in only some of the databases, since their schemas differ: write it as "+t.Name)
}

// Unclaimed returns the refusal of a table that is in the shards and on no record.
func (a *Advice) Unclaimed(table string) error {
	return a.NoKey(table, "the shards have such a table or view, and nothing has said where its rows belong: "+a.Declare)
}

// NoKey is Advice.NoKey for the plan's table.
func (p *Plan) NoKey(why string) error { return p.Advice.NoKey(p.Table.Name, why) }

// NeedsAll is NoKey for a statement that may run if it is allowed to visit every database.
func (p *Plan) NeedsAll(why string) error { return fmt.Errorf("%w, or %s", p.NoKey(why), p.Advice.All) }

// EveryShard returns the refusal of a write that has to reach several databases, and so cannot be pinned to one.
func (a *Advice) EveryShard(table, why string) error {
	return fmt.Errorf("%w for the table %s: %s, so %s", ErrNoShardKey, table, why, a.All)
}

// Apart returns the refusal of a statement whose rows may be in different databases. There may be a remedy for this one.
func (p *Plan) Apart(why, remedy string) error {
	if remedy != "" {
		remedy = ", or " + remedy
	}
	return fmt.Errorf("%w for the table %s: %s. %s%s. Vitess joins across databases", ErrNoShardKey, p.Table.Name, why, p.Advice.Apart, remedy)
}

// NotTogether returns the refusal of a statement whose Others are not in the database of its main table.
func (p *Plan) NotTogether() error { return p.apart }

// CannotMerge returns the refusal of a statement whose answers do not make one.
func (p *Plan) CannotMerge(why string) error {
	if q, reads := p.Statement.Body.(*sqlparse.Query); reads && q.Operator != "" {
		return p.cannotUnite(why)
	}
	return p.unmergeable(ErrCannotMerge, why)
}

// cannotUnite is CannotMerge for a UNION, an INTERSECT or an EXCEPT.
func (p *Plan) cannotUnite(why string) error {
	return fmt.Errorf("%w for the table %s: %s. Send each part as a statement of its own, or limit every table to the same shard key. Vitess can do more",
		ErrCannotMerge, p.Table.Name, why)
}

func (p *Plan) unmergeable(kind error, why string) error {
	advice := "Limit it to one " + p.Table.Key.Name + ", or compute the rest in the application from a simpler query. Vitess can do more"
	if p.Writes {
		advice = "Select the IDs first, and then write by those"
	}
	return fmt.Errorf("%w for the table %s: %s. %s", kind, p.Table.Name, why, advice)
}

// TooMany returns the refusal of a merge that would have to hold more rows than it may.
func (p *Plan) TooMany(limit int) error {
	return fmt.Errorf("%w for the table %s: it would have to hold more than %d rows to sort or group them. Narrow the query, page by the last row's values instead of an OFFSET, or %s",
		ErrCannotMerge, p.Table.Name, limit, p.Advice.Hold)
}

// Detached returns the refusal of a statement that takes the rows with one shard key for those of one database.
func (p *Plan) Detached(t *placement.Table) error {
	return fmt.Errorf("%w for the table %s: it groups or compares by %s.%s, and rows that have NULL there can be in any database. Add a condition that leaves them out: %[4]s IS NOT NULL",
		ErrCannotMerge, p.Table.Name, t.Name, t.Key.Name)
}

// WouldMove returns the refusal of a write that gives a stored row another slot.
func WouldMove(t *placement.Table, column string) error {
	return fmt.Errorf("%w: the new %s.%s would move a row to another slot: create a new row and delete the old one", ErrWrongShard, t.Name, column)
}
