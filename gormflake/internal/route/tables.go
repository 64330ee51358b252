package route

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/sqltype"
)

// A table is a sharded table.
type table struct {
	placement.Table
	key, id string // its columns, in lower case
}

func newTable(t placement.Table) *table {
	return &table{t, strings.ToLower(t.Key.Name), strings.ToLower(t.ID.Name)}
}

// locates reports whether a column's slot is always its row's.
func (t *table) locates(column string) bool {
	return column == t.key || column == t.id && t.id != "" && !t.Strays
}

// A tableSet is what is known of the tables, by lower-case name. It never changes.
type tableSet struct {
	sharded map[string]*table
	// unclaimed tables are in the shards but on no record, and no model has said where they belong.
	unclaimed map[string]bool
}

func (r *Router) table(name string) *table { return r.tables.Load().sharded[baseName(name)] }

func baseName(name string) string { return strings.ToLower(name[strings.LastIndexByte(name, '.')+1:]) }

func (r *Router) loadTables(ctx context.Context) error {
	names, err := r.ShardTables(ctx)
	if err != nil {
		return fmt.Errorf("gormflake: listing the tables: %w", err)
	}
	set := &tableSet{map[string]*table{}, map[string]bool{}}
	for _, name := range names {
		set.unclaimed[baseName(name)] = true
	}
	for _, t := range r.Tables {
		set.add(t)
	}
	r.tables.Store(set)
	return nil
}

func (s *tableSet) add(t placement.Table) {
	s.sharded[baseName(t.Name)] = newTable(t)
	delete(s.unclaimed, baseName(t.Name))
}

// changeTables replaces the set. The caller holds r.adopting.
func (r *Router) changeTables(change func(*tableSet)) {
	old := r.tables.Load()
	set := &tableSet{maps.Clone(old.sharded), maps.Clone(old.unclaimed)}
	change(set)
	r.tables.Store(set)
}

// A modelPlace is what the router has learnt of a model.
type modelPlace struct{ sharded bool }

// learn puts a model's table on record if it is sharded, and with it those of the models that it refers
// to: later they may come up in a transaction that already holds the connections that adoption needs.
func (r *Router) learn(ctx context.Context, v *view, s *schema.Schema) (modelPlace, error) {
	if place, ok := r.models.Load(s); ok {
		return place.(modelPlace), nil
	}
	ctx, cancel := v.aside(ctx)
	defer cancel()
	place, err := r.claim(ctx, s, s.Table)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w (pass the model to AutoMigrate or gormflake.Check at start-up)", err)
	}
	if err != nil {
		return place, err
	}
	r.models.Store(s, place)
	for _, relation := range relationsOf(s) {
		for _, related := range []*schema.Schema{relation.FieldSchema, relation.JoinTable} {
			if related != nil {
				_, _ = r.learn(ctx, v, related) // its error belongs to a statement that uses it
			}
		}
	}
	return place, nil
}

func relationsOf(s *schema.Schema) []*schema.Relationship {
	s.Relationships.Mux.RLock()
	defer s.Relationships.Mux.RUnlock()
	return slices.Collect(maps.Values(s.Relationships.Relations))
}

// Claim checks a model against the records, and adopts its table if it is sharded and new. It returns
// the databases that have the table.
func (r *Router) Claim(ctx context.Context, s *schema.Schema) ([]placement.Database, error) {
	_, err := r.claim(ctx, s, s.Table)
	if r.table(s.Table) != nil {
		return r.Shards(), err
	}
	return r.Databases[r.Home : r.Home+1], err
}

func (r *Router) claim(ctx context.Context, s *schema.Schema, name string) (modelPlace, error) {
	want, sharded, err := Describe(r.Plans, s, name)
	if err != nil {
		return modelPlace{}, err
	}
	if !sharded && !r.tables.Load().unclaimed[baseName(name)] {
		return modelPlace{}, nil
	}
	if known := r.table(name); sharded && known != nil {
		return modelPlace{true}, known.agrees(want, s)
	}

	if err := r.lockTables(ctx); err != nil {
		return modelPlace{}, err
	}
	defer r.unlockTables()
	if !sharded {
		r.changeTables(func(set *tableSet) { delete(set.unclaimed, baseName(name)) })
		return modelPlace{}, nil
	}
	if known := r.table(name); known != nil {
		return modelPlace{true}, known.agrees(want, s)
	}
	if want.ID.Name != "" {
		want.Floor = r.lowestFloor()
	}
	adopted, err := r.Adopt(ctx, want)
	if err != nil {
		// Raw SQL must not take the table for a home table meanwhile.
		r.changeTables(func(set *tableSet) { set.unclaimed[baseName(name)] = true })
		return modelPlace{}, err
	}
	r.changeTables(func(set *tableSet) { set.add(adopted) })
	return modelPlace{true}, nil
}

// forget takes a dropped table off the records.
func (r *Router) forget(ctx context.Context, name string) error {
	if err := r.lockTables(ctx); err != nil {
		return err
	}
	defer r.unlockTables()
	if err := r.Forget(ctx, name); err != nil {
		return err
	}
	r.changeTables(func(set *tableSet) {
		delete(set.sharded, baseName(name))
		set.unclaimed[baseName(name)] = true
	})
	r.models.Clear()
	return nil
}

// Recorded returns a table as the records have it, if they do.
func (r *Router) Recorded(t placement.Table) placement.Table {
	if known := r.table(t.Name); known != nil {
		return known.Table
	}
	return t
}

// lowestFloor covers the layout's first hour, which is more than any counter reaches. Rows from before a
// migration are then found even if they are loaded after their table was adopted.
func (r *Router) lowestFloor() sqltype.ID {
	epoch := r.Layout.Epoch
	_, last := r.Layout.Range(epoch, epoch.Add(min(time.Hour, time.Since(epoch)/2)))
	return last
}

func (t *table) agrees(want placement.Table, s *schema.Schema) error {
	if !strings.EqualFold(want.Key.Name, t.Key.Name) {
		return fmt.Errorf("%w: the rows of %s are placed by %s, and the model %s shards by %s", placement.ErrMismatch, t.Name, t.Key.Name, s.Name, want.Key.Name)
	}
	return nil
}

// Describe returns how a model's table is sharded, if it is.
func Describe(plans *model.Registry, s *schema.Schema, name string) (t placement.Table, sharded bool, err error) {
	plan, err := plans.Of(s)
	if err != nil {
		return t, false, err
	}
	key := plan.Shard
	if joinKey, err := describeJoin(plans, s); err != nil {
		return t, false, err
	} else if key == nil {
		key = joinKey
	}
	if key == nil {
		return t, false, nil
	}
	if f := s.PrioritizedPrimaryField; f != nil && f.AutoIncrement && !plan.Fills(f) && (f != key.Field || plans.ParentKey(s, f) == nil && len(s.PrimaryFields) == 1) {
		return t, false, fmt.Errorf(`gormflake: %s is sharded, and each database would count %s by itself: make it a sqltype.ID, tag it gormflake:"auto", or set gorm:"autoIncrement:false"`, s.Name, f.Name)
	}
	t = placement.Table{Name: name, Key: placement.Column{Name: key.DBName, Text: key.IsText()}}
	if id := plan.ChildKey(); id != nil {
		t.ID = placement.Column{Name: id.DBName, Text: id.IsText()}
	}
	return t, true, nil
}

// describeJoin returns the column of a many2many table that refers to its sharded side, if it has one.
func describeJoin(plans *model.Registry, s *schema.Schema) (key *model.Field, err error) {
	var sides []string
	for _, relation := range relationsOf(s) {
		if relation.Type != schema.BelongsTo || relation.Field == nil || relation.Field.TagSettings["MANY2MANY"] == "" {
			continue
		}
		side, err := plans.Of(relation.FieldSchema)
		if err != nil {
			return nil, err
		}
		if side.Shard == nil {
			continue
		}
		sides = append(sides, side.Schema.Name)
		for _, ref := range relation.References {
			if id := side.ChildKey(); ref.PrimaryKey == side.Shard.Field || key == nil && id != nil && ref.PrimaryKey == id.Field {
				key = &model.Field{Field: ref.ForeignKey}
			}
		}
	}
	switch slices.Sort(sides); {
	case len(sides) > 1:
		return nil, fmt.Errorf("%w: the many2many table %s joins two sharded models, %s, and its rows cannot live with both: give it a model of its own with one shard key", ErrWrongShard, s.Table, strings.Join(sides, " and "))
	case len(sides) == 1 && key == nil:
		return nil, fmt.Errorf("%w: the many2many table %s refers to %s by neither its shard key nor its ID", ErrNoShardKey, s.Table, sides[0])
	}
	return key, nil
}
