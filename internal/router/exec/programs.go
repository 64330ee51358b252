package exec

import (
	"context"
	"fmt"
	"regexp"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// checkPrograms judges the views and routines of a routed statement, as the database that will run it defines them.
func (c *Call) checkPrograms(ctx context.Context) error {
	p, s, d := c.Plan, c.Session, c.database
	if c.databases != nil {
		d = c.databases[0]
	}
	programs, err := d.Programs(p.Programs, func(query string, args []any) ([][]string, error) { return c.askCatalog(ctx, d, query, args) })
	if err != nil {
		return err
	}
	if why := p.PartOf(programs, c.Snapshot.IsShard(d)); why != "" && s.Pinned == nil {
		return fmt.Errorf("%w: %s. %s", plan.ErrNoShardKey, why, p.Advice.Pin)
	}
	for _, program := range programs {
		var why string
		switch {
		case program.Sets:
			why = "changes a setting or a variable"
		case program.Hidden && program.Routine && s.Tx != nil:
			why = "may change a setting, and the account may not read its definition (" + plan.GrantToRead(program) + ")"
		default:
			continue
		}
		if c.databases != nil || p.Copies != nil {
			return fmt.Errorf("%w: %v %s, and each database would have its own. Call it in a statement for one database", plan.ErrCannotMerge, program.ProgramName, why)
		}
		if s.Foreign != nil || c.Snapshot.IsOneDatabase() {
			return nil
		}
		if err := c.confine(); err != nil {
			return fmt.Errorf("%w (%v %s)", err, program.ProgramName, why)
		}
	}
	return nil
}

// askCatalog puts a question of the router's own to a database, through the session's connection if that is safe or there is no other.
func (c *Call) askCatalog(ctx context.Context, d *cluster.Database, query string, args []any) ([][]string, error) {
	s := c.Session
	switch {
	case c.reached != nil && d.IsFull():
		s.Looked(d)
		rows, err := d.Texts(ctx, c.reached, query, args)
		return rows, d.Blame(err)
	case s.Foreign != nil && d.IsFull(), s.Tx == nil && s.Link != nil && s.Link.Holds(d),
		// On MySQL the question could take the transaction's snapshot too early.
		s.Tx != nil && s.Tx.In(d) != nil && (d.Dialect != db.MySQL || d.IsFull()):
		own := *s
		own.Preparer = nil
		conn, err := own.Conn(ctx, d, txn.Aside)
		if err != nil {
			return nil, err
		}
		rows, err := d.Texts(ctx, conn, query, args)
		s.Saw(d, err)
		return rows, d.Blame(err)
	}
	if s.Link != nil {
		s.Looked(d) // its idle connection is lent
	}
	aside, cancel := s.Aside(s.lendIdle(ctx))
	defer cancel()
	rows, err := d.Texts(aside, nil, query, args)
	if err != nil && c.Plan.Table != nil {
		err = new(Session).Failed(ctx, d, txn.Looks, err)
	}
	return rows, d.Blame(err)
}

// changesPrograms matches the texts that may make, change or drop a view or a routine.
var changesPrograms = regexp.MustCompile(`(?is)\b(?:create|alter|drop)\b.*\b(?:view|function|procedure)\b`)
