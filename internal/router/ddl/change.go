package ddl

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/shard"
)

// A ranChange is the text of a change that the transaction has made everywhere.
type ranChange string

// Apply runs DDL in one database after another, so that after a failure halfway it can be run again.
func Apply(ctx context.Context, s *session.Session, databases []*cluster.Database, change Change, run func(*cluster.Database) error) error {
	if err := s.BeforeDDL(); err != nil {
		return err
	}
	home := s.Cluster.Snapshot().Home
	undoable := s.Tx != nil && home.Dialect.RollsBackDDL()
	if s.Tx != nil {
		s.Tx.CommitLast(home)
	}
	r := changeRun{session: s, change: change, run: run}
	err := r.all(ctx, databases, r.begin)
	if err == nil {
		err = r.all(ctx, r.undecided, r.decide)
	}
	switch {
	case err != nil && !undoable && r.made > 0:
		return fmt.Errorf("gormflake: the change has been made in only some databases, and continues when it is run again: %w", err)
	case err != nil:
		return err
	case !undoable:
		return r.all(ctx, databases, change.end)
	}
	// The entries outlast the commits, which can fail halfway too.
	txn.Note(s.Tx, ranChange(change.Text))
	s.Afterwards(func(ctx context.Context, ended *session.Session, committed bool) error {
		if !committed {
			return nil
		}
		return cluster.Each(databases, func(_ int, d *cluster.Database) error { return change.end(ctx, ended.Records().At(d)) })
	})
	return nil
}

// A changeRun is one attempt at a change.
type changeRun struct {
	session *session.Session
	change  Change
	run     func(*cluster.Database) error

	made      int                 // how many databases are known to have the change
	effect    placement.Effect    // that it had in one of them
	undecided []*cluster.Database // where an earlier attempt ended with an unknown outcome
}

// begin makes the change in a database, unless an earlier attempt has, or may have.
func (r *changeRun) begin(ctx context.Context, a cluster.Access) error {
	noted, err := r.change.noted(ctx, a)
	switch tx := r.session.Tx; {
	case err != nil:
		return err
	case noted == nil || tx != nil && txn.Knows(tx, ranChange(r.change.Text)): // the entry is then this transaction's own
		return r.ensure(ctx, a, placement.Effect{})
	case noted.Empty():
		r.undecided = append(r.undecided, a.Database)
		return nil
	}
	return r.ensure(ctx, a, *noted)
}

// decide judges an unknown outcome by what the change has done elsewhere.
func (r *changeRun) decide(ctx context.Context, a cluster.Access) error {
	return r.ensure(ctx, a, r.effect)
}

// ensure runs the change, unless the database shows this effect already.
func (r *changeRun) ensure(ctx context.Context, a cluster.Access, effect placement.Effect) (err error) {
	shown := false
	if !effect.Empty() {
		shown, err = r.change.shows(ctx, a, effect)
	}
	if err == nil && !shown {
		effect, err = r.change.run(ctx, a, func() error { return r.run(a.Database) })
	}
	if err == nil {
		r.made, r.effect = r.made+1, effect
	}
	return err
}

// all calls step for one database after another, with what the session holds there.
func (r *changeRun) all(ctx context.Context, databases []*cluster.Database, step func(context.Context, cluster.Access) error) error {
	for _, d := range databases {
		held, err := r.session.Held(ctx, d, txn.Writes)
		if err == nil {
			err = step(ctx, d.In(held))
		}
		if err == nil {
			continue
		}
		var blamed *shard.DatabaseError
		if !errors.As(err, &blamed) {
			err = d.Blame(err)
		}
		if r.session.Tx != nil && r.made > 0 {
			r.session.Tx.Fail(err)
		}
		return err
	}
	return nil
}
