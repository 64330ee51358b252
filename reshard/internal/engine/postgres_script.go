package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// Script makes the inventory's objects, and then the tables' parts stage by stage.
func (e *postgres) Script(ctx context.Context, s *Schema, omit []schema.ForeignKey) (steps []Step, err error) {
	parts, err := schema.TableParts(ctx, e.link.Conn, s.withPartitions(s.Made()))
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(parts, func(a, b schema.TablePart) int { return cmp.Compare(s.depth(b.Table), s.depth(a.Table)) })
	for _, o := range s.inventory.carried {
		step := Step{Name: o.Kind + " " + o.Name, Do: []string{o.Create}, Undo: o.Drop, Unless: o.Exists, Optional: !o.needed}
		if o.Kind == "table" {
			step.Undo, step.Unless = o.Drop+" CASCADE", ""
		}
		if o.Create != "" {
			steps = append(steps, step)
		}
		if o.Kind == "sequence" {
			position, err := db.Values[string](ctx, e.link.Conn, "SELECT format('SELECT setval(%L, %s, %L)', $1::text, last_value, is_called) FROM "+o.Written, o.Written)
			if err != nil {
				return nil, err
			}
			// In a move that the last release began, an identity column's may have another name.
			steps = append(steps, Step{Name: step.Name, Do: position, Late: true, Varies: true, Optional: o.Create == ""})
		}
	}
	add := func(stage schema.Stage, step Step) {
		for _, part := range parts {
			// A broadcast table's triggers fire at home.
			if part.Stage == stage && (s.Table(part.Table) != nil || stage != schema.Triggers && stage != schema.TriggerSettings) {
				step.Name, step.Do = "table "+part.Table, []string{part.Statement}
				if step.Late {
					step.Unless = part.Exists
				}
				steps = append(steps, step)
			}
		}
	}
	add(schema.NotNullNames, Step{Varies: true})
	for _, stage := range []schema.Stage{schema.Constraints, schema.Attachment, schema.Triggers, schema.TriggerSettings, schema.Settings} {
		add(stage, Step{})
	}
	// A parent's key comes first, or it would adopt a partition's own.
	keys, omit := slices.Clone(s.ForeignKeys), s.leftOut(omit)
	slices.SortStableFunc(keys, func(a, b schema.ForeignKey) int { return cmp.Compare(s.depth(a.Child), s.depth(b.Child)) })
	for _, k := range keys {
		if s.Placement(k.Child) != nil && !k.In(omit) {
			steps = append(steps, Step{Name: "table " + k.Child, Do: []string{addForeignKey(k)}})
		}
	}
	add(schema.SecondaryIndexes, Step{Late: true, Index: true})
	add(schema.Unchecked, Step{Late: true})
	add(schema.KeyComments, Step{Late: true, Varies: true})
	steps = append(steps, Step{Name: "planner's statistics", Do: []string{"ANALYZE " + db.Postgres.QuoteAll("", s.Made())}, Late: true, Varies: true})
	return slices.Concat(steps, s.marks(db.Postgres), s.inventory.finishingSteps()), nil
}

// finishingSteps give each object its comments, grants and owner. A role that a target lacks is passed over,
// which the operator has accepted.
func (v *inventory) finishingSteps() (steps []Step) {
	objects := slices.Clone(v.carried)
	for _, o := range v.own {
		objects = append(objects, carried{Object: schema.Object{Kind: o.Kind, Name: o.Name, Rights: o.Rights}})
	}
	for _, o := range objects {
		name, isAbsent := o.Kind+" "+o.Name, "NOT EXISTS ("+o.Exists+")"
		if o.Kind == "table" {
			isAbsent = "false"
		}
		// The account may not own what a target had already. Only tables, and routines that lend their owner's rights, cannot do without.
		optional := o.Kind != "table" && !o.Definer
		if o.Comments != "" {
			steps = append(steps, Step{Name: "comments on the " + name, Do: []string{o.Comments}, Unless: "SELECT WHERE " + isAbsent, Late: true, Varies: true, Optional: optional})
		}
		for _, right := range o.Rights {
			needless := fmt.Sprintf("SELECT WHERE %s OR %[2]s <> 'public' AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = %[2]s)", isAbsent, standardString(right.Role))
			steps = append(steps, Step{Name: "rights to the " + name, Do: []string{right.Statement}, Revoke: right.Revoke, Unless: needless, Late: true, Varies: true, Optional: optional})
		}
	}
	return steps
}

func addForeignKey(k schema.ForeignKey) string {
	return "ALTER TABLE " + pgQuote(k.Child) + " ADD CONSTRAINT " + pgQuote(k.Name) + " " + k.Definition
}
