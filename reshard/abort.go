package reshard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// Abort takes back a move whose cut-over has not happened. It removes the log, its triggers and all that it has made in the
// targets, and puts back the records and any foreign key as they were.
func (m *Mover) Abort(ctx context.Context) (*Result, error) {
	return m.change(ctx, func(ctx context.Context, s *session, result *Result) error {
		const tooLate = "the cut-over has happened, and the old tables are out of date. The way back is a move into a new database"
		if s.move == nil {
			retired, err := s.unfinished(ctx)
			if retired != nil {
				return refuse(tooLate)
			}
			return err
		}
		if happened, err := s.hasHappened(ctx); err != nil {
			return err
		} else if happened {
			return refuse(tooLate + ". Run switch again first")
		}
		if err := cmp.Or(s.checkGone(s.record), s.reachTargets(ctx)); err != nil {
			return err
		}
		question := fmt.Sprintf("Abort the move, and drop the copies in %s?", list(s.names(s.move.To)))
		if err := s.config.confirm(question, nil); err != nil {
			return err
		}
		result.Changed = true
		return s.abort(ctx)
	})
}

// reachTargets refuses to go on without a target's word that it is not serving. The home may have lost the cut-over, and an abort
// would then erase its only record of where the rows are.
func (s *session) reachTargets(ctx context.Context) error {
	_, err := s.reach(ctx, s.withoutGone(s.move.To))
	if err == nil {
		_, err = s.members(ctx, s.withoutGone(s.move.WithSchema))
	}
	if err != nil {
		return fmt.Errorf("%w: a target that has not answered may hold the live rows, if the home database is back at a moment before the cut-over. "+
			"Check its DSN. Only if it has gone for good, and no switch has been run, pass --gone NAME. The cause: %w", ErrRefused, err)
	}
	return nil
}

func (s *session) abort(ctx context.Context) error {
	sources, err := s.members(ctx, s.move.From)
	if err != nil {
		return err
	}
	g := &group{session: s}
	for _, d := range sources {
		g.sources = append(g.sources, &source{database: d})
	}
	if err := g.withdraw(ctx); err != nil {
		return err
	}
	if err := cmp.Or(s.stopAsking(ctx), s.advance(ctx, Aborting)); err != nil {
		return err
	}
	for _, d := range sources {
		s.say("removing the log from database %s", d.Name)
		if err := s.onTables(ctx, d, func(wait time.Duration) error {
			if err := d.engine.StopCapture(ctx, wait); err != nil {
				return err
			}
			return d.engine.RestoreForeignKeys(ctx, s.move.lost(d, atCopy, atSwitch), wait)
		}); err != nil {
			return err
		}
	}
	if err := s.emptyTargets(ctx); err != nil {
		return fmt.Errorf("the sources are as they were, and a target is not. Run abort again: %w", err)
	}
	records, err := s.everyRecord(ctx)
	if err != nil {
		return err
	}
	if err := s.dropClaims(ctx); err != nil {
		return err
	}
	if len(records) == 1 { // the home is the only database again, and has no use for them
		if err := dropCommitTables(ctx, s.home); err != nil {
			return err
		}
	}
	record := s.record
	record.Names = record.Names[:len(record.Names)-len(s.move.To)]
	if record.Generation == 1 {
		record.Names, record.Home = nil, 0
	}
	if err := s.write(ctx, records, record); err != nil {
		return err
	}
	if err := s.home.SetEntry(ctx, placement.DroppedEntry(s.move.Generation), ""); err != nil {
		return s.home.blame(err)
	}
	s.move = nil
	return s.save(ctx)
}

func (s *session) emptyTargets(ctx context.Context) error {
	for _, index := range s.withoutGone(s.move.To) {
		d := s.databases[index]
		s.say("dropping the copies in database %s", d.Name)
		if err := undo(ctx, d); err != nil {
			return d.blame(err)
		}
		if err := dropCommitTables(ctx, d); err != nil {
			return err
		}
		s.move.WithSchema = slices.DeleteFunc(s.move.WithSchema, func(other int) bool { return other == index })
		if err := s.save(ctx); err != nil {
			return err
		}
		if err := d.Conn.Exec(ctx, "DROP TABLE IF EXISTS "+placement.TableName, "DROP TABLE IF EXISTS "+cluster.NotesTable); err != nil {
			return d.blame(err)
		}
	}
	return nil
}
