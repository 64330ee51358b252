package reshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

// Rejoin brings a home database up to date that a failover or a restore has taken back to a moment before a cut-over. To has the
// targets of the moves that it has lost, in their order, as the other steps' refusal lists them.
//
// It copies no row. If the home has its sharded tables again, Rejoin renames them as the cut-over did, with any rows that have been
// written to them since.
func (m *Mover) Rejoin(ctx context.Context, to []string) (*Result, error) {
	return runUnchecked(ctx, m, true, func(ctx context.Context, s *session) (result *Result, err error) {
		s.rejoining = true
		newest, err := s.findNewest(ctx, to)
		if err == nil {
			err = s.rejoin(ctx, newest)
		}
		if err != nil {
			return nil, err
		}
		result = &Result{Changed: true}
		result.Status, err = s.status(ctx)
		return result, err
	})
}

// findNewest follows the records from some targets to the databases that have the rows now.
func (s *session) findNewest(ctx context.Context, to []string) (newest placement.Record, err error) {
	if len(to) == 0 {
		return newest, refuse("rejoin needs the targets of the move that the home database has lost")
	}
	s.record.Names = slices.Concat(s.record.Names[:usedNames(s.record)], to)
	wanted := slices.Concat(s.record.Shards(), s.indexesOf(to))
	for {
		if _, err := s.members(ctx, s.withoutGone(wanted)); errors.Is(err, errTargetOrder) || errors.Is(err, cluster.ErrInUse) {
			return newest, err
		} else if err != nil {
			return newest, fmt.Errorf("%w. %s", err, goneAdvice)
		}
		found, err := s.lostCutOver(ctx)
		if found == nil {
			return newest, cmp.Or(err, refuse("no database shows a cut-over that the home database has lost: see status"))
		} else if found.Generation == newest.Generation {
			return newest, s.checkGone(newest)
		}
		newest, wanted = *found, found.Shards()
		s.record.Names = newest.Names[:usedNames(newest)]
	}
}

// rejoin takes all that the home has lost as one move whose cut-over has happened, and publishes it.
func (s *session) rejoin(ctx context.Context, newest placement.Record) error {
	lost := &move{Move: placement.Move{Owners: newest.Owners}, Generation: s.record.Generation, Names: s.record.Names, Stage: Copied}
	for index := range lost.Names {
		if had, has := s.record.SlotsOf(index).Len() > 0, newest.SlotsOf(index).Len() > 0; has && !had {
			lost.To = append(lost.To, index)
		} else if !has && (had || index >= usedNames(s.record)) {
			lost.From = append(lost.From, s.withoutGone([]int{index})...)
		}
	}
	s.move = lost
	g, err := s.group(ctx)
	if err != nil {
		return err
	}
	// The home may not know of every table that has moved.
	serving := g.targets[0]
	described, err := serving.engine.Describe(ctx, serving.stored.Tables)
	if err != nil {
		return serving.blame(err)
	}
	g.tables, lost.Tables = serving.stored.Tables, described.Names()
	stale, err := s.unretired(ctx, lost.From)
	if err != nil {
		return err
	}
	question := fmt.Sprintf("Record in the home database that the shards are %s?", list(s.names(newest.Shards())))
	for _, d := range stale {
		question = fmt.Sprintf("The sharded tables in database %s will be renamed to gormflake_old_*, and lose their foreign keys to its other tables. "+
			"Rows that were written to them after the failover stay there. %s", d.Name, question)
	}
	if err := s.config.confirm(question, nil); err != nil {
		return err
	}
	for _, d := range s.databases {
		if d.accept != nil {
			if err := d.accept(ctx); err != nil {
				return d.blame(err)
			}
		}
	}
	for _, src := range g.sources {
		if slices.Contains(stale, src.database) {
			if err := s.onTables(ctx, src.database, func(wait time.Duration) error { return g.retireAgain(ctx, src, wait) }); err != nil {
				return err
			}
		}
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	s.record.Generation, s.record.Owners, s.record.Next = newest.Generation, newest.Owners, nil
	return g.publish(ctx)
}

// retireAgain does to a source what the cut-over did, without taking anything from it.
func (g *group) retireAgain(ctx context.Context, src *source, wait time.Duration) error {
	if _, err := src.engine.Unretire(ctx, g.move.Tables, wait); err != nil { // it may be back between two renames
		return err
	}
	all, err := src.engine.Describe(ctx, nil)
	if err != nil {
		return err
	}
	present := slices.DeleteFunc(slices.Clone(g.tables), func(t placement.Table) bool { // some may have been created later
		return !slices.ContainsFunc(all.Others, func(name string) bool { return strings.EqualFold(name, t.Name) })
	})
	if len(present) == 0 {
		return nil
	}
	moved, err := src.engine.Describe(ctx, slices.Concat(present, g.home.stored.Broadcast))
	if err != nil {
		return err
	}
	for _, p := range moved.Programs {
		if slices.ContainsFunc(p.Bound, func(table string) bool { return moved.Table(table) != nil }) {
			return refuse("the %s %s would follow its table through the rename, and go on reading the old rows. Drop it, and run rejoin again", p.Kind, p.Name)
		}
	}
	crossing := slices.DeleteFunc(slices.Clone(moved.ForeignKeys), func(k schema.ForeignKey) bool {
		return k.Outside || (moved.Table(k.Child) == nil) == (moved.Table(k.Parent) == nil)
	})
	if err := src.engine.DropForeignKeys(ctx, crossing, wait); err != nil {
		return err
	}
	if err := src.engine.Capture(ctx, moved, wait); err != nil { // for the log, whose new name says that the source is retired
		return err
	}
	if err := src.engine.PrepareLock(ctx, moved, wait); err != nil {
		return err
	}
	if err = src.engine.Lock(ctx, moved, wait); err == nil {
		err = src.engine.Retire(ctx, moved.Names())
	}
	return errors.Join(err, src.engine.Unlock(ctx))
}
