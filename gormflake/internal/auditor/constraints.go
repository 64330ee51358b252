package auditor

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/gormflake/internal/pool"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/verify"
)

// judgeIndexes looks at the unique indexes that a table has, and at those that only its model has.
func (a *auditor) judgeIndexes(ctx context.Context, s subject) error {
	declared := a.Plans.UniqueIndexes(s.plan.Schema)
	for _, want := range declared {
		if s.table.Columns != nil && want.Name != "PRIMARY" && !slices.ContainsFunc(s.table.Indexes, func(index schema.Index) bool {
			return index.Unique && (index.Name == want.Name || sameColumns(index.Columns, want.Columns))
		}) {
			a.find("unique index", s.name+"."+want.Name, "the model declares it, and the table does not have it", "Run AutoMigrate")
		}
	}
	t := s.placement
	if t == nil || t.Broadcast {
		return nil
	}
	for _, column := range s.plan.Rules.Required {
		if !slices.ContainsFunc(slices.Concat(declared, s.table.Indexes), func(index schema.Index) bool { return index.Unique && schema.HasName(index.Columns, column) }) {
			a.find("unique index", s.name+"."+column, `it is tagged "unique", and no unique index has that whole column`, `Add gorm:"uniqueIndex", and run AutoMigrate`)
		}
	}
	shape, err := unique.ReadShape(ctx, s.database.Pool, a.home.Dialect, t)
	if err != nil {
		return s.database.Blame(err)
	}
	var recorded []*placement.Unique
	several := false
	if a.Router != nil {
		recorded, several = a.Router.Snapshot().Tables.Unique(t), len(a.Router.Snapshot().Shards) > 1
	}
	wanted, unfit := shape.Judge(t.Rules, recorded)
	for _, e := range unfit {
		a.add(verify.UnfitIndex(e))
	}
	for _, u := range wanted {
		switch name, at := s.name+"."+u.Index, slices.IndexFunc(recorded, u.Replaces); {
		case at < 0 && several:
			a.find("unique index", name, "it is not on record yet, so other processes can store the same value in two databases", "Pass the model to AutoMigrate or gormflake.Check")
		case at < 0:
		case !recorded[at].Matches(a.home.Dialect, s.table):
			a.find("unique index", name, "it has been changed, and the list of its values has not", "Run gormflake verify --repair")
		case !recorded[at].Ready && several:
			a.find("unique index", name, "it is being turned on, so its values are looked for in every shard, and older rows may have duplicates",
				"Run gormflake verify --repair, or call gormflake.Repair")
		}
	}
	return nil
}

// judgeDeclaredKeys looks for a model's foreign keys in its table.
func (a *auditor) judgeDeclaredKeys(s subject) {
	for _, k := range pool.References(a.Router, a.Plans, s.plan.Schema) {
		stored := a.keys[s.database]
		at := slices.IndexFunc(stored, func(other schema.ForeignKey) bool {
			return strings.EqualFold(other.Child, k.Child) && strings.EqualFold(other.Parent, k.Parent) && sameColumns(other.Columns, k.Columns)
		})
		switch f, crosses := k.Crossing(); {
		case crosses && at < 0:
			f.Problem = "it is not made: " + f.Problem
			a.add(f)
		case crosses, s.table.Columns == nil:
		case at < 0 && (k.Acts() || !a.db.DisableForeignKeyConstraintWhenMigrating && !a.db.IgnoreRelationshipsWhenMigrating):
			a.find("foreign key", k.ID(), "the model declares it, and the table does not have it", "Make it with the migrator's CreateConstraint")
		case at >= 0 && schema.Acts(k.OnDelete) && k.OnDelete != stored[at].OnDelete:
			a.find("foreign key", k.ID(), "the model declares ON DELETE "+k.OnDelete+", and the table's key does not have that", "Drop the key, and run AutoMigrate")
		}
	}
}

// judgeStoredKeys looks at the foreign keys that the databases have, whether or not a model declares them.
func (a *auditor) judgeStoredKeys() {
	for _, d := range slices.SortedFunc(maps.Keys(a.keys), cluster.Compare) {
		for _, k := range a.keys[d] {
			if f, crosses := (verify.Reference{ForeignKey: k, From: a.placementOf(k.Child), To: a.placementOf(k.Parent)}).Crossing(); crosses && !strings.HasPrefix(k.Child, "gormflake_") {
				f.Remedy += ". Then drop the key"
				a.add(f)
			}
		}
	}
}
