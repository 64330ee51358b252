package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// ErrAgain says that a statement has met a move or a changed table, and has had no effect. The front routes and sends it again,
// so it never reaches an application.
var ErrAgain = errors.New("gormflake: the statement has to be routed again")

// MaxSends is how often one statement is sent. A move takes a few of those.
const MaxSends = 20

// LimitSends returns the error of a statement that has been sent so many times. ErrAgain becomes a final one if that is too many.
func LimitSends(sent int, err error) error {
	if sent < MaxSends || !errors.Is(err, ErrAgain) {
		return err
	}
	return fmt.Errorf("%w, and the statement has failed %d times without any effect. Try again, and see gormflake reshard status. The last error was: %s",
		cluster.ErrMoving, sent, err.Error())
}

// MayBeMove reports whether a move could be the cause of an error. A tombstone fails a statement in many ways.
func MayBeMove(err error) bool {
	return db.IsRejection(err) && !db.IsAboutRows(err) || db.IsUnreachable(err)
}

// Failed is told of a statement's error in a shard. It returns ErrAgain, or the error for the application.
func (s *Session) Failed(ctx context.Context, d *cluster.Database, use txn.Use, err error) error {
	if s.Foreign == nil && db.IsStalePlan(err) {
		d.Renewal.Store(renewals.Add(1))
		if s.Tx == nil || s.Tx.Leave(d, use) {
			return fmt.Errorf("%w after %s", ErrAgain, err.Error())
		}
	}
	suspect(d, err)
	reported := err
	if s.Foreign == nil && MayBeMove(err) {
		reported = s.follow(ctx, d, use, err)
	}
	if !errors.Is(reported, ErrAgain) {
		s.Saw(d, err)
	}
	return reported
}

func (s *Session) follow(ctx context.Context, d *cluster.Database, use txn.Use, cause error) error {
	c, unreachable := s.Records(), db.IsUnreachable(cause)
	if !c.Follows() && !d.IsUnchecked() && (unreachable || db.IsFull(d.Pool)) {
		return cause // a better message is not worth a wait
	}
	// At a cut-over every connection of a pool can be in a transaction that has just failed. Those must not all wait for another.
	repeatable := !unreachable || use&txn.Writes == 0 || db.IsUnconnected(cause)
	var held db.Querier
	switch {
	case s.Tx == nil:
	case c.Follows() && !unreachable && s.Tx.Leave(d, use):
	case unreachable:
		repeatable = s.Tx.In(d) == nil
	case d.Dialect.AbortsOnError(): // the error has undone the transaction's other work there
		repeatable = false
		if db.IsFull(d.Pool) {
			s.Tx.GiveUp(d)
		}
	case s.HoldsLast(d):
		held = s.Tx.In(d)
	}

	var verdict cluster.Verdict
	var err error
	if unreachable {
		verdict, err = c.FollowHome(ctx, d)
	} else {
		verdict, err = c.Follow(ctx, d, held)
	}
	switch {
	case unreachable && !repeatable: // it may have been committed, which the errors of a move rule out
		return cause
	case err != nil:
		return err
	case verdict != cluster.Steady && db.IsOutdated(cause): // the mover has made or dropped several triggers in a row
		return fmt.Errorf("%w after %s", ErrAgain, cause.Error())
	case verdict == cluster.Announced:
		return fmt.Errorf("%w, and that may have caused this error: %w", cluster.ErrMoving, cause)
	case verdict != cluster.Changed:
		return cause
	case !repeatable:
		return fmt.Errorf("%w, and PostgreSQL has aborted the transaction, which had used the home database before: run it again", cluster.ErrMoved)
	}
	return ErrAgain
}

// CheckSteady refuses to make a table in a shard that has been retired, or is about to be.
func (s *Session) CheckSteady(ctx context.Context, d *cluster.Database) error {
	held, err := s.Held(ctx, d, txn.Writes)
	if err != nil {
		return err
	}
	return s.Records().At(d).In(held).CheckSteady(ctx)
}

// Reach is Conn for a shard, which may have been retired and switched off.
func (s *Session) Reach(ctx context.Context, d *cluster.Database, use txn.Use) (Conn, error) {
	conn, err := s.Conn(ctx, d, use)
	if err != nil && s.Foreign == nil && MayBeMove(err) && (s.Cluster.Follows() || d.IsUnchecked()) && (s.Tx == nil || s.Tx.In(d) == nil) {
		if verdict, failed := s.Records().FollowHome(ctx, d); failed == nil && verdict == cluster.Changed {
			return nil, ErrAgain
		} else if failed != nil && d.IsUnchecked() {
			return nil, d.Blame(failed)
		}
	}
	suspect(d, err)
	return conn, err
}

// suspect is told of an error that may be a server's silence, or a restore.
func suspect(d *cluster.Database, err error) {
	if errors.Is(err, context.DeadlineExceeded) {
		d.Suspect()
	} else if db.IsMissingTable(err) {
		d.MissesTable()
	}
}

// Refresh follows any move that has happened, ahead of work that cannot be sent again.
func (s *Session) Refresh(ctx context.Context) error { return s.Records().Refresh(ctx) }

// AwaitSwitch waits for a cut-over to end. It does not if the transaction holds the home database's last connection.
func (s *Session) AwaitSwitch(ctx context.Context) error {
	if s.HoldsLast(s.Cluster.Snapshot().Home) {
		return nil
	}
	return s.Records().AwaitSwitch(ctx)
}
