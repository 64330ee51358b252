package shard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/sqltype"
)

// A Cluster is a Map with its databases. It is safe for concurrent use, and never closes them.
type Cluster struct {
	m   *Map
	dbs []*sql.DB
}

// NewCluster returns the cluster in which dbs[n] is database n of the map. It does no I/O, so it cannot
// tell whether the databases are in the same order as last time.
func NewCluster(m *Map, dbs ...*sql.DB) (*Cluster, error) {
	if m == nil || m.databases == 0 {
		return nil, errors.New("shard: NewCluster needs a map from Modulo, Deal or NewMap")
	}
	if len(dbs) != m.databases {
		return nil, fmt.Errorf("shard: the map has %d databases, and NewCluster got %d", m.databases, len(dbs))
	}
	for i, db := range dbs {
		if db == nil {
			return nil, fmt.Errorf("shard: database %d is nil", i)
		}
		if first := slices.Index(dbs, db); first != i {
			return nil, fmt.Errorf("shard: databases %d and %d are the same *sql.DB", first, i)
		}
	}
	return &Cluster{m, slices.Clone(dbs)}, nil
}

// Map returns the cluster's map.
func (c *Cluster) Map() *Map { return c.m }

// DB returns the database that holds id.
func (c *Cluster) DB(id sqltype.ID) *sql.DB { return c.dbs[c.m.Database(id)] }

// DBs returns the databases, in the map's order.
func (c *Cluster) DBs() []*sql.DB { return slices.Clone(c.dbs) }

// Group sorts IDs by database: element n has those of database n, in their given order.
func (c *Cluster) Group(ids []sqltype.ID) [][]sqltype.ID {
	groups := make([][]sqltype.ID, len(c.dbs))
	for _, id := range ids {
		n := c.m.Database(id)
		groups[n] = append(groups[n], id)
	}
	return groups
}

// Visit calls visit for every database, at most parallel at a time. The first failure cancels the
// context of the others, and comes back as a *DatabaseError.
func (c *Cluster) Visit(ctx context.Context, parallel int, visit func(ctx context.Context, database int, db *sql.DB) error) error {
	if parallel < 1 {
		return fmt.Errorf("shard: Visit with %d at a time: it needs at least 1", parallel)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for n, db := range c.dbs {
		group.Go(func() error {
			err := ctx.Err()
			if err == nil {
				err = visit(ctx, n, db)
			}
			if err != nil {
				return &DatabaseError{n, err}
			}
			return nil
		})
	}
	return group.Wait()
}

// A DatabaseError says which database failed, of several that were asked.
type DatabaseError struct {
	// Database is its number in the map, or -1 for the GORM plugin's home database if that is no shard.
	Database int
	Err      error
}

func (e *DatabaseError) Error() string {
	if e.Database < 0 {
		return fmt.Sprintf("the home database: %v", e.Err)
	}
	return fmt.Sprintf("database %d: %v", e.Database, e.Err)
}

func (e *DatabaseError) Unwrap() error { return e.Err }
