package route

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/exec"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/topology"
	"github.com/gormflake/gormflake/sqltype"
)

// Migrator returns the migrator for a session: one that reaches every database that should have a table.
// It returns nil for the sessions that it makes itself, which need the driver's.
func (r *Router) Migrator(db *gorm.DB) gorm.Migrator {
	v := r.viewOfStatement(db.Statement)
	if v.unread {
		return nil
	}
	m := migrator{router: r, db: db, view: v.with(unprepared)}
	m.refresh = sync.OnceValue(func() error { return v.Refresh(db.Statement.Context, r.engine.Cluster) })
	m.Migrator = m.on(v.fallback()).Migrator()
	return m
}

// A migrator leaves what is not about one table, such as views, to the home or pinned database.
type migrator struct {
	gorm.Migrator
	router *Router
	db     *gorm.DB
	view   *view
	// refresh follows a move first. A tombstone would pass for a missing table, with no error to notice it by.
	refresh func() error
}

func (m migrator) on(d *topology.Database) *gorm.DB {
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
	sharded   bool
	databases []*topology.Database
}

func (m migrator) target(value any) (t target, err error) {
	if err := m.refresh(); err != nil {
		return t, err
	}
	r, snapshot := m.router, m.router.Snapshot()
	if err := m.view.In(snapshot).CheckPin(snapshot); err != nil {
		return t, err
	}
	t.value = value
	if t.name, _ = value.(string); t.name == "" {
		stmt := gorm.Statement{DB: m.db}
		if err := stmt.ParseWithSpecialTableName(value, m.db.Statement.Table); err != nil {
			return t, err
		}
		t.schema, t.name = stmt.Schema, stmt.Schema.Table
		if _, t.sharded, err = Describe(r.plans, t.schema, t.name); err != nil {
			return t, err
		}
		// GORM keeps the schema of Table("archive.users") apart from the name.
		if expression := m.db.Statement.TableExpr; expression != nil && strings.HasSuffix(r.nameOf(expression.SQL), "."+t.name) {
			t.name = r.nameOf(expression.SQL)
			t.sharded = t.sharded && !snapshot.IsOneTable(t.name)
		}
	}
	known, match := snapshot.Tables.Named(t.name)
	t.sharded = t.sharded || known != nil
	switch {
	case match == topology.Unsure && m.view.Pinned == nil:
		return t, advice.Unsure(known, t.name)
	case t.sharded && m.view.Foreign != nil && !r.engine.Excuses(m.db.Statement.Context, exec.ForeignError(t.name), "ALTER TABLE "+t.name):
		return t, exec.ForeignError(t.name)
	case t.sharded && m.view.Pinned == nil:
		t.databases = snapshot.Shards
	case t.sharded || t.schema == nil:
		t.databases = []*topology.Database{m.view.fallback()}
	default:
		t.databases = []*topology.Database{snapshot.Home}
	}
	return t, nil
}

// inEach runs one database after another, since GORM's migrators write to the schemas that they share.
func (m migrator) inEach(t target, do func(*gorm.DB) error) error {
	if m.view.Tx != nil && t.sharded {
		m.view.Tx.CommitLast(m.router.Snapshot().Home)
	}
	for _, d := range t.databases {
		if err := do(m.on(d)); err != nil && t.sharded {
			return d.Blame(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// change is inEach for a change that fails where it has been made already. What names it, so that it can be run again
// after a failure halfway.
func (m migrator) change(t target, what string, do func(*gorm.DB) error) error {
	if len(t.databases) == 1 || m.db.DryRun {
		return m.inEach(t, do)
	}
	change := topology.Change{Text: t.name + ": " + what, Table: t.name}
	return m.view.Change(m.db.Statement.Context, m.router.Snapshot(), t.databases, change, func(d *topology.Database) error { return do(m.on(d)) })
}

// each is change for one method of the driver's migrator.
func (m migrator) each(value any, what string, do func(gorm.Migrator) error) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	return m.change(t, what, func(db *gorm.DB) error { return do(db.Migrator()) })
}

var errNo = errors.New("no")

func (m migrator) everywhere(value any, has func(gorm.Migrator) bool) bool {
	t, err := m.target(value)
	return err == nil && m.inEach(t, func(db *gorm.DB) error {
		if has(db.Migrator()) {
			return nil
		}
		return errNo
	}) == nil
}

// inOrder returns the models' targets, each after those that it refers to.
func (m migrator) inOrder(values []any, addReferenced bool) ([]target, error) {
	for _, value := range values { // GORM's sorting panics on a value that it cannot parse
		if _, err := m.target(value); err != nil {
			return nil, err
		}
	}
	var targets []target
	for _, value := range reorder(m.db, values, addReferenced) {
		t, err := m.target(value)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// AutoMigrate implements gorm.Migrator. It starts again if a cut-over has come in between.
func (m migrator) AutoMigrate(values ...any) error {
	for {
		before := m.router.Snapshot().Generation()
		err := m.build(values, true)
		if err == nil || m.view.Tx != nil || m.router.engine.Refresh(m.db.Statement.Context) != nil || m.router.Snapshot().Generation() == before {
			return err
		}
	}
}

// CreateTable implements gorm.Migrator.
func (m migrator) CreateTable(values ...any) error { return m.build(values, false) }

func (m migrator) build(values []any, auto bool) error {
	targets, err := m.inOrder(values, auto)
	if err != nil {
		return err
	}
	for _, t := range targets {
		if t.schema == nil {
			return fmt.Errorf("gormflake: the table %s needs a model", t.name)
		}
		local, crossing := m.constraints(t)
		build := func(db *gorm.DB) error {
			m.router.change(db, func(v *view) { v.builds = t.sharded })
			return m.buildTable(db, t.value, auto, local, crossing)
		}
		if auto {
			err = m.inEach(t, build)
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

func (m migrator) adopt(ctx context.Context, t target) error {
	if m.db.DryRun || m.view.Pinned != nil {
		return nil
	}
	want, tagged, err := Describe(m.router.plans, t.schema, t.name)
	if err != nil || !tagged || !t.sharded {
		return errors.Join(err, m.router.engine.Disown(ctx, t.name))
	}
	return m.view.Created(ctx, m.router.engine.Cluster, want)
}

func (m migrator) buildTable(db *gorm.DB, value any, auto bool, local []string, crossing bool) error {
	bare := db.Session(&gorm.Session{})
	bare.IgnoreRelationshipsWhenMigrating = true
	asking := db.Session(&gorm.Session{})
	asking.DryRun = false
	var err error
	switch exists := auto && asking.Migrator().HasTable(value); {
	case exists:
		err = bare.AutoMigrate(value)
	case !crossing:
		return db.Migrator().CreateTable(value)
	default:
		err = bare.Migrator().CreateTable(value)
	}
	for _, name := range local {
		if err == nil && !asking.Migrator().HasConstraint(value, name) {
			// SQLite adds a constraint by copying the table, which loses its indexes.
			if err = db.Migrator().CreateConstraint(value, name); err == nil && m.view.fallback().Dialect == dialect.SQLite {
				err = bare.AutoMigrate(value)
			}
		}
	}
	return err
}

// constraints returns the names of a table's foreign keys that stay within one database, and whether it
// has others.
func (m migrator) constraints(t target) (local []string, crossing bool) {
	if m.db.DisableForeignKeyConstraintWhenMigrating || m.db.IgnoreRelationshipsWhenMigrating {
		return nil, false
	}
	for _, relation := range relationsOf(t.schema) {
		c := relation.ParseConstraint()
		switch {
		case relation.Field.IgnoreMigration || c == nil || c.Schema != t.schema:
		case m.router.staysLocal(c), m.excusesCrossing(c):
			local = append(local, c.Name)
		default:
			crossing = true
		}
	}
	return local, crossing
}

// excusesCrossing reports whether a rehearsal keeps a foreign key that several databases could not have.
func (m migrator) excusesCrossing(c *schema.Constraint) bool {
	lost := fmt.Errorf("%w: the foreign key %s would cross databases, so they would have neither it nor its cascades", plan.ErrWrongShard, c.Name)
	return m.router.engine.Excuses(m.db.Statement.Context, lost, "ALTER TABLE "+c.Schema.Table+" ADD CONSTRAINT "+c.Name)
}

// staysLocal reports whether every row of a foreign key's table is in the database of the row it refers to.
func (r *Router) staysLocal(c *schema.Constraint) bool {
	tableOf := func(s *schema.Schema) *topology.Table {
		if t := r.table(s.Table); t != nil {
			return t
		}
		if t, sharded, _ := Describe(r.plans, s, s.Table); sharded {
			return &t
		}
		return nil
	}
	child, parent := tableOf(c.Schema), tableOf(c.ReferenceSchema)
	if child == nil || parent == nil {
		return child == parent
	}
	for i, column := range c.ForeignKeys {
		if child.Key.Is(column.DBName) && parent.Locates(c.References[i].DBName) {
			return true
		}
	}
	return false
}
