package gormflake

import (
	"errors"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/pool"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// ErrUnfitTable is returned by Check, and by a table's first Create, for a table with a column too small for a snowflake, or with
// IDs that lie over 10 s ahead of the generator. A write also returns it for an ID that its column would not keep, or a key that MySQL would store as 0.
var ErrUnfitTable = catalog.ErrUnfit

// Check reports what would go wrong when the plugin fills these models: a bad tag, a missing table, a key
// or foreign key column that is too small, stored IDs from another epoch, shards that the plugin was not given, or a cascade
// that would cross databases.
// Call it at start-up. It only reads, except that it puts a new sharded table on the placement record.
func Check(db *gorm.DB, models ...any) error {
	in, schemas, err := schemasOf(db, models)
	if err != nil {
		return err
	}
	if len(models) == 0 {
		return errors.New("gormflake: Check needs the models to check")
	}
	var problems []error
	// The models with a shard tag come first, since they say where the rows are for any other struct of their table.
	for _, tagged := range []bool{true, false} {
		for _, s := range schemas {
			if plan, err := in.plans.Of(s); tagged == (err == nil && plan.Shard != nil) {
				problems = append(problems, in.check(db, s))
			}
		}
	}
	for _, s := range schemas {
		if in.router != nil { // now that adoption has found the tables' old IDs
			problems = append(problems, in.router.CheckForeignKeys(db, s))
		}
	}
	return errors.Join(problems...)
}

// schemasOf returns the plugin's state, and the models' schemas with those of their many2many tables. It parses them all first,
// since a child learns of its foreign key only from its parent.
func schemasOf(db *gorm.DB, models []any) (in *installation, schemas []*schema.Schema, err error) {
	if in, err = installationOf(db); err != nil {
		return nil, nil, err
	}
	for _, value := range models {
		plan, err := in.plans.Parse(db, value)
		if err != nil {
			return nil, nil, err
		}
		schemas = append(schemas, plan.Schema)
		for _, relation := range plan.Schema.Relationships.Many2Many {
			schemas = append(schemas, relation.JoinTable)
		}
	}
	return in, schemas, nil
}

func (in *installation) check(db *gorm.DB, s *schema.Schema) error {
	tx := db.Session(&gorm.Session{}).Model(reflect.New(s.ModelType).Interface())
	stmt := tx.Statement
	plan, err := in.plans.Of(s)
	if err = errors.Join(err, stmt.Parse(stmt.Model)); err != nil {
		return err
	}
	// dbresolver may keep the table in another database.
	if resolve := db.Callback().Create().Get(pool.ResolverName); resolve != nil {
		resolve(tx)
	}
	table := catalog.TableOf(stmt)
	if in.absent != nil {
		if err := in.absent.CheckModel(s); err != nil {
			return err
		}
	}
	if in.router == nil {
		return in.tables.Check(stmt.Context, table, plan)
	}
	databases, err := in.router.Claim(stmt.Context, s)
	if err != nil {
		return err
	}
	if err := in.router.CheckResolver(db); err != nil {
		return err
	} else if pool.ResolvedPool(tx) != nil {
		return in.tables.Check(stmt.Context, table, plan)
	}
	return cluster.Each(databases, func(_ int, d *cluster.Database) error {
		table := table
		table.Conn = d.Pool
		return in.tables.Check(stmt.Context, table, plan)
	})
}
