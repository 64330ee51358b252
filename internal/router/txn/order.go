package txn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A commit lets go of the locks in its database. Whoever gets one of those next must find the transaction's writes in every other
// database too, or it would read an old row and lose an update. Any statement may take a lock, so a database that was used before
// another was read commits after that other. Where two would have to wait for each other, the one with the better reason does.
//
// That is for commits in turn. In two phases the decider always comes first, and it is the next holder that waits: see awaitPeers.

// A moment is the number of one of the application's statements. Zero stands for never.
type moment int

func (m moment) before(other moment) bool { return m != 0 && m < other }

// A timeline says when the application has done what in one database.
type timeline struct {
	// The first statement of any kind, the first that has written or called a function, and the first that has asked for a lock.
	firstUse, firstWriteOrCall, firstLock moment
	// The last read without a lock, the last such read that a write here has followed, and the last write.
	lastRead, lastReadForWrite, lastWrite moment
	// The last that has asked for a lock or called a function.
	lastLock moment
	// Whether a read without a lock, or a write, has followed in another database.
	beforeRead, beforeWrite bool
}

// noteStatement is told of each statement of the application's.
func (t *Tx) noteStatement(p *part, use Use) {
	t.statements++
	now, own := t.statements, &p.timeline
	writes, reads := use&Writes != 0, use.readsUnlocked()
	own.firstUse = cmp.Or(own.firstUse, now)
	if use&(Writes|Calls) != 0 {
		own.firstWriteOrCall = cmp.Or(own.firstWriteOrCall, now)
	}
	if use&Locks != 0 {
		own.firstLock = cmp.Or(own.firstLock, now)
	}
	if use&(Locks|Calls|Routine) != 0 {
		own.lastLock = now
	}
	if reads {
		own.lastRead = now
	}
	if writes && use&Copies == 0 {
		own.lastReadForWrite, own.lastWrite = own.lastRead, now
	}
	for i := range t.parts {
		if other := &t.parts[i].timeline; other != own && other.firstUse != 0 {
			other.beforeRead, other.beforeWrite = other.beforeRead || reads, other.beforeWrite || writes
		}
	}
}

// lastTaken returns the last statement that may have taken a lock, on which its next holder may rely for rows elsewhere.
func (l *timeline) lastTaken() moment { return max(l.lastLock, l.lastWrite) }

// A reason is why one database should commit after another. Of two with the same weight, the earlier lock is the better reason.
type reason struct {
	weight int
	since  moment
}

// The weights, from the lightest.
const (
	noReason     = iota
	usedEarlier  // than a read elsewhere
	hasLock      // that the application asked for, after the other's writes
	likelyNeeded // a write or a call before the other's read and write, or a lock before the other's write
	surelyNeeded // a lock before the other's read and write
)

func compareReasons(a, b reason) int { return cmp.Or(a.weight-b.weight, cmp.Compare(b.since, a.since)) }

// waitsFor says why a database should commit after another.
func (l *timeline) waitsFor(other *timeline) reason {
	switch {
	case l.firstLock.before(other.lastReadForWrite):
		return reason{surelyNeeded, l.firstLock}
	case l.firstWriteOrCall.before(other.lastReadForWrite):
		return reason{likelyNeeded, l.firstWriteOrCall}
	case l.firstLock.before(other.lastWrite):
		return reason{likelyNeeded, l.firstLock}
	case l.firstLock != 0:
		return reason{hasLock, l.firstLock}
	case l.beforeRead:
		return reason{usedEarlier, cmp.Or(l.firstWriteOrCall, l.firstUse)}
	}
	return reason{}
}

// The turns in which the parts commit.
const (
	turnIdle   = iota // it has nothing that a write could depend on, so a failure costs nothing
	turnFirst         // see CommitFirst
	turnWrites        // in the order of the databases, unless one has a reason to wait
	turnLast          // see CommitLast
	turnReads
)

func (t *Tx) turnOf(p part) int {
	switch {
	case p.database == t.first:
		return turnFirst
	case !p.changed && (p.timeline.firstLock != 0 || p.timeline.beforeWrite):
		return turnReads
	case !p.changed:
		return turnIdle
	case p.database == t.last:
		return turnLast
	}
	return turnWrites
}

// commitsLate reports whether the other parts may rely on a part's locks.
func (t *Tx) commitsLate(p part) bool {
	return t.turnOf(p) > turnWrites || p.timeline.firstLock != 0 || p.timeline.beforeRead
}

// orderParts puts the parts in the order of their commits, or says why none is safe.
func (t *Tx) orderParts() error {
	if first := t.partIn(t.first); first != nil {
		for _, p := range t.parts {
			if p.database != t.first && first.timeline.waitsFor(&p.timeline).weight == surelyNeeded {
				return fmt.Errorf("%w: the transaction was rolled back. It has read and written database %s under a lock in the home database, "+
					"and has to commit at home first for a unique value or a broadcast table, which would free that lock too soon. "+
					"After taking that lock, read the rows of database %[2]s only with FOR UPDATE", placement.ErrCannotEnforce, p.database.Name)
			}
		}
	}
	slices.SortFunc(t.parts, func(a, b part) int { return cmp.Or(t.turnOf(a)-t.turnOf(b), cluster.Compare(a.database, b.database)) })
	for i := range t.parts {
		writers := t.parts[i:]
		if end := slices.IndexFunc(writers, func(p part) bool { return t.turnOf(p) != turnWrites }); end >= 0 {
			writers = writers[:end]
		}
		if at := nextToCommit(writers); at > 0 {
			next := writers[at]
			copy(writers[1:], writers[:at])
			writers[0] = next
		}
	}
	return nil
}

// nextToCommit returns the first of the parts that has the least reason to wait for any of the others.
func nextToCommit(parts []part) (next int) {
	var least reason
	for i := range parts {
		var best reason
		for j := range parts {
			if why := parts[i].timeline.waitsFor(&parts[j].timeline); i != j && compareReasons(why, best) > 0 {
				best = why
			}
		}
		if best.weight == noReason {
			return i
		} else if i == 0 || compareReasons(best, least) < 0 {
			next, least = i, best
		}
	}
	return next
}
