package route

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/topology"
)

// Describe returns how a model's table is sharded, if it is.
func Describe(plans *model.Registry, s *schema.Schema, name string) (t topology.Table, sharded bool, err error) {
	own, err := plans.Of(s)
	if err != nil {
		return t, false, err
	}
	key := own.Shard
	if joinKey, err := describeJoin(plans, s); err != nil {
		return t, false, err
	} else if key == nil {
		key = joinKey
	}
	if key == nil {
		return t, false, nil
	}
	if f := s.PrioritizedPrimaryField; f != nil && f.AutoIncrement && !own.Fills(f) && (f != key.Field || plans.ParentKey(s, f) == nil && len(s.PrimaryFields) == 1) {
		return t, false, fmt.Errorf(`gormflake: %s is sharded, and each database would count %s by itself: make it a sqltype.ID, tag it gormflake:"auto", or set gorm:"autoIncrement:false"`, s.Name, f.Name)
	}
	t = topology.Table{Name: name, Key: topology.Column{Name: key.DBName, Text: key.IsText()}}
	if id := own.ChildKey(); id != nil {
		t.ID = topology.Column{Name: id.DBName, Text: id.IsText()}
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
		return nil, fmt.Errorf("%w: the many2many table %s joins two sharded models, %s, and its rows cannot live with both: give it a model of its own with one shard key", plan.ErrWrongShard, s.Table, strings.Join(sides, " and "))
	case len(sides) == 1 && key == nil:
		return nil, fmt.Errorf("%w: the many2many table %s refers to %s by neither its shard key nor its ID", plan.ErrNoShardKey, s.Table, sides[0])
	}
	return key, nil
}

func relationsOf(s *schema.Schema) []*schema.Relationship {
	s.Relationships.Mux.RLock()
	defer s.Relationships.Mux.RUnlock()
	return slices.Collect(maps.Values(s.Relationships.Relations))
}
