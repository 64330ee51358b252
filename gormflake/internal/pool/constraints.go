package pool

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	dbschema "github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/verify"
)

// References returns the foreign keys that the models declare for a model's table. The router may be nil.
func References(r *Router, plans *model.Registry, s *schema.Schema) (found []verify.Reference) {
	for _, relation := range relationsOf(s) {
		if c := relation.ParseConstraint(); !relation.Field.IgnoreMigration && c != nil && c.Schema == s {
			found = append(found, referenceOf(r, plans, c))
		}
	}
	slices.SortFunc(found, func(a, b verify.Reference) int { return strings.Compare(a.Name, b.Name) })
	return found
}

func referenceOf(r *Router, plans *model.Registry, c *schema.Constraint) verify.Reference {
	k := dbschema.ForeignKey{Name: c.Name, Child: c.Schema.Table, Parent: c.ReferenceSchema.Table, OnDelete: strings.ToUpper(c.OnDelete), OnUpdate: strings.ToUpper(c.OnUpdate)}
	for i, column := range c.ForeignKeys {
		k.Columns, k.ParentColumns = append(k.Columns, column.DBName), append(k.ParentColumns, c.References[i].DBName)
	}
	// A wrong tag is reported where its model is used.
	child, _ := Placement(r, plans, c.Schema)
	parent, _ := Placement(r, plans, c.ReferenceSchema)
	return verify.Reference{ForeignKey: k, From: child, To: parent}
}

// CheckForeignKeys refuses a model that declares a cascade which the databases cannot have.
func (r *Router) CheckForeignKeys(db *gorm.DB, s *schema.Schema) error {
	return shardMigrator{router: r, db: db}.checkKeys(s, func() bool { return false })
}

// checkKeys refuses the keys from and to a model's table that would cascade and cannot be made. If the table is new, it refuses all
// of its own that cannot.
func (m shardMigrator) checkKeys(s *schema.Schema, isNew func() bool) error {
	if m.makesNoKeys() {
		return nil
	}
	var refusals []string
	for _, relation := range relationsOf(s) {
		c := relation.ParseConstraint()
		if c == nil || c.Schema == nil || relation.Field.IgnoreMigration || relation.Polymorphic != nil { // GORM makes no key for those
			continue
		}
		k := referenceOf(m.router, m.router.plans, c)
		f, crosses := k.Crossing()
		if !crosses || m.isTogether(k) || !k.Acts() && (c.Schema != s || !isNew()) {
			continue
		}
		if dropped, err := m.wasDropped(k); err != nil {
			return err
		} else if !dropped {
			refusals = append(refusals, fmt.Sprintf(`%s. To give the key up, tag %s.%s gorm:"constraint:-"`, f, relation.Field.Schema.Name, relation.Field.Name))
		}
	}
	if refusals == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", plan.ErrCannotEnforce, strings.Join(slices.Compact(slices.Sorted(slices.Values(refusals))), "\n"))
}

func (m shardMigrator) makesNoKeys() bool {
	return m.db.DisableForeignKeyConstraintWhenMigrating || m.db.IgnoreRelationshipsWhenMigrating
}

// isTogether reports whether one database has all the rows of a key's two tables, for as long as there is only one shard.
func (m shardMigrator) isTogether(k verify.Reference) bool {
	s := m.router.Snapshot()
	return s.IsOneDatabase() || len(s.Shards) == 1 && k.From != nil && k.To != nil && !k.From.Broadcast
}

// wasDropped reports whether a move has been told to drop a key.
func (m shardMigrator) wasDropped(k verify.Reference) (bool, error) {
	home := m.router.Snapshot().Home
	keys, err := home.In(m.on(home).Statement.ConnPool).DroppedKeys(m.db.Statement.Context)
	return slices.ContainsFunc(keys, func(dropped placement.DroppedKey) bool { return dropped.Is(k.ForeignKey) }), err
}

// constraints returns the names of those foreign keys of a table that a database can have, and whether it has others.
func (m shardMigrator) constraints(t target, d *cluster.Database) (local []string, others bool, err error) {
	if m.makesNoKeys() {
		return nil, false, nil
	}
	for _, k := range References(m.router, m.router.plans, t.schema) {
		f, crosses := k.Crossing()
		dropped := false
		if crosses {
			if dropped, err = m.wasDropped(k); err != nil {
				return nil, false, err
			}
		}
		switch {
		case dropped, k.IsForHome() && d != m.router.Snapshot().Home:
			others = true
		case crosses && !m.isTogether(k):
			m.logOnce("gormflake: AutoMigrate leaves out a foreign key", f)
			others = true
		case crosses:
			m.rehearse(k)
			fallthrough
		default:
			local = append(local, k.Name)
		}
	}
	return local, others, nil
}

// rehearse lets a rehearsal log a foreign key that several databases could not have.
func (m shardMigrator) rehearse(k verify.Reference) {
	lost := "the foreign key " + k.Name + " would cross databases, so they would have neither it nor its cascades"
	m.router.engine.RehearsalLogs(m.db.Statement.Context, "ALTER TABLE "+k.Child+" ADD CONSTRAINT "+k.Name, lost)
}

func (m shardMigrator) logOnce(message string, f verify.Violation) {
	if _, again := m.router.logged.LoadOrStore(f, struct{}{}); !again {
		slog.WarnContext(m.db.Statement.Context, message, "name", f.Name, "problem", f.Problem, "remedy", f.Remedy)
	}
}
