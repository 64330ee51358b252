package engine

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// Script takes along all of the schema's types and routines, as the router keeps them in every shard. Those that the tables
// need fail with the tables if they cannot be made.
func (e *postgres) Script(ctx context.Context, s *Schema, omit []schema.ForeignKey) (steps []Step, err error) {
	shared, err := schema.SharedObjects(ctx, e.link.Conn)
	if err != nil {
		return nil, err
	}
	for _, object := range shared {
		steps = append(steps, Step{Name: object.Name, Do: []string{object.Create}, Undo: object.Drop, Unless: object.Exists, Optional: true})
	}
	var rest []Step
	var sequences []string
	omit = s.leftOut(omit)
	for _, table := range s.Made() {
		script, err := schema.ReadScript(ctx, e.link.Conn, table)
		if err != nil {
			return nil, err
		}
		if s.Table(table) == nil { // a broadcast table's triggers fire at home
			script.Rest = slices.DeleteFunc(script.Rest, pgTrigger.MatchString)
		}
		for _, name := range script.Sequences {
			sequences = append(sequences, name)
			steps = append(steps, Step{
				Name: "sequence " + name, Do: []string{"CREATE SEQUENCE IF NOT EXISTS " + pgQuote(name)},
				Undo: "DROP SEQUENCE IF EXISTS " + pgQuote(name), Unless: "SELECT 1 WHERE to_regclass(" + standardString(pgQuote(name)) + ") IS NOT NULL",
			})
		}
		name := "table " + table
		steps = append(steps, Step{Name: name, Do: slices.Concat(script.Create, script.Indexes), Undo: "DROP TABLE IF EXISTS " + pgQuote(table) + " CASCADE"})
		for _, k := range s.ForeignKeys {
			if k.Child == table && !k.In(omit) {
				script.Rest = append(script.Rest, addForeignKey(k))
			}
		}
		rest = append(rest, Step{Name: name, Do: script.Rest}, Step{Name: name, Do: script.Unchecked, Late: true})
	}
	relations := slices.Concat(s.Made(), sequences, []string{placement.TableName})
	if s.hasMarks {
		relations = append(relations, placement.MarksTable)
	}
	rights, err := e.rights(ctx, relations)
	return slices.Concat(steps, rest, s.marks(db.Postgres), rights), err
}

var pgTrigger = regexp.MustCompile(`^CREATE (CONSTRAINT )?TRIGGER `)

// rights returns the steps that give some tables and sequences, and the schema's types and routines, their owners and grants.
func (e *postgres) rights(ctx context.Context, relations []string) (steps []Step, err error) {
	for _, name := range append([]string{""}, relations...) {
		rights, err := schema.Rights(ctx, e.link.Conn, name)
		if err != nil {
			return nil, err
		}
		for _, right := range rights {
			lacksRole := fmt.Sprintf("SELECT 1 WHERE %[1]s <> 'public' AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = %[1]s)", standardString(right.Role))
			steps = append(steps, Step{
				Name: "rights to " + cmp.Or(name, "the types and routines"), Do: []string{right.Statement}, Unless: lacksRole, Late: true, Varies: true, Optional: name == "",
			})
		}
	}
	return steps, nil
}

func addForeignKey(k schema.ForeignKey) string {
	return "ALTER TABLE " + pgQuote(k.Child) + " ADD CONSTRAINT " + pgQuote(k.Name) + " " + k.Definition
}
