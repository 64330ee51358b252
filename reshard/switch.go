package reshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/placement"
)

// Switch compares the checksums once more, and cuts over to the targets. Statements on sharded tables wait for that moment, and
// are then sent to the new databases. There is no abort afterwards, so it refuses while a running process says that it is not ready.
func (m *Mover) Switch(ctx context.Context) (*Result, error) {
	return m.change(ctx, func(ctx context.Context, s *session, result *Result) error {
		switch {
		case s.move == nil && s.record.Generation > 1:
			return nil
		case s.move == nil:
			return refuse("no move is under way: run copy first")
		case s.move.Stage == Aborting:
			return errAborting
		case s.move.Stage != Copied:
			return refuse("the copy has not ended: run copy again")
		}
		g, err := s.group(ctx)
		if err != nil {
			return err
		}
		happened, err := s.hasHappened(ctx)
		if err == nil && !happened {
			result.Stall, err = g.switchOver(ctx)
		}
		if err != nil {
			return err
		}
		result.Changed = true
		if err := g.publish(ctx, func() error { return g.claimRows(ctx, admin.NewPacer(0)) }); err != nil {
			return fmt.Errorf("the cut-over has happened, and applications follow it. Run switch again to complete it: %w", err)
		}
		return nil
	})
}

func (g *group) switchOver(ctx context.Context) (stall time.Duration, err error) {
	if err := g.withdraw(ctx); err != nil {
		return 0, err
	}
	records, err := g.everyRecord(ctx, g.move.To...)
	if err != nil {
		return 0, err
	}
	if err := g.checkReady(ctx); err != nil {
		return 0, err
	}
	if err := g.hearProcesses(ctx); err != nil {
		return 0, err
	}
	question := fmt.Sprintf("Every application must have WithDatabases, and be able to open %s. Cut over?", list(g.names(g.move.To)))
	if err := g.config.confirm(question, nil); err != nil {
		return 0, err
	}
	if err := g.settle(ctx, g.sourceDatabases()...); err != nil {
		return 0, err
	}
	for _, step := range []func(context.Context) error{
		g.startLoading, g.verifyAndNoteStorage, g.doubtClaims, g.checkReady, g.complete, g.makeCommitTables, g.grantNotes, g.markOriginals,
		func(ctx context.Context) error { return share(ctx, records) },
		g.checkProcessesAgain,
	} {
		if err := step(ctx); err != nil {
			return 0, err
		}
	}
	g.say("cutting over")
	g.move.Dropping = true
	if err := g.save(ctx); err != nil {
		return 0, err
	}
	err = g.patiently(ctx, "the transactions that hold sharded tables", func(wait time.Duration) (err error) {
		stall, err = g.attempt(ctx, wait)
		return cmp.Or(g.admitWriters(ctx, err), err)
	})
	if err == nil {
		return stall, nil
	}
	// The last rename may have been made although its answer was lost.
	if happened, unknown := g.hasHappened(ctx); happened || unknown != nil {
		return 0, fmt.Errorf("%w. The cut-over may have happened: run switch again", err)
	}
	if dropped := g.move.dropped(); dropped != nil {
		err = fmt.Errorf("%w. These foreign keys may have been dropped already, and abort puts them back: %s", err, list(dropped))
	}
	return 0, errors.Join(err, g.withdraw(ctx))
}

// checkReady looks for what has come to stand in the way since the plan.
func (g *group) checkReady(ctx context.Context) error {
	if err := g.inspect(ctx); err != nil {
		return err
	}
	var found findings
	for _, src := range g.sources {
		g.judgeForeignKeys(src, &found, nil)
	}
	g.findObstacles(&found)
	if err := cmp.Or(g.findHazards(ctx, &found), found.refusal()); err != nil {
		return err
	}
	for _, d := range g.targets {
		if now, err := g.definitions(ctx, d); err != nil {
			return err
		} else if now != g.move.Filled[d.Index] {
			return diverged("the tables of database %s have been changed since the copy", d.Name)
		}
	}
	return nil
}

// announce puts the next slot table on the sources' records, or takes it off. It has no effect until the cut-over has happened.
func (g *group) announce(ctx context.Context, next *placement.Move) error {
	record := g.record
	record.Next = next
	// The home's is there for as long as any other, so that status and copy can go by it.
	databases := []*database{g.home}
	for _, src := range g.sources {
		if src.database != g.home {
			databases = append(databases, src.database)
		}
	}
	if next == nil {
		slices.Reverse(databases)
	}
	return g.write(ctx, databases, record)
}

// withdraw takes back a cut-over that has not happened: its renames, and then its announcement.
func (g *group) withdraw(ctx context.Context) error {
	if g.record.Next == nil {
		return nil
	}
	if err := g.unretire(ctx); err != nil {
		return err
	}
	return g.announce(ctx, nil)
}

func (g *group) unretire(ctx context.Context) error {
	anyRenamed := false
	for _, src := range g.sources {
		err := g.onTables(ctx, src.database, func(wait time.Duration) error {
			renamed, err := src.engine.Unretire(ctx, g.move.Tables, wait)
			anyRenamed = anyRenamed || renamed
			return err
		})
		if err != nil {
			return err
		}
	}
	if anyRenamed { // a statement that has just missed a table must still find the announcement
		return admin.Sleep(ctx, time.Second)
	}
	return nil
}

// publish follows the cut-over. Applications need none of it, so a database that is down keeps nothing else from being done.
// The move ends only once any last steps have succeeded.
func (g *group) publish(ctx context.Context, last ...func() error) error {
	g.say("closing the old tables, and telling every database of the new shards")
	var failures []error
	for _, src := range g.sources {
		failures = append(failures,
			g.onTables(ctx, src.database, func(wait time.Duration) error { return src.engine.CreateTombstones(ctx, g.move.Tables, wait) }),
			g.onTables(ctx, src.database, func(wait time.Duration) error { return src.engine.StopCapture(ctx, wait) }))
		if src.database == g.home && g.home.stored.Broadcast != nil {
			failures = append(failures, g.onTables(ctx, g.home, func(wait time.Duration) error {
				keys, err := g.home.RetiredKeys(ctx)
				return cmp.Or(err, g.home.engine.DropForeignKeys(ctx, keys, wait))
			}))
		}
	}
	if err := errors.Join(append(failures, g.writeRecords(ctx))...); err != nil {
		return err
	}
	for _, step := range last {
		if err := step(); err != nil {
			return err
		}
	}
	retired, err := g.unfinished(ctx)
	if err != nil {
		return err
	}
	if err := writeEntry(ctx, g.home, retiredEntry, slices.Compact(slices.Sorted(slices.Values(append(retired, g.move.From...))))); err != nil {
		return err
	}
	g.move = nil
	return g.save(ctx)
}

func (g *group) writeRecords(ctx context.Context) error {
	records, err := g.everyRecord(ctx, slices.Concat(g.move.From, g.move.To)...)
	if err != nil {
		return err
	}
	if err := share(ctx, records); err != nil {
		return err
	}
	next := g.record
	if next.Generation == g.move.Generation {
		next = next.After(&g.move.Move)
	}
	if err := g.write(ctx, records, next); err != nil {
		return err
	}
	return g.eachTarget(func(d *database) error {
		return errors.Join(d.SetEntry(ctx, cutOverEntry, ""), d.SetEntry(ctx, grantedEntry, ""), d.SetEntry(ctx, madeEntry, ""))
	})
}
