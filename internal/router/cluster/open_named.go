package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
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
	pending := err == nil && record.State == placement.Pending
	switch {
	case errors.Is(err, placement.ErrNoRecord) || pending && record.SlotsOf(record.Database) == placement.EverySlot:
		if record, err = p.setUpAlone(ctx); err != nil {
			return nil, err
		}
		p.Databases = []*Database{p.home}
	case pending:
		err = errors.New("a process with a list of shards has not finished setting it up")
	case err == nil:
		err = p.checkHome(record)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMismatch, p.home.Blame(err))
	}

	record = record.Named()
	p.home.takePlace(record, record.Database)
	if err := p.useOriginals(ctx); err != nil {
		return nil, err
	}
	opened := newCluster(newSnapshot(placement.Record{}, nil, p.home), 0)
	opened.open, opened.find = p.Open, p.Open
	if err := opened.advance(ctx, record); err != nil {
		return nil, err
	}
	if err := (Keeper{Cluster: opened}).followAll(ctx); err != nil {
		return nil, err
	}
	if err := opened.checkTargets(ctx); err != nil {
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
