package reshard

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A Status is where a cluster is.
type Status struct {
	// Generation counts the slot tables that it has had.
	Generation int `json:"generation"`
	// Shards are in the order of their lowest slots, which is the one that WithShards needs.
	Shards []Shard `json:"shards"`
	// Move is nil if none is under way.
	Move *MoveStatus `json:"move"`
	// Retired are the databases whose old tables have not been dropped.
	Retired []string `json:"retired"`
	// Unreached are the databases that were not given, or have not answered. They may know of a cut-over that the home has lost.
	Unreached []string `json:"unreached,omitempty"`
	// Running is true while another mover is at work.
	Running bool `json:"running"`
	// Next is the step to run next, with its arguments, or "". During a move it is "status" until no database is Unreached.
	Next string `json:"next"`
}

// A Shard is a database and its slots.
type Shard struct {
	Name  string `json:"name"`
	Slots []int  `json:"slots"`
}

// A MoveStatus is how far a move has come.
type MoveStatus struct {
	From  []string `json:"from"`
	To    []string `json:"to"`
	Stage Stage    `json:"stage"`
	// Diverged is true if the targets were found to differ from the sources, so that the move has to be aborted.
	Diverged bool `json:"diverged,omitempty"`
	// Rows have been copied, of the Total that there were at the start.
	Rows  int64 `json:"rows"`
	Total int64 `json:"total"`
	// Backlog is how many changes are in the log. It is nil if the sources were not given, or have no log.
	Backlog *int64 `json:"backlog"`
	// Dropped are the foreign keys that the sources are without, until the switch or an abort.
	Dropped []string `json:"dropped_foreign_keys,omitempty"`
}

// Status says where the cluster is, and what to run next. It only reads, and can do without any database but the home.
func (m *Mover) Status(ctx context.Context) (*Status, error) {
	return run(ctx, m, false, func(ctx context.Context, s *session) (*Status, error) {
		status, err := s.status(ctx)
		if err == nil {
			status.Running, err = s.home.Conn.IsLocked(ctx, moverLock)
		}
		return status, err
	})
}

func (s *session) status(ctx context.Context) (*Status, error) {
	retired, err := s.unfinished(ctx)
	if err != nil {
		return nil, err
	}
	status := &Status{Generation: s.record.Generation, Retired: s.names(retired)}
	for _, index := range s.record.Shards() {
		status.Shards = append(status.Shards, Shard{s.record.Names[index], slices.Collect(s.record.SlotsOf(index).All)})
	}
	status.Unreached = s.names(slices.DeleteFunc(s.inUse(), func(index int) bool { return s.failures[index] == nil }))
	slices.SortFunc(status.Shards, func(a, b Shard) int { return a.Slots[0] - b.Slots[0] })
	if s.move == nil {
		if retired != nil {
			status.Next = "finish"
		}
		return status, nil
	}
	m := &MoveStatus{From: s.names(s.move.From), To: s.names(s.move.To), Stage: s.move.Stage, Diverged: s.move.Diverged, Rows: s.move.Cursor.Rows, Total: s.move.Rows, Dropped: s.move.dropped()}
	status.Move = m
	switch {
	case len(status.Unreached) > 0: // what they know decides
		status.Next = "status"
	case m.Stage == Aborting || m.Diverged:
		status.Next = "abort"
	case m.Stage == Copied:
		status.Next = "switch"
	default:
		status.Next = "copy --from " + strings.Join(m.From, ",") + " --to " + strings.Join(m.To, ",")
	}
	if err := s.askSources(ctx, m); err != nil && !errors.Is(err, cluster.ErrNotGiven) {
		return nil, err
	}
	return status, nil
}

func (s *session) askSources(ctx context.Context, m *MoveStatus) error {
	if s.record.Next != nil {
		m.Stage = Switching
	}
	if happened, err := s.hasHappened(ctx); happened || err != nil {
		if happened {
			m.Stage = Publishing
		}
		return err
	}
	sources, err := s.members(ctx, s.move.From)
	if err != nil {
		return err
	}
	var total int64
	for _, d := range sources {
		entries, err := d.Backlog(ctx)
		if db.IsMissingTable(err) {
			return nil
		} else if err != nil {
			return d.blame(err)
		}
		total += entries
	}
	m.Backlog = &total
	return nil
}
