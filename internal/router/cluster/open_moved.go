package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/shard"
)

// An Opener returns the pool of a database by its name.
type Opener func(ctx context.Context, name string) (*sql.DB, error)

// openNamed opens the shards that the home database's record names. With no record, the home is the only one.
func (p *opening) openNamed(ctx context.Context) (*Cluster, error) {
	p.Databases = []*Database{p.home}
	if err := p.describe(ctx); err != nil {
		return nil, fmt.Errorf("gormflake: %w", err)
	}
	found, err := p.readAll(ctx)
	if err != nil {
		return nil, err
	}
	record, err := found[0].Record()
	if errors.Is(err, placement.ErrNoRecord) || err == nil && record.State == placement.Pending && record.SlotsOf(record.Database) == placement.EverySlot {
		record, err = p.setUpAlone(ctx)
	} else if err = p.checkHome(record, err); err != nil {
		err = fmt.Errorf("%w: %w", ErrMismatch, p.home.Blame(err))
	}
	if err != nil {
		return nil, err
	}

	record = record.Named()
	p.home.takePlace(record, record.Database)
	opened := newCluster(newSnapshot(placement.Record{}, nil, p.home), 0)
	opened.open = p.Open
	if err := opened.advance(ctx, record); err != nil {
		return nil, err
	}
	if err := opened.followAll(ctx); err != nil {
		return nil, err
	}
	p.Databases = opened.Snapshot().Databases()
	if found, err = p.readAll(ctx); err != nil {
		return nil, err
	}
	return opened, p.activate(ctx, found)
}

func (p *opening) setUpAlone(ctx context.Context) (placement.Record, error) {
	one, err := shard.Modulo(1)
	if err == nil {
		p.Cluster, err = shard.NewCluster(one, p.Home)
	}
	if err != nil {
		return placement.Record{}, err
	}
	opened, err := p.openListed(ctx)
	if err != nil {
		return placement.Record{}, err
	}
	return opened.Snapshot().record, nil
}

func (p *opening) checkHome(record placement.Record, unreadable error) error {
	switch {
	case unreadable != nil:
		return unreadable
	case record.IsFilling():
		return errors.New("it is the target of a move, and the home database stays the one that it was")
	case record.State == placement.Pending:
		return errors.New("a process with a list of shards has not finished setting it up")
	case p.AnyLayout:
		return nil
	}
	return record.CheckLayout(p.Layout.String())
}

// takePlace makes a database the one with an index in a record, before anything else has seen it.
func (d *Database) takePlace(r placement.Record, index int) {
	d.Index, d.number = index, index
	if index == placement.Home {
		return
	}
	d.Name = r.Names[index]
	if lowest := r.SlotsOf(index).Lowest(); d.Name != strconv.Itoa(index) && lowest >= 0 {
		d.number = lowest
	}
}

// matchMoved checks a list of shards against a cluster that has had a move, or is having one. Their records say which each is.
func (p *opening) matchMoved(ctx context.Context, found []placement.Entries) (newest placement.Record, err error) {
	records := make([]placement.Record, len(found))
	for i, d := range p.Databases {
		records[i], err = found[i].Record()
		if d == p.home {
			err = p.checkHome(records[i], err)
		}
		if err != nil {
			return newest, fmt.Errorf("%w: %w", ErrMismatch, d.Blame(err))
		}
		if r := records[i]; !r.IsFilling() && r.Format() == placement.MovedFormat && r.Generation >= newest.Generation {
			newest = r
		}
	}
	if newest.Names == nil {
		newest = records[p.shards].Named()
	}
	given := placement.Record{Owners: p.Cluster.Map().Owners()}
	for i, d := range p.Databases[:p.shards] {
		own := records[i]
		switch slots := newest.SlotsOf(own.Database); {
		case own.ID != records[p.shards].ID:
			err = errors.New("it belongs to another cluster than the home database")
		case own.IsFilling() && slots == placement.Slots{}:
			err = errors.New("it is the target of a move that gormflake reshard switch has not completed")
		case own.Database != placement.Home && slots == placement.Slots{}:
			err = errNotFollowing
		case slots != given.SlotsOf(i):
			err = fmt.Errorf("it has other slots than its place in the list gives it. The cluster has %d shards, and gormflake reshard status lists them in order", len(newest.Shards()))
		}
		if err != nil {
			return newest, fmt.Errorf("%w: %w", ErrMismatch, d.Blame(err))
		}
	}
	for i, d := range p.Databases {
		d.takePlace(newest, records[i].Database)
	}
	if at := slices.IndexFunc(p.Databases, func(d *Database) bool { return d.Index == p.home.Index }); at < p.shards {
		p.Databases, p.home = p.Databases[:p.shards], p.Databases[at]
	}
	return newest, p.activate(ctx, found)
}
