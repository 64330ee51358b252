package auditor

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/gormflake/internal/pool"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/verify"
)

// judgeIndexes looks at the unique indexes that a table has, and at those that only its model has.
func (a *auditor) judgeIndexes(s subject) {
	indexes := slices.DeleteFunc(slices.Clone(s.table.Indexes), func(index schema.Index) bool { return !index.Unique || s.hasFilled(index.Columns) })
	for _, declared := range a.Plans.UniqueIndexes(s.plan.Schema) {
		if slices.ContainsFunc(s.table.Indexes, func(index schema.Index) bool {
			return index.Unique && (index.Name == declared.Name || sameColumns(index.Columns, declared.Columns))
		}) {
			continue
		}
		indexes = append(indexes, declared)
		if s.table.Columns != nil && declared.Name != "PRIMARY" {
			a.find("unique index", s.name+"."+declared.Name, "the model declares it, and the table does not have it", "Run AutoMigrate")
		}
	}
	t := s.placement
	if t == nil || t.Broadcast {
		return
	}
	var global []*placement.Unique
	if a.Router != nil {
		global = a.Router.Snapshot().Tables.Unique(t)
	}
	for _, index := range indexes {
		if f, weak := verify.UniqueIndex(t, global, index); weak {
			a.add(f)
		} else if !t.Confines(index.Columns) && slices.ContainsFunc(s.table.Indexes, func(stored schema.Index) bool { return stored.Name == index.Name }) {
			a.judgeGlobal(s, index, global)
		}
	}
	for _, column := range t.Unique {
		if !slices.ContainsFunc(slices.Concat(indexes, s.table.Indexes), func(index schema.Index) bool { return index.Unique && schema.HasName(index.Columns, column) }) {
			a.find("unique index", s.name+"."+column, `it is tagged "unique", and no unique index has that whole column`, `Add gorm:"uniqueIndex", and run AutoMigrate`)
		}
	}
}

func (s subject) hasFilled(columns []string) bool {
	return slices.ContainsFunc(columns, func(name string) bool { return s.plan.Fills(s.plan.Schema.FieldsByDBName[name]) })
}

// judgeGlobal looks at a stored index that is meant to hold across databases.
func (a *auditor) judgeGlobal(s subject, index schema.Index, global []*placement.Unique) {
	name := s.name + "." + index.Name
	at := slices.IndexFunc(global, func(u *placement.Unique) bool { return u.IsOn(index.Columns) })
	_, err := placement.NewUnique(a.home.Dialect, s.name, s.table, index)
	var unfit placement.UnfitIndexError
	switch {
	case errors.As(err, &unfit):
		a.find("unique index", name, "it cannot hold across databases, because it "+unfit.Why, "Change the index")
	case a.Router == nil:
	case at < 0:
		a.find("unique index", name, "it is not on record yet, so other processes write it without claims", "Pass the model to AutoMigrate or gormflake.Check")
	case !global[at].Matches(a.home.Dialect, s.table):
		a.find("unique index", name, "it has been changed, and its claims have not", "Run gormflake verify --repair")
	case !global[at].Ready:
		a.find("unique index", name, "it is being turned on, so its values are looked for in every shard, and older rows may have duplicates",
			"Once every process that writes the table has been restarted, run gormflake verify --repair, or call gormflake.Repair")
	}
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
