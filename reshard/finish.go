package reshard

import (
	"context"
	"fmt"
	"strings"
)

// Finish drops the old tables of every database that a move has retired. Their tombstones stay, and so does all else in the
// home database.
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
		if _, err := s.everyRecord(ctx); err != nil {
			return err
		}
		retired, err := s.members(ctx, s.withoutGone(indexes))
		if err != nil {
			return fmt.Errorf("%w. %s", err, goneAdvice)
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
		result.Changed = true
		return writeEntry(ctx, s.home, retiredEntry, []int(nil))
	})
}
