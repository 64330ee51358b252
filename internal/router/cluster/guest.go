package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/shard"
)

// OpenAsGuest is Open for a command, which has no tables of its own to declare. It follows moves and does without a shard that is
// down, as an application does, but writes only what checkForUse does. A database with no record gives what OpenAlone does.
func OpenAsGuest(ctx context.Context, home *sql.DB, open Opener) (*Cluster, error) {
	p := &opening{home: &Database{Name: placement.HomeName, Index: placement.Home, Pool: home}}
	p.Databases = []*Database{p.home}
	if err := p.describe(ctx); err != nil {
		return nil, err
	}
	found, err := p.readAll(ctx)
	if db.IsDenied(err) {
		return nil, fmt.Errorf("%w. Only that table says whether there are shards, so give the account SELECT on the whole database", err)
	} else if err != nil {
		return nil, err
	}
	record, err := found[0].Record()
	switch {
	case errors.Is(err, placement.ErrNoRecord):
		return OpenAlone(ctx, home)
	case err != nil:
	case record.State == placement.Pending:
		err = errors.New("no application has finished setting it up")
	default:
		err = record.CheckIsHome()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMismatch, p.home.Blame(err))
	}
	record = record.Named()
	p.home.takePlace(record, record.Database)
	if err := p.eachOriginal(ctx, CheckOriginal, func(*Database) bool { return true }); err != nil {
		return nil, err
	}
	c := newCluster(newSnapshot(placement.Record{}, nil, p.home), 0)
	c.open, c.find, c.guest = open, open, true
	k := Keeper{Cluster: c}
	if err := c.advance(ctx, record); err != nil {
		return nil, err
	}
	if err := k.followAll(ctx); err != nil {
		return nil, err
	}
	if err := c.checkTargets(ctx); err != nil {
		return nil, err
	}
	if err := k.Reread(ctx); err != nil {
		return nil, err
	}
	return c, c.Change(ctx, func(s *Snapshot, tables *placement.Tables) error { return listUnclaimed(ctx, s, tables) })
}

// OpenAlone returns a guest's cluster of one database with no sharded table, whatever its record says. Its ID is "".
func OpenAlone(ctx context.Context, pool *sql.DB) (*Cluster, error) {
	home := &Database{Name: placement.HomeName, Pool: pool}
	limited, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	if err := home.describe(limited); err != nil {
		return nil, err
	}
	c := newCluster(newSnapshot(placement.Record{Generation: 1, Owners: make([]int, shard.Slots)}.Named(), []*Database{home}, home), 0)
	c.guest = true
	return c, nil
}

// IsGuest reports whether the cluster was opened by a command, which leaves the upkeep of the record to the applications.
func (c *Cluster) IsGuest() bool { return c.guest }
