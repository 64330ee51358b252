package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Call is one statement on its way to its databases.
type Call struct {
	Session  *Session
	Cluster  *cluster.Cluster
	Snapshot *cluster.Snapshot
	Plan     *plan.Plan
	// Text and Args are as the application has passed them, until the route changes them for its one database.
	Text string
	Args []any
	// Rehearsed is true if it is to be judged as on several databases, although there is one.
	Rehearsed bool

	bound  plan.Arguments
	keyed  bool            // its conditions name its keys
	slots  placement.Slots // in which its rows can be
	needed placement.Slots // those, and the slots of the tables that have to be with them
	gained []string        // conditions, so that an UPDATE moves no row, or a query locks no more than it returns

	database  *cluster.Database
	reached   Conn                // the way there, if the front holds it already
	databases []*cluster.Database // set instead, if there are several
	placement *Placement          // of the rows of an INSERT among those, or with claims
	change    *cluster.Change     // set for DDL that runs in each of those
}

// ForeignError refuses a sharded table on a connection that cannot be routed.
func ForeignError(table string) error {
	return fmt.Errorf("%w for the table %s: the statement is on a pool that cannot be routed, as in db.Connection or a session from before db.Use. "+
		"Use a transaction, or a session from after db.Use", plan.ErrNoShardKey, table)
}

// RouteHome chooses the pinned or the home database.
func (c *Call) RouteHome() { c.database = c.Session.Fallback(c.Snapshot) }

// Route chooses the databases, or says why it cannot.
func (c *Call) Route(ctx context.Context) error {
	if err := c.choose(ctx); err != nil {
		return err
	}
	if err := c.checkPin(ctx); err != nil {
		return err
	}
	return c.checkBeyondTables(ctx)
}

// RouteTo is Route for an INSERT whose rows the front has placed in one database, to which it has a way.
func (c *Call) RouteTo(ctx context.Context, d *cluster.Database, conn Conn) error {
	c.database, c.reached = d, conn
	return c.checkBeyondTables(ctx)
}

// checkBeyondTables sees to what a statement needs of its database besides tables: views, routines, and earlier statements.
func (c *Call) checkBeyondTables(ctx context.Context) error {
	// A home database that has every row gives whole answers.
	if c.Plan.Programs != nil && (c.Rehearsed || !c.Snapshot.IsOneDatabase()) {
		if err := c.checkPrograms(ctx); err != nil {
			return err
		}
	}
	if c.Plan.Statement.Asks != 0 {
		return c.followTrail()
	}
	return nil
}

func (c *Call) choose(ctx context.Context) (err error) {
	p, s := c.Plan, c.Session
	c.RouteHome()
	// Each database has only some of the constraints that a statement may name.
	if setting, _ := p.Statement.Body.(*sqlparse.Setting); setting != nil && setting.Constraints != "" && s.Tx != nil {
		c.Text = "DO $gormflake$ BEGIN " + setting.Constraints + "; EXCEPTION WHEN undefined_object THEN NULL; END $gormflake$"
	}
	switch definition, _ := p.Statement.Body.(*sqlparse.Definition); {
	case p.Final:
		return p.Refusal
	case p.Table != nil && s.Foreign != nil:
		return ForeignError(p.Table.Name)
	case p.Copies != nil && s.Foreign != nil:
		return ForeignError(p.Copies[0].Name)
	case p.Refusal != nil && !c.isInCharge():
		return p.Refusal
	case p.Copies != nil:
		c.database = c.Snapshot.Home
		c.bound, err = p.Bind(c.Args)
		return err
	case s.CheckPin(c.Snapshot) != nil:
		return s.CheckPin(c.Snapshot)
	case definition != nil:
		return c.routeDefinition(ctx, definition)
	case p.Statement.HidesDefinition && s.All && s.Pinned == nil && s.Foreign == nil:
		return fmt.Errorf("%w: the text changes an index, a type or a function that the shards may have too, and the router cannot read it: send one plain statement at a time. %s", plan.ErrNoShardKey, p.Advice.Pin)
	case p.Table == nil:
		return nil
	}
	if c.bound, err = p.Bind(c.Args); err != nil {
		if c.isInCharge() {
			return nil
		}
		return err
	}
	if p.Rows != nil && (!c.isInCharge() || !p.Involved) {
		return c.routeInsert(ctx)
	}
	if c.isInCharge() && (p.Refusal != nil || p.Involved) {
		return nil //nolint:nilerr // the pin lifts the refusal
	}

	c.slots, c.keyed = p.Keys.Slots(c.bound.Values)
	switch {
	case s.Pinned != nil:
	case !c.keyed && p.Lookups != nil:
		if c.slots, err = c.lookUp(ctx); err != nil {
			return err
		}
		if err := c.routeBySlots(ctx); err != nil {
			return err
		}
	case !c.keyed && !s.All && p.Others == nil:
		return p.Unkeyed(c.bound.Values)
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

// isInCharge reports whether the application has taken charge of a statement that is not a plain one, by pinning it. It cannot where
// that would leave a unique value without its claim, or a copy behind.
func (c *Call) isInCharge() bool {
	return c.Session.Pinned != nil && c.Plan.Claims == nil && c.Plan.Copies == nil
}

// keySlots returns the slots to which the statement's own text limits its rows. A look-up says only where they were a moment ago.
func (c *Call) keySlots() placement.Slots {
	if !c.keyed {
		return placement.EverySlot
	}
	return c.slots
}

// routeBySlots chooses the databases of the call's slots, and checks what the statement needs beyond those.
func (c *Call) routeBySlots(ctx context.Context) error {
	p := c.Plan
	slots := p.Together(c.slots, c.bound.Values)
	c.database = c.Snapshot.SoleOwner(slots)
	if c.database == nil {
		if p.Others != nil {
			return p.NotTogether()
		}
		c.databases = c.Snapshot.Owners(slots)
	}
	c.needed = slots
	if p.SameSlot != nil {
		if err := p.CheckSameSlot(slots, c.bound.Values); err != nil {
			return err
		}
	}
	if p.AnyIndex {
		if err := c.checkIndexes(ctx, cmp.Or(c.database, c.Snapshot.Shards[0])); err != nil {
			return err
		}
	}
	if len(c.Snapshot.Shards) == 1 {
		return nil
	}
	return c.checkAttached(ctx, p.Attached)
}

// RefusalIfSpread returns why a routed call would be refused if each slot had a database of its own, or nil. It cannot
// foresee a refusal that depends on the answers.
func (c *Call) RefusalIfSpread(ctx context.Context) error {
	if c.Session.Pinned != nil || c.needed.Len() < 2 {
		return nil
	}
	if c.Plan.Others != nil {
		return c.Plan.NotTogether()
	}
	if err := c.checkSpread(); err != nil || c.Plan.Writes {
		return err
	}
	probing := *c
	probing.databases = c.Snapshot.Shards
	planned, err := probing.mergePlan(ctx)
	if err != nil {
		return err
	}
	m, err := probing.merger(planned)
	if err != nil || c.Session.Tx != nil && c.database.Dialect == db.Postgres { // where a question that fails would end the transaction
		return err
	}
	return m.checkScalars(ctx)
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
	databases := c.databases
	if databases == nil {
		databases = []*cluster.Database{c.database}
	}
	for _, move := range c.Plan.Moves {
		moved, err := c.Plan.Moved(move, c.bound.Values, c.keySlots())
		if err != nil {
			return err
		}
		if moved == "" {
			continue
		}
		// The conditions do not settle it, so look for a row that would move. The UPDATE then skips any
		// that comes to match between the two statements.
		text, args := c.Plan.Probe(c.bound, plan.SQL("1"), moved, " LIMIT 1")
		found, err := c.Session.ask(ctx, databases, text, args)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			return plan.WouldMove(c.Plan.Table, move.Column)
		}
		c.gained = append(c.gained, "NOT ("+moved+")")
	}
	if c.gained != nil && c.databases == nil {
		c.Text, c.Args = c.Plan.Split(c.bound, nil, c.gained).For(placement.EverySlot)
	}
	return nil
}

var errRawTransaction = errors.New("gormflake: a transaction that SQL text begins or ends would do so in one database only: use Begin, Commit and Rollback")
