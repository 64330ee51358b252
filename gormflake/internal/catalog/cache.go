package catalog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/internal/schema"
)

// A Cache remembers what has been read about one database's tables.
type Cache struct {
	Plans  *model.Registry
	Source *source.Source
	// Asks is false if the database is a mock, which expects no statement but the application's own.
	Asks bool

	keys    schema.Cache[string, schema.Table] // by the table's quoted name
	columns schema.Cache[place, Columns]
	warm    atomic.Bool // columns has had an entry
	fit     sync.Map    // checked to struct{}
	filled  sync.Map    // place to struct{}, where something other than a counter supplies the key
}

// A place is a table in one database.
type place struct {
	table    string
	database int
}

func (t Table) place() place {
	if routed, ok := t.Conn.(interface{ Database() int }); ok {
		return place{t.Quoted, routed.Database()}
	}
	return place{table: t.Quoted}
}

type checked struct {
	place
	plan *model.Plan
}

// Columns reads the table's columns, and remembers them.
func (c *Cache) Columns(ctx context.Context, t Table) (Columns, error) {
	columns, err := t.Columns(ctx)
	if err == nil && len(columns) > 0 {
		c.columns.Put(t.place(), columns)
		c.warm.Store(true)
	}
	return columns, err
}

// ColumnsForWrite returns the columns as they were read lately, or reads them ahead of a write in the same transaction.
func (c *Cache) ColumnsForWrite(ctx context.Context, t Table) (Columns, error) {
	if known, ok := c.columns.Get(t.place()); ok || !t.LockForWrite(ctx) {
		return known, nil
	}
	return c.Columns(ctx, t)
}

// UniqueKeys returns the table with its primary key and unique indexes only, and with its columns if it has any such key.
func (c *Cache) UniqueKeys(ctx context.Context, t Table, fresh bool) (keyed schema.Table, err error) {
	if known, ok := c.keys.Get(t.Quoted); ok && !fresh {
		return known, nil
	}
	if keyed.Indexes, err = t.UniqueKeys(ctx); err != nil || len(keyed.Indexes) == 0 {
		return schema.Table{}, err
	}
	if keyed.Columns, err = t.Handle.Columns(ctx); err != nil {
		return schema.Table{}, err
	}
	c.keys.Put(t.Quoted, keyed)
	return keyed, nil
}

// CheckOnce is Check before a table's first INSERT. Only a pass is remembered, so a table that has been
// corrected is accepted without a restart.
func (c *Cache) CheckOnce(ctx context.Context, t Table, plan *model.Plan) error {
	key := checked{t.place(), plan}
	if _, ok := c.fit.Load(key); ok {
		return nil
	}
	if len(c.holders(plan)) == 0 {
		c.fit.Store(key, struct{}{})
		return nil
	}
	if !t.LockForWrite(ctx) {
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

// LockForWrite takes SQLite's write lock, as the INSERT would have. A transaction that reads and then writes
// gets "database is locked" at once if another has written in between. If this fails, so will the INSERT,
// with its own message.
func (t Table) LockForWrite(ctx context.Context) bool {
	if !t.Dialect.HasOneWriter() {
		return true
	}
	_, err := t.Conn.ExecContext(ctx, "DELETE FROM "+t.Quoted+" WHERE 0")
	return err == nil
}
