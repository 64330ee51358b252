package migrations

import (
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/mysql/schema"
	"github.com/gormflake/gormflake/internal/mysql/sqltext"
)

// A routine is a stored procedure or function.
type routine struct {
	name       string
	body       sqltext.Tokens
	parameters []parameter
}

// A parameter with no name is a function's result.
type parameter struct{ name, kind string }

// An event is a statement that the server runs on a schedule.
type event struct {
	database, name string
	body           sqltext.Tokens
}

// readPrograms reads the database's routines, the events that may write it, and the tables that these and its
// triggers write.
func (r surveyor) readPrograms(ctx context.Context) error {
	v := r.survey
	parameters := map[[2]string][]parameter{}
	err := db.EachText(ctx, r.conn, func(row []string) {
		of := [2]string{row[0], row[1]}
		parameters[of] = append(parameters[of], parameter{row[2], strings.ToLower(row[3])})
	}, "SELECT specific_name, routine_type, parameter_name, dtd_identifier FROM information_schema.parameters WHERE specific_schema = ? ORDER BY ordinal_position", v.database)
	if err != nil {
		return err
	}
	err = db.EachText(ctx, r.conn, func(row []string) {
		v.routines = append(v.routines, routine{row[0], sqltext.Tokenize(row[2]), parameters[[2]string{row[0], row[1]}]})
	}, "SELECT routine_name, routine_type, routine_definition FROM information_schema.routines WHERE routine_schema = ? ORDER BY 1, 2", v.database)
	if err != nil {
		return err
	}
	for _, routine := range v.routines {
		if err := r.loadTargets(ctx, routine.body); err != nil {
			return err
		}
	}
	err = db.EachText(ctx, r.conn, func(row []string) {
		if e := (event{row[0], row[1], sqltext.Tokenize(row[2])}); e.database == v.database || e.body.Names(v.database) {
			v.events = append(v.events, e)
		}
	}, "SELECT event_schema, event_name, event_definition FROM information_schema.events ORDER BY 1, 2")
	if err != nil {
		return err
	}
	for _, t := range v.tables {
		if err := r.loadTriggerTargets(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (r surveyor) loadTriggerTargets(ctx context.Context, t *schema.Table) error {
	for _, trigger := range ownTriggers(t) {
		if err := r.loadTargets(ctx, sqltext.Tokenize(trigger.Body)); err != nil {
			return err
		}
	}
	return nil
}

// loadTargets adds to the catalog the databases that a program writes by name.
func (r surveyor) loadTargets(ctx context.Context, body sqltext.Tokens) error {
	seen := map[string]bool{"": true, strings.ToLower(r.survey.database): true}
	for _, w := range writesOf(body) {
		if seen[w.table.Schema] {
			continue
		}
		seen[w.table.Schema] = true
		row, err := schema.Row(ctx, r.conn, "SELECT schema_name FROM information_schema.schemata WHERE LOWER(schema_name) = ?", w.table.Schema)
		if row != nil {
			err = r.load(ctx, schema.Name{Schema: row[0]})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
