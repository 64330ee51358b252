package gormflake

import (
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/pool"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/vschema"
)

// VSchema returns the Vitess VSchema that places these models' rows as the plugin does. Models with no shard tag are left out:
// they belong in an unsharded keyspace.
//
// A broadcast table becomes a reference table, and a unique index gets a consistent lookup vindex unless it has the shard key, a
// generated ID or the tag "unique=shard". The VSchema looks for their source and lookup tables in the keyspace "home".
func VSchema(db *gorm.DB, models ...any) ([]byte, error) {
	in, schemas, err := schemasOf(db, models)
	if err != nil {
		return nil, err
	}
	var tables []vschema.Table
	for _, s := range schemas {
		t, err := pool.Placement(in.router, in.plans, s)
		if err != nil {
			return nil, err
		} else if t == nil {
			continue
		}
		described := vschema.Table{Name: t.Name, Column: t.VindexColumn(), Reference: t.Broadcast}
		if in.router != nil {
			described = in.router.Snapshot().Tables.ForVitess(t)
		}
		for _, index := range in.plans.UniqueIndexes(s) {
			if t.Broadcast || t.Confines(index.Columns) || t.Rules.GivesUp(index) {
				continue
			} else if index.Partial {
				return nil, placement.UnfitIndexError{Table: t.Name, Index: index.Name, Why: "has an expression or a prefix, which no vindex can look up"}
			}
			described.Unique = append(described.Unique, index.Columns)
		}
		tables = append(tables, described)
	}
	return vschema.Marshal(tables, vschema.Home)
}
