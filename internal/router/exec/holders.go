package exec

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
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
	rows, err := c.peek(ctx, c.snapshot.Shards, text, args)
	noteHolders(claims, rows)
	return err
}

// lookIn looks in the database that some claims name, once their last writers have ended.
func (c *claimant) lookIn(ctx context.Context, d *cluster.Database, claims []*storedClaim) error {
	inside := func(latest bool) error {
		text, args := c.readRows(claims, latest)
		rows, err := c.askOne(ctx, d, txn.Aside, text, args)
		noteHolders(claims, rows)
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
		if _, err := c.askOne(ctx, d, txn.Aside, lock, lockArgs); err != nil {
			return err
		}
		if slices.ContainsFunc(claims, func(s *storedClaim) bool { return c.Tx.Knows(tokenFact(s.Token)) }) {
			if err := inside(false); err != nil {
				return err
			}
		}
		// Every connection may be in a transaction like this one. Then it looks itself, unless it could miss a row by its own delete.
		if d.IsFull() && c.seesLatest(ctx, d) {
			if err := inside(true); err != nil || !c.Tx.Wrote(d) || !slices.ContainsFunc(claims, func(s *storedClaim) bool { return s.holders.Len() == 0 }) {
				return err
			}
		}
	}

	outer := ctx
	ctx, cancel := context.WithTimeout(c.lendIdle(ctx), txn.ConnectionWait)
	defer cancel()
	var found answer
	turn := d.Visit(ctx)
	err := d.Afresh(ctx, func(tx *sql.Tx) error {
		if !joined {
			if _, err := tx.ExecContext(ctx, lock, lockArgs...); err != nil {
				return err
			}
		}
		text, args := c.readRows(claims, false)
		return found.read(tx.QueryContext(ctx, text, args...))
	})
	noteHolders(claims, found.rows)
	switch {
	case turn.End(err) == nil:
		return nil
	case ctx.Err() != nil && outer.Err() == nil:
		return d.Blame(fmt.Errorf("a look for a value of %s, which needs a connection of its own, has had no answer within %v: raise SetMaxOpenConns, or roll back, and try again", c.sql.Index, txn.ConnectionWait))
	}
	return d.Blame(new(Session).Failed(ctx, d, txn.Looks, err))
}

// seesLatest reports whether the transaction can read what has been committed in a database since it began there.
func (c *claimant) seesLatest(ctx context.Context, d *cluster.Database) bool {
	if d.Dialect != db.Postgres {
		return true
	}
	level, err := db.Texts(ctx, c.Tx.In(d), "SHOW transaction_isolation")
	return err == nil && level[0][0] == "read committed"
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
				claims[i].holders = claims[i].holders.Or(placement.SlotOf(cellID(row[0])))
			}
		}
	}
}

// askOne returns the rows that one shard gives for a statement of the router's own.
func (s Session) askOne(ctx context.Context, d *cluster.Database, use txn.Use, text string, args []any) ([][]any, error) {
	var a answer
	s.Preparer = nil
	err := s.read(ctx, []*cluster.Database{d}, use, func(_ int, conn Conn) error { return a.read(conn.QueryContext(ctx, text, args...)) })
	return a.rows, err
}

// peek is ask for a query that must not draw the transaction into a further database.
func (s Session) peek(ctx context.Context, databases []*cluster.Database, text string, args []any) (rows [][]any, err error) {
	var others []*cluster.Database
	for _, d := range databases {
		if s.Tx == nil || s.Tx.In(d) == nil {
			others = append(others, d)
			continue
		}
		found, err := s.askOne(ctx, d, txn.Aside, text, args)
		rows = append(rows, found...)
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	s.Tx = nil
	found, err := s.ask(ctx, others, text, args)
	return append(rows, found...), err
}
