package reshard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// A writer that dies in a two-phase commit leaves prepared transactions, which keep their locks. No application may be running to
// finish those, so the mover does.

// resolveEvery is how often a step looks for them in each database.
const resolveEvery = time.Second

// resolver shares nothing with the session but its pools, so that it can work beside a step.
func (s *session) resolver() twophase.Resolver {
	record, home := s.record, s.home.Database
	return twophase.Resolver{Cluster: record.ID, Find: func(ctx context.Context, index int) (d *cluster.Database, err error) {
		if index == home.Index {
			return home, nil
		}
		name := record.NameOf(index)
		pool, err := s.pool(ctx, name)
		if err == nil {
			d, err = cluster.Connect(ctx, pool, name)
		}
		var stored cluster.Stored
		if err == nil {
			stored, err = d.On(nil).Stored(ctx)
		}
		if own := stored.Record; err == nil && (own == nil || own.ID != record.ID || own.Database != index) {
			err = errors.New("its DSN leads to another database")
		} else if err == nil {
			err = cluster.CheckOriginal(ctx, home.On(nil), d.On(nil))
		}
		if err != nil {
			return nil, fmt.Errorf("its outcome is in database %s: %w", name, err)
		}
		return d, nil
	}}
}

// keepResolving finishes a database's abandoned transactions until the step ends. Any of the step's statements may be waiting for one.
func (s *session) keepResolving(d *database) {
	if !s.exclusive {
		return
	}
	resolver := s.resolver()
	s.resolving.Go(func() {
		for admin.Sleep(s.running, resolveEvery) == nil {
			_, _ = resolver.Settle(s.running, d.Database) // settle reports a failure, where it matters
		}
	})
}

// settle returns once the transactions have ended that are prepared in some databases now. One that the mover's account may not
// finish is waited for.
func (s *session) settle(ctx context.Context, databases ...*database) error {
	for _, d := range databases {
		err := s.patience().Try(ctx, func(time.Duration) (obstacle string, err error) {
			if err := d.Conn.Confirm(); err != nil { // or a server that does not answer would be taken for a slow application
				return "", d.blame(err)
			}
			if _, err = s.resolver().Settle(ctx, d.Database); db.IsDenied(err) || errors.Is(err, context.DeadlineExceeded) {
				obstacle = "an application to finish a prepared transaction in database " + d.Name
			}
			return obstacle, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *group) sourceDatabases() (databases []*database) {
	for _, src := range g.sources {
		databases = append(databases, src.database)
	}
	return databases
}

// checkCommits names the databases of the next generation that have no two-phase commit. The applications may have chosen to do without.
func (g *group) checkCommits(ctx context.Context, found *findings) error {
	byObstacle := map[string][]string{}
	for _, index := range slices.Sorted(maps.Keys(g.databases)) {
		d := g.databases[index]
		if obstacle := d.CannotPrepare(ctx); obstacle != "" && (d == g.home || !slices.Contains(g.move.From, index)) {
			byObstacle[obstacle] = append(byObstacle[obstacle], d.Name)
		}
	}
	for _, obstacle := range slices.Sorted(maps.Keys(byObstacle)) {
		found.add(Finding{"commits", "in " + list(byObstacle[obstacle]), "a transaction that spans databases cannot be committed atomically. " +
			"After the switch, an application with no option for that refuses such a commit, and no longer starts, because " + obstacle, twophase.Ways, false})
	}
	return nil
}

// makeCommitTables follows complete, since on PostgreSQL the tables get the rights that a target's placement record has by then.
func (g *group) makeCommitTables(ctx context.Context) error {
	for _, d := range slices.Concat(g.targets, g.sourceDatabases(), []*database{g.home}) {
		switch err := twophase.MakeTables(ctx, d.Access); {
		case err == nil, db.IsDenied(err) && d.CannotPrepare(ctx) != "":
		case db.IsDenied(err):
			return d.blame(fmt.Errorf("%w. %s", err, twophase.RepairAdvice))
		default:
			return d.blame(err)
		}
	}
	return nil
}

func dropCommitTables(ctx context.Context, d *database) error {
	for _, table := range twophase.Tables(d.Dialect) {
		if err := d.Conn.Exec(ctx, "DROP TABLE IF EXISTS "+table); err != nil {
			return d.blame(err)
		}
	}
	return nil
}
