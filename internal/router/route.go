package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/ddl"
	"github.com/gormflake/gormflake/internal/router/merge"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Call is one statement that the router has been given.
type Call struct {
	session.Statement

	router *Router
	// rehearsed is true if it is to be judged as on several databases, although there is one.
	rehearsed bool
	// needed are the slots of its rows, and of the tables that have to be with them.
	needed placement.Slots
	ddl    *ddl.Spread // set for DDL that runs in several databases
	// counted is the query whose rows it counts, if its plan has one.
	counted *Call
}

// ForeignError refuses a sharded table on a connection that cannot be routed.
func ForeignError(table string) error {
	return fmt.Errorf("%w for the table %s: the statement is on a pool that cannot be routed, as in db.Connection, a session from before db.Use, or one of dbresolver's. "+
		"Use a transaction, or a session from after db.Use, and keep dbresolver to statements on home tables", plan.ErrNoShardKey, table)
}

// routeHome chooses the pinned or the home database.
func (c *Call) routeHome() { c.Database = c.Session.Fallback(c.Snapshot) }

// route chooses the databases, or says why it cannot.
func (c *Call) route(ctx context.Context) error {
	if err := c.choose(ctx); err != nil {
		return err
	}
	if err := c.checkPin(ctx); err != nil {
		return err
	}
	return c.checkBeyondTables(ctx)
}

// routeTo is route for an INSERT whose rows the front has placed in one database, to which it has a way.
func (c *Call) routeTo(ctx context.Context, d *cluster.Database, conn session.Conn) error {
	c.Database, c.Reached = d, conn
	return c.checkBeyondTables(ctx)
}

// checkBeyondTables sees to what a statement needs of its database besides tables: views, routines, and earlier statements.
func (c *Call) checkBeyondTables(ctx context.Context) error {
	// A home database that has every row gives whole answers.
	if c.Plan.Programs != nil && (c.rehearsed || !c.Snapshot.IsOneDatabase()) {
		if err := c.checkPrograms(ctx); err != nil {
			return err
		}
	}
	if c.rehearsed && c.Plan.Unclaimable != nil {
		c.router.logRefusal(ctx, c.Text, c.Plan.Unclaimable)
	}
	if c.Plan.Statement.Asks != 0 {
		return c.followTrail()
	}
	return nil
}

func (c *Call) choose(ctx context.Context) (err error) {
	p, s := c.Plan, c.Session
	c.routeHome()
	// Each database has only some of the constraints that a statement may name.
	if setting, sets := p.Step.(plan.Setting); sets && setting.Constraints != "" && s.Tx != nil {
		c.Text = "DO $gormflake$ BEGIN " + setting.Constraints + "; EXCEPTION WHEN undefined_object THEN NULL; END $gormflake$"
	}
	switch definition, defines := p.Step.(plan.Definition); {
	case p.Final:
		return p.Refusal
	case p.Table != nil && s.Foreign != nil:
		return ForeignError(p.Table.Name)
	case p.Copies != nil && s.Foreign != nil:
		return ForeignError(p.Copies[0].Name)
	case p.Refusal != nil && !c.isInCharge():
		return p.Refusal
	case p.Copies != nil:
		c.Database = c.Snapshot.Home
		c.Bound, err = p.Bind(c.Args)
		return err
	case s.CheckPin(c.Snapshot) != nil:
		return s.CheckPin(c.Snapshot)
	case defines:
		if c.ddl, err = ddl.Route(ctx, c.Statement, definition.Definition); c.ddl != nil {
			c.Databases = c.ddl.Databases
		}
		return err
	case p.Statement.HidesDefinition && s.All && s.Pinned == nil && s.Foreign == nil:
		return fmt.Errorf("%w: the text changes an index, a type or a function that the shards may have too, and the router cannot read it: send one plain statement at a time. %s", plan.ErrNoShardKey, p.Advice.Pin)
	case p.Table == nil:
		c.chooseCopy()
		return nil
	}
	if c.Bound, err = p.Bind(c.Args); err != nil {
		if c.isInCharge() {
			return nil
		}
		return err
	}
	if p.Rows != nil && (!c.isInCharge() || !p.Involved) {
		return c.routeInsert(ctx)
	}
	if c.isInCharge() && (p.Refusal != nil || p.Involved || p.Union != nil) {
		return nil //nolint:nilerr // the pin lifts the refusal
	}

	if p.Counted != nil {
		return c.routeCounted(ctx)
	} else if p.Union != nil {
		return c.routeUnion(ctx)
	}
	c.Slots, c.Keyed = p.Keys.Slots(c.Bound.Values)
	switch {
	case s.Pinned != nil:
	case !c.Keyed && p.Lookups != nil:
		if c.Slots, err = unique.LookUp(ctx, c.Statement); err != nil {
			return err
		}
		if err := c.routeBySlots(ctx); err != nil {
			return err
		}
	case !c.Keyed && !s.All && p.Others == nil:
		return p.Unkeyed(c.Bound.Values)
	default:
		if err := c.routeBySlots(ctx); err != nil {
			return err
		}
	}
	if p.Moves != nil {
		return c.refuseMoves(ctx)
	}
	return nil
}

// chooseCopy lets a transaction that is in a shard, and not at home, read broadcast tables there.
func (c *Call) chooseCopy() {
	p, s := c.Plan, c.Session
	_, reads := p.Step.(plan.Read)
	// A lock on a copy would keep out only those who ask in the same shard.
	if s.Tx == nil || s.Pinned != nil || !reads || p.Locks || p.Broadcast == nil || p.UnknownTables != nil || p.Programs != nil || p.Statement.Sets {
		return
	}
	if d := s.Tx.Reader(c.Database); d != nil {
		c.Database = d
	} else if s.SingleDatabase && s.Tx.In(c.Database) == nil { // its one database is not known yet
		c.Session = s.WithoutTx()
	}
}

// isInCharge reports whether the application has taken charge of a statement that is not a plain one, by pinning it. It cannot where
// that would leave a unique value without its claim, or a copy behind.
func (c *Call) isInCharge() bool {
	return c.Session.Pinned != nil && !c.Plan.HasOwnWrites()
}

// routeBySlots chooses the databases of the call's slots, and checks what the statement needs beyond those.
func (c *Call) routeBySlots(ctx context.Context) error {
	p := c.Plan
	slots := p.Together(c.Slots, c.Bound.Values)
	c.Database = c.Snapshot.SoleOwner(slots)
	if c.Database == nil {
		if p.Others != nil {
			return p.NotTogether()
		}
		c.Databases = c.Snapshot.Owners(slots)
	}
	c.needed = slots
	if p.SameSlot != nil {
		if err := p.CheckSameSlot(slots, c.Bound.Values); err != nil {
			return err
		}
	}
	if p.AnyIndex {
		if err := c.checkIndexes(ctx, cmp.Or(c.Database, c.Snapshot.Shards[0])); err != nil {
			return err
		}
	}
	if len(c.Snapshot.Shards) == 1 {
		return nil
	}
	return c.CheckAttached(ctx, p.Attached)
}

// refusalIfSpread returns why a routed call would be refused if each slot had a database of its own, or nil. It cannot
// foresee a refusal that depends on the answers.
func (c *Call) refusalIfSpread(ctx context.Context) error {
	if c.Session.Pinned != nil || c.needed.Len() < 2 {
		return nil
	}
	switch p := c.Plan; {
	case c.counted != nil:
		return c.counted.refusalIfSpread(ctx)
	case p.Union != nil:
		if err := p.CheckParts(c.Bound.Parts, func(slots placement.Slots) bool { return slots.Len() < 2 }); err != nil {
			return err
		}
	case p.Others != nil:
		return p.NotTogether()
	}
	if err := c.checkSpread(); err != nil || c.Plan.Writes {
		return err
	}
	spread := c.Statement
	spread.Databases = c.Snapshot.Shards
	return merge.Check(ctx, spread)
}

// checkSpread refuses a statement that cannot run in several databases.
func (c *Call) checkSpread() error {
	switch p, s := c.Plan, c.Session; {
	case p.Rows != nil && !s.SplitsInserts && !s.All:
		return p.Advice.EveryShard(p.Table.Name, "its rows belong in several databases")
	case p.Merge.Hinders(s.PerParent):
		return p.CannotMerge(p.Merge.Obstacle)
	case p.Statement.Sets:
		return p.CannotMerge("each database would set its own variable")
	}
	return nil
}

// refuseMoves checks an UPDATE that sets a key.
func (c *Call) refuseMoves(ctx context.Context) error {
	databases := c.Databases
	if databases == nil {
		databases = []*cluster.Database{c.Database}
	}
	for _, move := range c.Plan.Moves {
		moved, err := c.Plan.Moved(move, c.Bound.Values, c.KeySlots())
		if err != nil {
			return err
		}
		if moved == "" {
			continue
		}
		// The conditions do not settle it, so look for a row that would move. The UPDATE then skips any
		// that comes to match between the two statements.
		text, args := c.Plan.Probe(c.Bound, plan.SQL("1"), moved, " LIMIT 1")
		found, err := c.Session.Ask(ctx, txn.Looks, text, args, databases...)
		if err != nil {
			return err
		}
		if len(found.Rows) > 0 {
			return plan.WouldMove(c.Plan.Table, move.Column)
		}
		c.Conditions = append(c.Conditions, "NOT ("+moved+")")
	}
	if c.Conditions != nil && c.Databases == nil {
		c.Text, c.Args = c.Plan.Split(c.Bound, nil, c.Conditions).For(placement.EverySlot)
	}
	return nil
}

var errRawTransaction = errors.New("gormflake: a transaction that SQL text begins or ends would do so in one database only: use Begin, Commit and Rollback")

// CheckUnread refuses a statement from Unread that a handover to Vitess rules out. Only during one is it read after all.
func (c *Call) CheckUnread() error {
	if err := c.Snapshot.CheckNotHandedOver(); err != nil || c.Snapshot.Tables.Vitess.Stage == "" {
		return err
	}
	if d, defines := c.router.Plan(c.Text).Statement.Body.(*sqlparse.Definition); defines {
		return ddl.CheckVitess(c.Snapshot, c.Database, d, c.Text)
	}
	return nil
}
