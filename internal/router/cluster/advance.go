package cluster

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// advance opens the shards that are new in a record, checks that each is the one that its name says, and routes by it.
func (c *Cluster) advance(ctx context.Context, r placement.Record) error {
	return c.Change(ctx, func(s *Snapshot, tables *placement.Tables) error {
		if r.Generation <= s.Generation() {
			return nil
		}
		starting := s.Generation() == 0
		shards, recorded, err := c.join(ctx, s, r)
		if err != nil && starting {
			return fmt.Errorf("gormflake: %w", err)
		} else if err != nil {
			return fmt.Errorf("%w, which this process cannot use yet: %w", ErrMoving, err)
		}
		before := s.Shards
		*s = *s.with(r, shards, tables, recorded)
		if !starting {
			slog.InfoContext(ctx, "gormflake: following a move", "generation", r.Generation, "shards", len(shards))
			c.shareBudget(s, before)
			c.showTracers(s)
		}
		return nil
	})
}

// reopenPause is the least time between two requests for a new shard that is down, since each may leave a pool behind.
const reopenPause = 10 * time.Second

// join returns the shards of a record, and the tables that the new ones among them list. A start does without those that are down.
func (c *Cluster) join(ctx context.Context, s *Snapshot, r placement.Record) (shards []*Database, tables []placement.Table, err error) {
	starting, wait := s.Generation() == 0, answerWait
	if starting {
		wait = startWait
	}
	var added []*Database
	for _, index := range r.Shards() {
		d := s.shard(index)
		if index == s.Home.Index {
			d = s.Home
		}
		if d == nil {
			d = &Database{cluster: c}
			d.takePlace(r, index)
			limited, cancel := context.WithTimeout(ctx, wait)
			d.Pool, err = c.pool(limited, d.Name)
			down := starting && isDown(limited, err)
			cancel()
			switch {
			case down:
				d.setAside(ctx, s.Home, err)
			case err != nil:
				return nil, nil, d.Blame(err)
			default:
				added = append(added, d)
			}
		}
		shards = append(shards, d)
	}
	found, forget := make([]placement.Entries, len(added)), make([]bool, len(added))
	mayReopen := time.Since(c.reopened) > reopenPause
	err = eachWithin(ctx, wait, added, func(ctx context.Context, i int, d *Database) (err error) {
		found[i], err = d.checkForUse(ctx, r, s.Home)
		if starting && isDown(ctx, err) {
			d.setAside(ctx, s.Home, err)
			return nil
		}
		forget[i] = errors.Is(err, ErrMismatch) || mayReopen && isDown(ctx, err)
		return err
	})
	for i, d := range added {
		if forget[i] { // the name may lead elsewhere the next time, as after a failover
			c.pools.Delete(d.Name)
			c.reopened = time.Now()
		}
	}
	if err != nil {
		return nil, nil, err
	}
	tables, err = placement.MergeTables(found)
	return shards, tables, err
}

// pool returns the one that the application has given for a name.
func (c *Cluster) pool(ctx context.Context, name string) (*sql.DB, error) {
	if known, found := c.pools.Load(name); found {
		return known.(*sql.DB), nil
	}
	c.opening.Lock()
	defer c.opening.Unlock()
	if known, found := c.pools.Load(name); found {
		return known.(*sql.DB), nil
	}
	pool, err := c.openPool(ctx, name)
	if err == nil {
		c.pools.Store(name, pool)
	}
	return pool, err
}

// openPool is called with opening locked.
func (c *Cluster) openPool(ctx context.Context, name string) (*sql.DB, error) {
	pool, err := c.find(ctx, name)
	if err != nil || pool == nil {
		return nil, fmt.Errorf("%w: %w", ErrNotOpened, cmp.Or(err, errors.New("it returned nil")))
	}
	return pool, nil
}

// GoBy takes up the slot table of the home database's record, if that is newer.
func (c *Cluster) GoBy(ctx context.Context, r placement.Record) error {
	if r.Generation <= c.Snapshot().Generation() {
		return nil
	}
	if err := c.refuseUnlessFollowing(); err != nil {
		return err
	}
	return c.advance(ctx, r)
}

// CatchUp takes up the moves and the changes that the home database has on record, and tries the shards that were down at the start.
func (k Keeper) CatchUp(ctx context.Context) error {
	s := k.Snapshot()
	for _, d := range s.Shards {
		if d.unchecked {
			d.Suspect()
		}
	}
	limited, cancel := context.WithTimeout(ctx, homeWait)
	defer cancel()
	found, err := k.Home().read(limited, func(ctx context.Context, query string) ([][]string, error) {
		return k.Home().Glance(ctx, db.Background+query)
	})
	if err != nil {
		return err
	}
	if r, err := found.Record(); err == nil && k.Follows() && r.ID == s.ID() {
		s.noteLostMove(limited, r)
		if err := k.GoBy(ctx, r); err != nil {
			return err
		}
	}
	return k.takeUp(limited, k.Home(), found)
}

// Find returns a database by its index, also one that a move has retired or that this process has not heard of yet.
func (c *Cluster) Find(ctx context.Context, index int) (d *Database, err error) {
	s := c.Snapshot()
	if index == s.Home.Index {
		return s.Home, nil
	} else if d := s.shard(index); d != nil {
		return d, nil
	} else if known, found := c.retired.Load(index); found {
		return known.(*Database), nil
	}
	r := Keeper{Cluster: c}.homeRecord(ctx)
	if c.find == nil || index < 0 || index >= len(r.Names) {
		return nil, fmt.Errorf("%w: %s", ErrNotGiven, r.NameOf(index))
	}
	pool, err := c.pool(ctx, r.Names[index])
	if err == nil {
		d, err = Connect(ctx, pool, r.Names[index])
	}
	var own placement.Record
	if err == nil {
		own, err = d.On(nil).record(ctx)
	}
	if err == nil && (own.ID != s.ID() || own.Database != index) {
		err = ErrMismatch
	} else if err == nil {
		err = CheckOriginal(ctx, s.Home.On(nil), d.On(nil))
	}
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", r.Names[index], err)
	}
	d.takePlace(r, index)
	c.retired.Store(index, d)
	return d, nil
}
