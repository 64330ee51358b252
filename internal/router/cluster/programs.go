package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A programEntry is what a database has said of a name.
type programEntry struct {
	programs []sqlparse.Program // several for an overloaded routine, and none for a table
	listed   bool               // the catalogue shows something of that name
}

// ForgetPrograms is called after DDL, which may have changed a view or a routine.
func (d *Database) ForgetPrograms() { d.programs.Clear() }

// An Asker runs a query in a database, and returns its rows as text.
type Asker func(query string, args []any) ([][]string, error)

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
		if entry, known := d.programs.Get(name); known {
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
				d.programs.Put(name, entries[name])
				note(name, entries[name])
			}
		}
	}
	return found, unlisted, nil
}

// readPrograms asks about some names of one schema.
func (d *Database) readPrograms(names []sqlparse.ProgramName, ask Asker) (map[sqlparse.ProgramName]programEntry, error) {
	lookup := schema.Lookup{Schema: names[0].Schema, Own: slices.Contains(d.schemas, names[0].Schema)}
	for _, name := range names {
		lookup.Names = append(lookup.Names, name.Name)
	}
	found, err := lookup.Programs(d.Dialect, ask)
	entries := map[sqlparse.ProgramName]programEntry{}
	for _, stored := range found {
		name := sqlparse.ProgramName{Schema: lookup.Schema, Name: strings.ToLower(stored.Name), Routine: stored.Kind == schema.Routine}
		entry := entries[name]
		entry.listed = true
		if stored.Kind != schema.BaseTable && slices.Contains(names, name) {
			p := sqlparse.Program{ProgramName: name, Uses: sqlparse.BodyUses(d.Dialect, stored.Body), Hidden: stored.Body == "" && d.Dialect == db.MySQL}
			p.Writes = sqlparse.MayWrite(d.Dialect, stored.Body)
			for _, t := range sqlparse.Tokens(d.Dialect, stored.SearchPath) {
				if t.IsName() {
					p.Path = append(p.Path, t.Value)
				}
			}
			if stored.Kind == schema.View && d.Dialect == db.MySQL {
				p.Needs = d.namesIn(name.Schema, sqlparse.ViewNeeds(stored.Body))
			}
			entry.programs = append(entry.programs, p)
		}
		entries[name] = entry
	}
	return entries, err
}
