package pool

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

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

// constraints returns the names of those foreign keys of a table that a database can have, and whether it has others.
func (m shardMigrator) constraints(t target, d *cluster.Database) (local []string, others bool) {
	if m.db.DisableForeignKeyConstraintWhenMigrating || m.db.IgnoreRelationshipsWhenMigrating {
		return nil, false
	}
	for _, k := range References(m.router, m.router.plans, t.schema) {
		switch f, crosses := k.Crossing(); {
		case crosses && !m.rehearsalKeeps(k):
			m.logOnce("gormflake: AutoMigrate leaves out a foreign key", f)
			others = true
		case k.IsForHome() && d != m.router.Snapshot().Home:
			others = true
		default:
			local = append(local, k.Name)
		}
	}
	return local, others
}

// rehearsalKeeps reports whether a rehearsal keeps a foreign key that several databases could not have.
func (m shardMigrator) rehearsalKeeps(k verify.Reference) bool {
	lost := fmt.Errorf("%w: the foreign key %s would cross databases, so they would have neither it nor its cascades", plan.ErrWrongShard, k.Name)
	return m.router.engine.RehearsalAllows(m.db.Statement.Context, lost, "ALTER TABLE "+k.Child+" ADD CONSTRAINT "+k.Name)
}

// logWeakIndexes logs those unique indexes of a sharded model that hold within each database only.
func (m shardMigrator) logWeakIndexes(s *schema.Schema, t *placement.Table) {
	for _, index := range m.router.plans.UniqueIndexes(s) {
		if f, weak := verify.UniqueIndex(t, m.router.Snapshot().Tables.Unique(t), index); weak {
			m.logOnce("gormflake: AutoMigrate makes a unique index that does not hold across databases", f)
		}
	}
}

func (m shardMigrator) logOnce(message string, f verify.Violation) {
	if _, again := m.router.logged.LoadOrStore(f, struct{}{}); !again {
		slog.WarnContext(m.db.Statement.Context, message, "name", f.Name, "problem", f.Problem, "remedy", f.Remedy)
	}
}
