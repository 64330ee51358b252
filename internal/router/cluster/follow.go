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
// date gets an error, and only then looks at the records. Package reshard has the argument.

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
// is halfway. Held is the caller's transaction there if no other connection is to be had, and otherwise nil.
func (k Keeper) Follow(ctx context.Context, d *Database, held db.Querier) (Verdict, error) {
	limited, cancel := context.WithTimeout(ctx, moveWait)
	defer cancel()
	for waited := false; ; waited = true {
		verdict, halfway, err := k.look(limited, k.At(d).In(held))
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
func (k Keeper) look(ctx context.Context, a Access) (verdict Verdict, halfway bool, err error) {
	d := a.Database
	if k.hasLost(d) {
		return Changed, false, k.refuseUnlessFollowing()
	}
	own, unreadable := a.record(ctx)
	newest := own
	if unreadable != nil || own.Generation > k.Snapshot().Generation() {
		// The databases that this one knows of may have been retired too, and be gone.
		if home := k.homeRecord(ctx); unreadable != nil || home.Generation > own.Generation {
			newest = home
		}
	}
	if err := k.take(ctx, d, newest); err != nil || k.hasLost(d) {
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

	s := k.Snapshot()
	if last := s.shard(own.Next.From[len(own.Next.From)-1]); last != nil {
		asked := a
		if last != d {
			asked = k.At(last)
		}
		if happened, _ := asked.IsRetired(ctx); happened { // if it cannot say, the move's publication will
			return Changed, false, k.take(ctx, d, own.After(own.Next))
		}
	}
	if k.hasLost(d) { // another statement has followed in the meantime
		return Changed, false, nil
	}
	return Announced, a.lacksFirstTable(ctx, s), nil
}

// hasLost reports whether this process knows that a database's slots have moved.
func (c *Cluster) hasLost(d *Database) bool { return d.retired.Load() || !c.Snapshot().IsShard(d) }

func (c *Cluster) refuseUnlessFollowing() error {
	if c.Follows() {
		return nil
	}
	return errNotFollowing
}

// FollowHome is Follow for a shard that cannot be reached, which may be because it was retired and then switched off. A stand-in
// is replaced if its shard answers now.
func (k Keeper) FollowHome(ctx context.Context, d *Database) (Verdict, error) {
	if d.unchecked {
		if err := d.Admit(ctx); err != nil {
			return Steady, err
		}
		return Changed, nil
	}
	d.Suspect()
	if err := k.take(ctx, d, k.homeRecord(ctx)); err != nil || !k.hasLost(d) {
		return Steady, err
	}
	return Changed, nil
}

// homeRecord returns the zero record if it cannot be had at once.
func (k Keeper) homeRecord(ctx context.Context) placement.Record {
	ctx, cancel := context.WithTimeout(ctx, homeWait)
	defer cancel()
	if record, err := k.Home().record(ctx); err == nil {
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

func (a Access) record(ctx context.Context) (placement.Record, error) {
	found, err := a.Read(ctx)
	if err != nil {
		return placement.Record{}, err
	}
	return found.Record()
}

// IsRetired reports whether a cut-over has renamed the database's tables and its log.
func (a Access) IsRetired(ctx context.Context) (bool, error) {
	query := "SELECT COUNT(*) FROM " + RetiredTable + " WHERE 1 = 0"
	if a.Dialect == db.Postgres { // where an application's role has no right to the table
		query = "SELECT 1 FROM pg_class WHERE relname = '" + RetiredTable + "' AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = '" + placement.TableName + "'::regclass)"
	}
	rows, err := a.Texts(ctx, query)
	if db.IsMissingTable(err) {
		return false, nil
	}
	return len(rows) > 0, err
}

// lacksFirstTable reports whether a cut-over has begun. It renames the tables in order, and back in the opposite one.
func (a Access) lacksFirstTable(ctx context.Context, s *Snapshot) bool {
	for _, t := range s.Tables.All() {
		if !t.Pending {
			err := a.Exec(ctx, "SELECT "+a.Dialect.Quote(t.Key.Name)+" FROM "+a.Dialect.QuoteTable(t.Name)+" WHERE 1 = 0")
			return db.IsRejection(err) && !db.IsDenied(err)
		}
	}
	return false
}

// ErrSwitching refuses a write to a broadcast table during a cut-over.
var ErrSwitching = fmt.Errorf("%w, and no broadcast table can be written until gormflake reshard switch has ended. Try again", ErrMoving)

// AwaitSwitch returns once the home database's record announces no cut-over.
func (k Keeper) AwaitSwitch(ctx context.Context) error {
	for deadline := time.Now().Add(moveWait); k.homeRecord(ctx).Next != nil; time.Sleep(movePoll) {
		if time.Now().After(deadline) {
			return ErrSwitching
		}
	}
	return ctx.Err()
}

// Refresh follows any move that has happened, for work that needs every shard and cannot be sent again once it has begun.
func (k Keeper) Refresh(ctx context.Context) error {
	if err := k.AdmitAll(ctx); err != nil {
		return err
	}
	return k.FollowMoves(ctx)
}

// FollowMoves is Refresh without the shards that have been down since the start.
func (k Keeper) FollowMoves(ctx context.Context) error {
	if !k.Follows() {
		return nil
	}
	return k.followAll(ctx)
}

// followAll asks the shards until none has moved.
func (k Keeper) followAll(ctx context.Context) error {
	for {
		s := k.Snapshot()
		err := Each(s.Checked(), func(_ int, d *Database) error {
			if k.mustWait(d) {
				return nil
			}
			_, err := k.Follow(ctx, d, nil)
			return err
		})
		if err != nil || k.Snapshot().Generation() == s.Generation() {
			return err
		}
	}
}

// CheckSteady refuses a shard that has been retired, or is about to be. A table that was made there now would take rows that
// nobody finds.
func (a Access) CheckSteady(ctx context.Context) error {
	own, err := a.record(ctx)
	switch {
	case err != nil:
		return err
	case own.SlotsOf(a.Index) == placement.Slots{}:
		return cmp.Or(a.cluster.refuseUnlessFollowing(), fmt.Errorf("%w: try again", ErrMoved))
	case own.Next != nil && slices.Contains(own.Next.From, a.Index):
		return fmt.Errorf("%w, and no table or index can be put on record until gormflake reshard switch has ended", ErrMoving)
	}
	return nil
}

// HasTombstone reports whether a database is a home whose table of this name has been moved away.
func (k Keeper) HasTombstone(ctx context.Context, d *Database, table string) (bool, error) {
	if k.Snapshot().IsShard(d) || d.Index == placement.Home {
		return false, nil
	}
	if d.Dialect == db.MySQL { // where a view's definition takes a privilege of its own
		found, err := Ask(ctx, k.At(d), func(q db.Querier) (schema.Table, error) { return schema.ReadTable(ctx, q, d.Dialect, table) })
		return found.Column(TombstoneColumn) != nil, err
	}
	lines, err := k.At(d).Definition(ctx, table)
	return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, TombstoneColumn) }), err
}
