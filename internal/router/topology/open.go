package placement

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/shard"
)

// Parallel is how many databases are asked at once.
const Parallel = 16

// ErrMismatch says that the databases are not the ones, or not in the order, that their records describe.
var ErrMismatch = errors.New("gormflake: the databases do not match their placement record")

// Config is how a process believes the rows are placed.
type Config struct {
	Cluster *shard.Cluster
	Home    *sql.DB
	Dialect dialect.Dialect
	Layout  string
	Store   string // the identity of the lease store, or "" for a fixed node
}

// A Placement is a cluster whose records have been checked.
type Placement struct {
	Map *shard.Map
	// Databases are the shards in order, and then the home database if it is none of them.
	Databases []Database
	// Home is the home database's index in Databases.
	Home int
	// Tables are the sharded tables that were on record at the start.
	Tables []Table
}

// Open checks the records against the configuration. If the cluster is new, it writes them.
func Open(ctx context.Context, c Config) (*Placement, error) {
	p := &Placement{Map: c.Cluster.Map()}
	for n, pool := range append(c.Cluster.DBs(), c.Home) {
		p.Databases = append(p.Databases, Database{n, pool, c.Dialect})
	}
	p.Home = p.Map.Databases()
	p.Databases[p.Home].Number = Home
	want := cluster{Generation: 1, Layout: c.Layout, Owners: p.Map.Owners()}

	// Another process may be setting the same cluster up, which a second look shows.
	var err error
	for range 3 {
		var found []entries
		if found, err = p.readAll(ctx); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(found, entries.settled) {
			if err := p.propose(ctx, want); err != nil {
				return nil, err
			}
			if found, err = p.readAll(ctx); err != nil {
				return nil, err
			}
		}
		var records []cluster
		if records, err = p.verify(want, found); err == nil {
			return p, p.activate(ctx, c, records, found)
		}
	}
	return nil, err
}

func (e entries) settled() bool {
	record, err := decode[cluster](e[clusterEntry])
	return e[clusterEntry] != "" && (err != nil || record.State != pending)
}

// Each calls do for some databases, several at a time. Its error names the first that failed.
func Each(databases []Database, do func(i int, d Database) error) error {
	var group errgroup.Group
	group.SetLimit(Parallel)
	for i, d := range databases {
		group.Go(func() error { return d.Blame(do(i, d)) })
	}
	return group.Wait()
}

// Blame adds the database's number to an error.
func (d Database) Blame(err error) error {
	if err == nil {
		return nil
	}
	return &shard.DatabaseError{Database: d.Number, Err: err}
}

// Shards returns the databases that own slots.
func (p *Placement) Shards() []Database { return p.Databases[:p.Map.Databases()] }

func (p *Placement) readAll(ctx context.Context) ([]entries, error) {
	found := make([]entries, len(p.Databases))
	err := Each(p.Databases, func(i int, d Database) (err error) {
		found[i], err = d.read(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("gormflake: reading the placement records: %w", err)
	}
	return found, nil
}

// propose writes pending records. No row depends on those yet, so a corrected configuration replaces them.
func (p *Placement) propose(ctx context.Context, want cluster) error {
	want.ID, want.State = rand.Text(), pending
	write := func(_ int, d Database) error {
		found, err := d.read(ctx)
		if err != nil {
			return err
		}
		old, _ := decode[cluster](found[clusterEntry])
		// Database 0 names the cluster, and a home that already has a shard's record is that shard.
		if d.Number == 0 && old.ID != "" {
			want.ID = old.ID
		}
		if found.settled() || d.Number == Home && old.ID == want.ID && old.Database < len(p.Shards()) {
			return nil
		}
		next := want
		next.Database = d.Number
		return d.put(ctx, clusterEntry, found[clusterEntry], encode(next))
	}
	// The second write to database 0 learns the name from whichever process won the first.
	for _, group := range [][]Database{p.Databases[:1], p.Databases[:1], p.Shards()[1:], p.Databases[p.Home:]} {
		if err := Each(group, write); err != nil {
			return fmt.Errorf("gormflake: writing the placement records: %w", err)
		}
	}
	return nil
}

func (p *Placement) verify(want cluster, found []entries) ([]cluster, error) {
	records := make([]cluster, len(found))
	for i, d := range p.Databases {
		err := errors.New("it has no record, and others do: it is not one of the cluster's databases")
		if body := found[i][clusterEntry]; body != "" {
			if records[i], err = decode[cluster](body); err == nil {
				err = records[i].check(want, d.Number, records[0].ID)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrMismatch, d.Blame(err))
		}
	}
	return records, nil
}

func (r cluster) check(want cluster, number int, id string) error {
	switch {
	case r.Generation != want.Generation || r.State != pending && r.State != active:
		return fmt.Errorf("it is %s in generation %d, which this release cannot route: upgrade gormflake", r.State, r.Generation)
	case len(r.Owners) != shard.Slots:
		return errors.New("its slot table is damaged")
	case slices.Max(r.Owners) != slices.Max(want.Owners):
		return fmt.Errorf("it is one of %d databases, and %d were given; rows cannot be moved to another number", slices.Max(r.Owners)+1, slices.Max(want.Owners)+1)
	case !slices.Equal(r.Owners, want.Owners):
		return errors.New("it was set up with another slot table")
	case r.ID != id:
		return errors.New("it belongs to another cluster than database 0")
	case r.Database == Home && number != Home:
		return errors.New("it is recorded as the home database, which is no shard")
	case r.Database != number && number != Home || r.Database < Home || r.Database > slices.Max(r.Owners):
		return fmt.Errorf("it is recorded as database %d: list each database once, in the order that they were first given", r.Database)
	case r.Layout != want.Layout:
		return fmt.Errorf("its IDs have the layout %s, and this process has %s", r.Layout, want.Layout)
	}
	return nil
}

// activate finishes a set-up, and loads the tables.
func (p *Placement) activate(ctx context.Context, c Config, records []cluster, found []entries) error {
	if n := records[p.Home].Database; n != Home {
		p.Databases, p.Home = p.Shards(), n
	}
	tables := map[string]Table{}
	for i, d := range p.Databases {
		listed, err := found[i].tables()
		if err != nil {
			return d.Blame(err)
		}
		for _, t := range listed {
			if name := strings.ToLower(t.Name); t.Floor >= tables[name].Floor {
				tables[name] = t
			}
		}
		if store := found[i][storeEntry]; store != "" && c.Store != "" && store != c.Store {
			return fmt.Errorf("%w: %w", ErrMismatch, d.Blame(fmt.Errorf("its IDs come from the lease store %s, and this process leases from %s, so they could repeat. "+
				"If the store was replaced on purpose, stop every writer and run in each database: DELETE FROM %s WHERE name = '%s'", store, c.Store, TableName, storeEntry)))
		}
	}
	for _, t := range tables {
		p.Tables = append(p.Tables, t)
	}

	err := Each(p.Databases, func(i int, d Database) error {
		records[i].State = active
		if !found[i].settled() {
			if err := d.put(ctx, clusterEntry, found[i][clusterEntry], encode(records[i])); err != nil {
				return err
			}
			if now, err := d.read(ctx); err != nil || now[clusterEntry] != encode(records[i]) {
				return errors.Join(err, errors.New("another process is setting it up differently"))
			}
		}
		missing := entries{storeEntry: c.Store}
		for _, t := range p.Tables {
			missing[tableEntry(t.Name)] = encode(t)
		}
		for name, body := range missing {
			if found[i][name] == "" {
				if err := d.complete(ctx, name, body); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("gormflake: writing the placement records: %w", err)
	}
	return nil
}
