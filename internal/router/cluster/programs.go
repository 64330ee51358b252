package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	// programsLast is how long a database's word on a name is trusted.
	programsLast = time.Minute
	// maxProgramNames bounds the memory of an application that uses ever new names.
	maxProgramNames = 10_000
)

// A ProgramName is a name as SQL writes it, in lower case: that of a routine, or of a table that may be a view.
type ProgramName struct {
	Schema, Name string
	Routine      bool
}

func (n ProgramName) String() string {
	if n.Routine {
		return "the routine " + n.Name
	}
	return "the view " + n.Name
}

// A Program is a view or a stored routine.
type Program struct {
	ProgramName
	sqlparse.Uses
	// Hidden is true if the account may not read its definition.
	Hidden bool
}

// programCache has what a database has said of each name.
type programCache struct {
	mu     sync.RWMutex
	byName map[ProgramName]programEntry
}

type programEntry struct {
	programs []Program // several for an overloaded routine, and none for a table
	read     time.Time
}

func (c *programCache) get(name ProgramName) (programs []Program, known bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry, known := c.byName[name]
	return entry.programs, known && time.Since(entry.read) < programsLast
}

func (c *programCache) put(names []ProgramName, found []Program) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName == nil || len(c.byName) > maxProgramNames {
		c.byName = map[ProgramName]programEntry{}
	}
	for _, name := range names {
		own := slices.DeleteFunc(slices.Clone(found), func(p Program) bool { return p.ProgramName != name })
		c.byName[name] = programEntry{own, time.Now()}
	}
}

// ForgetPrograms is called after DDL, which may have changed a view or a routine.
func (d *Database) ForgetPrograms() {
	d.programs.mu.Lock()
	defer d.programs.mu.Unlock()
	d.programs.byName = nil
}

// An Asker runs a query in a database, and returns its rows as text.
type Asker func(query string, args []any) ([][]string, error)

// Texts runs a query on what the application's session holds in the database, or if that is nil on another connection.
func (d *Database) Texts(ctx context.Context, held db.Querier, query string, args []any) (rows [][]string, err error) {
	err = d.within(ctx, held, func(q db.Querier) error {
		rows, err = db.Texts(ctx, q, query, args...)
		return err
	})
	return rows, err
}

// Programs returns the views and routines that some names stand for, and all that those use in turn. It asks the database only
// about names that it has not asked about lately.
func (d *Database) Programs(names []ProgramName, ask Asker) (all []Program, err error) {
	var seen map[ProgramName]bool
	for len(names) > 0 {
		var found []Program
		var unknown []ProgramName
		for _, name := range names {
			if programs, known := d.programs.get(name); known {
				found = append(found, programs...)
			} else {
				unknown = append(unknown, name)
			}
		}
		for len(unknown) > 0 {
			var read []Program
			if read, unknown, err = d.readPrograms(unknown, ask); err != nil {
				return nil, fmt.Errorf("reading its views and routines: %w", err)
			}
			found = append(found, read...)
		}
		if found == nil {
			break
		}
		if seen == nil {
			seen = map[ProgramName]bool{}
		}
		all, names = append(all, found...), nil
		for _, p := range found {
			for _, name := range ProgramNames(d.Dialect, p.Uses) {
				if name.Schema == "" && d.Dialect == db.MySQL { // a routine looks in its own schema
					name.Schema = p.Schema
				}
				if !seen[name] {
					seen[name], names = true, append(names, name)
				}
			}
		}
	}
	return all, nil
}

// ProgramNames returns the names in some SQL that may stand for a view or a routine.
func ProgramNames(d db.Dialect, u sqlparse.Uses) (names []ProgramName) {
	for _, t := range u.Tables {
		names = append(names, ProgramName{Schema: t.Schema, Name: t.Name})
	}
	for _, call := range u.Calls {
		if d != db.SQLite { // which stores no routines
			names = append(names, ProgramName{Schema: call.Schema, Name: call.Name, Routine: true})
		}
	}
	return names
}

// readPrograms asks about some of the names that have the first one's schema, and returns the other names.
func (d *Database) readPrograms(names []ProgramName, ask Asker) (found []Program, left []ProgramName, err error) {
	const batch = 200
	var asked []ProgramName
	schema := names[0].Schema
	for _, name := range names {
		if name.Schema == schema && len(asked) < batch {
			asked = append(asked, name)
		} else {
			left = append(left, name)
		}
	}
	rows, err := ask(d.programsQuery(asked))
	if err != nil {
		return nil, nil, err
	}
	for _, row := range rows {
		name := ProgramName{Schema: schema, Name: strings.ToLower(row[1]), Routine: row[0] == "routine"}
		if slices.Contains(asked, name) {
			found = append(found, Program{name, sqlparse.BodyUses(d.Dialect, row[2]), row[2] == "" && d.Dialect == db.MySQL})
		}
	}
	d.programs.put(asked, found)
	return found, left, nil
}

// programsQuery returns the query for the kind, the name and the body of the programs of one schema that have one of some names.
func (d *Database) programsQuery(names []ProgramName) (query string, args []any) {
	var inSchema string
	switch schema := names[0].Schema; {
	case d.Dialect == db.SQLite:
	case d.Dialect == db.Postgres && schema == "":
		inSchema = "%s = ANY (current_schemas(false))"
	case d.Dialect == db.MySQL && (schema == "" || slices.Contains(d.schemas, schema)):
		inSchema = "%s = DATABASE()"
	default:
		inSchema, args = "LOWER(%s) = ?", append(args, schema)
	}
	for _, name := range names {
		args = append(args, name.Name)
	}
	named := func(schema, name string) string {
		return fmt.Sprintf(inSchema+" AND LOWER(%s) IN (?%s)", schema, name, strings.Repeat(", ?", len(names)-1))
	}
	switch d.Dialect {
	case db.MySQL:
		query = `SELECT 'view', CONVERT(table_name USING utf8mb4), CONVERT(view_definition USING utf8mb4) FROM information_schema.views
			WHERE ` + named("table_schema", "table_name") + ` UNION ALL
			SELECT 'routine', CONVERT(routine_name USING utf8mb4), CONVERT(CONCAT('DECLARE ', COALESCE((
				SELECT GROUP_CONCAT(parameter_name) FROM information_schema.parameters p
				WHERE p.specific_schema = r.routine_schema AND p.specific_name = r.specific_name), ''), '; ', routine_definition) USING utf8mb4)
			FROM information_schema.routines r WHERE ` + named("routine_schema", "routine_name")
	case db.Postgres: // An extension's routines know nothing of the application's tables.
		query = `SELECT 'view', relname::text, pg_get_viewdef(c.oid) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			WHERE relkind IN ('v', 'm') AND nspname NOT IN ('pg_catalog', 'information_schema') AND ` + named("nspname", "relname") + ` UNION ALL
			SELECT 'routine', proname::text, CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) ELSE prosrc END
			FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
			WHERE lanname NOT IN ('c', 'internal') AND nspname <> 'pg_catalog' AND ` + named("nspname", "proname") + `
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')`
	default:
		return "SELECT 'view', name, sql FROM sqlite_master WHERE type = 'view'", nil
	}
	return d.bind(query + db.NoLimit), slices.Concat(args, args)
}
