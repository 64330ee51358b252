package query

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Written is what a statement has done.
type Written struct {
	Databases []string `json:"databases"`
	// Affected is nil for a statement that counts no rows.
	Affected *int64 `json:"rows_affected,omitempty"`
	// Rows is set for one that may return some. The caller closes them.
	Rows *sql.Rows `json:"-"`
}

// Write runs any one statement, once confirm has accepted the databases that it will reach. It holds no lock until then.
func (c *Cluster) Write(ctx context.Context, text string, confirm func(databases []string) error) (w Written, err error) {
	statement := c.router.Plan(text).Statement
	if err := checkStatement(statement); err != nil {
		return w, err
	}
	s := c.session
	if s.Pinned != nil && !c.router.Snapshot().IsShard(s.Pinned) {
		return w, errors.New("the home database is no shard, and gets the writes of its own tables without --on")
	}
	call, err := c.router.Route(ctx, &s, text, nil)
	if err != nil {
		return w, err
	}
	w.Databases = reached(&call)
	if err := confirm(w.Databases); err != nil {
		return w, err
	}
	if err := s.Records().Reread(ctx); err != nil { // the answer may have taken long
		return w, err
	}
	switch returns := sqlparse.Tokens(statement.Dialect, text).Has("returning"); statement.Body.(type) {
	case *sqlparse.Query:
		err = c.writeRows(ctx, s, text, true, &w)
	case *sqlparse.Insert, *sqlparse.Update, *sqlparse.Delete:
		err = c.writeRows(ctx, s, text, returns, &w)
	default: // much else cannot run in a transaction
		_, defines := statement.Body.(*sqlparse.Definition)
		err = c.send(ctx, &s, text, w.Databases, func(ctx context.Context, call *router.Call) (err error) {
			if defines {
				_, err = call.Exec(ctx)
			} else {
				w.Rows, err = call.Query(ctx)
			}
			return err
		})
	}
	return w, err
}

// writeRows runs a statement in a transaction. The rows that it returns are held until that is committed, so that a slow
// reader keeps no lock, and a closed pipe undoes nothing.
func (c *Cluster) writeRows(ctx context.Context, s session.Session, text string, returns bool, w *Written) (err error) {
	s.Tx = new(txn.Tx)
	s.Tx.Init(ctx, s.TxOptions(nil))
	defer func() { _ = s.Tx.Rollback() }() // after a commit it does nothing
	var answer session.Answer
	var used *cluster.Snapshot
	err = c.send(ctx, &s, text, w.Databases, func(ctx context.Context, call *router.Call) error {
		if used = call.Snapshot; returns {
			return answer.Read(call.Query(ctx))
		}
		result, err := call.Exec(ctx)
		if err == nil {
			w.Affected = new(int64)
			*w.Affected, err = result.RowsAffected()
		}
		return err
	})
	if err != nil {
		return err
	}
	// A process that takes itself for the only one changes the record with no new version. It still waits for open transactions, so
	// it either shows its change now, or sees this write.
	if err := (cluster.Keeper{Cluster: s.Cluster}).Reread(ctx); err != nil {
		return err
	} else if c.router.Snapshot().Tables != used.Tables {
		return errors.New("the placement record has changed meanwhile, so nothing was written: run the command again")
	}
	if err := s.Tx.Commit(); err != nil || !returns {
		return err
	}
	w.Rows, err = answer.Replay(ctx)
	return err
}

// send routes a statement again, and runs it unless it would now reach a database that was not confirmed.
func (c *Cluster) send(ctx context.Context, s *session.Session, text string, confirmed []string, run func(context.Context, *router.Call) error) error {
	return c.router.Send(ctx, func(ctx context.Context) (string, error) {
		call, err := c.router.Route(ctx, s, text, nil)
		if err != nil {
			return text, err
		}
		for _, name := range reached(&call) {
			if !slices.Contains(confirmed, name) {
				return text, fmt.Errorf("the statement would now reach database %s too, so nothing was written: run the command again", name)
			}
		}
		return text, run(ctx, &call)
	})
}

// reached returns the names of the databases that a routed statement may write.
func reached(call *router.Call) []string {
	return names(slices.DeleteFunc(slices.Clone(call.Snapshot.Databases()), func(d *cluster.Database) bool {
		switch {
		case call.Plan.Step == plan.BroadcastWrite{}, call.Plan.Step == plan.UniqueWrite{} && d == call.Snapshot.Home:
			return false
		case call.Databases != nil:
			return !slices.Contains(call.Databases, d)
		}
		return d != call.Database
	}))
}
