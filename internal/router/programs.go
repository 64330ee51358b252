package router

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// checkPrograms judges the views and routines of a routed statement, as the database that will run it defines them.
func (c *Call) checkPrograms(ctx context.Context) error {
	p, s, d := c.Plan, c.Session, c.Database
	if c.Databases != nil {
		d = c.Databases[0]
	}
	programs, err := d.Programs(p.Programs, func(query string, args []any) ([][]string, error) { return c.AskCatalog(ctx, d, query, args) })
	if err != nil {
		return err
	}
	if why := p.PartOf(programs, c.Snapshot.IsShard(d)); why != "" && s.Pinned == nil {
		return fmt.Errorf("%w: %s. %s", plan.ErrNoShardKey, why, p.Advice.Pin)
	}
	if err := c.checkQuestions(programs); err != nil {
		return err
	}
	c.RoutineMayWrite = slices.ContainsFunc(programs, func(program sqlparse.Program) bool {
		return program.Routine && (program.Writes || program.Builds || program.Hidden)
	})
	for _, program := range programs {
		var why string
		switch {
		case c.Databases != nil && plan.LooksLikeAggregate(program):
			return fmt.Errorf("%w: %v has the name of an aggregate. Put its schema before its name", plan.ErrCannotMerge, program.ProgramName)
		case len(c.Databases) > 1 && p.Merge.MayRepeat(program):
			return fmt.Errorf("%w: %v writes, or gives a random or changing value, and would be called twice for a row. Sort and group by something else",
				plan.ErrCannotMerge, program.ProgramName)
		case program.Sets:
			why = "changes a setting or a variable"
		case program.Hidden && program.Routine && s.Tx != nil:
			why = "may change a setting, and the account may not read its definition (" + plan.GrantToRead(program) + ")"
		default:
			continue
		}
		if c.Databases != nil || p.Copies != nil {
			return fmt.Errorf("%w: %v %s, and each database would have its own. Call it in a statement for one database", plan.ErrCannotMerge, program.ProgramName, why)
		}
		if s.Foreign != nil || c.Snapshot.IsOneDatabase() {
			return nil
		}
		if err := s.Confine(c.Database); err != nil {
			return fmt.Errorf("%w (%v %s)", err, program.ProgramName, why)
		}
	}
	return nil
}

// checkQuestions refuses a routine that asks about an earlier statement, unless it runs on the connection that has the answer.
func (c *Call) checkQuestions(programs []sqlparse.Program) error {
	if c.Session.Foreign != nil || c.Snapshot.IsOneDatabase() {
		return nil
	}
	var changed sqlparse.Facts // by the routines that call it, which come first
	for _, program := range programs {
		if asks := program.Asks &^ changed; asks != 0 && (c.IsSpread() || c.Session.Knower(asks) != c.Database) {
			return fmt.Errorf("%w: %v asks about an earlier statement, which may have gone to another connection. "+
				"Both have to be in one transaction, and in one database. Or pass the value as an argument", plan.ErrNoShardKey, program.ProgramName)
		}
		if program.Routine {
			changed |= program.Changes
		}
	}
	return nil
}

// changesPrograms matches the texts that may make, change or drop a view or a routine.
var changesPrograms = regexp.MustCompile(`(?is)\b(?:create|alter|drop)\b.*\b(?:view|function|procedure)\b`)
