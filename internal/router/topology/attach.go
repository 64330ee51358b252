package topology

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/shard"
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
// writes nothing. It asks for the pool of each shard by name, and open returns nil for one that it does not have.
func Attach(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error)) (*Cluster, []Disagreement, error) {
	p := &opening{home: &Database{Name: HomeName, Number: Home, Pool: home}}
	p.Databases = []*Database{p.home}
	found, err := p.readAll(ctx)
	if err != nil {
		return nil, nil, err
	}
	if !found[0].settled() {
		return nil, nil, errors.New("gormflake: the home database has no placement record, so no application has been started on it with shards")
	}
	want, err := decode[cluster](found[0][clusterEntry])
	if err == nil {
		_, err = shard.NewMap(want.Owners)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("gormflake: %w", p.home.Blame(err))
	}
	if err := p.findShards(want, open); err != nil {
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
	s := p.snapshot(want.Owners)
	for _, t := range p.tables {
		s.Tables.put(t)
	}
	return newCluster(s, 0), disagreements, nil
}

func (p *opening) findShards(want cluster, open func(name string) (*sql.DB, error)) error {
	p.Databases, p.shards = nil, slices.Max(want.Owners)+1
	var missing []string
	for n := range p.shards {
		d := &Database{Name: strconv.Itoa(n), Number: n}
		pool, err := open(d.Name)
		switch {
		case err != nil:
			return d.Blame(err)
		case n == want.Database:
			d.Pool, p.home = cmp.Or(pool, p.home.Pool), d
		case pool == nil:
			missing = append(missing, d.Name)
		default:
			d.Pool = pool
		}
		p.Databases = append(p.Databases, d)
	}
	if missing != nil {
		return fmt.Errorf("%w: %s", ErrNotGiven, strings.Join(missing, ", "))
	}
	if p.home.Number == Home {
		p.Databases = append(p.Databases, p.home)
	}
	return nil
}

// ErrNotGiven is returned by Attach, with the names of the databases that it was not given.
var ErrNotGiven = errors.New("the cluster has databases that were not given")

// compare lists where the records differ, and loads the tables as a start would.
func (p *opening) compare(want cluster, found []entries) (disagreements []Disagreement, err error) {
	own := map[*Database]entries{}
	for i, d := range p.Databases {
		err := errors.New("it has no placement record")
		if body := found[i][clusterEntry]; body != "" {
			var record cluster
			if record, err = decode[cluster](body); err == nil {
				err = record.check(want, d.Number, want.ID)
			}
		}
		if err != nil {
			disagreements = append(disagreements, Disagreement{Database: d, What: err.Error(), Foreign: true})
		} else {
			own[d] = found[i]
		}
	}
	if p.tables, err = mergeTables(slices.Collect(maps.Values(own))); err != nil {
		return nil, err
	}
	for _, d := range p.Databases {
		if own[d] != nil {
			disagreements = append(disagreements, own[d].differences(d, p.tables, own[p.home][storeEntry])...)
		}
	}
	return disagreements, nil
}

func (e entries) differences(d *Database, tables []Table, store string) (found []Disagreement) {
	if own := e[storeEntry]; own != store && own != "" && store != "" {
		found = append(found, Disagreement{Database: d, What: "its record names the lease store " + own + ", and the home database's names " + store})
	}
	for _, t := range tables {
		switch body := e[tableEntry(t.Name)]; body {
		case encode(t):
		case "":
			found = append(found, Disagreement{Database: d, Table: t.Name, What: "the table is not on its record. The next start of an application adds it"})
		default:
			found = append(found, Disagreement{Database: d, Table: t.Name, What: "its record has " + body + ", and another has " + encode(t)})
		}
	}
	for name := range e {
		if strings.HasPrefix(name, changePrefix) {
			found = append(found, Disagreement{Database: d, What: "a schema change is running, or has failed halfway and was not run again. " +
				"If it was finished by hand, run: DELETE FROM " + TableName + " WHERE name = '" + name + "'"})
		}
	}
	return found
}
