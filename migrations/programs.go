package migrations

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// readPrograms reads the database's routines, the events that may write it, and the tables that these and its
// triggers write.
func (r surveyor) readPrograms(ctx context.Context) (err error) {
	v := r.survey
	if v.routines, err = schema.Routines(ctx, r.conn, v.database); err != nil {
		return err
	}
	for _, routine := range v.routines {
		if err := r.loadTargets(ctx, bodyOf(routine)); err != nil {
			return err
		}
	}
	if v.events, err = schema.Events(ctx, r.conn); err != nil {
		return err
	}
	v.events = slices.DeleteFunc(v.events, func(e schema.Program) bool { return e.Schema != v.database && !bodyOf(e).Names(v.database) })
	for _, t := range v.tables {
		if err := r.loadTriggerTargets(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (r surveyor) loadTriggerTargets(ctx context.Context, t *schema.Table) error {
	for _, trigger := range ownTriggers(t) {
		if err := r.loadTargets(ctx, bodyOf(trigger)); err != nil {
			return err
		}
	}
	return nil
}

// loadTargets adds to the catalog the databases that a program writes by name.
func (r surveyor) loadTargets(ctx context.Context, body sqlparse.Run) error {
	seen := map[string]bool{"": true, strings.ToLower(r.survey.database): true}
	for _, w := range sqlparse.Writes(body) {
		if seen[w.Table.Schema] {
			continue
		}
		seen[w.Table.Schema] = true
		row, err := db.LastRow(ctx, r.conn, "SELECT schema_name FROM information_schema.schemata WHERE LOWER(schema_name) = ?", w.Table.Schema)
		if row != nil {
			err = r.load(ctx, schema.Name{Schema: row[0]})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func bodyOf(p schema.Program) sqlparse.Run { return sqlparse.Tokens(db.MySQL, p.Body) }
