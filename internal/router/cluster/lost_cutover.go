package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// The mover's entries that show a cut-over to be lost.
const (
	MoveEntry    = "move"
	CutOverEntry = "cut_over"
)

// RetiredEntry is in the home database until a move has been finished.
const RetiredEntry = "retired"

// checkForUse is check for a shard that statements are about to go to. If the mover has not yet told it of the cut-over, this does.
// Should the mover be dead, and the home lose its rename, nothing else would show that the newer rows are here.
func (d *Database) checkForUse(ctx context.Context, r placement.Record, home *Database) (placement.Entries, error) {
	found, err := d.check(ctx, r, home)
	if err != nil {
		return nil, err
	}
	own, err := found.Record()
	if err != nil || !own.IsFilling() {
		return found, err
	}
	own.State = placement.Active
	err = d.On(nil).Put(ctx, placement.ClusterEntry, found[placement.ClusterEntry], placement.Encode(own))
	if db.IsConflict(err) { // the mover or another process has just done the same
		return found, nil
	}
	return found, unlessDenied(err)
}

// checkTargets refuses a home that a failover or a restore has taken back to before its own rows were moved away. It has its old
// tables again, and only the move's targets know better. One that does not answer is passed over, or it would keep processes from starting.
func (c *Cluster) checkTargets(ctx context.Context) error {
	s := c.Snapshot()
	if c.find == nil || !s.IsShard(s.Home) {
		return nil
	}
	used, names, remedy := slices.Max(s.record.Owners)+1, s.record.Names, "gormflake reshard status, which says how to bring it up to date"
	if later := s.laterRecord(ctx); later.ID == s.ID() && later.Generation > s.Generation() {
		names = later.Names[:slices.Max(later.Owners)+1]
		remedy = "gormflake reshard rejoin --to " + strings.Join(names[used:], ",")
	}
	var targets []*Database
	for index := used; index < len(names); index++ {
		targets = append(targets, &Database{Name: names[index], Index: index, Dialect: s.Home.Dialect})
	}
	asking, cancel := context.WithTimeout(ctx, homeWait)
	defer cancel()
	found := make([]placement.Entries, len(targets))
	_ = Each(targets, func(i int, d *Database) (err error) {
		if d.Pool, err = c.pool(asking, d.Name); err == nil {
			found[i], err = d.On(nil).Read(asking)
		}
		return err
	})
	for i, entries := range found {
		own, err := entries.Record()
		if err != nil || own.ID != s.ID() || own.SlotsOf(s.Home.Index).Len() > 0 || own.IsFilling() && entries[CutOverEntry] == "" {
			continue
		}
		attempt, _ := strconv.Atoi(entries[CutOverEntry]) // it is gone once the move has been published
		if lost, err := s.Home.On(nil).hasLostCutOver(ctx, own, attempt); err != nil {
			return s.Home.Blame(err)
		} else if lost {
			return fmt.Errorf("%w: the home database is back at a moment before a cut-over, as after a failover or a restore, and database %s has newer rows. "+
				"Restore the home to a later moment, or run %s", ErrMismatch, targets[i].Name, remedy)
		}
	}
	if !s.IsOneDatabase() {
		return nil
	}
	err := s.Home.On(nil).CheckNotReloaded(ctx)
	if errors.Is(err, ErrReloaded) {
		return fmt.Errorf("%w: the home database: %w. If they have, run gormflake reshard rejoin --to NAMES, with the databases that they went to. If not, run gormflake accept", ErrMismatch, err)
	}
	return s.Home.Blame(err)
}

// laterNote has the record by which a running process went when it found the home at an earlier one. It names targets that the home has forgotten.
const laterNote = "later_record"

// noteLostMove is given the home's record, read after the snapshot was taken. A process can be ahead of a cut-over that is announced.
func (s *Snapshot) noteLostMove(ctx context.Context, home placement.Record) {
	if home.Generation < s.Generation() && home.Next == nil && s.laterRecord(ctx).Generation < s.Generation() {
		_ = s.Home.On(nil).SetNote(ctx, laterNote, placement.Encode(s.record)) // the next look tries again
	}
}

// laterRecord returns the zero record if there is no such note, or none that this account may read.
func (s *Snapshot) laterRecord(ctx context.Context) placement.Record {
	notes, _ := s.Home.On(nil).NotesNamed(ctx, laterNote)
	later, err := placement.Decode[placement.Record](notes[laterNote].Body)
	if err != nil || later.Owners == nil || slices.Max(later.Owners) >= len(later.Names) || slices.Max(later.Owners) <= slices.Max(s.record.Owners) {
		return placement.Record{}
	}
	return later
}

// hasLostCutOver reads the home after a target, which therefore cannot be ahead of it.
func (a Access) hasLostCutOver(ctx context.Context, target placement.Record, attempt int) (bool, error) {
	if retired, err := a.IsRetired(ctx); retired || err != nil {
		return false, err
	}
	stored, err := a.Stored(ctx)
	if err != nil || stored.Record == nil || stored.Record.Generation >= target.Generation {
		return false, err
	}
	var move struct{ Attempts int }
	return !target.IsFilling() || json.Unmarshal([]byte(stored.Entry(MoveEntry)), &move) == nil && move.Attempts < attempt, nil
}
