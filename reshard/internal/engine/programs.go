package engine

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Reach returns the tables and views that a program names, by itself or through the routines that it calls, and those
// routines. A name that is qualified with the database's own schema keeps that. It cannot see SQL that is built at run time.
func (s *Schema) Reach(d db.Dialect, p schema.Program) (tables []string, routines []schema.Program) {
	all := p.WithRoutines(d, s.Programs)
	for _, program := range all {
		tables = append(tables, s.tablesIn(sqlparse.Tokens(d, program.Body))...)
	}
	return slices.Compact(slices.Sorted(slices.Values(tables))), all[1:]
}

// tablesIn returns the database's tables and views among those that a body names.
func (s *Schema) tablesIn(body sqlparse.Run) (found []string) {
	known := slices.Concat(s.Names(), s.Others)
	for _, p := range s.Programs {
		if p.Kind == schema.View {
			known = append(known, p.Name)
		}
	}
	for _, named := range sqlparse.TablesIn(body) {
		switch at := slices.IndexFunc(known, func(k string) bool { return strings.ToLower(k) == named.Name }); {
		case at < 0:
		case named.Schema == "":
			found = append(found, known[at])
		case strings.EqualFold(named.Schema, s.Name):
			found = append(found, s.Name+"."+known[at])
		}
	}
	return found
}

// IsCalledByTrigger reports whether a MySQL routine goes to the targets, as one that a sharded table's trigger needs.
func (s *Schema) IsCalledByTrigger(d db.Dialect, p schema.Program) bool {
	return d == db.MySQL && p.Kind == schema.Routine && slices.ContainsFunc(s.carried(), func(r schema.Program) bool { return r.Kind == p.Kind && r.Name == p.Name })
}
