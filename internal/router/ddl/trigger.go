package ddl

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// checkTrigger refuses to create a trigger that writes a broadcast table, or to give one's function such a body.
func (c *Spread) checkTrigger(ctx context.Context) error {
	s, d, tables, dialect := c.Session, c.definition, c.Snapshot.Tables, c.Database.Dialect
	isTrigger := d.Object == "trigger" && d.Targets != nil
	if d.Verb != "create" || d.Names == nil || !isTrigger && d.Object != "function" || c.Snapshot.IsOneDatabase() || len(tables.Broadcast()) == 0 {
		return nil
	}
	held, err := s.Held(ctx, c.Database, 0)
	if err != nil {
		return err
	}
	ctx, cancel := s.Aside(ctx)
	defer cancel()
	programs, err := cluster.Ask(ctx, s.Records().At(c.Database).In(held), func(q db.Querier) ([]schema.Program, error) { return schema.Programs(ctx, q, dialect) })
	if err != nil {
		return c.Database.Blame(err)
	} else if isTrigger {
		return cluster.CheckTrigger(dialect, schema.Program{Kind: schema.Trigger, Name: d.Names[0], Table: d.Targets[0].Name, Body: c.Text}, programs, tables)
	}
	if at := slices.IndexFunc(programs, func(p schema.Program) bool { return p.Kind == schema.Routine && strings.EqualFold(p.Name, d.Names[0]) }); at >= 0 {
		programs[at].Body = ""
		for _, t := range sqlparse.Tokens(dialect, c.Text) {
			if t.Kind == sqlparse.StringToken {
				programs[at].Body += t.Value + ";"
			}
		}
	}
	return cluster.CheckTriggers(dialect, programs, tables)
}
