package gormflake

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/fill"
	"github.com/gormflake/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/gormflake/internal/migrator"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/pool"
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/gormflake/internal/vitess"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/vtgate"
	"github.com/gormflake/gormflake/snowflake"
)

// Plugin is the plugin with no options: it leases a node from the database that uses it, unless the
// environment variable GORMFLAKE_NODE fixes one. It can be used on any number of databases.
var Plugin = New()

// New returns the plugin with options. A bad option is reported by db.Use.
func New(opts ...Option) gorm.Plugin { return plugin{opts: append([]Option(nil), opts...)} }

type plugin struct{ opts []Option }

func (plugin) Name() string { return "gormflake" }

func (p plugin) Initialize(db *gorm.DB) error {
	if _, err := installationOf(db); err == nil {
		return nil
	}
	c, err := configure(p.opts)
	if err != nil {
		return err
	}
	if c.sharded() && sharesConfig(db) {
		return pool.RefuseStatements(db)
	}
	// A session such as db.WithContext(ctx) has a copy of the Config, and the plugin is for the whole database.
	root := rootOf(db)
	in := &installation{name: installationName(db), plans: &model.Registry{Sources: c.sources}}
	if in.source, err = c.source(root); err != nil {
		return fmt.Errorf("gormflake: %w", err)
	}
	in.tables = &catalog.Cache{Plans: in.plans, Source: in.source, Asks: in.source.Leases() || !isMock(root)}
	if err := in.install(db.Statement.Context, root, c); err != nil {
		return errors.Join(err, in.close())
	}
	db.Plugins[in.name], db.Dialector = in, root.Dialector
	if in.router != nil {
		in.router.Serve(db)
		in.router.Serve(root)
	} else if c.sharded() {
		pool.Disconnect(db)
		pool.Disconnect(root)
	}
	return nil
}

// isMock reports whether the database is go-sqlmock's, to which the plugin sends no SQL of its own.
func isMock(db *gorm.DB) bool {
	pool, err := db.DB()
	return err == nil && strings.HasPrefix(fmt.Sprintf("%T", pool.Driver()), "*sqlmock.")
}

// rootOf returns the handle that gorm.Open returned, which GORM shows to the condition of a callback.
func rootOf(db *gorm.DB) *gorm.DB {
	root := db
	never := func(opened *gorm.DB) bool {
		root = opened
		return false
	}
	_ = db.Callback().Raw().Match(never).Register("gormflake:root", nil) // it adds nothing that could fail
	return root
}

func (in *installation) install(ctx context.Context, tx *gorm.DB, c *config) error {
	if err := c.checkSharding(in); err != nil {
		return err
	}
	connects := !tx.DryRun && !sharesConfig(tx)
	var store string
	var err error
	if connects {
		if store, err = in.connect(ctx, tx, c); err != nil {
			return err
		}
	}
	switch {
	case !connects:
	case c.sharded():
		routing := c.routing
		routing.Layout, routing.Store = in.source.Layout(), store
		in.router, err = pool.New(ctx, tx, pool.Config{Options: routing, Plans: in.plans, AllShards: c.allShards})
	case in.tables.Asks:
		if in.keyspace != nil && in.keyspace.Sharded {
			err = vitess.CheckRanges(tx, in.keyspace, in.plans)
		} else {
			in.absent, err = pool.WatchAbsentShards(ctx, tx, in.plans)
		}
		if home, unknown := tx.DB(); err == nil && unknown == nil && c.handover && tx.Name() == "mysql" {
			in.stopReporting, err = presence.ReportHandover(ctx, home)
		}
	}
	if err == nil && connects && !c.sharded() && c.routing.Replicas != nil {
		in.stopReplicas, err = pool.ServeReplicas(ctx, tx, c.routing)
	}
	if err != nil {
		return err
	}
	return in.register(tx, c)
}

// connect takes the lease, and returns the identity of its store. Leasing later could happen inside a transaction, where it can
// wait for the pool's only connection.
func (in *installation) connect(ctx context.Context, tx *gorm.DB, c *config) (store string, err error) {
	adopted, err := in.meetVitess(ctx, tx, c)
	if err != nil {
		return "", err
	}
	g, err := in.source.Generator(ctx)
	if err == nil {
		store = g.Stats().Store
	} else if !db.IsDenied(err) { // an account that may only read is no error until it tries to write
		return "", fmt.Errorf("gormflake: %w", err)
	}
	if adopted == nil {
		return store, nil
	} else if g != nil {
		if err := adopted.CheckStore(ctx, store); err != nil {
			return "", err
		}
	}
	return store, adopted.CheckKeys(tx)
}

// meetVitess finds out whether the database is a keyspace of Vitess, and returns it if its databases were the router's.
func (in *installation) meetVitess(ctx context.Context, tx *gorm.DB, c *config) (*vitess.Adopted, error) {
	pool, err := tx.DB()
	if err != nil || tx.Name() != "mysql" || !in.tables.Asks {
		return nil, nil //nolint:nilerr // then there is nobody to ask
	}
	switch in.keyspace, err = vtgate.Inspect(ctx, pool); {
	case c.sharded() && in.keyspace != nil && in.keyspace.Sharded:
		return nil, fmt.Errorf("gormflake: the database is the sharded keyspace %s, whose rows vtgate places: leave out WithDatabases, WithShards and WithCluster", in.keyspace.Name)
	case c.sharded(): // the router reports a home that does not answer
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("gormflake: %w", err)
	case in.keyspace == nil:
		return nil, vitess.RefuseShard(ctx, pool)
	}
	return vitess.Adopt(ctx, pool, in.keyspace, in.source.Layout())
}

// register wraps GORM's callbacks, from the innermost on.
func (in *installation) register(db *gorm.DB, c *config) error {
	in.assigners = &handover.Assigners{Source: in.source, Tables: in.tables, Expected: c.handover, DryRun: db.DryRun}
	callbacks := &fill.Callbacks{Plans: in.plans, Source: in.source, Tables: in.tables, Assigners: in.assigners}
	dialector := &migrator.Dialector{Plans: in.plans}
	err := in.tables.CheckWrites(db)
	if in.router != nil {
		err = errors.Join(err, in.router.Register(db))
		callbacks.Router, dialector.Spread = in.router, in.router.Migrator
		in.assigners.SoleDatabase = in.router.SoleDatabase
	}
	if err == nil {
		callbacks.Assignable, err = vitess.Install(db, in.plans, in.keyspace != nil)
	}
	if err == nil && !c.keepDialector {
		err = migrator.Install(db, dialector)
	}
	// These come last so that they run first, and see the session's own configuration.
	if err = errors.Join(err, callbacks.Register(db)); err == nil && in.keyspace != nil && in.keyspace.Sharded {
		return vitess.CheckWrites(db, in.keyspace, in.plans)
	}
	return err
}

// An installation is the plugin's state for one gorm.Open. It is kept among that database's plugins, so
// that every session can find it and it goes when the database does.
type installation struct {
	name      string
	plans     *model.Registry
	source    *source.Source
	tables    *catalog.Cache
	assigners *handover.Assigners
	router    *pool.Router       // nil without shards
	absent    *pool.AbsentShards // nil unless the database has shards that the plugin was not given
	keyspace  *vtgate.Keyspace   // nil unless the server is vtgate
	// stopReporting is nil without a handover.
	stopReporting func()
	// stopReplicas is nil unless there are replicas and no shards.
	stopReplicas func()
}

func (in *installation) Name() string           { return in.name }
func (*installation) Initialize(*gorm.DB) error { return nil }

// The callbacks are the one thing that all sessions of a database share and no other database does.
func installationName(db *gorm.DB) string { return fmt.Sprintf("gormflake:%p", db.Callback()) }

func installationOf(db *gorm.DB) (*installation, error) {
	if db != nil {
		if in, ok := db.Plugins[installationName(db)].(*installation); ok {
			return in, nil
		}
	}
	return nil, errors.New("gormflake: the plugin is not installed on this database: call db.Use(gormflake.Plugin) first")
}

// sharesConfig reports whether db was opened with the Config of a database that has the plugin.
// dbresolver opens its replicas so, and keeps only their pools: they must not take a lease.
func sharesConfig(db *gorm.DB) bool {
	for _, other := range db.Plugins {
		if _, ok := other.(*installation); ok {
			return true
		}
	}
	return false
}

// Close hands the database's lease back, after which it can create no more rows that need an ID. It is
// optional: closing the *sql.DB ends the renewals too, and the node is then free once its grant lapses.
// Handles on one *sql.DB share a lease, which ends with the last of them. A generator given to WithGenerator
// stays open.
func Close(db *gorm.DB) error {
	in, err := installationOf(db)
	if err != nil {
		return err
	}
	return in.close()
}

func (in *installation) close() error {
	if in.stopReplicas != nil {
		in.stopReplicas()
	}
	if in.router != nil {
		in.router.Close()
	} else if in.stopReporting != nil {
		in.stopReporting()
	}
	return in.source.Close()
}

// Generator returns the generator that fills db's rows, for its Stats, or for an ID that is needed
// before its row. Do not close it: other handles may share it. After this call the lease outlasts a handle that is dropped without Close.
func Generator(db *gorm.DB) (*snowflake.Generator, error) {
	in, err := installationOf(db)
	if err != nil {
		return nil, err
	}
	return in.source.Lend(db.Statement.Context)
}
