// Package txn runs a transaction over several databases.
//
// It begins in each database when it first touches it, and there repeats the savepoints and settings that came
// before. If it has changed several, it commits in two phases, unless the application has chosen otherwise.
package txn

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// Options configure a transaction.
type Options struct {
	Cluster *cluster.Cluster
	SQL     *sql.TxOptions
	// SingleDatabase refuses a second database.
	SingleDatabase bool
	// Link, if it is set, supplies the connections.
	Link *Link
}

// A Tx is a transaction. It is safe for concurrent use.
type Tx struct {
	ctx  context.Context
	opts Options

	mu         sync.Mutex
	parts      []part
	firstPart  [1]part
	history    []step // for the databases that join later
	steps      int    // how many there have been
	statements moment // of the application's, counted once in each database
	ownLink    bool   // opts.Link ends with the transaction
	lasted     bool   // a setting outlives it
	confined   *cluster.Database
	first      *cluster.Database // to commit, whatever last is
	last       *cluster.Database
	failure    *failure
	id         twophase.ID // once it needs one
	hasDDL     bool        // on MySQL
	guard      guard
	facts      sync.Map
	checks     []func(context.Context, *cluster.Database, db.Querier) error
	atEnd      []func(ctx context.Context, committed bool)
	done       bool
	// spill frees the connections of a merge whose rows are still being read.
	spill atomic.Pointer[func()]
}

// A part is a member, and what the transaction has done there.
type part struct {
	*member
	uses     int  // by the application's statements
	wrote    bool // rows of the application's
	changed  bool // it has written, or has called a routine that may have
	locks    bool // it may hold some on rows
	unseen   bool // rows were handed out, and with them any error that came after the first
	broken   bool // a statement has failed in a way that may have closed its connection
	aside    bool // all its uses have been Aside
	kept     bool // it cannot be left
	timeline timeline

	// obstacle says why it cannot be prepared. It is known once there are several parts.
	obstacle string
	// limited is true if its waits for locks are bounded, and sent is then when its last statement began.
	limited bool
	sent    time.Time
	// awaited is when it last waited for the commits of other transactions.
	awaited moment
}

func (p part) isXA() bool {
	_, is := p.tx.(*xa)
	return is
}

// Init makes a zero Tx ready. It sends nothing.
func (t *Tx) Init(ctx context.Context, opts Options) {
	t.ctx, t.opts, t.parts = ctx, opts, t.firstPart[:0]
}

// Started reports whether the transaction holds a connection.
func (t *Tx) Started() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.parts) > 0
}

// IsUsed reports whether a statement of the application's has run in it.
func (t *Tx) IsUsed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.uses > 0 })
}

// Wrote reports whether it may have changed a row of the application's in a database.
func (t *Tx) Wrote(d *cluster.Database) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.partIn(d)
	return p != nil && p.wrote
}

// AnyShard returns some shard that has joined, or nil.
func (t *Tx) AnyShard() *cluster.Database {
	t.settle()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.parts {
		if p.database.Number() != placement.Home {
			return p.database
		}
	}
	return nil
}

// Reader returns where the transaction can read a table that every database has: at home if it is there, or else in one of its
// shards. It returns nil if it has no database yet. One in which it has only claims does not count.
func (t *Tx) Reader(home *cluster.Database) (d *cluster.Database) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.parts {
		if !p.aside && (d == nil || p.database == home) {
			d = p.database
		}
	}
	return d
}

// A Use says what a statement does in a database.
type Use uint16

// The uses.
const (
	Writes Use = 1 << iota
	// Streams is for a query whose rows go to the application.
	Streams
	// Looks is for a question of the router's own.
	Looks
	// Aside is for the claims on unique values. They are no rows of the application's, so their database does not count as a second
	// one, and nobody waits long for their locks while holding others.
	Aside = 1<<iota | Looks
	// Locks is for a statement that asks for a lock, as with FOR UPDATE.
	Locks Use = 1 << iota
	// Copies goes with Writes where only a copy of a broadcast table is written.
	Copies
	// Reads goes with Writes where the statement also reads rows that it does not lock, as in a subquery.
	Reads
	// Calls is for a query that names no table, and a function that is not built in. It may be there to take a lock inside a function.
	Calls
	// Searches goes with Writes where the statement finds its rows by a condition.
	Searches
	// Routine is for a query that calls a stored routine which may write.
	Routine
	// Briefly bounds the wait for one of the router's own locks, in a transaction that may hold rows. The lock's holder may be waiting for those.
	Briefly
)

// readsUnlocked reports whether a statement reads rows that it does not lock.
func (u Use) readsUnlocked() bool { return u&(Writes|Locks) == 0 || u&Reads != 0 }

// Join returns the transaction in one database, beginning it if need be.
func (t *Tx) Join(ctx context.Context, d *cluster.Database, use Use) (Participant, error) {
	t.settle()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return nil, sql.ErrTxDone
	}
	p := t.partIn(d)
	if p != nil {
		t.checkAnswer(p, false)
	}
	if err := t.guard.failure(); err != nil {
		return nil, err
	}
	if f := t.failure; f != nil && f.aborted != nil && (f.aborted != d || t.partIn(d) == nil) {
		return nil, f.abortedError()
	}
	if p == nil && slices.ContainsFunc(t.parts, func(p part) bool { return p.database.Index == d.Index }) { // it would not see its own writes
		return nil, t.Abort(Conflict(d.Blame(errors.New("it has been given a new pool since the transaction began there"))))
	}
	aside := use&Aside == Aside
	if at := slices.IndexFunc(t.parts, func(p part) bool { return p.database != d && !p.aside }); at >= 0 && t.opts.SingleDatabase && !aside {
		return nil, SingleDatabaseError(t.parts[at].database.Name, d.Name)
	}
	var err error
	if p == nil {
		p, err = t.add(ctx, d, use)
	} else {
		err = d.Blame(t.awaitPeers(ctx, p, use, nil))
	}
	if err == nil {
		err = t.limitWaits(ctx, p, use)
	}
	if err != nil {
		return nil, t.notJoined(err)
	}
	p.aside, p.locks = p.aside && aside, p.locks || !aside && use&(Writes|Locks|Calls|Routine|Looks) != 0
	p.wrote, p.changed, p.unseen = p.wrote || use&Writes != 0, p.changed || use&(Writes|Routine) != 0, p.unseen || use&Streams != 0
	if use&Looks == 0 {
		p.uses++
		t.noteStatement(p, use)
	}
	return p.tx, nil
}

// notJoined returns the error of a statement that could not be sent.
func (t *Tx) notJoined(err error) error {
	if errors.Is(err, ErrConflict) {
		return t.Abort(err)
	}
	return cmp.Or(t.guard.failure(), err)
}

// ReadInWrite says whether the write for which a database has just been joined also reads or searches rows there.
func (t *Tx) ReadInWrite(ctx context.Context, d *cluster.Database, use Use) error {
	if use&(Reads|Searches) == 0 {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.partIn(d)
	if p == nil {
		return nil
	}
	if err := t.awaitPeers(ctx, p, Writes|use, nil); err != nil {
		return t.notJoined(d.Blame(err))
	}
	if use&Reads != 0 {
		t.noteStatement(p, Writes|Reads)
	}
	return nil
}

// HandOut notes that an answer goes to the application, which may be alone in seeing an error among its rows. The transaction looks
// for that before it goes on there.
func (t *Tx) HandOut(d *cluster.Database, rows *sql.Rows) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.partIn(d); p != nil {
		p.unseen = true
		p.rows.Store(rows)
	}
}

// checkAnswer sees to such an error, once the answer has been read. With closes, it is read no further.
func (t *Tx) checkAnswer(p *part, closes bool) {
	if !closes && p.isReading() {
		return
	}
	if err := p.closeAnswer(); err != nil {
		t.saw(p.database, err)
	}
}

// checkAnswers does that in every database.
func (t *Tx) checkAnswers(closes bool) {
	for i := range t.parts {
		t.checkAnswer(&t.parts[i], closes)
	}
}

// Streaming is HandOut for a merge. Spill is called before the transaction's next statement.
func (t *Tx) Streaming(d *cluster.Database, spill func()) {
	t.HandOut(d, nil)
	t.spill.Store(&spill)
}

func (t *Tx) settle() {
	if t.spill.Load() == nil {
		return
	}
	if spill := t.spill.Swap(nil); spill != nil {
		(*spill)()
	}
}

func (t *Tx) partIn(d *cluster.Database) *part {
	for i := range t.parts {
		if t.parts[i].database == d {
			return &t.parts[i]
		}
	}
	return nil
}

// name returns the transaction's ID.
func (t *Tx) name() twophase.ID {
	if t.id == "" {
		t.id = twophase.NewID()
	}
	return t.id
}

// BeforeCommit has a check called ahead of the commit, with the transaction in some database that it has written. An error rolls back.
func (t *Tx) BeforeCommit(check func(context.Context, *cluster.Database, db.Querier) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.checks = append(t.checks, check)
}

// AtEnd has a function called once the transaction has given back its connections. Committed is true if it is so in all.
func (t *Tx) AtEnd(do func(ctx context.Context, committed bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.atEnd = append(t.atEnd, do)
}

// Note remembers a fact for the rest of a transaction, and reports whether that is news. As with the keys of a
// context, each package has types of its own for its facts, which the transaction knows nothing of.
func Note[Fact comparable](t *Tx, fact Fact) bool {
	_, known := t.facts.LoadOrStore(fact, true)
	return !known
}

// Knows reports whether a fact has been noted.
func Knows[Fact comparable](t *Tx, fact Fact) bool {
	_, known := t.facts.Load(fact)
	return known
}
