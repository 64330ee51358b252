package router

import (
	"database/sql"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// followTrail sends a question about an earlier statement where that one went, or refuses it.
func (c *Call) followTrail() error {
	p, s := c.Plan, c.Session
	if s.Foreign != nil || c.Snapshot.IsOneDatabase() {
		return nil
	}
	why := "no one connection is known to have the answer. Both have to be in one transaction, and in one database"
	switch d := s.Knower(p.Statement.Asks); {
	case d == nil && s.Tx != nil && s.Trail.IsSplit(p.Statement.Asks):
		why = "the writes before it have gone to several databases, each of which has an answer of its own. Ask before writing to a second one"
	case d == nil:
	case p.Table == nil && p.Broadcast == nil && p.UnknownTables == nil:
		c.Database = d
		return nil
	case d == c.Database && !c.IsSpread():
		return nil
	default:
		why = "only database " + d.Name + " has the answer, so ask in a statement of its own"
	}
	return fmt.Errorf("%w: the statement asks about an earlier statement, and %s. "+
		"Or use RowsAffected, LastInsertId or RETURNING", plan.ErrNoShardKey, why)
}

// ranSpread notes a statement that has gone to several databases, or that the router has added writes of its own to.
func (c *Call) ranSpread() {
	changed := c.Plan.Statement.Changes
	if c.Plan.HasOwnWrites() {
		changed |= sqlparse.InsertFacts
	}
	c.Session.Ran(nil, changed)
}

// noteNumber settles which database has given the last number, if MySQL reports one for a table of the home database.
func (c *Call) noteNumber(result sql.Result) {
	if c.Plan.Table != nil || c.Database.Dialect != db.MySQL || c.Plan.Statement.Changes&sqlparse.LastNumber == 0 {
		return
	}
	if id, err := result.LastInsertId(); err == nil && id != 0 {
		c.Session.GaveNumber(c.Database)
	}
}
