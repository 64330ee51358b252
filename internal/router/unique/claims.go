// Package unique keeps a unique index true across databases. It claims the values of a write, finds rows by their values, and
// checks and mends the claims.
package unique

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// A unique index holds across databases without a two-phase commit. Each shard keeps the index itself, which decides within a slot.
// Between slots a claim decides: a row in the home database that says which slot may have a value.
//
// A writer locks the claim, then locks the claim's mark in its shard, then writes its row. The home commits first. So every
// committed row has a claim that names its slot, and a crash leaves at most a claim without a row. Deletes leave those too.
//
// A claim that names another slot is taken over only if no row there has the value. Its last writer may be between its two commits,
// so the look comes after a wait for the mark. It is made outside the transaction, whose snapshot may be old, and whose own delete
// may yet be lost.
//
// A claim names a slot and no database, so a move changes none.

const (
	// claimsAtOnce is how many claims one statement makes, and comparedAtOnce how many one compares, each with every other.
	claimsAtOnce   = 500
	comparedAtOnce = 50
)

// A claim is a value that a row in some slot is about to have.
type claim struct {
	tuple plan.Tuple
	slot  int
	// row is its place in an INSERT.
	row int
	// keyspaceID is that of a new row during a handover to Vitess, and otherwise "".
	keyspaceID string

	outcome outcome
	mark    int64
	// reused is true if its mark is that of an earlier writer.
	reused bool
	// holders are the slots in which rows were found to have the value, if they were looked for.
	holders placement.Slots
}

type outcome uint8

const (
	won outcome = iota
	// taken means that a row in another slot has the value.
	taken
	// repeated means that the same statement has claimed it for another slot.
	repeated
)

// A storedClaim is a claim's row in the home database.
type storedClaim struct {
	plan.Stamp
	tuple   plan.Tuple
	holders placement.Slots
	changed bool
}

// A claimant takes the claims of one statement on one index.
type claimant struct {
	// Session has a transaction.
	session.Session
	snapshot *cluster.Snapshot
	sql      plan.ClaimSQL
	token    int64
	// late is true if the transaction may hold locks on rows.
	late bool
	// thorough is true if a row may have no claim, so that every shard has to be asked.
	thorough bool
	// shared is true if Vitess writes the claims too. It locks no mark, so a look has to wait for the row itself.
	shared bool
}

func newClaimant(s session.Session, snapshot *cluster.Snapshot, sql plan.ClaimSQL) *claimant {
	s.Preparer = nil
	c := &claimant{Session: s, snapshot: snapshot, sql: sql, token: rand.Int64N(1<<62) + 1, late: s.Tx.IsUsed(), thorough: !sql.Index.Ready}
	if c.shared = snapshot.Tables.Vitess.Stage != ""; c.shared {
		c.token = -c.token // the table's trigger then lets no other token take a claim over
	}
	txn.Note(s.Tx, ownToken(c.token))
	return c
}

// An ownToken is one that a statement of the transaction has stamped claims with.
type ownToken int64

// take gives each claim its outcome. It sorts them, so that two writers mostly lock them in one order.
func (c *claimant) take(ctx context.Context, claims []*claim) error {
	if len(claims) > 1 {
		keys := make(map[*claim]string, len(claims))
		for _, one := range claims {
			keys[one] = c.sql.SortKey(one.tuple)
		}
		slices.SortStableFunc(claims, func(a, b *claim) int { return cmp.Compare(keys[a], keys[b]) })
	}
	for chunk := range slices.Chunk(claims, claimsAtOnce) {
		allNew, err := c.insert(ctx, chunk)
		if err != nil {
			return err
		}
		for some := range slices.Chunk(chunk, comparedAtOnce) {
			if allNew && !c.thorough {
				break
			}
			if err := c.contest(ctx, some); err != nil {
				return err
			}
		}
	}
	return nil
}

// insert makes those of some claims that do not exist, and reports whether that is all of them.
func (c *claimant) insert(ctx context.Context, claims []*claim) (allNew bool, err error) {
	// Marks rise with the time, which keeps their index compact. Two that are equal only make their writers wait for each other.
	first := time.Now().UnixMilli()<<21 + rand.Int64N(1<<21)
	stamps := make([]plan.Stamp, len(claims))
	for i, one := range claims {
		one.mark = first + int64(i)
		stamps[i] = plan.Stamp{Slot: int64(one.slot), Token: c.token, Mark: one.mark, KeyspaceID: one.keyspaceID}
	}
	text, args := c.sql.Insert(tuplesOf(claims), stamps, true)
	err = c.atHome(ctx, func(ctx context.Context, conn session.Conn) error {
		result, err := conn.ExecContext(ctx, text, args...)
		if err != nil {
			return err
		}
		affected, err := result.RowsAffected()
		allNew = affected == int64(len(claims))
		return err
	})
	return allNew, err
}

func tuplesOf(claims []*claim) []plan.Tuple {
	tuples := make([]plan.Tuple, len(claims))
	for i, one := range claims {
		tuples[i] = one.tuple
	}
	return tuples
}

// contest decides between some claims and the stored ones.
func (c *claimant) contest(ctx context.Context, claims []*claim) error {
	stored, err := c.lockAll(ctx, claims)
	if err != nil {
		return err
	}
	var doubted []*storedClaim
	for i, one := range claims {
		if s := stored[i]; (c.thorough || s.Token != c.token && s.Slot != int64(one.slot)) && !slices.Contains(doubted, s) {
			doubted = append(doubted, s)
		}
	}
	if err := c.findHolders(ctx, doubted); err != nil {
		return err
	}
	for i, one := range claims {
		c.decide(one, stored[i])
	}
	var tuples []plan.Tuple
	var stamps []plan.Stamp
	for _, s := range stored {
		if s.changed {
			tuples, stamps, s.changed = append(tuples, s.tuple), append(stamps, s.Stamp), false
		}
	}
	if tuples == nil {
		return nil
	}
	return c.exec(c.sql.Restamp(tuples, stamps))(ctx)
}

func (c *claimant) decide(one *claim, s *storedClaim) {
	one.reused = s.Mark != one.mark
	one.mark, one.holders = s.Mark, s.holders
	switch {
	case s.holders.Without(placement.Slots{}.With(one.slot)).Len() > 0:
		one.outcome = taken
		if !s.holders.Has(int(s.Slot)) { // the holder had no claim yet
			s.Slot, s.Token, s.changed = int64(s.holders.Lowest()), 0, true
		}
	case s.Token != c.token, s.holders.Has(one.slot) && s.Slot != int64(one.slot):
		if s.Slot != int64(one.slot) { // within the slot, another row may still have the value
			s.KeyspaceID = one.keyspaceID
		}
		s.Slot, s.Token, s.changed = int64(one.slot), c.token, true
	case s.Slot != int64(one.slot):
		one.outcome = repeated
	}
}

// lockAll returns the stored claim of each. On PostgreSQL a sweep can remove one that the insert has passed over.
func (c *claimant) lockAll(ctx context.Context, claims []*claim) ([]*storedClaim, error) {
	for range 3 {
		stored, err := c.lock(ctx, tuplesOf(claims))
		if err != nil || !slices.Contains(stored, nil) {
			return stored, err
		}
		if _, err := c.insert(ctx, claims); err != nil {
			return nil, err
		}
	}
	return nil, plan.Unknowable(c.sql.Index, "the database stores a value as another than it was given: pass one that fits the column")
}

// lock returns the stored claim of each value, or nil. Equal values get the same.
func (c *claimant) lock(ctx context.Context, tuples []plan.Tuple) ([]*storedClaim, error) {
	var found session.Answer
	text, args := c.sql.ReadClaims(tuples, true)
	err := c.atHome(ctx, func(ctx context.Context, conn session.Conn) error {
		return found.Read(conn.QueryContext(ctx, text, args...))
	})
	return storedClaims(tuples, found.Rows), err
}

func storedClaims(tuples []plan.Tuple, rows [][]any) []*storedClaim {
	stored := make([]*storedClaim, len(tuples))
	for _, row := range rows {
		s := &storedClaim{Stamp: plan.Stamp{Slot: session.Integer(row[0]).Int64(), Token: session.Integer(row[1]).Int64(), Mark: session.Integer(row[2]).Int64()}}
		for i, matches := range row[3:] {
			if matches != nil {
				s.tuple, stored[i] = tuples[i], s
			}
		}
	}
	return stored
}

// refuse returns the database's own error for a duplicate, which applications and GORM know.
func (c *claimant) refuse(ctx context.Context, loser *claim) error {
	err := c.exec(c.sql.Insert([]plan.Tuple{loser.tuple}, []plan.Stamp{{}}, false))(ctx)
	if err == nil {
		err = fmt.Errorf("gormflake: the table %s has lost its unique key", c.sql.Index.Claims)
		c.Tx.Fail(err)
	}
	return err
}

func (c *claimant) exec(text string, args []any) func(context.Context) error {
	return func(ctx context.Context) error {
		return c.atHome(ctx, func(ctx context.Context, conn session.Conn) error {
			_, err := conn.ExecContext(ctx, text, args...)
			return err
		})
	}
}

// atHome runs a statement on the claims, in the transaction.
func (c *claimant) atHome(ctx context.Context, run func(context.Context, session.Conn) error) error {
	home := c.snapshot.Home
	turn := c.Turn(ctx, home)
	use := txn.Aside
	if c.late {
		use |= txn.Briefly
	}
	conn, err := c.Conn(ctx, home, use)
	if err != nil {
		return turn.End(err)
	}
	switch err = run(ctx, conn); {
	case turn.End(err) == nil:
		return nil
	case db.IsMissingTable(err):
		return claimsGone(ctx, &c.Session, c.snapshot, c.sql.Index, err)
	case db.IsRejection(err): // as a write's own, it keeps the driver's type
		c.Saw(home, err)
		return err
	}
	c.Tx.Fail(home.Blame(err))
	return home.Blame(err)
}

// claimsGone is told that an index's table is missing, as it is once another process has changed or dropped the index.
func claimsGone(ctx context.Context, s *session.Session, snapshot *cluster.Snapshot, u *placement.Unique, cause error) error {
	home := snapshot.Home
	aborted := s.Tx != nil && !s.Tx.Leave(home, txn.Looks) && home.Dialect.AbortsOnError()
	if aborted {
		s.Saw(home, cause)
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	if err := s.Records().Reread(ctx); err != nil {
		return errors.Join(home.Blame(cause), err)
	}
	stillThere := func(other *placement.Unique) bool { return other.Claims == u.Claims }
	switch {
	case slices.ContainsFunc(s.Cluster.Snapshot().Tables.Unique(&placement.Table{Name: u.Table}), stillThere):
		return fmt.Errorf("gormflake: the home database's list of the values of %s is gone: run gormflake verify --repair: %w", u, home.Blame(cause))
	case aborted:
		return fmt.Errorf("gormflake: the unique index on %s has been changed, and PostgreSQL has aborted the transaction: run it again: %w", u, home.Blame(cause))
	}
	return session.ErrAgain
}
