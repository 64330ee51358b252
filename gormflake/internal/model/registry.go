package model

import (
	"slices"
	"sync"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// A Registry holds the plans of one database's models. Its zero value is ready to use.
type Registry struct {
	// Sources are those that a tag can name.
	Sources map[string]*Source

	bySchema sync.Map // *schema.Schema to *Plan
	byTable  sync.Map // table name to the *Plan last seen that fills something
	owners   sync.Map // a polymorphic foreign key to a filled key that it refers to, both *schema.Field
}

// Of returns the plan for a schema, or what is wrong with its tags.
func (r *Registry) Of(s *schema.Schema) (*Plan, error) {
	if cached, ok := r.bySchema.Load(s); ok {
		s.Relationships.Mux.RLock()
		relations := len(s.Relationships.Relations)
		s.Relationships.Mux.RUnlock()
		if p := cached.(*Plan); p.relations == relations {
			return p, nil
		}
	}
	p, err := newPlan(s, r.Sources)
	if err != nil {
		return nil, err
	}
	r.bySchema.Store(s, p)
	// GORM tells other children of their parents, but not polymorphic ones.
	for _, relation := range slices.Concat(s.Relationships.HasOne, s.Relationships.HasMany) {
		for _, ref := range relation.References {
			if relation.Polymorphic != nil && p.Fills(ref.PrimaryKey) {
				if _, known := r.owners.LoadOrStore(ref.ForeignKey, ref.PrimaryKey); !known {
					r.bySchema.Delete(relation.FieldSchema) // a new plan gets a new check
				}
			}
		}
	}
	if len(p.Auto) > 0 {
		r.byTable.Store(s.Table, p)
	} else if known := r.OfTable(s.Table); known != nil && known.Schema == s {
		r.byTable.Delete(s.Table)
	}
	return p, nil
}

// Note remembers that a model's rows were written to a table other than its own.
func (r *Registry) Note(table string, p *Plan) {
	if len(p.Auto) > 0 && r.OfTable(table) == nil {
		r.byTable.Store(table, p)
	}
}

// OfTable returns the plan of a table whose model the plugin has seen, or nil.
func (r *Registry) OfTable(table string) *Plan {
	cached, _ := r.byTable.Load(table)
	p, _ := cached.(*Plan)
	return p
}

// Parse returns the plan for a model, given as a value.
func (r *Registry) Parse(db *gorm.DB, value any) (*Plan, error) {
	stmt := gorm.Statement{DB: db}
	if err := stmt.Parse(value); err != nil {
		return nil, err
	}
	return r.Of(stmt.Schema)
}

// ParentKey returns the key of another model that a field refers to, or nil.
func (r *Registry) ParentKey(s *schema.Schema, f *schema.Field) *schema.Field {
	if key, ok := r.owners.Load(f); ok {
		return key.(*schema.Field)
	}
	s.Relationships.Mux.RLock()
	defer s.Relationships.Mux.RUnlock()
	return parentKey(s, f)
}
