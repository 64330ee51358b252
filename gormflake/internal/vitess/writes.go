package vitess

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/vtgate"
)

// writeChecker is for the writes that vtgate gets wrong with no error.
type writeChecker struct {
	keyspace *vtgate.Keyspace
	tables   schema.Cache[string, vindexed]
}

// vindexed is what vtgate has said of a table.
type vindexed struct {
	placedBy vtgate.Vindex
	lookups  []vtgate.Vindex
	// collations has those of the text columns, by their names in lower case.
	collations map[string]string
}

// CheckWrites refuses the updates that vtgate would not notice and the children that it would store twice, and reports the upserts
// that it has dropped. Call it after the plugin's other callbacks are in place, because those rewrite an upsert while it runs.
func CheckWrites(tx *gorm.DB, k *vtgate.Keyspace, plans *model.Registry) error {
	c := &writeChecker{keyspace: k}
	err := statement.Wrap(tx, func(next statement.Callback) statement.Callback {
		return func(tx *gorm.DB) {
			conn := tx.Statement.ConnPool
			check := func(ctx context.Context, text string, args []any) error { return c.checkUpdate(ctx, conn, text, args) }
			statement.RunOn(tx, statement.CheckedPool{ConnPool: conn, Check: check}, next)
		}
	}, "gorm:update", "gorm:raw")
	if err != nil {
		return err
	}
	return statement.Wrap(tx, func(next statement.Callback) statement.Callback {
		return func(tx *gorm.DB) {
			if tx.Error == nil && !tx.DryRun {
				tx.AddError(c.checkChildren(tx.Statement, plans.OfTable(tx.Statement.Table)))
			}
			if next(tx); tx.Error == nil && !tx.DryRun {
				tx.AddError(c.checkUpsert(tx))
			}
		}
	}, "gorm:create")
}

// of describes the table with whose name a text starts.
func (c *writeChecker) of(ctx context.Context, conn db.Querier, text string) (t vindexed, err error) {
	keyspace, name, _ := sqlparse.SplitName(db.MySQL, text)
	if name == "" || keyspace != "" && keyspace != c.keyspace.Name {
		return t, nil
	} else if known, ok := c.tables.Get(name); ok {
		return known, nil
	}
	if t, err = c.read(ctx, conn, name); err != nil {
		return t, fmt.Errorf("gormflake: reading the lookups of %s: %w", name, err)
	}
	c.tables.Put(name, t)
	return t, nil
}

// read leaves out the vindexes that only find rows, and keep no index unique.
func (c *writeChecker) read(ctx context.Context, conn db.Querier, table string) (t vindexed, err error) {
	vindexes, err := c.keyspace.Vindexes(ctx, conn, table)
	if err != nil || vindexes == nil {
		return t, err
	} else if t.placedBy = vindexes[0]; len(vindexes) == 1 {
		return t, nil
	}
	stored := schema.Name{Schema: c.keyspace.Name, Table: table}.On(conn)
	indexes, err := stored.UniqueKeys(ctx)
	if err != nil {
		return t, err
	}
	t.collations = map[string]string{}
	for _, v := range vindexes[1:] {
		isOn := func(index schema.Index) bool {
			return len(index.Parts) == len(v.Names()) && !slices.ContainsFunc(index.Parts, func(p schema.Part) bool { return !schema.HasName(v.Names(), p.Column) })
		}
		if strings.HasPrefix(v.Type, "consistent_lookup") && v.Owner == table && slices.ContainsFunc(indexes, isOn) {
			t.lookups = append(t.lookups, v)
		}
	}
	columns, err := stored.Columns(ctx)
	for _, column := range columns {
		t.collations[strings.ToLower(column.Name)] = column.Collation
	}
	return t, err
}
