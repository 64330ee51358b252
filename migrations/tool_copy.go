package migrations

import (
	"context"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
)

// A journal of format 1 can note a copy by pt-online-schema-change. Its table is whole at every moment, so the rest is thrown away.

// toolCopy is that program's copy, and toolOriginal is the table once the copy has taken its place.
const (
	toolCopy     = "gormflake_copy"
	toolOriginal = "gormflake_original"
)

func isScratch(table string) bool { return strings.HasPrefix(table, "gormflake_") }

func isToolTrigger(t schema.Program) bool {
	return strings.HasPrefix(t.Name, "pt_osc_") && strings.Contains(t.Body, "`"+toolCopy+"`")
}

func (p planner) planCleanUp() {
	for _, n := range p.survey.notes {
		if n.Copied != nil {
			p.add(Action{Description: "clean up the interrupted copy of " + p.survey.tableName(*n.Copied), SQL: []string{},
				run: func(ctx context.Context, s *session) error { return s.cleanUp(ctx, n) }})
		}
	}
}

func (s *session) cleanUp(ctx context.Context, n note) error {
	if found, err := n.Copied.On(s.conn).Columns(ctx); err != nil {
		return err
	} else if found == nil {
		return fmt.Errorf("%s is gone, so its copy is kept: once you have seen to that, run %s", n.Copied.SQL(), eraseSQL(s.database, n))
	}
	triggers, err := n.Copied.On(s.conn).Triggers(ctx)
	if err != nil {
		return err
	}
	var sql []string
	for _, trigger := range triggers {
		if isToolTrigger(trigger) {
			sql = append(sql, "DROP TRIGGER IF EXISTS "+schema.Name{Schema: n.Copied.Schema, Table: trigger.Name}.SQL())
		}
	}
	for _, table := range []string{toolOriginal, toolCopy} {
		sql = append(sql, "DROP TABLE IF EXISTS "+schema.Name{Schema: n.Copied.Schema, Table: table}.SQL())
	}
	if err := s.exec(ctx, sql...); err != nil {
		return err
	}
	return s.erase(ctx, n)
}
