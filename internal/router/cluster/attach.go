package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
)

// A Disagreement is something in which a database's record differs from the rest.
type Disagreement struct {
	Database *Database
	// Table is "" if it is about the cluster.
	Table string
	What  string
	// Foreign is true if the database is not the one that its name says, so that its rows mean nothing.
	Foreign bool
}

// Attach returns the cluster that the home database's record describes, with what the other records say against it. It
// writes nothing. It refuses a copy among them. It asks for the pool of each shard by name, and open returns nil for one that it does not have.
func Attach(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error)) (*Cluster, []Disagreement, error) {
	return attach(ctx, home, open, CheckOriginal)
}

func attach(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error), check func(ctx context.Context, home, shard Access) error) (*Cluster, []Disagreement, error) {
	p := &opening{home: &Database{Name: placement.HomeName, Index: placement.Home, Pool: home}}
	p.Databases = []*Database{p.home}
	found, err := p.readAll(ctx)
	if err != nil {
		return nil, nil, err
	}
	if !found[0].Settled() {
		return nil, nil, errors.New("gormflake: the home database has no placement record, so no application has been started on it with shards. " +
			"Check its address, or see gormflake status")
	}
	want, err := found[0].Record()
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("gormflake: %w", p.home.Blame(err))
	case want.CheckIsHome() != nil:
		return nil, nil, fmt.Errorf("gormflake: %w", want.CheckIsHome())
	case want.Next != nil:
		return nil, nil, errors.New("gormflake: a cut-over is under way: let gormflake reshard switch end, or run it again")
	}
	if err := p.findShards(want.Named(), open); err != nil {
		return nil, nil, fmt.Errorf("gormflake: %w", err)
	}
	if err := p.describe(ctx); err != nil {
		return nil, nil, fmt.Errorf("gormflake: %w", err)
	}
	if found, err = p.readAll(ctx); err != nil {
		return nil, nil, err
	}
	disagreements, err := p.compare(want, found)
	if err != nil {
		return nil, nil, fmt.Errorf("gormflake: %w", err)
	}
	isForeign := func(d *Database) bool {
		return slices.ContainsFunc(disagreements, func(found Disagreement) bool { return found.Foreign && found.Database == d })
	}
	if err := p.eachOriginal(ctx, check, isForeign); err != nil {
		return nil, nil, err
	}
	s := newSnapshot(want.Named(), p.Databases[:p.shards], p.home)
	for _, t := range p.tables {
		s.Tables.Put(t)
	}
	if err := s.Tables.Load(found[slices.Index(p.Databases, p.home)]); err != nil {
		return nil, nil, fmt.Errorf("gormflake: %w", p.home.Blame(err))
	}
	c := newCluster(s, 0)
	c.find = func(_ context.Context, name string) (*sql.DB, error) { return open(name) }
	return c, disagreements, c.checkTargets(ctx)
}

func (p *opening) findShards(want placement.Record, open func(name string) (*sql.DB, error)) error {
	p.Databases, p.shards = nil, len(want.Shards())
	p.home.takePlace(want, want.Database)
	var missing []string
	for _, n := range want.Shards() {
		d := new(Database)
		d.takePlace(want, n)
		var err error
		if n == want.Database {
			d.Pool, p.home = p.home.Pool, d
		} else if d.Pool, err = open(d.Name); err != nil {
			return d.Blame(err)
		} else if d.Pool == nil {
			missing = append(missing, d.Name)
		}
		p.Databases = append(p.Databases, d)
	}
	if missing != nil {
		return fmt.Errorf("%w: %s", ErrNotGiven, strings.Join(missing, ", "))
	}
	if !slices.Contains(p.Databases, p.home) {
		p.Databases = append(p.Databases, p.home)
	}
	return nil
}

// ErrNotGiven is returned by Attach and by a move, with the names of the databases that they need.
var ErrNotGiven = errors.New("these databases are needed, and were not given")

// compare lists where the records differ, and loads the tables as a start would.
func (p *opening) compare(want placement.Record, found []placement.Entries) (disagreements []Disagreement, err error) {
	own := map[*Database]placement.Entries{}
	for i, d := range p.Databases {
		record, err := found[i].Record()
		switch {
		case err != nil:
		case d != p.home:
			err = want.CheckMember(record, d.Index)
			if err == nil && record.Generation != want.Generation {
				disagreements = append(disagreements, Disagreement{Database: d, What: fmt.Sprintf(
					"its record is of generation %d, and the home database's of %d. Run gormflake reshard switch again", record.Generation, want.Generation)})
			}
		}
		if err != nil {
			disagreements = append(disagreements, Disagreement{Database: d, What: err.Error(), Foreign: true})
		} else {
			own[d] = found[i]
		}
	}
	if p.tables, err = placement.MergeTables(slices.Collect(maps.Values(own))); err != nil {
		return nil, err
	}
	for _, d := range p.Databases {
		if own[d] != nil {
			disagreements = append(disagreements, differences(own[d], d, p.tables, own[p.home][placement.StoreEntry])...)
		}
	}
	return disagreements, nil
}

func differences(e placement.Entries, d *Database, tables []placement.Table, store string) (found []Disagreement) {
	if own := e[placement.StoreEntry]; own != store && own != "" && store != "" {
		found = append(found, Disagreement{Database: d, What: "its record names the lease store " + own + ", and the home database's names " + store})
	}
	for _, t := range tables {
		switch body := e[placement.TableEntry(t.Name)]; body {
		case placement.Encode(t):
		case "":
			found = append(found, Disagreement{Database: d, Table: t.Name, What: "the table is not on its record. The next start of an application adds it"})
		default:
			found = append(found, Disagreement{Database: d, Table: t.Name, What: "its record has " + body + ", and another has " + placement.Encode(t)})
		}
	}
	for name := range e {
		if strings.HasPrefix(name, placement.ChangePrefix) {
			found = append(found, Disagreement{Database: d, What: "a schema change is running, or has failed halfway and was not run again. " +
				"If it was finished by hand, run: DELETE FROM " + placement.TableName + " WHERE name = '" + name + "'"})
		}
	}
	return found
}
