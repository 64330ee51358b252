// Package model reads what a GORM model asks of the plugin, and reads and writes the IDs in its rows.
package model

import (
	"errors"
	"fmt"
	"slices"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/placement"
)

// A Plan is what the plugin does for one model. It never changes.
type Plan struct {
	Schema *schema.Schema

	// Auto are the fields to fill, with those of the primary key first.
	Auto []*Field
	// Shard is the field by which rows are placed.
	Shard *Field
	// Rules say which of its unique indexes need claims.
	Rules placement.UniqueRules
	// Broadcast is true if every shard has a copy of the table.
	Broadcast bool
	// Borrowed is a sqltype.ID primary key that is not filled because it is also a foreign key.
	Borrowed *Field
	// Insert is Schema, or a copy in which no Auto field has a database default. GORM would otherwise
	// overwrite the IDs with LastInsertId, or miscount the rows of RETURNING.
	Insert *schema.Schema
	// HasAssociations is true if saving the model can save other models too.
	HasAssociations bool

	relations int // how many the schema had; parsing a parent adds one to its child
}

func newPlan(s *schema.Schema, sources map[string]*Source) (*Plan, error) {
	r := &s.Relationships
	r.Mux.RLock()
	defer r.Mux.RUnlock()
	p := &Plan{
		Schema: s, Insert: s, relations: len(r.Relations),
		HasAssociations: len(r.BelongsTo)+len(r.HasOne)+len(r.HasMany)+len(r.Many2Many) > 0,
	}
	if s.ModelType.Name() == "" && s.Name != "" { // GORM made the schema up, for a many2many table
		return p, nil // its fields have inherited the tags of the keys that they refer to
	}
	if err := checkUnusedTags(s); err != nil {
		return nil, err
	}
	for _, f := range s.Fields {
		if shadow := s.FieldsByDBName[f.DBName]; shadow != nil && shadow != f {
			continue
		}
		if err := p.add(f, sources); err != nil {
			return nil, fmt.Errorf("gormflake: %s.%s: %w", s.Name, f.Name, err)
		}
	}
	if p.Broadcast && p.Shard != nil {
		return nil, fmt.Errorf(`gormflake: %s has both the tags "shard" and "broadcast": its rows are either spread over the shards, or copied to each`, s.Name)
	}
	for _, f := range p.Auto {
		if p.Shard != nil && f != p.Shard && f != p.ChildKey() {
			p.Rules.Generated = append(p.Rules.Generated, f.DBName)
		}
	}
	// In the copy that an INSERT is built from, a filled key is shadowed.
	if key := s.PrimaryFields; p.Shard != nil && len(key) == 1 && key[0] != p.Shard.Field && !p.Fills(key[0]) && s.FieldsByDBName[key[0].DBName] == key[0] {
		p.Rules.Chosen = []string{key[0].DBName}
	}
	if slices.ContainsFunc(p.Auto, func(f *Field) bool { return f.HasDefaultValue || f.FieldType == idType }) {
		p.Insert = withFields(s, p.Auto, func(f *schema.Field) {
			f.HasDefaultValue, f.AutoIncrement, f.DefaultValue, f.DefaultValueInterface = false, false, "", nil
			sendAsInteger(f)
		})
	}
	return p, nil
}

func (p *Plan) add(f *schema.Field, sources map[string]*Source) error {
	t, err := tagOf(p.Schema, f)
	if err != nil || t.skip {
		return err
	}
	switch {
	case t.broadcast && !f.PrimaryKey:
		return errors.New(`the tag "broadcast" belongs on the primary key`)
	case (t.unique || t.perShard) && f.DBName == "":
		return errors.New(`it is tagged "unique", and has no column`)
	case t.unique:
		p.Rules.Required = append(p.Rules.Required, f.DBName)
	case t.perShard:
		p.Rules.PerShard = append(p.Rules.PerShard, f.DBName)
	}
	p.Broadcast = p.Broadcast || t.broadcast
	byType := f.PrimaryKey && len(p.Schema.PrimaryFields) == 1 && f.IndirectFieldType == idType && f.Creatable
	if !t.auto && !t.shard && !byType {
		return nil
	}
	field, err := fieldFor(f, t, sources)
	switch {
	case err != nil:
		return err
	case f.DBName == "" || !f.Creatable:
		return errors.New("it is tagged, but its gorm tag keeps it out of INSERT")
	case t.shard && p.Shard != nil:
		return fmt.Errorf("%s is the shard key already, and a row has only one place", p.Shard.Name)
	case t.shard:
		p.Shard = field
	}
	switch {
	case !t.auto && !byType:
	case !t.auto && parentKey(p.Schema, f) != nil:
		p.Borrowed = field
	case f.PrimaryKey:
		p.Auto = slices.Insert(p.Auto, 0, field)
	default:
		p.Auto = append(p.Auto, field)
	}
	return nil
}

// Key returns the filled field of the primary key, or nil.
func (p *Plan) Key() *Field {
	if len(p.Auto) > 0 && p.Auto[0].PrimaryKey {
		return p.Auto[0]
	}
	return nil
}

// SnowflakeKey is Key for a key that has no other source.
func (p *Plan) SnowflakeKey() *Field {
	if key := p.Key(); key != nil && key.Source == nil {
		return key
	}
	return nil
}

// ChildKey returns the key that is generated in the slot of another field, the shard key, or nil.
func (p *Plan) ChildKey() *Field {
	if key := p.SnowflakeKey(); p.Shard != nil && key != p.Shard {
		return key
	}
	return nil
}

// Fills reports whether the plugin fills this field of the plan's schema.
func (p *Plan) Fills(f *schema.Field) bool {
	return slices.ContainsFunc(p.Auto, func(auto *Field) bool { return auto.Field == f })
}

// FillsSnowflake is Fills for a field that has no other source.
func (p *Plan) FillsSnowflake(f *schema.Field) bool {
	return slices.ContainsFunc(p.Auto, func(auto *Field) bool { return auto.Field == f && auto.Source == nil })
}

func parentKey(s *schema.Schema, f *schema.Field) *schema.Field {
	for _, relation := range s.Relationships.Relations {
		for _, ref := range relation.References {
			if ref.ForeignKey == f && ref.PrimaryKey != nil {
				return ref.PrimaryKey
			}
		}
	}
	return nil
}
