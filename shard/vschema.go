package shard

import "github.com/gormflake/gormflake/internal/vschema"

// VSchema returns the Vitess VSchema of a sharded keyspace, given each table's column to shard by. With
// 2^k equal shards, its reverse_bits vindex puts rows together exactly as id % 2^k does: residue r is on
// the shard whose index is r with its k bits reversed.
//
// It reads no database, so it is for a new cluster, and declares no broadcast table or unique index. Give a table that has IDs
// from before it was sharded its shard key. A running cluster gets its VSchema from the command gormflake vitess prepare.
//
// Generators lease through vtgate from the unsharded keyspace "home": see package sqlstore.
func VSchema(columns map[string]string) ([]byte, error) {
	var tables []vschema.Table
	for name, column := range columns {
		tables = append(tables, vschema.Table{Name: name, Column: column})
	}
	return vschema.Marshal(tables, vschema.Home)
}
