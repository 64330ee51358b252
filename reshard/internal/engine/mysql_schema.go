package engine

import (
	"context"
	"fmt"
	"strconv"

	"github.com/gormflake/gormflake/internal/mysql/schema"
	"github.com/gormflake/gormflake/internal/placement"
)

func (e *mysql) Describe(ctx context.Context, recorded []placement.Table) (*Schema, error) {
	tables, err := e.link.Rows(ctx, `SELECT table_name, table_type, engine, data_length + index_length FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1`)
	if err != nil {
		return nil, err
	}
	var present []string
	for _, row := range tables {
		present = append(present, row[0])
	}
	s := newSchema(e.database, present, recorded)
	for _, row := range tables {
		t := s.Table(row[0])
		if t == nil {
			continue
		}
		t.Bytes, _ = strconv.ParseInt(row[3], 10, 64) // an estimate, which may be missing
		if row[1] != "BASE TABLE" {
			t.obstruct("it is system-versioned, and its history cannot be copied")
		} else if row[2] != "InnoDB" {
			t.obstruct("its engine is %s, and only InnoDB commits a write and its log entry together", row[2])
		}
	}
	if err := e.link.describe(ctx, s); err != nil {
		return nil, err
	}
	if err := e.link.read(ctx, e.programReadings(s)...); err != nil {
		return nil, err
	}
	for i, k := range s.ForeignKeys {
		if k.Outside || s.Placement(k.Child) == nil && s.Table(k.Parent) == nil {
			continue
		}
		definition, err := schema.ShowCreate(ctx, e.link.Conn, schema.Name{Schema: e.database, Table: k.Child})
		if err != nil {
			return nil, err
		}
		if item := definition.Constraint(k.Name); item != nil {
			s.ForeignKeys[i].Definition = definition.Text(item)
		}
	}
	if len(s.ForeignKeys) > 0 && !e.grants.Allow("RELOAD", schema.Name{}) {
		s.Cautions = append(s.Cautions, "without the RELOAD privilege, a transaction that writes a parent and a child can meet a deadlock while the triggers are made")
	}
	return s, nil
}

func (e *mysql) programReadings(s *Schema) []reading {
	return []reading{{`SELECT trigger_name, event_object_table, action_statement, definer FROM information_schema.triggers
		WHERE event_object_schema = DATABASE() ORDER BY event_object_table, action_timing, event_manipulation, action_order`, func(row []string) {
		if isOwn(row[0]) { // the move's, or a migration's fence, which the router makes needless
			return
		}
		s.Programs = append(s.Programs, Program{Kind: Trigger, Name: row[0], Table: row[1], Text: row[2]})
		if s.Table(row[1]) != nil && row[3] != e.account {
			s.Cautions = append(s.Cautions, fmt.Sprintf("in the targets the trigger %s will have the mover's account as its definer, and fails if that is dropped", row[0]))
		}
	}}, {"SELECT table_name, view_definition FROM information_schema.views WHERE table_schema = DATABASE() ORDER BY 1", func(row []string) {
		addProgram(s, Program{Kind: View, Name: row[0], Text: row[1]})
	}}, {`SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1`, func(row []string) {
		addProgram(s, Program{Kind: Routine, Name: row[0], Text: row[1]})
	}}, {`SELECT event_name, event_definition FROM information_schema.events WHERE event_schema = DATABASE() ORDER BY 1`, func(row []string) {
		addProgram(s, Program{Kind: "event", Name: row[0], Text: row[1]})
	}}}
}

func addProgram(s *Schema, p Program) {
	if isOwn(p.Name) {
		return
	}
	s.Programs = append(s.Programs, p)
	if p.Text == "" {
		s.Cautions = append(s.Cautions, "the account may not read the "+p.Kind+" "+p.Name+", so check by hand whether it uses a sharded table")
	}
}
