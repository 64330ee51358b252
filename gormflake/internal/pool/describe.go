package pool

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
)

// describe returns where a model says that its table belongs. It is nil for one of the home database.
func describe(plans *model.Registry, s *schema.Schema, name string) (*placement.Table, error) {
	own, err := plans.Of(s)
	if err != nil {
		return nil, err
	}
	if own.Broadcast || joinsCopies(plans, s) {
		return &placement.Table{Name: name, Broadcast: true}, nil
	}
	key := own.Shard
	if key == nil {
		key, err = describeJoin(plans, s)
	}
	if key == nil {
		return nil, err
	}
	if f := s.PrioritizedPrimaryField; f != nil && f.AutoIncrement && !own.Fills(f) && (f != key.Field || plans.ParentKey(s, f) == nil && len(s.PrimaryFields) == 1) {
		return nil, fmt.Errorf(`gormflake: %s is sharded, and each database would count %s by itself: make it a sqltype.ID, tag it gormflake:"auto", or set gorm:"autoIncrement:false"`, s.Name, f.Name)
	}
	t := &placement.Table{Name: name, Key: placement.Column{Name: key.DBName, Text: key.IsText()}, Rules: own.Rules}
	if id := own.ChildKey(); id != nil {
		t.ID = placement.Column{Name: id.DBName, Text: id.IsText()}
	}
	if f := s.PrioritizedPrimaryField; f != nil {
		t.Assigned = f.DBName
	}
	for _, f := range s.Fields {
		isCounted := f.AutoIncrement || counterType.MatchString(f.TagSettings["TYPE"]) || strings.HasPrefix(f.DefaultValue, "nextval(")
		if isCounted && !f.PrimaryKey && !own.Fills(f) && !t.Confines([]string{f.DBName}) {
			return nil, t.CheckCounters(f.DBName)
		}
	}
	return t, nil
}

// counterType matches the SQL types that bring a counter with them.
var counterType = regexp.MustCompile(`(?i)^(big|small)?serial\d?\b|auto_?increment|as identity`)

// sidesOf returns the relations from a many2many table to its models.
func sidesOf(s *schema.Schema) []*schema.Relationship {
	return slices.DeleteFunc(relationsOf(s), func(relation *schema.Relationship) bool {
		return relation.Type != schema.BelongsTo || relation.Field == nil || relation.Field.TagSettings["MANY2MANY"] == ""
	})
}

// joinsCopies reports whether a table links broadcast models to each other.
func joinsCopies(plans *model.Registry, s *schema.Schema) bool {
	sides := sidesOf(s)
	return len(sides) > 0 && !slices.ContainsFunc(sides, func(relation *schema.Relationship) bool { return !isBroadcast(plans, relation.FieldSchema) })
}

func isBroadcast(plans *model.Registry, s *schema.Schema) bool {
	own, err := plans.Of(s)
	return err == nil && own.Broadcast
}

// isScattered reports whether a table is a many2many one in which the links of one side's row can be in every shard.
func isScattered(plans *model.Registry, s *schema.Schema) (bool, error) {
	sharded, err := shardedSides(plans, s)
	copied := slices.ContainsFunc(sidesOf(s), func(relation *schema.Relationship) bool { return isBroadcast(plans, relation.FieldSchema) })
	return len(sharded) > 1 || len(sharded) == 1 && copied, err
}

// shardedSides returns the relations from a many2many table to sharded models.
func shardedSides(plans *model.Registry, s *schema.Schema) (sides []*schema.Relationship, err error) {
	for _, relation := range sidesOf(s) {
		side, err := plans.Of(relation.FieldSchema)
		if err != nil {
			return nil, err
		}
		if side.Shard != nil {
			sides = append(sides, relation)
		}
	}
	return sides, nil
}

// describeJoin returns the column of a many2many table that refers to the sharded side with which its rows live, if it has one.
func describeJoin(plans *model.Registry, s *schema.Schema) (key *model.Field, err error) {
	sides, err := shardedSides(plans, s)
	if len(sides) == 0 {
		return nil, err
	}
	relation := slices.MinFunc(sides, func(a, b *schema.Relationship) int { return strings.Compare(precedence(a), precedence(b)) })
	side, err := plans.Of(relation.FieldSchema)
	if err != nil {
		return nil, err
	}
	for _, ref := range relation.References {
		if id := side.ChildKey(); ref.PrimaryKey == side.Shard.Field || key == nil && id != nil && ref.PrimaryKey == id.Field {
			key = &model.Field{Field: ref.ForeignKey}
		}
	}
	if key == nil {
		return nil, fmt.Errorf("%w: the many2many table %s refers to %s by neither its shard key nor its ID", plan.ErrNoShardKey, s.Table, side.Schema.Name)
	}
	return key, nil
}

// precedence orders the sides of a many2many table. One that declares the relation comes first, and then the columns' names decide.
// GORM has a schema of the table for each declaration, and all must come to the same side.
func precedence(side *schema.Relationship) string {
	column := side.References[0].ForeignKey.DBName
	for _, declared := range relationsOf(side.FieldSchema) {
		owns := func(ref *schema.Reference) bool { return ref.OwnPrimaryKey && ref.ForeignKey.DBName == column }
		if declared.JoinTable != nil && declared.JoinTable.Table == side.Schema.Table && slices.ContainsFunc(declared.References, owns) {
			return "0" + column
		}
	}
	return "1" + column
}

func relationsOf(s *schema.Schema) []*schema.Relationship {
	if s == nil {
		return nil
	}
	s.Relationships.Mux.RLock()
	defer s.Relationships.Mux.RUnlock()
	return slices.Collect(maps.Values(s.Relationships.Relations))
}
