package engine

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Reach returns the tables and views that a program names, by itself or through the routines that it calls, and those
// routines. A name that is qualified with the database's own schema keeps that. It cannot see SQL that is built at run time.
func (s *Schema) Reach(d db.Dialect, p Program) (tables []string, routines []Program) {
	for queue := []Program{p}; len(queue) > 0; queue = queue[1:] {
		tokens := append(sqlparse.Tokens(d, queue[0].Text), sqlparse.Token{}, sqlparse.Token{})
		tables = append(tables, s.tablesIn(tokens)...)
		for _, r := range s.Programs {
			if r.Kind == Routine && !slices.ContainsFunc(routines, func(known Program) bool { return known.Name == r.Name }) && calls(tokens, r.Name) {
				routines, queue = append(routines, r), append(queue, r)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tables))), routines
}

func calls(tokens []sqlparse.Token, routine string) bool {
	for i, t := range tokens {
		if t.IsName() && t.Value == strings.ToLower(routine) && (tokens[i+1].Is("(") || i > 0 && tokens[i-1].Is("call")) {
			return true
		}
	}
	return false
}

// tablesIn takes a name for a table only where one can stand, since columns often have the names of tables.
func (s *Schema) tablesIn(tokens []sqlparse.Token) (found []string) {
	known := slices.Concat(s.Names(), s.Others)
	for _, p := range s.Programs {
		if p.Kind == View {
			known = append(known, p.Name)
		}
	}
	starts := []string{"from", "join", "straight_join", "into", "update", "table", "using", "insert", "replace", "ignore", "only", "truncate"}
	ends := []string{"where", "set", "select", "values", "group", "order", "limit", "returning", ";"}
	expected, inList := false, false
	for i, t := range tokens {
		switch {
		case slices.ContainsFunc(starts, t.Is):
			inList = t.Is("from") || t.Is("update") && (i == 0 || !tokens[i-1].Is("key")) || inList && t.Is("join")
			expected = !t.Is("update") || inList
		case slices.ContainsFunc(ends, t.Is):
			expected, inList = false, false
		case t.Is("("):
		case expected && t.IsName():
			name, qualifier := t.Value, ""
			if tokens[i+1].Is(".") && strings.EqualFold(t.Value, s.Name) {
				name, qualifier = tokens[i+2].Value, s.Name+"."
			}
			if at := slices.IndexFunc(known, func(k string) bool { return strings.ToLower(k) == name }); at >= 0 && (qualifier != "" || !tokens[i+1].Is(".")) {
				found = append(found, qualifier+known[at])
			}
			expected = false
		default:
			expected = inList && t.Is(",")
		}
	}
	return found
}
