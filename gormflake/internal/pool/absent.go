package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// AbsentShards refuses statements on sharded tables in a process that was started without its shards. Those would put
// every row in the one database, or miss the rows of the others. It lets a query through whose keys lead to that database alone.
// If the database has every slot, only its claims on unique values are at stake.
type AbsentShards struct {
	home  *cluster.Glimpse
	cache plan.Cache
	plans *model.Registry
}

// WatchAbsentShards reads the placement record of a database that was given no shards. If that says it has some, statements on
// their tables are refused from then on. Otherwise it returns nil.
func WatchAbsentShards(ctx context.Context, tx *gorm.DB, plans *model.Registry) (*AbsentShards, error) {
	kind := db.Dialect(tx.Dialector.Name())
	pool, err := tx.DB()
	if err != nil || !kind.Known() {
		return nil, nil //nolint:nilerr // then it is no database of a cluster
	}
	home, err := cluster.Peek(ctx, pool, kind)
	if err != nil {
		return nil, fmt.Errorf("gormflake: finding out whether the database has shards: %w", err)
	}
	if home == nil {
		return nil, nil
	}
	a := &AbsentShards{home: home, cache: plan.Cache{Dialect: kind, Advice: advice}, plans: plans}
	return a, statement.Wrap(tx, a.wrap, "gorm:create", "gorm:query", "gorm:update", "gorm:delete", "gorm:row", "gorm:raw")
}

func (a *AbsentShards) wrap(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		if db.DryRun {
			next(db)
			return
		}
		pool := db.Statement.ConnPool
		check := func(ctx context.Context, text string, args []any) error {
			return a.check(ctx, db.Statement, pool, text, args)
		}
		runOn(db, statement.CheckedPool{ConnPool: pool, Check: check}, next)
	}
}

// CheckModel refuses the model of a sharded table, unless the database has all of its rows.
func (a *AbsentShards) CheckModel(s *schema.Schema) error {
	t, _ := a.home.Tables.Named(s.Table)
	if t == nil {
		t, _ = describe(a.plans, s, s.Table)
	}
	return a.checkRead(t)
}

// startedWithout ends each refusal with its cause and its remedy.
func (a *AbsentShards) startedWithout() string {
	if v := a.home.Tables.Vitess; v.Stage != "" {
		return "and this process is not connected to vtgate's keyspace " + v.Keyspace + ": name that in its DSN"
	}
	return "and this process was started without the shards: give it gormflake.WithDatabases or gormflake.WithShards"
}

// checkRead is CheckModel for a table, which is nil for one of the home database.
func (a *AbsentShards) checkRead(t *placement.Table) error {
	if t == nil || t.Broadcast || a.home.Own == placement.EverySlot {
		return nil
	}
	return fmt.Errorf("%w: some or all rows of %s are in other databases, %s", cluster.ErrMismatch, t.Name, a.startedWithout())
}

// hasRowsOf reports whether a query's keys limit it to the database's own slots.
func (a *AbsentShards) hasRowsOf(p *plan.Plan, args []any) bool {
	bound, err := p.Bind(args)
	return err == nil && a.home.Own.Len() > 0 && p.StaysIn(a.home.Own, bound.Values)
}

// checkPrograms refuses a view or a routine that uses a sharded table.
func (a *AbsentShards) checkPrograms(ctx context.Context, conn db.Conn, p *plan.Plan) error {
	d := a.home.Database
	asking := session.Statement{Session: &session.Session{Foreign: conn}, Plan: p}
	programs, err := d.Programs(p.Programs, func(query string, args []any) ([][]string, error) { return asking.AskCatalog(ctx, d, query, args) })
	if why := p.PartOf(programs, a.home.Own.Len() > 0); why != "" {
		return fmt.Errorf("%w: %s, %s", cluster.ErrMismatch, why, a.startedWithout())
	}
	return err
}

func (a *AbsentShards) check(ctx context.Context, stmt *gorm.Statement, conn db.Conn, text string, args []any) error {
	p, hasAll := a.cache.Plan(text, a.home.Tables), a.home.Own == placement.EverySlot
	_, other := p.Statement.Body.(sqlparse.Other)
	var t *placement.Table
	switch s := stmt.Schema; {
	case hasAll && (other || p.Claims == nil && (!p.Final || p.Table == nil)):
		return nil
	case p.Table != nil && !p.Writes && a.hasRowsOf(p, args):
	case p.Table != nil:
		t = p.Table
	case p.Refusal != nil && p.Broadcast == nil:
		return fmt.Errorf("%w: the statement may be about a sharded table, %s", cluster.ErrMismatch, a.startedWithout())
	case p.Copies != nil:
		t = p.Copies[0]
	case s != nil && stmt.Table == s.Table && stmt.TableExpr == nil && (p.Writes && !other || slices.Contains(p.UnknownTables, strings.ToLower(s.Table))):
		t, _ = describe(a.plans, s, s.Table)
	}
	if t == nil || !p.Writes {
		return cmp.Or(a.checkRead(t), a.checkPrograms(ctx, conn, p))
	}
	kind := "sharded"
	if t.Broadcast {
		kind = "copied to the shards"
	}
	return fmt.Errorf("%w (%w): %s is %s, %s", plan.ErrWrongShard, cluster.ErrMismatch, t.Name, kind, a.startedWithout())
}
