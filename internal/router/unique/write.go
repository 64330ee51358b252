package unique

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/shard"
)

// A claimedWrite is an INSERT or an UPDATE whose rows need claims first.
type claimedWrite struct {
	// Session has a transaction.
	session.Session
	snapshot *cluster.Snapshot
	plan     *plan.Plan
	args     plan.Arguments

	// held are the claims that it has won, and heldIn the home's transaction that has them.
	held   []*claim
	heldIn txn.Participant
	wrote  bool
	// locked is true once it holds locks on rows.
	locked bool
}

// claiming runs such a write, as one unit.
func claiming(ctx context.Context, s *session.Session, snapshot *cluster.Snapshot, p *plan.Plan, args plan.Arguments, work func(*claimedWrite) error) error {
	return s.Atomically(ctx, func(s session.Session) (err error) {
		w := &claimedWrite{Session: s, snapshot: snapshot, plan: p, args: args}
		err = session.ErrPanicked
		defer func() {
			if err != nil && w.wrote {
				s.Tx.Fail(err)
			}
		}()
		return work(w)
	})
}

func (w *claimedWrite) claimant(u *placement.Unique) *claimant {
	c := newClaimant(w.Session, w.snapshot, w.plan.ClaimSQL(u, w.args))
	c.late = c.late || w.locked
	return c
}

// take is that of a claimant, and notes what it has won.
func (w *claimedWrite) take(ctx context.Context, c *claimant, claims []*claim) error {
	if err := c.take(ctx, claims); err != nil || len(claims) == 0 {
		return err
	}
	for _, one := range claims {
		if one.outcome == won {
			w.held = append(w.held, one)
		}
	}
	if w.heldIn == nil {
		w.heldIn = w.Tx.In(w.snapshot.Home)
	}
	return nil
}

var errOvertaken = errors.New("a move has overtaken the write")

// visit goes through the databases of some slots, and locks the marks in each first.
func (w *claimedWrite) visit(ctx context.Context, slots placement.Slots, do session.Visit) error {
	home := w.snapshot.Home
	if err := w.CheckSingle(w.snapshot, slots); err != nil {
		return err
	}
	_, err := w.InOrder(ctx, w.snapshot, slots, txn.Writes, func(d *cluster.Database, own placement.Slots, conn session.Conn) error {
		// A transaction leaves a database in which its only statement has met a move, and the claims go with it.
		if !w.wrote && (!w.snapshot.IsShard(d) || w.heldIn != nil && w.heldIn != w.Tx.In(home)) {
			return errOvertaken
		}
		if err := w.lockMarks(ctx, d, own); err != nil {
			return err
		}
		if err := w.Tx.ReadInWrite(ctx, d, session.UseOf(w.plan)); err != nil {
			return err
		}
		if err := do(d, own, conn); err != nil {
			return err
		}
		w.wrote = true
		if w.heldIn != nil {
			w.Tx.CommitFirst(home)
		}
		return nil
	})
	var blamed *shard.DatabaseError
	switch {
	case err == nil:
	case errors.Is(err, errOvertaken):
		return session.ErrAgain
	case !db.IsRejection(err):
		w.Tx.Fail(err)
	case w.snapshot.SoleOwner(slots) != nil && errors.As(err, &blamed): // it keeps the driver's own error, as any write to one database does
		return blamed.Err
	}
	return err
}

func (w *claimedWrite) lockMarks(ctx context.Context, d *cluster.Database, slots placement.Slots) error {
	var marks []int64
	var reused []string
	for _, one := range w.held {
		if !slots.Has(one.slot) || d == w.snapshot.Home {
			continue
		}
		if marks = append(marks, one.mark); one.reused && d.Dialect == db.MySQL {
			reused = append(reused, strconv.FormatInt(one.mark, 10))
		}
	}
	slices.Sort(marks)
	for some := range slices.Chunk(marks, claimsAtOnce) {
		text, args := plan.LockMarks(d.Dialect, some)
		if _, err := w.Tx.In(d).ExecContext(ctx, text, args...); err != nil {
			return err
		}
	}
	// After a restart, InnoDB gives a prepared transaction back only the locks of the rows that it has changed.
	for some := range slices.Chunk(reused, claimsAtOnce) {
		if err := db.ExecAll(ctx, w.Tx.In(d), "DELETE m FROM "+placement.MarksTable+" m FORCE INDEX (PRIMARY) WHERE mark IN ("+strings.Join(some, ", ")+")"); err != nil {
			return err
		}
	}
	return nil
}

// Write claims the unique values of an INSERT or an UPDATE, and sends each of its databases its part.
func Write(ctx context.Context, c session.Statement, send session.Sender) (replies []session.Reply, err error) {
	ask := func(r session.Reply, conn session.Conn, text string, args []any) error {
		if err := send(&r, conn, text, args); err != nil {
			return err
		}
		replies = append(replies, r)
		return c.CompareColumns(replies)
	}
	if c.NewRows == nil {
		err = claiming(ctx, c.Session, c.Snapshot, c.Plan, c.Bound, func(w *claimedWrite) error { return w.update(ctx, &c, ask) })
		return replies, err
	}
	err = Insert(ctx, c.NewRows, c.Plan, c.Bound, func(d *cluster.Database, rows []int, conn session.Conn) error {
		text, args := c.Text, c.Args
		if len(rows) < len(c.Plan.Rows) {
			text, args = c.Plan.WithRows(c.Bound, rows)
		}
		return ask(session.Reply{Database: d, Rows: rows}, conn, text, args)
	}, nil)
	return replies, err
}
