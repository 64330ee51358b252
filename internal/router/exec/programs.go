package exec

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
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
	if err := c.checkQuestions(programs); err != nil {
		return err
	}
	for _, program := range programs {
		var why string
		switch {
		case c.databases != nil && plan.LooksLikeAggregate(program):
			return fmt.Errorf("%w: %v has the name of an aggregate. Put its schema before its name", plan.ErrCannotMerge, program.ProgramName)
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

// checkQuestions refuses a routine that asks about an earlier statement, unless it runs on the connection that has the answer.
func (c *Call) checkQuestions(programs []cluster.Program) error {
	if c.Session.Foreign != nil || c.Snapshot.IsOneDatabase() {
		return nil
	}
	var changed sqlparse.Facts // by the routines that call it, which come first
	for _, program := range programs {
		if asks := program.Asks &^ changed; asks != 0 && (c.IsSpread() || c.Session.knower(asks) != c.database) {
			return fmt.Errorf("%w: %v asks about an earlier statement, which may have gone to another connection. "+
				"Both have to be in one transaction, and in one database. Or pass the value as an argument", plan.ErrNoShardKey, program.ProgramName)
		}
		if program.Routine {
			changed |= program.Changes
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
		// The question could take the transaction's snapshot too early: on MySQL always, and on PostgreSQL ahead of a text's LOCK.
		s.Tx != nil && s.Tx.In(d) != nil && (d.Dialect != db.MySQL && !c.Plan.Statement.DefersSnapshot() || d.IsFull()):
		own := *s
		own.Preparer = nil
		conn, err := own.Conn(ctx, d, txn.Aside)
		if err != nil {
			return nil, err
		}
		if text := c.Plan.Statement; s.Tx != nil && text.Locks && text.DefersSnapshot() {
			if level, err := d.Texts(ctx, conn, "SHOW transaction_isolation", nil); err == nil && level[0][0] != "read committed" {
				return nil, errLockInText
			}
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

var errLockInText = errors.New("the pool has no connection to spare, and the transaction's own would take its snapshot before the lock: send LOCK as a statement of its own")

// changesPrograms matches the texts that may make, change or drop a view or a routine.
var changesPrograms = regexp.MustCompile(`(?is)\b(?:create|alter|drop)\b.*\b(?:view|function|procedure)\b`)
