package txn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A commit lets go of the locks in its database. Whoever gets one of those next must find the transaction's writes in every other
// database too, or it would read an old row and lose an update. So a database whose locks may protect rows elsewhere commits late.

// locking is what a part knows of its locks.
type locking struct {
	// asked is true if the application has asked for a lock here. Guards is true if it has read elsewhere after a write here, as
	// when an UPDATE serves as a lock.
	asked, guards bool
	// since numbers the statement that first asked for a lock, or else the first write. It is 0 if there has been neither.
	since int
	// beforeWrite is true if a write has followed a statement here. A function, or SERIALIZABLE, can make any statement lock.
	beforeWrite bool
	// readUnderHomeLock is true after a read that only a lock in the home database protects, and needsHomeLock if a write has followed.
	readUnderHomeLock, needsHomeLock bool
}

// noteLocks is told of each statement of the application's.
func (t *Tx) noteLocks(p *part, use Use) {
	t.statements++
	locks, writes := use&Locks != 0, use&Writes != 0
	if locks && !p.locking.asked || writes && p.locking.since == 0 {
		p.locking.asked, p.locking.since = locks, t.statements
	}
	if writes && use&Copies == 0 && p.locking.readUnderHomeLock {
		p.locking.needsHomeLock = true
	}
	for i := range t.parts {
		switch other := &t.parts[i]; {
		case other == p:
		case writes:
			other.locking.beforeWrite = other.uses > 0
		case !locks:
			other.locking.guards = other.wrote
			if other.locking.asked && !p.locking.asked && other.database == p.database.Cluster().Snapshot().Home {
				p.locking.readUnderHomeLock = true
			}
		}
	}
}

// The turns in which the parts commit.
const (
	turnIdle   = iota // it has nothing that a write could depend on, so a failure costs nothing
	turnFirst         // see CommitFirst
	turnWrites        // in the order of the databases
	turnGuards        // the earliest lock last, here and in the next turn
	turnLocks
	turnLast // see CommitLast
	turnReads
)

func (t *Tx) turnOf(p part) int {
	switch {
	case p.database == t.first:
		return turnFirst
	case !p.wrote && (p.locking.asked || p.locking.beforeWrite):
		return turnReads
	case !p.wrote:
		return turnIdle
	case p.database == t.last:
		return turnLast
	case p.locking.asked:
		return turnLocks
	case p.locking.guards:
		return turnGuards
	}
	return turnWrites
}

// orderParts puts the parts in the order of their commits, or says why none is safe.
func (t *Tx) orderParts() error {
	if at := slices.IndexFunc(t.parts, func(p part) bool { return p.locking.needsHomeLock }); at >= 0 && t.first != nil {
		return fmt.Errorf("%w: the transaction was rolled back. It has read and written database %s under a lock in the home database, "+
			"and has to commit at home first for a unique value or a broadcast table, which would free that lock too soon. "+
			"Lock a row in database %[2]s with FOR UPDATE before reading there", placement.ErrCannotEnforce, t.parts[at].database.Name)
	}
	slices.SortFunc(t.parts, func(a, b part) int {
		turn := t.turnOf(a)
		if other := t.turnOf(b); turn != other {
			return turn - other
		} else if turn == turnGuards || turn == turnLocks {
			return cmp.Compare(b.locking.since, a.locking.since)
		}
		return cluster.Compare(a.database, b.database)
	})
	return nil
}
