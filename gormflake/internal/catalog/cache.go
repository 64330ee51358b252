package catalog

import (
	"context"
	"errors"
	"sync"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/internal/dialect"
)

// A Cache remembers what has been read about one database's tables.
type Cache struct {
	Plans  *model.Registry
	Source *source.Source

	keys sync.Map // quoted name to []UniqueKey
	fit  sync.Map // checked to struct{}
}

type checked struct {
	table    string
	database int
	plan     *model.Plan
}

// UniqueKeys returns the table's primary key and unique indexes.
func (c *Cache) UniqueKeys(ctx context.Context, t Table, fresh bool) ([]UniqueKey, error) {
	if keys, ok := c.keys.Load(t.Quoted); ok && !fresh {
		return keys.([]UniqueKey), nil
	}
	keys, err := t.uniqueKeys(ctx)
	if err == nil && len(keys) > 0 {
		c.keys.Store(t.Quoted, keys)
	}
	return keys, err
}

// CheckOnce is Check before a table's first INSERT. Only a pass is remembered, so a table that has been
// mended is accepted without a restart.
func (c *Cache) CheckOnce(ctx context.Context, t Table, plan *model.Plan) error {
	key := checked{table: t.Quoted, plan: plan}
	if routed, ok := t.Pool.(interface{ Database() int }); ok {
		key.database = routed.Database()
	}
	if _, ok := c.fit.Load(key); ok {
		return nil
	}
	if len(c.holders(plan)) > 0 && !t.lockForWrite(ctx) {
		return nil
	}
	err := c.Check(ctx, t, plan)
	if err == nil {
		c.fit.Store(key, struct{}{})
	}
	if errors.Is(err, errNoTable) {
		return nil // the INSERT says so in the database's own words
	}
	return err
}

// UniqueKeysForWrite is UniqueKeys ahead of an INSERT in the same transaction.
func (c *Cache) UniqueKeysForWrite(ctx context.Context, t Table) ([]UniqueKey, error) {
	if _, known := c.keys.Load(t.Quoted); !known {
		t.lockForWrite(ctx)
	}
	return c.UniqueKeys(ctx, t, false)
}

// lockForWrite takes SQLite's write lock, as the INSERT would have. A transaction that reads and then writes
// gets "database is locked" at once if another has written in between. If this fails, so will the INSERT,
// with its own message.
func (t Table) lockForWrite(ctx context.Context) bool {
	if t.Dialect != dialect.SQLite {
		return true
	}
	_, err := t.Pool.ExecContext(ctx, "DELETE FROM "+t.Quoted+" WHERE 0")
	return err == nil
}
