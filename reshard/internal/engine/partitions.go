package engine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gormflake/gormflake/internal/schema"
)

// notePartitions makes each partition count as its table. One that is on record by itself is an obstacle.
func (s *Schema) notePartitions(tables []*schema.Table) {
	parents := map[string]string{}
	for _, found := range tables {
		const problem = "it is on record, and is a partition of %s. A move takes a partitioned table whole, so only that may be on record"
		switch t := s.Table(found.Table); {
		case found.PartitionOf == "":
		case t != nil:
			t.addObstacle(problem, found.PartitionOf)
		case slices.Contains(s.Copied, found.Table):
			s.concern(Blocks, "table", found.Table, fmt.Sprintf(problem, found.PartitionOf), "Change that first")
		default:
			parents[found.Table] = found.PartitionOf
		}
	}
	s.parents = parents
}

// root returns the table that a PostgreSQL partition belongs to, or any other name as it is.
func (s *Schema) root(name string) string {
	for s.parents[name] != "" {
		name = s.parents[name]
	}
	return name
}

// depth returns how many tables are above a partition.
func (s *Schema) depth(name string) (depth int) {
	for ; s.parents[name] != ""; depth++ {
		name = s.parents[name]
	}
	return depth
}

// withPartitions returns some tables, and after them their partitions at every depth.
func (s *Schema) withPartitions(tables []string) []string {
	partitions := slices.DeleteFunc(slices.Sorted(maps.Keys(s.parents)), func(name string) bool { return !slices.Contains(tables, s.root(name)) })
	return slices.Concat(tables, partitions)
}
