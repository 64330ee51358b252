package router

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/replica"
	"github.com/gormflake/gormflake/shard"
)

// Options are the settings that the GORM plugin and shardsql have in common. Each method checks the value of the public
// option that its error names.
type Options struct {
	cluster.Config
	// SingleDatabase keeps each transaction to one database.
	SingleDatabase bool
	// Rehearsal runs and logs what several databases would refuse.
	Rehearsal bool
	// MergeLimit is the most rows that a merge may hold, or 0 for the default.
	MergeLimit int
	// Replicas is nil if there are none.
	Replicas replica.Opener
}

// SetShards puts each row in dbs[key % len(dbs)].
func (o *Options) SetShards(dbs []*sql.DB) error {
	m, err := shard.Modulo(len(dbs))
	if err != nil {
		return err
	}
	o.Cluster, err = shard.NewCluster(m, dbs...)
	return err
}

// SetCluster places the rows by a cluster's slot table.
func (o *Options) SetCluster(cluster *shard.Cluster) error {
	if cluster == nil || cluster.Map() == nil {
		return errors.New("gormflake: WithCluster needs a cluster from shard.NewCluster")
	}
	if cluster.Map().Shift() != 0 {
		return errors.New("gormflake: WithCluster cannot take a map by timestamp, which would not keep children with their parents")
	}
	o.Cluster = cluster
	return nil
}

// SetDatabases takes the shards from the placement record.
func (o *Options) SetDatabases(open cluster.Opener) error {
	if open == nil {
		return errors.New("gormflake: WithDatabases needs a function that opens a database by its name")
	}
	o.Open = open
	return nil
}

// SetReplicas sets Replicas.
func (o *Options) SetReplicas(open replica.Opener) error {
	if open == nil {
		return errors.New("gormflake: WithReplicas needs a function that opens a database's replicas by its name")
	}
	o.Replicas = open
	return nil
}

// SetMergeLimit sets MergeLimit.
func (o *Options) SetMergeLimit(rows int) error {
	if rows < 1 {
		return fmt.Errorf("gormflake: WithMergeLimit needs at least 1 row, and got %d", rows)
	}
	o.MergeLimit = rows
	return nil
}

// SetBudget limits the connections of all pools together.
func (o *Options) SetBudget(connections int) error {
	if connections < 1 {
		return fmt.Errorf("gormflake: WithConnectionBudget needs at least 1 connection, and got %d", connections)
	}
	o.Budget = connections
	return nil
}

// AddTracer adds a tracer to those that are told of every statement.
func (o *Options) AddTracer(t shard.Tracer) error {
	if t == nil {
		return errors.New("gormflake: WithTracer needs a tracer")
	}
	o.Tracers = append(o.Tracers, t)
	return nil
}
