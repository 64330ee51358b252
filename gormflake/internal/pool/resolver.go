package pool

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/statement"
)

// This file lets dbresolver choose the pools of home tables. The router still reads each statement on such a pool, and refuses one that
// names a sharded table or writes a broadcast one.

// ResolverName is that of dbresolver's plugin and of its callbacks.
const ResolverName = "gorm:db_resolver"

// CheckResolver refuses a dbresolver that takes every table, or one that the shards have.
func (r *Router) CheckResolver(db *gorm.DB) error {
	resolve := db.Callback().Create().Get(ResolverName)
	if resolve == nil {
		return nil
	}
	takes := func(table string) bool {
		probe := db.Session(&gorm.Session{NewDB: true, Initialized: true})
		probe.Statement.Table, probe.Statement.ConnPool = table, nil
		resolve(probe)
		return probe.Statement.ConnPool != nil
	}
	const advice = "Register it only for tables of the home database, and read the others' replicas with gormflake.WithReplicas"
	if takes("") {
		return fmt.Errorf("gormflake: dbresolver is registered for every table, and would take the sharded ones past the router. %s", advice)
	}
	tables := r.Snapshot().Tables
	for _, t := range slices.Concat(tables.All(), tables.Broadcast()) {
		if takes(t.Name) {
			return fmt.Errorf("gormflake: dbresolver is registered for %s, which is in the shards. %s", t.Name, advice)
		}
	}
	return nil
}

// checkLateResolver is CheckResolver for one that was installed after the plugin. Nothing tells the plugin of its tables before a statement.
func (r *Router) checkLateResolver(db *gorm.DB) error {
	if db.Plugins[ResolverName] == nil || r.resolverPassed.Load() {
		return nil
	}
	err := r.CheckResolver(db)
	r.resolverPassed.Store(err == nil)
	return err
}

// besideResolver is for a dbresolver that was installed before the plugin, and so has the home database's own pool for its source. It
// gives such statements back to the router, so that their transactions and associations can reach the shards.
func (r *Router) besideResolver(db *gorm.DB) error {
	if db.Plugins[ResolverName] == nil {
		return nil
	}
	if err := r.checkLateResolver(db); err != nil {
		return err
	}
	home := r.Snapshot().Home.Pool
	return statement.Wrap(db, func(next statement.Callback) statement.Callback {
		return func(db *gorm.DB) {
			if plainPool(db.Statement.ConnPool) == home {
				db.Statement.ConnPool = db.ConnPool
			}
			next(db)
		}
	}, "gorm:begin_transaction", "gorm:before_create", "gorm:setup_reflect_value", "gorm:before_delete", "gorm:query", "gorm:row", "gorm:raw")
}

// ResolvedPool returns the pool that dbresolver has given a statement, or nil.
func ResolvedPool(db *gorm.DB) *sql.DB {
	if db.Plugins[ResolverName] == nil {
		return nil
	}
	return plainPool(db.Statement.ConnPool)
}

// RefuseStatements is for a handle that was opened with the Config of a sharded one. dbresolver opens its databases so, and keeps only their pools.
func RefuseStatements(db *gorm.DB) error {
	refusal := errors.New("gormflake: the database was opened with the gorm.Config of a sharded one: give each gorm.Open a Config of its own")
	return statement.Wrap(db, func(statement.Callback) statement.Callback {
		return func(db *gorm.DB) { db.AddError(refusal) }
	}, "gorm:create", "gorm:query", "gorm:update", "gorm:delete", "gorm:row", "gorm:raw")
}
