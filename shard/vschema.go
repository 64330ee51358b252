package shard

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// VSchema returns the Vitess VSchema of a sharded keyspace, given each table's column to shard by. With
// 2^k equal shards, its reverse_bits vindex puts rows together exactly as id % 2^k does: residue r is on
// the shard whose index is r with its k bits reversed.
//
// It also declares the lease table, so that generators can lease through vtgate.
func VSchema(columns map[string]string) ([]byte, error) {
	type columnVindex struct {
		Column string `json:"column"`
		Name   string `json:"name"`
	}
	type table struct {
		ColumnVindexes []columnVindex `json:"column_vindexes"`
	}
	type vindex struct {
		Type string `json:"type"`
	}
	if len(columns) == 0 {
		return nil, errors.New("shard: a VSchema needs at least one table")
	}
	// The lease table has a node -1, and reverse_bits takes no negative number.
	tables := map[string]table{"gormflake_nodes": {[]columnVindex{{"node", "xxhash"}}}}
	for name, column := range columns {
		if strings.TrimSpace(name) == "" || strings.TrimSpace(column) == "" {
			return nil, fmt.Errorf("shard: the table %q with the column %q: a VSchema needs both names", name, column)
		}
		tables[name] = table{[]columnVindex{{column, "reverse_bits"}}}
	}
	return json.MarshalIndent(struct {
		Sharded  bool              `json:"sharded"`
		Vindexes map[string]vindex `json:"vindexes"`
		Tables   map[string]table  `json:"tables"`
	}{true, map[string]vindex{"reverse_bits": {"reverse_bits"}, "xxhash": {"xxhash"}}, tables}, "", "  ")
}
