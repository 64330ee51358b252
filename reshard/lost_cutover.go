package reshard

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
)

// A move keeps its state in the home database, and a failover or a restore can take that back to a moment before a cut-over.
// A step that believed it would overwrite the new shards with old rows. So every step asks the other databases first.

// checkHome refuses a home database that has lost a cut-over.
func (s *session) checkHome(ctx context.Context) error {
	if err := s.ask(ctx, s.inUse()); err != nil {
		return err
	}
	newer, err := s.lostCutOver(ctx)
	if newer == nil {
		return err
	}
	if !s.exclusive { // a mover may have cut over since the home was read
		now, err := s.home.In(s.home.Conn).Stored(ctx)
		if before := s.home.stored; err != nil || now.Entry(moveEntry) != before.Entry(moveEntry) || now.Record != nil && now.Record.Generation != before.Record.Generation {
			return s.home.blame(err)
		}
	}
	return refuse("the home database is back at a moment before a cut-over, as after a failover or a restore. It has generation %d, and the rows have moved on to "+
		"generation %d, with the shards %s. Going on would overwrite newer rows. Restore the home to a later moment, or bring it up to date with: gormflake reshard rejoin --to %s",
		s.record.Generation, newer.Generation, list(namesIn(*newer, newer.Shards())), lostTargets(s.record, *newer))
}

// lostTargets lists the databases that have got slots between two records, as rejoin takes them.
func lostTargets(older, newer placement.Record) string {
	return strings.Join(newer.Names[usedNames(older):usedNames(newer)], ",")
}

// usedNames counts the databases that have had slots. Any further names in a record are those of a move's targets.
func usedNames(r placement.Record) int { return slices.Max(r.Owners) + 1 }

// inUse returns the shards, and the targets of the move if there is one.
func (s *session) inUse() []int {
	if s.move == nil {
		return s.record.Shards()
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.record.Shards(), s.move.To))))
}

// ask opens those of some databases that answer. A step that needs one of the others gets its error then, so none is written to unasked.
func (s *session) ask(ctx context.Context, indexes []int) error {
	for _, index := range indexes {
		if _, err := s.reach(ctx, []int{index}); errors.Is(err, ErrRefused) && !slices.Contains(s.indexesOf(s.config.gone), index) {
			return err
		}
	}
	return nil
}

// lostCutOver returns the newest record that the open databases show to be in use, or nil if the home knows of it.
func (s *session) lostCutOver(ctx context.Context) (*placement.Record, error) {
	newest, published := s.record, false
	for _, d := range s.databases {
		shown, err := s.shownBy(ctx, d)
		if err != nil {
			return nil, err
		}
		if shown.Generation > newest.Generation {
			newest = shown
		}
		// A target loses that entry only after the home's record has been written.
		published = published || shown.Generation > s.record.Generation && d.Index >= usedNames(s.record) && d.stored.Entry(madeEntry) == ""
	}
	if newest.Generation == s.record.Generation {
		return nil, nil
	}
	if s.record.Next != nil && newest.Generation == s.record.Generation+1 && !published {
		if live, err := s.unretired(ctx, s.record.Next.From); err != nil || live == nil {
			return nil, err // a switch has stopped after its cut-over, and can be run again
		}
	}
	return &newest, nil
}

// shownBy returns the record by which applications go, as far as one database knows. It is the zero record if that knows nothing.
func (s *session) shownBy(ctx context.Context, d *database) (shown placement.Record, err error) {
	switch own := d.stored.Record; {
	case own == nil || d == s.home:
		return shown, nil
	case own.IsFilling():
		attempt, err := readEntry[int](d.stored, cutOverEntry)
		if err != nil || attempt == 0 || s.move != nil && attempt <= s.move.Attempts {
			return shown, d.blame(err)
		}
		// The home has lost that attempt, and with it the outcome. It has failed if another source still has its tables.
		live, err := s.unretired(ctx, slices.DeleteFunc(s.record.Shards(), func(index int) bool { return index == s.home.Index || own.SlotsOf(index).Len() > 0 }))
		if live == nil {
			shown = *own
		}
		return shown, err
	case own.Next != nil && slices.Index(own.Next.From, d.Index) == len(own.Next.From)-1:
		if live, err := s.unretired(ctx, []int{d.Index}); err != nil || live == nil {
			return own.After(own.Next), err
		}
	}
	return *d.stored.Record, nil
}

// unretired returns those of some databases that are open, and still have their slots and their sharded tables.
func (s *session) unretired(ctx context.Context, indexes []int) (live []*database, err error) {
	for _, index := range indexes {
		d := s.databases[index]
		if d == nil || d.stored.Record == nil || d.stored.Record.SlotsOf(index).Len() == 0 {
			continue
		}
		if retired, err := d.In(d.Conn).IsRetired(ctx); err != nil {
			return nil, d.blame(err)
		} else if !retired {
			live = append(live, d)
		}
	}
	return live, nil
}
