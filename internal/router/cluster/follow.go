package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// A database keeps its slots for as long as its sharded tables answer. A move renames those, so a process that is out of
// date gets an error, and only then looks at the records. docs/resharding.md has the argument.

const (
	// RetiredTable is what a move's log is renamed to, together with the source's tables or after them.
	RetiredTable = "gormflake_retired"
	// TombstoneColumn is the one column of a tombstone: the view that takes a moved table's name, and fails every statement.
	TombstoneColumn = "gormflake_moved"

	// moveWait is how long a statement waits for a cut-over that has stopped halfway.
	moveWait = 10 * time.Second
	movePoll = 10 * time.Millisecond
	// homeWait bounds a look at the home database's record that a process can do without.
	homeWait = 2 * time.Second
)

// ErrMoving and ErrMoved say that a move has kept a statement from running.
var (
	ErrMoving = errors.New("gormflake: the rows are being moved to another database")
	ErrMoved  = errors.New("gormflake: the rows have been moved to another database")

	errNotFollowing = fmt.Errorf("%w, which this process was not given: start it with WithDatabases, or with the new list of shards", ErrMoved)
)

// Follows reports whether the cluster can open the databases that a move brings.
func (c *Cluster) Follows() bool { return c.open != nil }

// A Verdict is what the records say of a database in which a statement has failed.
type Verdict uint8

// The verdicts.
const (
	// Steady means that no move is to blame.
	Steady Verdict = iota
	// Copying means that it has its tables, and that a mover is at work on them or on others.
	Copying
	// Announced means that it still has its tables, but that a cut-over may have had them away for a moment.
	Announced
	// Changed means that the statement should be routed again.
	Changed
)

// Follow finds out whether a shard still has its slots, and takes up the new slot table if not. It waits while a cut-over
// is halfway. Held is the session's transaction there if no other connection is to be had, and otherwise nil.
func (c *Cluster) Follow(ctx context.Context, d *Database, held db.Querier) (Verdict, error) {
	limited, cancel := context.WithTimeout(ctx, moveWait)
	defer cancel()
	for waited := false; ; waited = true {
		verdict, halfway, err := c.look(limited, d, held)
		switch {
		case waited && limited.Err() != nil:
			return Steady, fmt.Errorf("%w, and the cut-over has stopped halfway. Try again, and see gormflake reshard status: %w", ErrMoving, limited.Err())
		case err != nil:
			return Steady, err
		case !halfway && waited:
			return Changed, nil
		case !halfway:
			return verdict, nil
		}
		time.Sleep(movePoll)
	}
}

// look reads the records once. A database that does not answer has no verdict against it.
func (c *Cluster) look(ctx context.Context, d *Database, held db.Querier) (verdict Verdict, halfway bool, err error) {
	if c.hasLost(d) {
		return Changed, false, c.refuseUnlessFollowing()
	}
	own, unreadable := d.record(ctx, held)
	newest := own
	if unreadable != nil || own.Generation > c.Snapshot().Generation() {
		// The databases that this one knows of may have been retired too, and be gone.
		if home := c.homeRecord(ctx); unreadable != nil || home.Generation > own.Generation {
			newest = home
		}
	}
	if err := c.take(ctx, d, newest); err != nil || c.hasLost(d) {
		return Changed, false, err
	}
	if db.IsUnreachable(unreadable) { // the server has gone since, so the statement's error may be out of date
		return Steady, false, unreadable
	}
	if unreadable == nil && own.Next == nil && len(own.Names) > slices.Max(own.Owners)+1 { // the last names are the targets'
		return Copying, false, nil
	}
	if unreadable != nil || own.Next == nil || !slices.Contains(own.Next.From, d.Index) {
		return Steady, false, nil //nolint:nilerr // the statement's own error says more
	}

	s := c.Snapshot()
	last, through := s.shard(own.Next.From[len(own.Next.From)-1]), held
	if last != d {
		through = nil
	}
	if last != nil {
		if happened, _ := last.IsRetired(ctx, through); happened { // if it cannot say, the move's publication will
			return Changed, false, c.take(ctx, d, own.After(own.Next))
		}
	}
	if c.hasLost(d) { // another statement has followed in the meantime
		return Changed, false, nil
	}
	return Announced, d.lacksFirstTable(ctx, held, s), nil
}

// hasLost reports whether this process knows that a database's slots have moved.
func (c *Cluster) hasLost(d *Database) bool { return d.retired.Load() || !c.Snapshot().IsShard(d) }

func (c *Cluster) refuseUnlessFollowing() error {
	if c.Follows() {
		return nil
	}
	return errNotFollowing
}

// FollowHome is Follow for a shard that cannot be reached, which may be because it was retired and then switched off.
func (c *Cluster) FollowHome(ctx context.Context, d *Database) (Verdict, error) {
	if err := c.take(ctx, d, c.homeRecord(ctx)); err != nil || !c.hasLost(d) {
		return Steady, err
	}
	return Changed, nil
}

// homeRecord returns the zero record if it cannot be had at once.
func (c *Cluster) homeRecord(ctx context.Context) placement.Record {
	ctx, cancel := context.WithTimeout(ctx, homeWait)
	defer cancel()
	if record, err := c.Snapshot().Home.record(ctx, nil); err == nil {
		return record
	}
	return placement.Record{}
}

// take goes by a record from now on, if it is newer. A cluster that cannot follow only notes what it means for one shard.
func (c *Cluster) take(ctx context.Context, d *Database, r placement.Record) error {
	switch s := c.Snapshot(); {
	case r.Generation <= s.Generation() || r.ID != s.record.ID:
	case c.Follows():
		return c.advance(ctx, r)
	case r.SlotsOf(d.Index) == placement.Slots{}:
		d.retired.Store(true)
		return errNotFollowing
	}
	return nil
}

func (d *Database) record(ctx context.Context, held db.Querier) (placement.Record, error) {
	found, err := d.readIn(ctx, held)
	if err != nil {
		return placement.Record{}, err
	}
	return found.Record()
}

// IsRetired reports whether a cut-over has renamed the database's tables and its log.
func (d *Database) IsRetired(ctx context.Context, held db.Querier) (retired bool, err error) {
	err = d.within(ctx, held, func(q db.Querier) error {
		query := "SELECT COUNT(*) FROM " + RetiredTable + " WHERE 1 = 0"
		if d.Dialect == db.Postgres { // where an application's role has no right to the table
			query = "SELECT 1 FROM pg_class WHERE relname = '" + RetiredTable + "' AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = '" + placement.TableName + "'::regclass)"
		}
		rows, err := db.Texts(ctx, q, query)
		retired = len(rows) > 0
		return err
	})
	if db.IsMissingTable(err) {
		return false, nil
	}
	return retired, err
}

// lacksFirstTable reports whether a cut-over has begun. It renames the tables in order, and back in the opposite one.
func (d *Database) lacksFirstTable(ctx context.Context, held db.Querier, s *Snapshot) bool {
	for _, t := range s.Tables.All() {
		if !t.Pending {
			err := d.exec(ctx, held, "SELECT "+d.Dialect.Quote(t.Key.Name)+" FROM "+d.Dialect.QuoteTable(t.Name)+" WHERE 1 = 0")
			return db.IsRejection(err) && !db.IsDenied(err)
		}
	}
	return false
}

// Refresh follows any move that has happened, for work that cannot be sent again once it has begun.
func (c *Cluster) Refresh(ctx context.Context) error {
	if !c.Follows() {
		return nil
	}
	return c.followAll(ctx)
}

// followAll asks the shards until none has moved.
func (c *Cluster) followAll(ctx context.Context) error {
	for {
		s := c.Snapshot()
		err := Each(s.Shards, func(_ int, d *Database) error {
			if d.IsFull() { // the caller may hold that connection itself
				return nil
			}
			_, err := c.Follow(ctx, d, nil)
			return err
		})
		if err != nil || c.Snapshot().Generation() == s.Generation() {
			return err
		}
	}
}

// CheckSteady refuses a shard that has been retired, or is about to be. A table that was made there now would take rows that
// nobody finds.
func (d *Database) CheckSteady(ctx context.Context, held db.Querier) error {
	own, err := d.record(ctx, held)
	switch {
	case err != nil:
		return err
	case own.SlotsOf(d.Index) == placement.Slots{}:
		return cmp.Or(d.cluster.refuseUnlessFollowing(), fmt.Errorf("%w: try again", ErrMoved))
	case own.Next != nil && slices.Contains(own.Next.From, d.Index):
		return fmt.Errorf("%w, and no sharded table can be added until gormflake reshard switch has ended", ErrMoving)
	}
	return nil
}

// HasTombstone reports whether a database is a home whose table of this name has been moved away.
func (s *Snapshot) HasTombstone(ctx context.Context, d *Database, table string) (bool, error) {
	if s.IsShard(d) || d.Index == placement.Home {
		return false, nil
	}
	if d.Dialect == db.MySQL { // where a view's definition takes a privilege of its own
		found, err := schema.ReadTable(ctx, d.Pool, d.Dialect, table)
		return found.Column(TombstoneColumn) != nil, err
	}
	lines, err := d.Definition(ctx, nil, table)
	return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, TombstoneColumn) }), err
}
