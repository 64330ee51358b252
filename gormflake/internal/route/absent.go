package route

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/exec"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/sqlparse"
	"github.com/gormflake/gormflake/internal/router/topology"
)

// AbsentShards refuses writes to sharded tables in a process that was started without its shards. Such a write would
// put every row in the one database, or miss the rows of the others. Where that database is no shard, it refuses reads too.
type AbsentShards struct {
	tables *topology.Tables
	// own are the database's slots. If it has them all, only its claims on unique values are at stake.
	own   topology.Slots
	cache plan.Cache
	plans *model.Registry
}

// WatchAbsentShards reads the placement record of a database that was given no shards. If that says it has some, writes to
// their tables are refused from then on. Otherwise it returns nil.
func WatchAbsentShards(ctx context.Context, db *gorm.DB, plans *model.Registry) (*AbsentShards, error) {
	kind := dialect.Dialect(db.Dialector.Name())
	pool, err := db.DB()
	if err != nil || !kind.Known() {
		return nil, nil //nolint:nilerr // then it is no database of a cluster
	}
	tables, own, err := topology.Peek(ctx, pool, kind)
	if errors.Is(err, topology.ErrNewer) {
		return nil, fmt.Errorf("gormflake: %w", err)
	}
	if tables == nil {
		return nil, nil // most databases have no record, and say so in many ways
	}
	a := &AbsentShards{tables: tables, own: own, cache: plan.Cache{Dialect: kind, Advice: advice}, plans: plans}
	c := db.Callback()
	return a, errors.Join(
		c.Create().Replace("gorm:create", a.wrap(c.Create().Get("gorm:create"))),
		c.Query().Replace("gorm:query", a.wrap(c.Query().Get("gorm:query"))),
		c.Update().Replace("gorm:update", a.wrap(c.Update().Get("gorm:update"))),
		c.Delete().Replace("gorm:delete", a.wrap(c.Delete().Get("gorm:delete"))),
		c.Row().Replace("gorm:row", a.wrap(c.Row().Get("gorm:row"))),
		c.Raw().Replace("gorm:raw", a.wrap(c.Raw().Get("gorm:raw"))),
	)
}

func (a *AbsentShards) wrap(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		if db.DryRun {
			next(db)
			return
		}
		runOn(db, readOnlyPool{db.Statement.ConnPool, a, db.Statement}, next)
	}
}

// CheckTable refuses a sharded table if the database has none of its rows.
func (a *AbsentShards) CheckTable(name string) error {
	if _, match := a.tables.Named(name); match != topology.Sharded || a.own.Len() > 0 {
		return nil
	}
	return fmt.Errorf("%w: the rows of %s are in other databases, %s", topology.ErrMismatch, name, startedWithout)
}

const startedWithout = "and this process was started without the shards: give it gormflake.WithDatabases or gormflake.WithShards"

func (a *AbsentShards) check(stmt *gorm.Statement, text string) error {
	p := a.cache.Plan(text, a.tables)
	if _, query := p.Statement.Body.(*sqlparse.Query); query && !p.Writes && p.Table != nil {
		return a.CheckTable(p.Table.Name)
	}
	if _, other := p.Statement.Body.(sqlparse.Other); other || !p.Writes {
		return nil
	}
	var t *topology.Table
	switch s := stmt.Schema; {
	case a.own == topology.EverySlot && p.Claims == nil && (!p.Final || p.Table == nil):
	case p.Table != nil:
		t = p.Table
	case p.Copies != nil:
		t = p.Copies[0]
	case s != nil && stmt.Table == s.Table && stmt.TableExpr == nil:
		t, _ = Describe(a.plans, s, s.Table)
	}
	if t == nil {
		return nil
	}
	kind := "sharded"
	if t.Broadcast {
		kind = "copied to the shards"
	}
	return fmt.Errorf("%w (%w): %s is %s, %s", plan.ErrWrongShard, topology.ErrMismatch, t.Name, kind, startedWithout)
}

// A readOnlyPool lets no write to a sharded table through.
type readOnlyPool struct {
	gorm.ConnPool
	absent *AbsentShards
	stmt   *gorm.Statement
}

func (p readOnlyPool) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	if err := p.absent.check(p.stmt, text); err != nil {
		return nil, err
	}
	return p.ConnPool.ExecContext(ctx, text, args...)
}

func (p readOnlyPool) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	if err := p.absent.check(p.stmt, text); err != nil {
		return nil, err
	}
	return p.ConnPool.QueryContext(ctx, text, args...)
}

func (p readOnlyPool) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	if err := p.absent.check(p.stmt, text); err != nil {
		return exec.ErrorRow(err)
	}
	return p.ConnPool.QueryRowContext(ctx, text, args...)
}
