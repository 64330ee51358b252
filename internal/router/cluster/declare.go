package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// onRecord returns the recorded table that a declaration is about, or nil. It is an error if the two disagree.
func onRecord(tables *placement.Tables, want placement.Table) (*placement.Table, error) {
	switch known, match := tables.Named(want.Name); {
	case match == placement.Unsure:
		return nil, fmt.Errorf("%w: %s may be the sharded table %s, and the databases differ in their schemas: name it in one way", ErrMismatch, want.Name, known.Name)
	case known == nil || known.Pending:
		return nil, nil
	case known.Broadcast && !want.Broadcast:
		return nil, fmt.Errorf("%w: %s is on record as a broadcast table, and this program has it as a sharded one", ErrMismatch, known.Name)
	case !known.Broadcast && want.Broadcast:
		return nil, fmt.Errorf("%w: %s is on record as a sharded table, and this program has it as a broadcast one", ErrMismatch, known.Name)
	case !known.Broadcast && !known.Key.Is(want.Key.Name):
		return nil, fmt.Errorf("%w: the rows of %s are placed by %s, and this program shards it by %s. While there is only one shard, "+
			"the key can be changed: run DELETE FROM %s WHERE name = '%s', and start again", ErrMismatch, known.Name, known.Key.Name, want.Key.Name, placement.TableName, placement.TableEntry(known.Name))
	default:
		return known, nil
	}
}

// Adopt puts a new table on record, once a scan of every database has found each row in its place, or fillCopies has given
// the shards a broadcast table's. One that a shard lacks gives ErrNoTable, and stays pending.
//
// Other processes may have been writing it as a table of the home database. Once they have stopped, it is scanned or copied again.
func (k Keeper) Adopt(ctx context.Context, want placement.Table, fillCopies func(again bool) error) (*placement.Table, error) {
	t, err := k.adopt(ctx, want, fillCopies)
	if err != nil || !t.Unfinished {
		return t, err
	}
	if t, err = k.copyAgain(ctx, t, fillCopies); err != nil {
		return nil, fmt.Errorf("gormflake: adopting the table %s: %w", want.Name, err)
	}
	return t, nil
}

// copyAgain is a broadcast table's second pass. It is due for as long as the record says so, whichever process has made the first.
func (k Keeper) copyAgain(ctx context.Context, t *placement.Table, fillCopies func(again bool) error) (*placement.Table, error) {
	if err := k.Publish(ctx, t.Name); err != nil {
		return t, unlessDenied(err)
	}
	if err := fillCopies(true); err != nil {
		return nil, err
	}
	finished := *t
	finished.Unfinished = false
	if err := k.Home().Put(ctx, t.Entry(), placement.Encode(*t), placement.Encode(finished)); err != nil {
		return nil, k.Home().Blame(err)
	}
	return &finished, k.Change(ctx, func(_ *Snapshot, tables *placement.Tables) error {
		if known, _ := tables.Named(t.Name); known != nil && known.Unfinished {
			tables.Put(finished)
		}
		return nil
	})
}

func (k Keeper) adopt(ctx context.Context, want placement.Table, fillCopies func(again bool) error) (*placement.Table, error) {
	if t, err := onRecord(k.Snapshot().Tables, want); t != nil || err != nil {
		return t, err
	}
	if err := k.Refresh(ctx); err != nil {
		return nil, err
	}
	return k.declare(ctx, want, func(s *Snapshot, want placement.Table) (placement.Table, error) {
		var err error
		if !want.Broadcast {
			want, err = k.adoptSharded(ctx, s, want)
		} else if err = cmp.Or(fillCopies(false), k.RefuseForVitess(ctx, adding(want))); err == nil {
			want.Pending, want.Unfinished = false, k.mayBeUsedAtHome(ctx, s, want)
			err = s.Home.Blame(k.Home().Put(ctx, want.Entry(), "", placement.Encode(want)))
		}
		if err != nil || want.Unfinished {
			return want, err
		}
		if !k.mayBeUsedAtHome(ctx, s, want) {
			return want, unlessDenied(k.Announce(ctx))
		}
		if err := k.Publish(ctx, want.Name); err != nil {
			return want, unlessDenied(err)
		}
		return k.adoptSharded(ctx, s, want)
	})
}

// mayBeUsedAtHome reports whether a process that takes a table for the home database's could do harm by that.
func (k Keeper) mayBeUsedAtHome(ctx context.Context, s *Snapshot, t placement.Table) bool {
	if t.New || s.IsOneDatabase() {
		return false
	}
	return t.Broadcast || s.IsShard(s.Home) || k.Home().Probe(ctx, t.Name) == nil
}

// unlessDenied lets an account that may only read keep a table to itself.
func unlessDenied(err error) error {
	if db.IsDenied(err) {
		return nil
	}
	return err
}

// AdoptIn is Adopt for a table that only a transaction can see so far. It scans the shards through that transaction,
// and leaves the table pending.
func (c *Cluster) AdoptIn(ctx context.Context, want placement.Table, join func(*Database) (db.Conn, error)) (*placement.Table, error) {
	return c.declare(ctx, want, func(s *Snapshot, want placement.Table) (placement.Table, error) {
		want.Pending = true
		if want.Broadcast {
			return want, nil
		}
		for _, d := range s.Shards {
			tx, err := join(d)
			if err == nil {
				want, err = scan(ctx, tx, s, d, want)
			}
			if err != nil {
				return want, d.Blame(err)
			}
		}
		return want, nil
	})
}

// lockTable waits until no other goroutine is adopting or forgetting a table.
func (c *Cluster) lockTable(ctx context.Context, table string) (unlock func(), err error) {
	name, done := placement.TableEntry(table), make(chan struct{})
	for {
		other, busy := c.adopting.LoadOrStore(name, done)
		if !busy {
			return func() {
				c.adopting.Delete(name)
				close(done)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// declare has check look at a table that is on no record. That can scan every row, so only others who want this table wait for it.
func (c *Cluster) declare(ctx context.Context, want placement.Table, check func(*Snapshot, placement.Table) (placement.Table, error)) (claimed *placement.Table, err error) {
	if want.HasID() {
		want.Floor = max(want.Floor, c.floor)
	}
	unlock, err := c.lockTable(ctx, want.Name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	s := c.Snapshot()
	if claimed, err = onRecord(s.Tables, want); claimed != nil || err != nil {
		return claimed, err
	}
	if s.IsOneTable(want.Name) {
		return nil, fmt.Errorf("%w: some shards are on one server, where %s is the same table for them all: name it without its schema", ErrMismatch, want.Name)
	}
	checked, failure := want, s.Tables.Vitess.Refuse(adding(want))
	if failure == nil {
		checked, failure = check(s, want)
	}
	// The outcome is noted even if the context has ended, or raw SQL would take the table for a home table.
	err = c.Change(context.WithoutCancel(ctx), func(_ *Snapshot, tables *placement.Tables) error {
		switch known, _ := tables.Named(want.Name); {
		case failure == nil:
			checked.New = checked.New && checked.Pending
			tables.Put(checked)
			claimed = &checked
			return nil
		case known != nil && !known.Pending: // another process has put it on record meanwhile
		case errors.Is(failure, ErrNoTable), known != nil && !errors.Is(failure, ErrMismatch):
			want.Pending = true
			tables.Put(want)
		default:
			tables.MarkUnclaimed(want.Name)
		}
		return fmt.Errorf("gormflake: adopting the table %s: %w", want.Name, failure)
	})
	return claimed, err
}

func adding(t placement.Table) string { return "add " + t.Name + " to the shards" }

// IsOneTable reports whether a name with a schema leads two shards to the same table.
func (s *Snapshot) IsOneTable(name string) bool {
	if !strings.Contains(name, ".") {
		return false
	}
	for i, d := range s.Shards {
		if slices.ContainsFunc(s.Shards[:i], func(other *Database) bool { return other.server == d.server }) {
			return true
		}
	}
	return false
}

// Forget takes a table off the records if no shard has it any more, after dropClaims has done so for its constraints. It stays
// pending if it is to be made again.
func (k Keeper) Forget(ctx context.Context, name string, keepPending bool, dropClaims func([]*placement.Unique) error) error {
	unlock, err := k.lockTable(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	return k.Change(ctx, func(s *Snapshot, tables *placement.Tables) error {
		known, match := tables.Named(name)
		if match != placement.Sharded && match != placement.Broadcast {
			return nil
		}
		exists, err := k.Any(s.Holders(known), func(a Access) (bool, error) {
			if err := a.Probe(ctx, known.Name); !db.IsMissingTable(err) {
				return true, err
			}
			return false, nil
		})
		if exists {
			return err
		}
		if err := k.LoadHome(ctx, tables); err != nil {
			return err
		}
		if err := dropClaims(tables.Unique(known)); err != nil {
			return err
		}
		if buried, err := k.HasTombstone(ctx, s.Home, known.Name); err != nil {
			return s.Home.Blame(err)
		} else if buried { // an account that may not drop views leaves it, which does no harm
			if err := unlessDenied(k.Home().Exec(ctx, "DROP VIEW IF EXISTS "+s.Home.Dialect.QuoteTable(known.Name))); err != nil {
				return s.Home.Blame(err)
			}
		}
		if err := Each(s.Databases(), func(_ int, d *Database) error { return k.At(d).DeleteEntry(ctx, known.Entry()) }); err != nil {
			return err
		}
		tables.Forget(known, keepPending)
		return nil
	})
}
