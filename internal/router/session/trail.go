package session

import (
	"database/sql"
	"sync"

	"github.com/gormflake/gormflake/internal/router/cluster"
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

// GaveNumber notes that a statement is known to have taken a number from a counter in one database.
func (s *Session) GaveNumber(d *cluster.Database) { s.ran(d, sqlparse.LastNumber, 0) }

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

// Knower returns the one database whose connection knows some facts, or nil.
func (s *Session) Knower(asked sqlparse.Facts) (d *cluster.Database) {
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

// IsSplit reports whether any of these facts is one that outlasts its statement, and has been changed. If no database knows it,
// several have each had their own.
func (t *Trail) IsSplit(facts sqlparse.Facts) bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.noted&facts&lasting != 0
}
