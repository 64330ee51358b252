package reshard

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Finish drops the old tables of every database that a move has retired. Their tombstones stay, and so does all else in the
// home database. It first finishes the transactions that dead writers have left, so that none needs a retired database any more.
func (m *Mover) Finish(ctx context.Context) (*Result, error) {
	return m.change(ctx, func(ctx context.Context, s *session, result *Result) error {
		switch {
		case s.move != nil:
			return refuse("a move is under way, and only one that has been switched can be finished: see status")
		case s.record.Generation == 1:
			return refuse("no move has been switched, so there are no old tables")
		}
		indexes, err := s.unfinished(ctx)
		if err != nil || indexes == nil {
			return err
		}
		if err := s.checkGone(s.record); err != nil {
			return err
		}
		// The old tables are the only other copy, so the new ones have to be there.
		serving, err := s.everyRecord(ctx)
		if err != nil {
			return err
		}
		retired, err := s.members(ctx, s.withoutGone(indexes))
		if err != nil {
			return fmt.Errorf("%w. %s", err, goneAdvice)
		}
		// A retired database may have the outcome of a transaction that is still prepared in another.
		if err := s.settle(ctx, slices.Concat(serving, retired)...); err != nil {
			return fmt.Errorf("%w: no retired database can be dropped yet: %w", ErrRefused, err)
		}
		old, described := map[*database][]string{}, []string{}
		for _, d := range retired {
			if old[d], err = d.Retired(ctx); err != nil {
				return d.blame(err)
			}
			described = append(described, fmt.Sprintf("in database %s: %s", d.Name, list(old[d])))
		}
		if err := s.config.confirm("Drop these tables for good?\n  "+strings.Join(described, "\n  ")+"\n", nil); err != nil {
			return err
		}
		for d, tables := range old {
			if len(tables) > 0 {
				if err := d.engine.DropRetired(ctx, tables); err != nil {
					return d.blame(err)
				}
			}
		}
		if err := s.dropClaims(ctx); err != nil {
			return err
		}
		result.Changed = true
		return writeEntry(ctx, s.home, retiredEntry, []int(nil))
	})
}
