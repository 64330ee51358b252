package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	// programsLast is how long a database's word on a name is trusted.
	programsLast = time.Minute
	// maxProgramNames bounds the memory of an application that uses ever new names.
	maxProgramNames = 10_000
)

// programCache has what a database has said of the names that were used last.
type programCache struct {
	mu     sync.Mutex
	byName *simplelru.LRU[sqlparse.ProgramName, programEntry]
}

type programEntry struct {
	programs []sqlparse.Program // several for an overloaded routine, and none for a table
	listed   bool               // the catalogue shows something of that name
	read     time.Time
}

func (c *programCache) get(name sqlparse.ProgramName) (entry programEntry, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName != nil {
		entry, known = c.byName.Get(name)
	}
	return entry, known && time.Since(entry.read) < programsLast
}

func (c *programCache) put(name sqlparse.ProgramName, entry programEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName == nil {
		c.byName, _ = simplelru.NewLRU[sqlparse.ProgramName, programEntry](maxProgramNames, nil) // it fails only for a size below 1
	}
	entry.read = time.Now()
	c.byName.Add(name, entry)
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

// Programs returns the views and routines that some names stand for, and after them all that those use in turn. It asks the
// database only about names that it has not asked about lately.
func (d *Database) Programs(names []sqlparse.ProgramName, ask Asker) ([]sqlparse.Program, error) {
	all, _, err := d.findPrograms(names, ask)
	if all == nil || err != nil {
		return nil, err
	}
	seen, unlisted := map[sqlparse.ProgramName]bool{}, []sqlparse.ProgramName(nil)
	// A routine's search_path also holds in all that it calls, so a bare name is looked for in each such schema.
	var path []string
	for {
		for _, p := range all {
			path = slices.Compact(slices.Sorted(slices.Values(append(path, p.Path...))))
		}
		names = nil
		for _, p := range all {
			for _, name := range slices.Concat(d.namesIn(p.Schema, p.InSchemas(path)), p.Needs) {
				if !seen[name] {
					seen[name], names = true, append(names, name)
				}
			}
		}
		if names == nil {
			break
		}
		found, missing, err := d.findPrograms(names, ask)
		if err != nil {
			return nil, err
		}
		all, unlisted = append(all, found...), append(unlisted, missing...)
	}
	for i, p := range all {
		all[i].Uses = p.InSchemas(path)
	}
	for _, name := range unlisted {
		if slices.ContainsFunc(all, func(p sqlparse.Program) bool { return slices.Contains(p.Needs, name) }) {
			all = append(all, sqlparse.Program{ProgramName: name, Hidden: true, Unseen: true})
		}
	}
	return all, nil
}

// namesIn is ProgramNames for the body of a program in some schema. On MySQL a bare name is looked for there.
func (d *Database) namesIn(schema string, u sqlparse.Uses) []sqlparse.ProgramName {
	names := sqlparse.ProgramNames(d.Dialect, u)
	for i, name := range names {
		if name.Schema == "" && d.Dialect == db.MySQL {
			names[i].Schema = schema
		}
	}
	return names
}

// findPrograms returns the programs of some names, and those names of which the catalogue shows nothing.
func (d *Database) findPrograms(names []sqlparse.ProgramName, ask Asker) (found []sqlparse.Program, unlisted []sqlparse.ProgramName, err error) {
	const batch = 200
	note := func(name sqlparse.ProgramName, entry programEntry) {
		found = append(found, entry.programs...)
		if !entry.listed {
			unlisted = append(unlisted, name)
		}
	}
	unknown := map[string][]sqlparse.ProgramName{} // by schema
	for _, name := range names {
		if entry, known := d.programs.get(name); known {
			note(name, entry)
		} else {
			unknown[name.Schema] = append(unknown[name.Schema], name)
		}
	}
	for _, inSchema := range unknown {
		for asked := range slices.Chunk(inSchema, batch) {
			entries, err := d.readPrograms(asked, ask)
			if err != nil {
				return nil, nil, fmt.Errorf("reading its views and routines: %w", err)
			}
			for _, name := range asked {
				d.programs.put(name, entries[name])
				note(name, entries[name])
			}
		}
	}
	return found, unlisted, nil
}

// readPrograms asks about some names of one schema.
func (d *Database) readPrograms(names []sqlparse.ProgramName, ask Asker) (map[sqlparse.ProgramName]programEntry, error) {
	rows, err := ask(d.programsQuery(names))
	entries := map[sqlparse.ProgramName]programEntry{}
	for _, row := range rows {
		kind, body, path := row[0], row[2], row[3]
		name := sqlparse.ProgramName{Schema: names[0].Schema, Name: strings.ToLower(row[1]), Routine: kind == "routine"}
		entry := entries[name]
		entry.listed = true
		if kind != "table" && slices.Contains(names, name) {
			p := sqlparse.Program{ProgramName: name, Uses: sqlparse.BodyUses(d.Dialect, body), Hidden: body == "" && d.Dialect == db.MySQL}
			for _, t := range sqlparse.Tokens(d.Dialect, path) {
				if t.IsName() {
					p.Path = append(p.Path, t.Value)
				}
			}
			if kind == "view" && d.Dialect == db.MySQL {
				p.Needs = d.namesIn(name.Schema, sqlparse.ViewNeeds(body))
			}
			entry.programs = append(entry.programs, p)
		}
		entries[name] = entry
	}
	return entries, err
}

// programsQuery returns the query for the kind, the name, the body and the search_path of the programs of one schema that have one of
// some names. On MySQL it lists the tables too.
func (d *Database) programsQuery(names []sqlparse.ProgramName) (query string, args []any) {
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
		query = `SELECT 'table', CONVERT(table_name USING utf8mb4), '', '' FROM information_schema.tables
			WHERE ` + named("table_schema", "table_name") + ` UNION ALL
			SELECT 'view', CONVERT(table_name USING utf8mb4), CONVERT(view_definition USING utf8mb4), '' FROM information_schema.views
			WHERE ` + named("table_schema", "table_name") + ` UNION ALL
			SELECT 'routine', CONVERT(routine_name USING utf8mb4), CONVERT(CONCAT('DECLARE ', COALESCE((
				SELECT GROUP_CONCAT(parameter_name) FROM information_schema.parameters p
				WHERE p.specific_schema = r.routine_schema AND p.specific_name = r.specific_name), ''), '; ', routine_definition) USING utf8mb4), ''
			FROM information_schema.routines r WHERE ` + named("routine_schema", "routine_name")
	case db.Postgres: // An extension's routines know nothing of the application's tables.
		query = `SELECT 'view', relname::text, pg_get_viewdef(c.oid), '' FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			WHERE relkind IN ('v', 'm') AND nspname NOT IN ('pg_catalog', 'information_schema') AND ` + named("nspname", "relname") + ` UNION ALL
			SELECT 'routine', proname::text, CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) ELSE prosrc END,
				(SELECT replace(substr(setting, 13), '"$user"', format('%I, %I', current_user, pg_get_userbyid(proowner)))
				FROM unnest(proconfig) setting WHERE setting LIKE 'search_path=%')
			FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
			WHERE lanname NOT IN ('c', 'internal') AND nspname <> 'pg_catalog' AND ` + named("nspname", "proname") + `
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')`
	default:
		return "SELECT 'view', name, sql, '' FROM sqlite_master WHERE type = 'view'", nil
	}
	return d.bind(query + db.NoLimit), slices.Repeat(args, strings.Count(query, "UNION ALL")+1)
}
