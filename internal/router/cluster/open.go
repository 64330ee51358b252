package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

// ErrMismatch says that the databases are not the ones, or not in the order, that their records describe.
var ErrMismatch = errors.New("gormflake: the databases do not match their placement record")

// Config is how a process believes the rows are placed.
type Config struct {
	// Cluster lists the shards. Without it they are those on record, from Open.
	Cluster *shard.Cluster
	Open    Opener
	Home    *sql.DB
	// Layout is that of the IDs. With AnyLayout it counts only for a new cluster.
	Layout    snowflake.Layout
	AnyLayout bool
	// Store is the identity of the lease store, or "" if this process takes no lease.
	Store string

	// PartialCommits turns two-phase commit off.
	PartialCommits bool

	Tracers []shard.Tracer
	// Budget is the most connections that all pools may have together, or 0 to leave their limits alone.
	Budget int
}

// An opening is a cluster whose records are being checked.
type opening struct {
	Config
	// Databases are the shards in order, and then the home database until it is found to be one of them.
	Databases []*Database
	shards    int
	home      *Database
	tables    []placement.Table
	// atHome is the home database's record.
	atHome placement.Entries
	// proposed is the ID that this process has drawn for a new cluster.
	proposed string
}

// Open checks the records against the configuration. If the cluster is new, it writes them.
func Open(ctx context.Context, c Config) (*Cluster, error) {
	p := &opening{Config: c, home: &Database{Name: placement.HomeName, Index: placement.Home, Pool: c.Home}}
	start, began := p.openListed, time.Now()
	if c.Cluster == nil {
		start = p.openNamed
	}
	opened, err := start(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkBudget(c.Budget, opened.Snapshot()); err != nil {
		return nil, err
	}
	opened.budget, opened.Commits.Partial, opened.founded = c.Budget, c.PartialCommits, p.proposed == opened.Snapshot().ID()
	opened.looks.last.Store(&began)
	opened.shareBudget(opened.Snapshot(), nil)
	err = opened.Change(ctx, func(s *Snapshot, tables *placement.Tables) error {
		// Rows from before a migration are then found even if they are loaded after their table was adopted.
		opened.floor = placement.HighestCounted(c.Layout, time.Now())
		if err := listUnclaimed(ctx, s, tables); err != nil {
			return fmt.Errorf("gormflake: listing the tables: %w", err)
		}
		for _, t := range p.tables {
			tables.Put(t)
		}
		s.version = p.atHome.Version()
		return p.home.Blame(tables.Load(p.atHome))
	})
	if err != nil {
		return nil, err
	}
	k := Keeper{Cluster: opened}
	if err := k.noteJoined(ctx, p.atHome); err != nil {
		return nil, err
	}
	if err := k.noticeAllStrays(ctx, opened.Snapshot().Checked()...); err != nil {
		return nil, err
	}
	opened.tracers = c.Tracers
	opened.showTracers(opened.Snapshot())
	for _, t := range c.Tracers {
		if t, wants := t.(shard.CommitTracer); wants {
			t.TraceCommits(opened.Commits.stats)
		}
	}
	return opened, nil
}

// openListed opens a cluster whose shards are given.
func (p *opening) openListed(ctx context.Context) (*Cluster, error) {
	p.Databases, p.shards = nil, p.Cluster.Map().Databases()
	for n, pool := range p.Cluster.DBs() {
		p.Databases = append(p.Databases, &Database{Name: strconv.Itoa(n), Index: n, number: n, Pool: pool})
	}
	p.Databases = append(p.Databases, p.home)
	if err := p.describeListed(ctx); err != nil {
		return nil, fmt.Errorf("gormflake: %w", err)
	}
	record, err := p.settle(ctx)
	if err != nil {
		return nil, err
	}
	opened := newCluster(newSnapshot(record.Named(), p.Databases[:p.shards], p.home), 0)
	if record.Names == nil { // no move has begun
		return opened, nil
	}
	return opened, Keeper{Cluster: opened}.followAll(ctx)
}

func (p *opening) describe(ctx context.Context) error {
	if err := eachInTime(ctx, p.Databases, func(ctx context.Context, _ int, d *Database) error { return d.describe(ctx) }); err != nil {
		return err
	}
	return p.checkKinds()
}

// describeListed does without the shards that are down, if the cluster has been set up.
func (p *opening) describeListed(ctx context.Context) error {
	var settled bool
	err := eachInTime(ctx, []*Database{p.home}, func(ctx context.Context, _ int, d *Database) error {
		err := d.describe(ctx)
		if err == nil {
			found, _ := d.On(nil).Read(ctx) // it is read again, and any failure is reported then
			settled = found.Settled()
		}
		return err
	})
	if err != nil {
		return err
	}
	wait := answerWait
	if settled {
		wait = startWait
	}
	err = eachWithin(ctx, wait, p.Databases[:p.shards], func(ctx context.Context, _ int, d *Database) error {
		err := d.describe(ctx)
		if settled && isDown(ctx, err) {
			d.setAside(ctx, p.home, err)
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.checkKinds()
}

func (p *opening) checkKinds() error {
	for _, d := range p.Databases {
		if err := d.checkKind(p.home); err != nil {
			return d.Blame(err)
		}
	}
	return nil
}

// settle returns the newest record, once all agree with the list.
func (p *opening) settle(ctx context.Context) (record placement.Record, err error) {
	want := placement.Record{Generation: 1, Layout: p.Layout.String(), Owners: p.Cluster.Map().Owners()}

	// Another process may be setting the same cluster up, which a second look shows.
	for range 3 {
		var found []placement.Entries
		if found, err = p.readAll(ctx); err != nil {
			return record, err
		}
		if !slices.ContainsFunc(found, placement.Entries.Settled) {
			if err := p.propose(ctx, want); err != nil {
				return record, err
			}
			if found, err = p.readAll(ctx); err != nil {
				return record, err
			}
		}
		if record, err = p.matchList(found); err == nil {
			if err := p.useOriginals(ctx); err != nil {
				return record, err
			}
			return record, p.activate(ctx, found)
		}
	}
	return record, err
}

// matchList checks the list of shards against the records, and returns the newest of those. The records say which database each is.
func (p *opening) matchList(found []placement.Entries) (newest placement.Record, err error) {
	mismatch := func(d *Database, err error) (placement.Record, error) {
		return newest, fmt.Errorf("%w: %w", ErrMismatch, d.Blame(err))
	}
	records := make([]placement.Record, len(found))
	for i, d := range p.Databases {
		if d.unchecked {
			continue
		}
		if records[i], err = found[i].Record(); errors.Is(err, placement.ErrNoRecord) {
			err = errors.New("it has no record, and others do: it is not one of the cluster's databases")
		}
		if err != nil {
			return mismatch(d, err)
		}
	}
	home := records[p.shards]
	if err := p.checkHome(home); err != nil {
		return mismatch(p.home, err)
	}
	newest = placement.Newest(home, records[:p.shards])
	for i, d := range p.Databases[:p.shards] {
		if d.unchecked { // it is taken for the owner of the slots that the list gives it, until it can be asked
			records[i] = newest
			records[i].Database = newest.Owners[max(slices.Index(p.Cluster.Map().Owners(), i), 0)]
			if records[i].Database == home.Database {
				return newest, fmt.Errorf("gormflake: %w", d.Blame(d.recovery.failure))
			}
		}
		if err := newest.CheckListed(records[i], p.Cluster.Map(), i); errors.Is(err, placement.ErrRetired) {
			return mismatch(d, errNotFollowing)
		} else if err != nil {
			return mismatch(d, err)
		}
	}
	for i, d := range p.Databases {
		d.Index = records[i].Database
		if newest.Names != nil {
			d.takePlace(newest, d.Index)
		}
	}
	if at := slices.IndexFunc(p.Databases, func(d *Database) bool { return d.Index == p.home.Index }); at < p.shards {
		p.Databases, p.home = p.Databases[:p.shards], p.Databases[at]
	}
	return newest, nil
}

func (p *opening) checkHome(record placement.Record) error {
	switch {
	case record.IsFilling():
		return errors.New("it is the target of a move, and the home database stays the one that it was")
	case p.AnyLayout:
		return nil
	}
	return record.CheckLayout(p.Layout.String())
}

func (p *opening) readAll(ctx context.Context) ([]placement.Entries, error) {
	found := make([]placement.Entries, len(p.Databases))
	err := eachInTime(ctx, p.Databases, func(ctx context.Context, i int, d *Database) (err error) {
		if !d.unchecked {
			found[i], err = d.On(nil).Read(ctx)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("gormflake: reading the placement records: %w", err)
	}
	for _, entries := range found {
		if v, err := entries.Vitess(); err != nil || v.Stage == placement.Finished {
			return nil, cmp.Or(err, refuseIfFinished(v))
		}
	}
	return found, nil
}

// propose writes pending records. No row depends on those yet, so a corrected configuration replaces them.
func (p *opening) propose(ctx context.Context, want placement.Record) error {
	p.proposed = cmp.Or(p.proposed, rand.Text())
	want.ID, want.State = p.proposed, placement.Pending
	write := func(ctx context.Context, _ int, d *Database) error {
		found, err := d.On(nil).Read(ctx)
		if err != nil {
			return err
		}
		old, _ := placement.Decode[placement.Record](found[placement.ClusterEntry])
		// Database 0 names the cluster, and a home that already has a shard's record is that shard.
		if d.Index == 0 && old.ID != "" {
			want.ID = old.ID
		}
		if found.Settled() || d.Index == placement.Home && old.ID == want.ID && old.Database < p.shards {
			return nil
		}
		next := want
		next.Database = d.Index
		return d.On(nil).Put(ctx, placement.ClusterEntry, found[placement.ClusterEntry], placement.Encode(next))
	}
	// The second write to database 0 learns the name from whichever process won the first.
	for _, group := range [][]*Database{p.Databases[:1], p.Databases[:1], p.Databases[1:p.shards], {p.home}} {
		if err := eachInTime(ctx, group, write); err != nil {
			return fmt.Errorf("gormflake: writing the placement records: %w", err)
		}
	}
	return nil
}

// activate finishes a set-up, and loads the tables.
func (p *opening) activate(ctx context.Context, found []placement.Entries) error {
	var err error
	if p.tables, err = placement.MergeTables(found); err != nil {
		return err
	}
	for i, d := range p.Databases {
		if d == p.home {
			p.atHome = found[i]
		}
		if store := found[i][placement.StoreEntry]; store != "" && p.Store != "" && store != p.Store {
			return fmt.Errorf("%w: %w", ErrMismatch, d.Blame(fmt.Errorf("its IDs come from the lease store %s, and this process leases from %s, so they could repeat. "+
				"If the store was replaced on purpose, stop every writer and run in each database: DELETE FROM %s WHERE name = '%s'", store, p.Store, placement.TableName, placement.StoreEntry)))
		}
	}

	err = eachInTime(ctx, p.Databases, func(ctx context.Context, i int, d *Database) error {
		if d.unchecked {
			return nil
		}
		if record, _ := found[i].Record(); !found[i].Settled() { // it has been checked
			record.State = placement.Active
			if err := d.On(nil).Put(ctx, placement.ClusterEntry, found[i][placement.ClusterEntry], placement.Encode(record)); err != nil {
				return err
			}
			if now, err := d.On(nil).Read(ctx); err != nil || now[placement.ClusterEntry] != placement.Encode(record) {
				return errors.Join(err, errors.New("another process is setting it up differently"))
			}
		}
		missing := placement.Entries{placement.StoreEntry: p.Store}
		for _, t := range p.tables {
			missing[placement.TableEntry(t.Name)] = placement.Encode(t)
		}
		for name, body := range missing {
			if found[i][name] == "" {
				if err := d.On(nil).complete(ctx, name, body); err != nil {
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
