// Package txn runs a transaction over several databases.
//
// It begins in each database when it first touches it, and there repeats the savepoints and settings that came
// before. Its commits follow one another, and are not atomic.
//
// No server can see a deadlock that spans two databases. A statement therefore goes through its databases in one
// order, and so can never wait in a circle. A transaction of several statements can go back to an earlier database.
// Every circle has such a step, so it is enough to bound the waits of those: for a connection here, and for a lock by
// the server's own timeout, which PostgreSQL has to be given.
package txn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// ConnectionWait bounds the wait for a connection of a session that holds another.
const ConnectionWait = 5 * time.Second

// Options configure a transaction.
type Options struct {
	SQL *sql.TxOptions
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
	facts      sync.Map
	atEnd      []func(ctx context.Context, committed bool)
	done       bool
	// spill frees the connections of a merge whose rows are still being read.
	spill atomic.Pointer[func()]
}

// A Participant is the transaction in one database. It need not be a *sql.Tx: it can own a *sql.Conn, and end by statements of its own.
type Participant interface {
	db.Conn
	Commit() error
	Rollback() error
}

// A part is a participant, and what the transaction has done there.
type part struct {
	database *cluster.Database
	tx       Participant
	uses     int // by the application's statements
	wrote    bool
	unseen   bool // rows were handed out, and with them any error that came after the first
	limited  bool // its waits for locks are bounded
	aside    bool // all its uses have been Aside
	kept     bool // it cannot be left
	timeline timeline

	// The part has a context of its own, which follows the transaction's until detach is called. Both are nil where
	// that cannot end.
	detach func() bool
	cancel context.CancelFunc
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

// AnyShard returns the transaction in some shard that has joined, or nil.
func (t *Tx) AnyShard() Participant {
	t.settle()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.parts {
		if p.database.Number() != placement.Home {
			return p.tx
		}
	}
	return nil
}

// A Use says what a statement does in a database.
type Use uint8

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
	// Calls is for a query that names no table. It may be there to take a lock inside a function.
	Calls
)

// Join returns the transaction in one database, beginning it if need be.
func (t *Tx) Join(ctx context.Context, d *cluster.Database, use Use) (Participant, error) {
	t.settle()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done {
		return nil, sql.ErrTxDone
	}
	if f := t.failure; f != nil && f.aborted != nil && (f.aborted != d || t.partIn(d) == nil) {
		return nil, f.abortedError()
	}
	aside := use&Aside == Aside
	if at := slices.IndexFunc(t.parts, func(p part) bool { return p.database != d && !p.aside }); at >= 0 && t.opts.SingleDatabase && !aside {
		return nil, SingleDatabaseError(t.parts[at].database.Name, d.Name)
	}
	p := t.partIn(d)
	if p == nil {
		if err := t.add(ctx, d); err != nil {
			return nil, err
		}
		p = &t.parts[len(t.parts)-1]
		p.aside = true
	}
	p.aside = p.aside && aside
	goesBack := slices.ContainsFunc(t.parts, func(p part) bool { return d.Before(p.database) && !p.aside })
	if limit := d.Dialect.LimitLockWaits(); goesBack && !p.limited && limit != "" && t.failure == nil {
		if _, err := p.tx.ExecContext(ctx, limit); err != nil {
			return nil, d.Blame(err)
		}
		p.limited = true
	}
	p.wrote, p.unseen = p.wrote || use&Writes != 0, p.unseen || use&Streams != 0
	if use&Looks == 0 {
		p.uses++
		t.noteStatement(p, use)
	}
	return p.tx, nil
}

// ReadInWrite notes that the write for which a database has just been joined also reads rows there.
func (t *Tx) ReadInWrite(d *cluster.Database) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.partIn(d); p != nil {
		t.noteStatement(p, Writes|Reads)
	}
}

// Streamed notes that rows of a database have been handed to the application, which may be alone in seeing an error among them.
func (t *Tx) Streamed(d *cluster.Database) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.partIn(d); p != nil {
		p.unseen = true
	}
}

// Streaming is Streamed for a merge. Spill is called before the transaction's next statement.
func (t *Tx) Streaming(d *cluster.Database, spill func()) {
	t.Streamed(d)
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
	if i := slices.IndexFunc(t.parts, func(p part) bool { return p.database == d }); i >= 0 {
		return &t.parts[i]
	}
	return nil
}

func (t *Tx) add(ctx context.Context, d *cluster.Database) error {
	if t.confined != nil && t.confined != d {
		return confinedError(t.confined.Name, d.Name)
	}
	goesBack := slices.ContainsFunc(t.parts, func(p part) bool { return d.Before(p.database) })
	p, err := t.begin(ctx, d, goesBack)
	for i := 0; err == nil && i < len(t.history); i++ {
		if err = t.history[i].run(ctx, p.tx); err != nil {
			_ = p.tx.Rollback() // err is the cause
		}
	}
	if err != nil {
		p.end()
		return d.Blame(err)
	}
	t.parts = append(t.parts, p)
	return nil
}

func (t *Tx) begin(ctx context.Context, d *cluster.Database, goesBack bool) (p part, err error) {
	p.database = d
	if t.ctx.Done() == nil && ctx.Done() == nil && !goesBack {
		p.tx, err = t.beginOn(t.ctx, d)
		return p, err
	}
	own, cancel := context.WithCancel(context.WithoutCancel(t.ctx))
	p.cancel, p.detach = cancel, context.AfterFunc(t.ctx, cancel)
	if ctx.Done() != t.ctx.Done() {
		defer context.AfterFunc(ctx, cancel)()
	}
	if goesBack {
		defer time.AfterFunc(ConnectionWait, cancel).Stop()
	}
	if err := firstError(ctx, t.ctx); err != nil {
		return p, err
	}
	p.tx, err = t.beginOn(own, d)
	if own.Err() == nil {
		return p, err
	}
	if err := firstError(ctx, t.ctx); err != nil {
		return p, err
	}
	return p, errNoConnection
}

var errNoConnection = fmt.Errorf("no connection within %v, while one to another database is held: transactions may be waiting for each other, so raise SetMaxOpenConns or retry", ConnectionWait)

func firstError(a, b context.Context) error {
	if err := a.Err(); err != nil {
		return err
	}
	return b.Err()
}

func (t *Tx) beginOn(ctx context.Context, d *cluster.Database) (tx *sql.Tx, err error) {
	link := t.opts.Link
	if link == nil {
		return d.Pool.BeginTx(ctx, t.opts.SQL)
	}
	// A pool tries another connection if one turns out to be dead, and a link has to do that itself.
	fresh := !link.Holds(d)
	for range 3 {
		var conn *sql.Conn
		conn, err = link.Conn(ctx, d)
		if err == nil {
			tx, err = conn.BeginTx(ctx, t.opts.SQL)
		}
		if !fresh || !errors.Is(err, driver.ErrBadConn) {
			break
		}
		link.drop(d)
	}
	return tx, err
}

func (p *part) end() {
	if p.cancel != nil {
		p.detach()
		p.cancel()
	}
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
