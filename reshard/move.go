package reshard

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

// The mover's entries in the placement records.
const (
	// moveEntry is the home database's, for as long as a move is under way.
	moveEntry = cluster.MoveEntry
	// retiredEntry is the home database's too. It lists the databases whose old tables have not been dropped.
	retiredEntry = cluster.RetiredEntry
	// madeEntry is a target's. It has the statements that remove what the mover has made there.
	madeEntry = "made"
	// grantedEntry is a target's too. It has the statements that take back the rights which the mover has granted there.
	grantedEntry = "granted"
	// cutOverEntry is a target's too. It has the number of the last attempt that has come as far as renaming the home's tables.
	cutOverEntry = cluster.CutOverEntry
)

// A Stage is how far a move has come.
type Stage string

// The stages, in their order. Aborting can follow any before Publishing.
const (
	Preparing Stage = "preparing"
	Copying   Stage = "copying"
	Copied    Stage = "copied"
	// Switching is from the announcement of the cut-over until it has happened.
	Switching Stage = "switching"
	// Publishing is from then until every record says so.
	Publishing Stage = "publishing"
	Aborting   Stage = "aborting"
)

// A move is the body of moveEntry.
type move struct {
	placement.Move
	// Generation is the one that it starts from, and Names are the record's with those of the targets.
	Generation int      `json:"generation"`
	Names      []string `json:"names"`
	// Stage is never Switching or Publishing, which the databases themselves show.
	Stage Stage `json:"stage"`
	// Diverged is true if the last step has ended with ErrDiverged.
	Diverged bool `json:"diverged,omitempty"`
	// WithSchema are the targets that surely have something of the move's.
	WithSchema []int `json:"furnished,omitempty"`
	// Dropping is true once foreign keys that a switch drops may be gone.
	Dropping bool `json:"dropping,omitempty"`
	// Attempts counts the tries at the cut-over.
	Attempts int `json:"attempts,omitempty"`

	Tables []string `json:"tables"`
	// Balance is that by which the slots were dealt.
	Balance Balance `json:"balance,omitempty"`
	// Hints is true if the log has more than the shard key of a table that has no unique key.
	Hints bool `json:"hints,omitempty"`
	// Shapes has a hash for each thing of each source that the targets get, and Filled one for all the tables of each target.
	Shapes map[int]shape  `json:"shapes"`
	Filled map[int]string `json:"filled,omitempty"`
	// Lost are the foreign keys of each source that the operator has given up.
	Lost map[int][]lostKey `json:"lost,omitempty"`
	// Left are the tables that the operator lets stay behind.
	Left []string `json:"left,omitempty"`
	// Accepted are the findings that the operator has accepted. It is nil in a move of a release that asked for none.
	Accepted []string `json:"accepted"`

	Rows   int64  `json:"rows"`
	Cursor cursor `json:"cursor"`
}

// A lostKey is a foreign key that the targets do not get.
type lostKey struct {
	schema.ForeignKey
	Drop dropTime `json:"drop,omitempty"`
}

// A dropTime says when a key has to go from the source. One between two sharded tables is retired with them.
type dropTime string

const (
	atCopy   dropTime = "copy"   // its cascades go round, and could not be logged
	atSwitch dropTime = "switch" // it ties a sharded table to one that stays
)

// lost returns those of a source's lost keys that are dropped at one of some times.
func (m *move) lost(source *database, times ...dropTime) (keys []schema.ForeignKey) {
	for _, k := range m.Lost[source.Index] {
		if len(times) == 0 || slices.Contains(times, k.Drop) {
			keys = append(keys, k.ForeignKey)
		}
	}
	return keys
}

// dropped returns the foreign keys that the sources may be without by now.
func (m *move) dropped() (names []string) {
	for _, k := range slices.Concat(slices.Collect(maps.Values(m.Lost))...) {
		if k.Drop == atCopy || k.Drop == atSwitch && m.Dropping {
			names = append(names, k.ID())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// A cursor is the end of the last chunk that has been copied.
type cursor struct {
	Source int `json:"source"`
	Table  int `json:"table"`
	// After has the literals of a key, which need not be UTF-8.
	After [][]byte `json:"after,omitempty"`
	Rows  int64    `json:"rows"`
}

func readEntry[T any](stored cluster.Stored, name string) (value T, err error) {
	if body := stored.Entry(name); body != "" {
		if err = json.Unmarshal([]byte(body), &value); err != nil {
			err = fmt.Errorf("the entry %q of the placement record is damaged: %w", name, err)
		}
	}
	return value, err
}

func writeEntry[T *move | []int | []string | []placement.DroppedKey](ctx context.Context, d *database, name string, value T) error {
	body, _ := json.Marshal(value) // these types cannot fail
	return d.blame(d.SetEntry(ctx, name, strings.TrimPrefix(string(body), "null")))
}

func (s *session) save(ctx context.Context) error { return writeEntry(ctx, s.home, moveEntry, s.move) }

func (s *session) advance(ctx context.Context, stage Stage) error {
	s.move.Stage = stage
	return s.save(ctx)
}

// unfinished returns the retired databases that still have their old tables.
func (s *session) unfinished(ctx context.Context) ([]int, error) {
	stored, err := s.home.In(s.home.Conn).Stored(ctx)
	if err != nil {
		return nil, s.home.blame(err)
	}
	return readEntry[[]int](stored, retiredEntry)
}

// hasHappened reports whether the cut-over of the move under way is final.
func (s *session) hasHappened(ctx context.Context) (bool, error) {
	if s.record.Generation > s.move.Generation || s.move.Stage != Copied {
		return s.record.Generation > s.move.Generation, nil
	}
	last, err := s.members(ctx, s.move.From[len(s.move.From)-1:])
	if err != nil {
		return false, err
	}
	retired, err := last[0].In(last[0].Conn).IsRetired(ctx)
	return retired, last[0].blame(err)
}

// indexOf returns the index that has a name, or -1. A home that is a shard can be called by either of its names.
func (s *session) indexOf(name string) int {
	if home := s.home.Index; name == placement.HomeName || name == strconv.Itoa(home) && s.home.Name == placement.HomeName {
		return home
	}
	return slices.IndexFunc(s.record.Names, func(known string) bool { return strings.EqualFold(known, name) })
}

func (s *session) indexesOf(names []string) []int {
	indexes := make([]int, len(names))
	for i, name := range names {
		indexes[i] = s.indexOf(name)
	}
	return indexes
}

// isUnderWay reports whether these databases are those of the move under way, and refuses others.
func (s *session) isUnderWay(from, to []string) (bool, error) {
	if s.move == nil {
		return false, nil
	}
	if !slices.Equal(slices.Sorted(slices.Values(s.indexesOf(from))), s.move.From) || !slices.Equal(s.indexesOf(to), s.move.To) {
		return false, refuse("a move from %s to %s is under way. Take it to its end, or abort it", list(s.names(s.move.From)), list(s.names(s.move.To)))
	}
	return true, nil
}

// isPast reports whether these databases are those of a move that has ended.
func (s *session) isPast(from, to []string) bool {
	shards := s.record.Shards()
	return len(from) > 0 && len(to) > 0 &&
		!slices.ContainsFunc(s.indexesOf(from), func(index int) bool { return index < 0 || slices.Contains(shards, index) }) &&
		!slices.ContainsFunc(s.indexesOf(to), func(index int) bool { return !slices.Contains(shards, index) })
}

var validName = regexp.MustCompile(`^\w{1,64}$`)

// propose returns a move that has no more than its databases and slots.
func (s *session) propose(from, to []string) (*move, error) {
	if len(from) == 0 || len(to) == 0 {
		return nil, refuse("a move needs databases to take the rows from, and new ones to take them to. The shards are %s", list(s.names(s.record.Shards())))
	}
	m := &move{Generation: s.record.Generation, Names: slices.Clone(s.record.Names), Stage: Preparing, Left: s.config.leave, Accepted: append([]string{}, s.config.accepted...)}
	m.Hints, m.Balance = true, s.config.balance
	for i, index := range s.indexesOf(from) {
		if !slices.Contains(s.record.Shards(), index) {
			return nil, refuse("no shard is called %q. The shards are %s", from[i], list(s.names(s.record.Shards())))
		}
		if slices.Contains(m.From, index) {
			return nil, refuse("the source %s is named twice", from[i])
		}
		m.From = append(m.From, index)
	}
	slices.Sort(m.From) // the order in which applications take their locks
	for _, name := range to {
		taken := func(known string) bool { return strings.EqualFold(known, name) }
		switch {
		case !validName.MatchString(name):
			return nil, refuse("a database's name has up to 64 letters, digits and underscores, and %q does not", name)
		case taken(placement.HomeName) || slices.ContainsFunc(m.Names, taken):
			return nil, refuse("the name %s is taken. A database holds one set of slots for its whole life, so each target is a new one with a new name", name)
		}
		m.To, m.Names = append(m.To, len(m.Names)), append(m.Names, name)
	}
	rest, err := s.giveSlots(m)
	if err != nil {
		return nil, err
	}
	rest.inTurn(m.Owners) // a balance has to wait until the slots have been measured
	return m, nil
}

func list(names []string) string { return strings.Join(names, ", ") }

// isOfEarlierRelease reports whether a release that asked for no findings to be accepted has begun the move.
func (m *move) isOfEarlierRelease() bool { return m.Accepted == nil }
