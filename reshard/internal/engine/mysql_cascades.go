package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
)

// A cascade of MySQL or MariaDB fires no trigger. So a trigger on the table where it starts logs the rows that it will reach.

// A path is a chain of foreign keys, along which a change to one row changes others.
type path []schema.ForeignKey

// cascades returns the paths from a table that end in a sharded one. The change is a delete if columns is nil, and otherwise
// an update of those. A path that comes back to one of its keys stops there, and is returned as a cycle.
func (s *Schema) cascades(table string, columns []string, before path) (paths, cycles []path) {
	for _, k := range s.ForeignKeys {
		rule, changed := k.OnUpdate, k.Columns
		switch {
		case k.Parent != table || k.Outside:
			continue
		case columns == nil && k.OnDelete == "CASCADE":
			rule, changed = k.OnDelete, nil
		case columns == nil:
			rule = k.OnDelete
		case !slices.ContainsFunc(k.ParentColumns, func(c string) bool { return slices.Contains(columns, c) }):
			continue
		}
		if !schema.Acts(rule) {
			continue
		}
		here := append(slices.Clip(before), k)
		if at := slices.IndexFunc(before, func(other schema.ForeignKey) bool { return other.ID() == k.ID() }); at >= 0 {
			// InnoDB refuses an update that comes back to its own table, so only deletes go round.
			if columns == nil && s.leadsToShards(k.Child, nil) {
				cycles = append(cycles, before[at:])
			}
			continue
		}
		if s.Table(k.Child) != nil {
			paths = append(paths, here)
		}
		further, loops := s.cascades(k.Child, changed, here)
		paths, cycles = append(paths, further...), append(cycles, loops...)
	}
	return paths, cycles
}

func (s *Schema) leadsToShards(table string, seen []string) bool {
	return s.Table(table) != nil || !slices.Contains(seen, table) && slices.ContainsFunc(s.ForeignKeys, func(k schema.ForeignKey) bool {
		return k.Parent == table && schema.Acts(k.OnDelete) && s.leadsToShards(k.Child, append(seen, table))
	})
}

// CascadesToShards reports whether a foreign key's cascade can reach a sharded table.
func (s *Schema) CascadesToShards(k schema.ForeignKey) bool {
	k.Outside = false
	alone := *s
	alone.ForeignKeys = append(slices.Clip(s.ForeignKeys), k)
	deleted, _ := alone.cascades(k.Parent, nil, nil)
	updated, _ := alone.cascades(k.Parent, k.ParentColumns, nil)
	return len(deleted)+len(updated) > 0
}

// LocksOnDelete reports whether the logging of a delete from one table locks rows of another for writing.
func (s *Schema) LocksOnDelete(table, other string) bool {
	paths, _ := s.cascades(table, nil, nil)
	return slices.ContainsFunc(paths, func(p path) bool {
		return slices.ContainsFunc(p[:len(p)-1], func(k schema.ForeignKey) bool { return k.Child == other })
	})
}

// Cycles returns the circles of cascading deletes that reach a sharded table. No trigger of MySQL's can follow those.
func (s *Schema) Cycles() (cycles [][]schema.ForeignKey) {
	for _, table := range slices.Concat(s.Names(), s.Others) {
		_, found := s.cascades(table, nil, nil)
		for _, cycle := range found {
			known := func(other []schema.ForeignKey) bool {
				return len(other) == len(cycle) && !slices.ContainsFunc(cycle, func(k schema.ForeignKey) bool { return !k.In(other) })
			}
			if !slices.ContainsFunc(cycles, known) {
				cycles = append(cycles, cycle)
			}
		}
	}
	return cycles
}

// logCascades returns the statements that log what a change to a row, OLD or NEW, reaches.
func (s *Schema) logCascades(paths []path, row string, updates bool) (statements []string) {
	var locked []string
	for _, p := range paths {
		var these []string
		// Nobody may add a grandchild between the log entry and the cascade, and a shared lock on its parent would allow it.
		for n := 1; n < len(p); n++ {
			if lock := "SET " + lockVariable + " = (SELECT COUNT(*) " + p[:n].rows(row) + " FOR UPDATE)"; !slices.Contains(locked, lock) && row == "OLD" {
				locked, these = append(locked, lock), append(these, lock)
			}
		}
		t := s.Table(p[len(p)-1].Child)
		into, first := s.Log.Insert(t.Number)
		into = "INSERT INTO " + into
		these = append(these, fmt.Sprintf("%s SELECT %s, %s %s LOCK IN SHARE MODE", into, first, t.LoggedValues(fmt.Sprint("t", len(p)-1, ".")), p.rows(row)))
		if updates {
			these = []string{"IF " + differs(p[0].ParentColumns) + " THEN " + strings.Join(these, "; ") + "; END IF"}
		}
		statements = append(statements, these...)
	}
	return statements
}

const lockVariable = "gormflake_locked"

// rows returns the FROM and WHERE clauses of the rows at the end of the path.
func (p path) rows(row string) string {
	var tables, links []string
	for i, k := range p {
		tables = append(tables, fmt.Sprintf("%s t%d", quote(k.Child), i))
		for c := range k.Columns {
			links = append(links, fmt.Sprintf("t%d.%s = %s.%s", i, quote(k.Columns[c]), row, quote(k.ParentColumns[c])))
		}
		row = fmt.Sprint("t", i)
	}
	return "FROM " + strings.Join(tables, " STRAIGHT_JOIN ") + " WHERE " + strings.Join(links, " AND ")
}

// differs returns the condition that an update has changed one of some columns, if only in its case.
func differs(columns []string) string {
	terms := make([]string, len(columns))
	for i, name := range columns {
		terms[i] = fmt.Sprintf("CAST(OLD.%[1]s AS BINARY) <=> CAST(NEW.%[1]s AS BINARY)", quote(name))
	}
	return "NOT (" + strings.Join(terms, " AND ") + ")"
}
