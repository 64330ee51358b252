package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"gorm.io/gorm"
	gormmigrator "gorm.io/gorm/migrator"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/ddl"
	"github.com/gormflake/gormflake/sqltype"
)

// Migrator returns the migrator for a session: one that reaches every database that should have a table.
// It returns nil for the sessions that it makes itself, which need the driver's.
func (r *Router) Migrator(db *gorm.DB) gorm.Migrator {
	v := r.viewOfStatement(db.Statement)
	if v.unread {
		return nil
	}
	m := shardMigrator{router: r, db: db, view: v.with(unprepared)}
	m.refresh = sync.OnceValue(func() error { return v.Refresh(db.Statement.Context) })
	m.Migrator = m.on(v.fallback()).Migrator()
	return m
}

// A shardMigrator leaves what is not about one table, such as views, to the home or pinned database.
type shardMigrator struct {
	gorm.Migrator
	router *Router
	db     *gorm.DB
	view   *view
	// refresh follows a move first. A tombstone would pass for a missing table, with no error to notice it by.
	refresh func() error
}

func (m shardMigrator) on(d *cluster.Database) *gorm.DB {
	db := m.db.WithContext(context.WithValue(m.db.Statement.Context, migratingKey{}, true))
	return m.router.session(db, func(v *view) { v.Pinned, v.PinnedBy, v.unread, v.Preparer = d, sqltype.NullID{}, true, nil })
}

// migratingKey marks the migrator's context, which outlasts its pool where a driver calls db.Connection.
type migratingKey struct{}

func (r *Router) viewOfStatement(stmt *gorm.Statement) *view {
	v := r.viewOf(stmt.ConnPool)
	if v.Foreign != nil && stmt.Context.Value(migratingKey{}) != nil {
		v.unread = true
	}
	return v
}

// A target is a model or a table name, and where it lives.
type target struct {
	value     any
	schema    *schema.Schema // nil for a name
	name      string
	inShards  bool // it is sharded, or broadcast
	broadcast bool
	isNew     bool // the home database has not had it
	databases []*cluster.Database
}

func (m shardMigrator) target(value any) (t target, err error) {
	if err := m.refresh(); err != nil {
		return t, err
	}
	r, snapshot := m.router, m.router.Snapshot()
	if err := m.view.In(snapshot).CheckPin(snapshot); err != nil {
		return t, err
	}
	t.value = value
	var declared *placement.Table
	t.name, _ = value.(string)
	if t.name == "" {
		stmt := gorm.Statement{DB: m.db}
		if err := stmt.ParseWithSpecialTableName(value, m.db.Statement.Table); err != nil {
			return t, err
		}
		t.schema, t.name = stmt.Schema, stmt.Schema.Table
		if declared, err = describe(r.plans, t.schema, t.name); err != nil {
			return t, err
		}
		// GORM keeps the schema of Table("archive.users") apart from the name.
		if expression := m.db.Statement.TableExpr; expression != nil && strings.HasSuffix(r.nameOf(expression.SQL), "."+t.name) {
			t.name = r.nameOf(expression.SQL)
			if snapshot.IsOneTable(t.name) {
				declared = nil
			}
		}
	}
	known, match := snapshot.Tables.Named(t.name)
	placed := cmp.Or(known, declared)
	t.inShards, t.broadcast = placed != nil, placed != nil && placed.Broadcast
	switch {
	case match == placement.Unsure && m.view.Pinned == nil:
		return t, advice.Unsure(known, t.name)
	case t.inShards && m.view.Foreign != nil && !r.engine.RehearsalAllows(m.db.Statement.Context, router.ForeignError(t.name), "ALTER TABLE "+t.name):
		return t, router.ForeignError(t.name)
	case t.inShards && m.view.Pinned == nil:
		t.databases = snapshot.Holders(placed)
	case t.inShards || t.schema == nil:
		t.databases = []*cluster.Database{m.view.fallback()}
	default:
		t.databases = []*cluster.Database{snapshot.Home}
	}
	return t, nil
}

// inEach runs one database after another, since GORM's migrators write to the schemas that they share.
func (m shardMigrator) inEach(t target, do func(*gorm.DB) error) error {
	if m.view.Tx != nil && t.inShards {
		m.view.Tx.CommitLast(m.router.Snapshot().Home)
	}
	for _, d := range t.databases {
		if err := do(m.on(d)); err != nil && t.inShards {
			return d.Blame(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// change is inEach for a change that fails where it has been made already. What names it, so that it can be run again
// after a failure halfway.
func (m shardMigrator) change(t target, what string, do func(*gorm.DB) error) error {
	if len(t.databases) == 1 || m.db.DryRun {
		return m.inEach(t, do)
	}
	change := ddl.Change{Text: t.name + ": " + what, Table: t.name}
	return ddl.Apply(m.db.Statement.Context, &m.view.Session, t.databases, change, func(d *cluster.Database) error { return do(m.on(d)) })
}

// each is change for one method of the driver's migrator.
func (m shardMigrator) each(value any, what string, do func(gorm.Migrator) error) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	if err := m.change(t, what, func(db *gorm.DB) error { return do(db.Migrator()) }); err != nil || !t.inShards || m.db.DryRun || m.view.Pinned != nil {
		return err
	}
	return router.Altered(m.db.Statement.Context, &m.view.Session, t.name)
}

func (m shardMigrator) everywhere(value any, has func(gorm.Migrator) bool) bool {
	t, err := m.target(value)
	return err == nil && m.inEach(t, func(db *gorm.DB) error {
		if has(db.Migrator()) {
			return nil
		}
		return errors.New("missing")
	}) == nil
}

// inOrder returns the models' targets, each after those that it refers to.
func (m shardMigrator) inOrder(values []any, addReferenced bool) ([]target, error) {
	for _, value := range values { // GORM's sorting panics on a value that it cannot parse
		if _, err := m.target(value); err != nil {
			return nil, err
		}
	}
	var targets []target
	sorter := gormmigrator.Migrator{Config: gormmigrator.Config{DB: m.db, Dialector: m.db.Dialector}}
	for _, value := range sorter.ReorderModels(values, addReferenced) {
		t, err := m.target(value)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// AutoMigrate implements gorm.Migrator. It starts again if a cut-over has come in between.
func (m shardMigrator) AutoMigrate(values ...any) error {
	for {
		before := m.router.Snapshot().Generation()
		err := m.build(values, true)
		if err == nil || m.view.Tx != nil || m.view.Refresh(m.db.Statement.Context) != nil || m.router.Snapshot().Generation() == before {
			return err
		}
	}
}

// CreateTable implements gorm.Migrator.
func (m shardMigrator) CreateTable(values ...any) error { return m.build(values, false) }

func (m shardMigrator) build(values []any, auto bool) error {
	targets, err := m.inOrder(values, auto)
	if err != nil {
		return err
	}
	check := func(t target) error {
		if t.schema == nil {
			return fmt.Errorf("gormflake: the table %s needs a model", t.name)
		}
		return m.checkKeys(t.schema, func() bool { return !auto || !asking(m.on(t.databases[0])).HasTable(t.value) })
	}
	for _, t := range targets {
		err = errors.Join(err, check(t))
	}
	if err != nil {
		return err
	}
	for _, t := range targets {
		if err := check(t); err != nil { // again, since its parents' adoption may have found old IDs
			return err
		}
		build := func(db *gorm.DB) error {
			m.router.change(db, func(v *view) { v.builds = t.inShards && (!t.broadcast || v.Pinned != m.router.Snapshot().Home) })
			return m.buildTable(db, t, auto)
		}
		t.isNew = !auto || m.isNowhere(t)
		if auto {
			t.databases, err = m.outdated(t, func(first target) error { return m.inEach(first, build) })
			if err == nil {
				err = m.inEach(t, build)
			}
		} else {
			err = m.change(t, "create", build)
		}
		if err != nil {
			return err
		}
		// Its children's foreign keys depend on what adoption finds, so it comes before them.
		if err := m.adopt(m.db.Statement.Context, t); err != nil {
			return err
		}
	}
	return nil
}

// isNowhere reports whether a table that belongs in the shards is on no record, and not in the home database either.
func (m shardMigrator) isNowhere(t target) bool {
	snapshot := m.router.Snapshot()
	known, _ := snapshot.Tables.Named(t.name)
	return t.inShards && (known == nil || known.Pending) && (t.broadcast || snapshot.IsShard(snapshot.Home)) && !asking(m.on(snapshot.Home)).HasTable(t.value)
}

func (m shardMigrator) adopt(ctx context.Context, t target) error {
	if m.db.DryRun || m.view.Pinned != nil {
		return nil
	}
	want, err := m.router.declared(t.schema, t.name)
	if err != nil || !t.inShards {
		return errors.Join(err, m.router.disown(ctx, m.view, t.name))
	}
	known, _ := m.router.Snapshot().Tables.Named(t.name)
	if want != nil {
		want.New = t.isNew
		err = router.Created(ctx, &m.view.Session, *want)
	}
	if err == nil && known != nil && !known.Pending {
		err = router.Altered(ctx, &m.view.Session, t.name)
	}
	return err
}

// asking returns a migrator whose questions are sent in a dry run too.
func asking(db *gorm.DB) gorm.Migrator {
	db = db.Session(&gorm.Session{})
	db.DryRun = false
	return db.Migrator()
}

func (m shardMigrator) buildTable(tx *gorm.DB, t target, auto bool) error {
	value := t.value
	local, crossing, err := m.constraints(t, m.router.viewOf(tx.Statement.ConnPool).Pinned)
	if err != nil {
		return err
	}
	bare := tx.Session(&gorm.Session{})
	bare.IgnoreRelationshipsWhenMigrating = true
	switch exists := auto && asking(tx).HasTable(value); {
	case exists:
		err = bare.AutoMigrate(value)
	case !crossing:
		return tx.Migrator().CreateTable(value)
	default:
		err = bare.Migrator().CreateTable(value)
	}
	for _, name := range local {
		if err == nil && !asking(tx).HasConstraint(value, name) {
			// SQLite adds a constraint by copying the table, which loses its indexes.
			err = tx.Migrator().CreateConstraint(value, name)
			if err == nil && m.view.fallback().Dialect == db.SQLite {
				err = bare.AutoMigrate(value)
			}
		}
	}
	return err
}
