package txn

import (
	"slices"

	"github.com/gormflake/gormflake/internal/router/cluster"
)

// In returns the transaction in one database, or nil if it has not begun there.
func (t *Tx) In(d *cluster.Database) Participant {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.partIn(d); p != nil {
		return p.tx
	}
	return nil
}

// Leave rolls back in one database, if all that the transaction has done there is a statement that has just failed. It
// reports whether the transaction now has nothing there.
func (t *Tx) Leave(d *cluster.Database, failed Use) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.partIn(d); t.done || p != nil && (p.kept || p.uses > 1 || p.uses == 1 && failed&Looks != 0) {
		return false
	}
	t.drop(d)
	return true
}

// GiveUp frees the connection of a PostgreSQL transaction that an error has aborted, if it has no savepoint to go back to.
func (t *Tx) GiveUp(d *cluster.Database) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.Dialect.AbortsOnError() && !t.done && !slices.ContainsFunc(t.history, func(s step) bool { return s.savepoint != "" }) {
		t.drop(d)
	}
}

func (t *Tx) drop(d *cluster.Database) {
	if p := t.partIn(d); p != nil {
		_ = p.rollback() // it is never committed, whatever the answer
		t.guard.forget(p.member)
		t.parts = slices.DeleteFunc(t.parts, func(p part) bool { return p.database == d })
	}
}
