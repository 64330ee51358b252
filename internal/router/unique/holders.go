package unique

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/sqltype"
)

// findHolders looks for the rows that have the values of some locked claims.
func (c *claimant) findHolders(ctx context.Context, claims []*storedClaim) error {
	for _, d := range c.snapshot.Shards {
		// One that this statement has just made has had no writer.
		named := slices.DeleteFunc(slices.Clone(claims), func(s *storedClaim) bool { return s.Token == c.token || c.snapshot.Owner(sqltype.ID(s.Slot)) != d })
		if len(named) == 0 {
			continue
		}
		if err := c.lookIn(ctx, d, named); err != nil {
			return err
		}
	}
	if !c.thorough {
		return nil
	}
	text, args := c.readRows(claims, false)
	rows, err := c.Peek(ctx, c.snapshot.Shards, text, args)
	noteHolders(claims, rows)
	return err
}

// lookIn looks in the database that some claims name, once their last writers have ended.
func (c *claimant) lookIn(ctx context.Context, d *cluster.Database, claims []*storedClaim) error {
	inside := func(latest bool) error {
		text, args := c.readRows(claims, latest)
		found, err := c.Ask(ctx, txn.Aside, text, args, d)
		noteHolders(claims, found.Rows)
		return err
	}
	if d == c.snapshot.Home { // where a claim and its row are committed together
		return inside(true)
	}
	var marks []int64
	for _, s := range claims {
		marks = append(marks, s.Mark)
	}
	lock, lockArgs := plan.LockMarks(d.Dialect, marks)
	joined := c.Tx.In(d) != nil
	if joined { // the transaction may hold a mark itself, and may have written the value
		if _, err := c.Ask(ctx, txn.Aside, lock, lockArgs, d); err != nil {
			return err
		}
		if c.shared || slices.ContainsFunc(claims, func(s *storedClaim) bool { return txn.Knows(c.Tx, ownToken(s.Token)) }) {
			if err := inside(c.shared); err != nil {
				return err
			}
		}
		// Every connection may be in a transaction like this one. Then it looks itself, unless it could miss a row by its own delete.
		if c.HoldsLast(d) && c.seesLatest(ctx, d) {
			if err := inside(true); err != nil || !c.Tx.Wrote(d) || !slices.ContainsFunc(claims, func(s *storedClaim) bool { return s.holders.Len() == 0 }) {
				return err
			}
		}
	}

	var found session.Answer
	err := c.Afresh(ctx, d, func(ctx context.Context, tx *sql.Tx) error {
		if !joined {
			if _, err := tx.ExecContext(ctx, lock, lockArgs...); err != nil {
				return err
			}
		}
		text, args := c.readRows(claims, false)
		if err := found.Read(tx.QueryContext(ctx, text, args...)); err != nil || !c.shared || joined || len(found.Rows) >= len(claims) {
			return err
		}
		// Vitess may be between its two commits. The lock comes second, since a writer that is deleting a row waits for its claim.
		found = session.Answer{}
		text, args = c.readRows(claims, true)
		return found.Read(tx.QueryContext(ctx, text, args...))
	})
	noteHolders(claims, found.Rows)
	if errors.Is(err, session.ErrNoAnswer) {
		return c.Tx.Abort(txn.Conflict(d.Blame(fmt.Errorf("a look for a value of %s, which needs a connection of its own, has had no answer within %v. "+
			"If that happens often, raise SetMaxOpenConns", c.sql.Index, txn.ConnectionWait))))
	}
	return err
}

func (c *claimant) seesLatest(ctx context.Context, d *cluster.Database) bool {
	sees, _ := d.Dialect.CanSeeLatest(ctx, c.Tx.In(d)) // if it cannot say, another connection looks
	return sees
}

func (c *claimant) readRows(claims []*storedClaim, latest bool) (string, []any) {
	tuples := make([]plan.Tuple, len(claims))
	for i, s := range claims {
		tuples[i] = s.tuple
	}
	return c.sql.ReadRows(tuples, latest)
}

func noteHolders(claims []*storedClaim, rows [][]any) {
	for _, row := range rows {
		for i, matches := range row[1:] {
			if matches != nil {
				claims[i].holders = claims[i].holders.Or(placement.SlotOf(session.Integer(row[0])))
			}
		}
	}
}
