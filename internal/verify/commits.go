package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// settle returns once the transactions have ended that are prepared in some databases now. Each that does not end is a finding.
func (r *run) settle(ctx context.Context, databases ...*cluster.Database) error {
	if r.inDoubt {
		return nil
	}
	resolver := twophase.For(r.cluster.Cluster)
	resolver.Find = r.findTrusted
	finished, problems := make([]int, len(databases)), make([][]string, len(databases))
	err := cluster.Each(databases, func(i int, d *cluster.Database) (err error) {
		if finished[i], err = resolver.Settle(ctx, d); err == nil || errors.Is(err, twophase.ErrReplica) {
			return nil
		}
		// The failure may have been about the transaction of a live writer, which needs no help.
		before, err := resolver.InDoubt(ctx, d)
		if err = cmp.Or(err, admin.Sleep(ctx, db.IdleLimit)); err != nil {
			return err
		}
		open, err := resolver.InDoubt(ctx, d)
		for _, b := range open {
			if !slices.ContainsFunc(before, func(other twophase.Branch) bool { return other.ID == b.ID }) {
				continue
			}
			if done, _, cause := resolver.Resolve(ctx, b); done {
				finished[i]++
			} else {
				problems[i] = append(problems[i], describeDoubt(ctx, resolver, b, cause))
			}
		}
		return err
	})
	for i, d := range databases {
		r.report.Finished += finished[i]
		for _, problem := range problems[i] {
			r.find(Commit, d, "", "%s", problem)
			r.inDoubt = true
		}
	}
	return err
}

// findTrusted keeps another cluster's database from being asked for an outcome. It would say that the transaction has failed.
func (r *run) findTrusted(ctx context.Context, index int) (*cluster.Database, error) {
	d, err := r.cluster.Find(ctx, index)
	if err == nil && slices.Contains(r.cluster.Snapshot().Databases(), d) && !slices.Contains(r.trusted, d) {
		return nil, d.Blame(cluster.ErrMismatch)
	}
	return d, err
}

func describeDoubt(ctx context.Context, resolver twophase.Resolver, b twophase.Branch, cause error) string {
	advice := "Give verify the address of that database, and bring it up if it is down"
	if decider, err := resolver.Find(ctx, b.Decider); err == nil {
		advice = "Its outcome is in database " + decider.Name + ". Start an application, or run verify with an account that may write both databases: " +
			"on PostgreSQL, the application's role or a superuser"
	}
	if cause == nil {
		cause = fmt.Errorf("the transaction %s is in doubt, and its writer still has it", b.ID)
	}
	return fmt.Sprintf("%v. Its rows stay locked. %s. Until then nothing is repaired, and unique values and broadcast tables are not checked", cause, advice)
}

// commitTables checks that a cluster which can commit atomically has the tables for it.
func (r *run) commitTables(ctx context.Context) error {
	if len(r.trusted) < 2 || slices.ContainsFunc(r.trusted, func(d *cluster.Database) bool { return d.CannotPrepare(ctx) != "" }) {
		return nil
	}
	for _, d := range r.trusted {
		missing, err := twophase.Missing(ctx, r.cluster.At(d))
		if missing != nil && r.mayRepair() {
			err = twophase.MakeTables(ctx, r.cluster.At(d))
		}
		switch names := strings.Join(missing, " and "); {
		case err != nil && !db.IsDenied(err):
			return d.Blame(err)
		case missing == nil:
		case r.mayRepair() && err == nil:
			r.repaired(Commit, d, "", "it now has %s, which atomic commits need", names)
		case r.RequireCommitTables:
			r.find(Commit, d, "", "it lacks %s, which atomic commits need. Run verify with --repair, and with an account that may create tables", names)
		}
	}
	return nil
}

// makeNotes lets applications whose accounts may not create tables keep the beats. An account that may not either does without.
func (r *run) makeNotes(ctx context.Context) error {
	if !r.mayRepair() || len(r.trusted) < 2 {
		return nil
	}
	return cluster.Each(r.trusted, func(_ int, d *cluster.Database) error {
		if err := r.cluster.At(d).MakeNotes(ctx); !db.IsDenied(err) {
			return err
		}
		return nil
	})
}
