package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Cluster holds the current snapshot. It is safe for concurrent use.
type Cluster struct {
	current  atomic.Pointer[Snapshot]
	changing chan struct{} // a lock on changes, which a context can give up on
	adopting sync.Map      // the name of a table's entry to a channel that is closed when its adoption ends
	floor    sqltype.ID
	tracers  []shard.Tracer
	budget   int // of connections, or 0

	open  Opener             // nil if the databases were given as a list
	pools map[string]*sql.DB // that open has returned; guarded by changing
}

func newCluster(s *Snapshot, floor sqltype.ID) *Cluster {
	c := &Cluster{changing: make(chan struct{}, 1), floor: floor, pools: map[string]*sql.DB{}}
	for _, d := range s.Databases() {
		d.cluster = c
	}
	c.current.Store(s)
	return c
}

// Snapshot returns the cluster as it is now.
func (c *Cluster) Snapshot() *Snapshot { return c.current.Load() }

// change lets edit work on a copy of the tables, which then takes their place, whatever edit returns.
func (c *Cluster) change(ctx context.Context, edit func(s *Snapshot, tables *placement.Tables) error) error {
	select {
	case c.changing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-c.changing }()
	next := *c.Snapshot()
	next.Tables = next.Tables.Clone()
	defer c.current.Store(&next)
	return edit(&next, next.Tables)
}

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

// Claim declares a table. A new one is put on record, once a scan of every database has found each row in its place, or
// has copied it there. One that a shard lacks gives ErrNoTable, and stays pending.
func (c *Cluster) Claim(ctx context.Context, want placement.Table) (*placement.Table, error) {
	if err := c.declareUnique(ctx, want); err != nil {
		return nil, err
	}
	t, err := onRecord(c.Snapshot().Tables, want)
	if t == nil && err == nil {
		if err := c.Refresh(ctx); err != nil {
			return nil, err
		}
		t, err = c.declare(ctx, want, func(s *Snapshot, want placement.Table) (placement.Table, error) { return adopt(ctx, s, want) })
	}
	if err == nil && c.Snapshot().Tables.IsUnmet(t) {
		err = c.Reconcile(ctx, t, false)
	}
	return t, err
}

// ClaimIn is Claim for a table that only a transaction can see so far. It scans the shards through that transaction,
// and leaves the table pending.
func (c *Cluster) ClaimIn(ctx context.Context, want placement.Table, join func(*Database) (db.Conn, error)) (*placement.Table, error) {
	if err := c.declareUnique(ctx, want); err != nil {
		return nil, err
	}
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
	checked, failure := check(s, want)
	// The outcome is noted even if the context has ended, or raw SQL would take the table for a home table.
	err = c.change(context.WithoutCancel(ctx), func(_ *Snapshot, tables *placement.Tables) error {
		switch known, _ := tables.Named(want.Name); {
		case failure == nil:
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

// Disown says that a table which the shards have too is the home database's. That is not believed if another shard has rows in
// it, since a struct without a tag may stand for a part of a sharded table. It then stays unclaimed.
func (c *Cluster) Disown(ctx context.Context, name string) error {
	s := c.Snapshot()
	if _, match := s.Tables.Named(name); match != placement.Unclaimed {
		return nil
	}
	var hasRows atomic.Bool
	err := Each(s.Copies(), func(_ int, d *Database) error {
		rows, err := d.Texts(ctx, nil, "SELECT 1 FROM "+d.Dialect.QuoteTable(name)+" LIMIT 1", nil)
		if len(rows) > 0 {
			hasRows.Store(true)
		}
		if db.IsMissingTable(err) {
			return nil
		}
		return err
	})
	if err != nil || hasRows.Load() {
		return err
	}
	return c.change(ctx, func(_ *Snapshot, tables *placement.Tables) error {
		tables.Disown(name)
		return nil
	})
}

// Forget takes a table off the records if no shard has it any more. It stays pending if it is to be made again.
func (c *Cluster) Forget(ctx context.Context, name string, keepPending bool) error {
	unlock, err := c.lockTable(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	return c.change(ctx, func(s *Snapshot, tables *placement.Tables) error {
		known, match := tables.Named(name)
		if match != placement.Sharded && match != placement.Broadcast {
			return nil
		}
		if gone, err := isGone(ctx, s, known); !gone {
			return err
		}
		if err := loadHome(ctx, tables, s.Home); err != nil {
			return err
		}
		if err := s.recordUniques(ctx, known, nil, tables.Unique(known), true); err != nil {
			return err
		}
		err := Each(s.Databases(), func(_ int, d *Database) error {
			return d.exec(ctx, nil, "DELETE FROM "+placement.TableName+" WHERE name = ?", known.Entry())
		})
		if err != nil {
			return err
		}
		tables.Forget(known, keepPending)
		return nil
	})
}

// Reread adds the tables and the unique indexes that other processes have recorded. It reads the home database's record.
func (c *Cluster) Reread(ctx context.Context) error {
	home := c.Snapshot().Home
	found, err := home.read(ctx)
	if err != nil {
		return home.Blame(err)
	}
	if !c.Snapshot().Tables.IsLoaded(found) {
		// It is read again, since this process may have changed it in the meantime.
		if err := c.change(ctx, func(_ *Snapshot, tables *placement.Tables) error { return loadHome(ctx, tables, home) }); err != nil {
			return err
		}
	}
	listed, err := found.Tables()
	for _, t := range listed {
		if known, _ := c.Snapshot().Tables.Named(t.Name); known != nil && !known.Pending && (!t.Strays || known.Covers(t.Floor)) {
			continue
		}
		err := c.change(ctx, func(_ *Snapshot, tables *placement.Tables) error {
			tables.Put(t)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return home.Blame(err)
}
