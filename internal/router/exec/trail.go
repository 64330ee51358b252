package exec

import (
	"database/sql"
	"fmt"
	"sync"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Trail remembers where the statements of a transaction or a connection went, so that a question such as ROW_COUNT() can
// follow them. Its zero value is ready, and it is safe for concurrent use.
type Trail struct {
	mu     sync.Mutex
	noted  sqlparse.Facts
	places [sqlparse.FactCount]place
}

// A place is the connection that knows a fact. It has no database if none does.
type place struct {
	database *cluster.Database
	linked   *sql.Conn // nil for the connection of a transaction that has no link
}

const (
	// lasting are the facts that may still be those of an earlier statement: an INSERT need not take a number.
	lasting = sqlparse.LastNumber | sqlparse.AllWrites
	// fragile are those that a statement of the router's own can overwrite.
	fragile = sqlparse.AllFacts &^ lasting
)

// placeIn returns the connection that the session has to a database, which may be nil.
func (s *Session) placeIn(d *cluster.Database) place {
	switch {
	case d != nil && s.Link != nil && s.Link.Holds(d):
		return place{d, s.Link.Held(d)}
	case s.Link == nil && s.Tx != nil:
		return place{database: d}
	}
	return place{}
}

// Ran notes that a statement has changed some facts in one database. That is nil if no single database knows them.
func (s *Session) Ran(d *cluster.Database, changed sqlparse.Facts) { s.ran(d, changed, lasting) }

// ran is Ran, where the unsure facts stay unknown if they were another connection's before.
func (s *Session) ran(d *cluster.Database, changed, unsure sqlparse.Facts) {
	t := s.Trail
	if t == nil {
		return
	}
	now := s.placeIn(d)
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, before := range t.places {
		switch fact := sqlparse.Facts(1 << i); {
		case changed&fact == 0:
		case fact&unsure&t.noted != 0 && before != now:
			t.places[i] = place{}
		default:
			t.places[i] = now
		}
	}
	t.noted |= changed
}

// Looked notes that the router has sent a statement of its own through the session's connection to a database.
func (s *Session) Looked(d *cluster.Database) {
	t := s.Trail
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, p := range t.places {
		if fragile&(1<<i) != 0 && p.database == d {
			t.places[i] = place{}
		}
	}
}

// knower returns the one database whose connection knows some facts, or nil.
func (s *Session) knower(asked sqlparse.Facts) (d *cluster.Database) {
	t := s.Trail
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, p := range t.places {
		if asked&(1<<i) == 0 {
			continue
		}
		if p.database == nil || p != s.placeIn(p.database) || d != nil && d != p.database {
			return nil
		}
		d = p.database
	}
	return d
}

// hasNoted reports whether a statement has changed any of these facts.
func (t *Trail) hasNoted(facts sqlparse.Facts) bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.noted&facts != 0
}

// followTrail sends a question about an earlier statement where that one went, or refuses it.
func (c *Call) followTrail() error {
	p, s := c.Plan, c.Session
	if s.Foreign != nil || c.Snapshot.IsOneDatabase() {
		return nil
	}
	why := "no one connection is known to have the answer. Both have to be in one transaction, and in one database"
	switch d := s.knower(p.Statement.Asks); {
	case d == nil && s.Tx != nil && s.Trail.hasNoted(p.Statement.Asks&lasting):
		why = "the writes before it have gone to several databases, each of which has an answer of its own. Ask before writing to a second one"
	case d == nil:
	case p.Table == nil && p.Broadcast == nil && p.Strangers == nil:
		c.database = d
		return nil
	case d == c.database && !c.IsSpread():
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
	if c.Plan.Claims != nil || c.Plan.Copies != nil {
		changed |= sqlparse.InsertFacts
	}
	c.Session.Ran(nil, changed)
}

// noteNumber settles which database has given the last number, if MySQL reports one for a table of the home database.
func (c *Call) noteNumber(result sql.Result) {
	if c.Plan.Table != nil || c.database.Dialect != db.MySQL || c.Plan.Statement.Changes&sqlparse.LastNumber == 0 {
		return
	}
	if id, err := result.LastInsertId(); err == nil && id != 0 {
		c.Session.ran(c.database, sqlparse.LastNumber, 0)
	}
}
