package sqlshape

import (
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// SortColumn is the name of the column that a rewritten SELECT gains at the end of its list.
const SortColumn = "gormflake_order"

// A Rewrite says how to change a statement for one database of several.
type Rewrite struct {
	// Keep reports whether a value of an IN list can match anything in that database.
	Keep func(Column, Value) bool
	// Sort is the text of the column to add as SortColumn, if any. A LIMIT without an order gets this one.
	Sort string
	// Also are more conditions for an UPDATE.
	Also []string
}

// OrderText returns the first term of the ORDER BY as it is written.
func (s *Statement) OrderText() string { return s.text(s.order) }

// MainColumn returns the text of a column of the main table.
func (s *Statement) MainColumn(name string) string {
	source := s.source
	if hint := source.index("use", "force", "ignore"); hint > 0 {
		source = source[:hint]
	}
	return s.text(source[len(source)-1:]) + "." + s.dialect.Quote(name)
}

func (s *Statement) text(part span) string { return s.sql[part[0].start:part[len(part)-1].end] }

// Rewrite returns the changed text, and its arguments.
func (s *Statement) Rewrite(r Rewrite, args []any) (string, []any) {
	w := writer{s: s, args: args, dropped: map[int]bool{}, before: map[int]string{}, after: map[int]string{}}
	w.dropUnless(s.Where, r.Keep)
	if r.Sort != "" {
		w.after[s.listEnd] = ", " + r.Sort + " AS " + SortColumn
		if !s.Ordered && s.Limit != nil {
			w.before[s.limitAt] = " ORDER BY " + r.Sort + " "
		}
	}
	if also := strings.Join(r.Also, " AND "); also != "" && len(s.where) > 0 {
		w.before[s.where[0].start], w.after[s.where[len(s.where)-1].end] = "(", ") AND "+also
	} else if also != "" {
		w.after[s.set[len(s.set)-1].end] = " WHERE " + also
	}
	w.out.WriteString(s.sql[:s.tokens[0].start])
	w.write(s.tokens)
	return w.out.String(), w.used
}

// Probe returns a query for one row that the statement matches and that also meets a condition.
func (s *Statement) Probe(condition string, args []any) (string, []any) {
	w := writer{s: s, args: args}
	w.out.WriteString("SELECT 1 FROM " + s.text(s.source) + " WHERE ")
	if len(s.where) > 0 {
		w.out.WriteString("(")
		w.write(s.where)
		w.out.WriteString(") AND ")
	}
	w.out.WriteString(condition + " LIMIT 1")
	return w.out.String(), w.used
}

// A writer copies tokens, numbering the placeholders anew. Its maps go by offsets in the text.
type writer struct {
	s             *Statement
	args, used    []any
	dropped       map[int]bool
	before, after map[int]string
	out           strings.Builder
}

func (w *writer) dropUnless(c *Condition, keep func(Column, Value) bool) {
	if c == nil {
		return
	}
	for _, parts := range [][]*Condition{c.All, c.Any} {
		for _, part := range parts {
			w.dropUnless(part, keep)
		}
	}
	if !c.list {
		return
	}
	kept := 0
	for i, value := range c.Values {
		// A list cannot be empty, so the last value stays if no other has.
		if value.Kind == Expression || keep(c.Column, value) || kept == 0 && i == len(c.Values)-1 {
			kept++
		} else {
			w.dropped[value.start] = true
		}
	}
}

func (w *writer) write(tokens span) {
	listStart := false // only dropped values have followed the "(" so far
	for i, t := range tokens {
		if w.dropped[t.start] || t.is(",") && (listStart && w.dropped[tokens.at(i-1).start] || w.dropped[tokens.at(i+1).start]) {
			continue
		}
		listStart = t.is("(")
		if i > 0 {
			w.out.WriteString(w.s.sql[tokens[i-1].end:t.start])
		}
		w.out.WriteString(w.before[t.start])
		if t.kind == parameter {
			w.used = append(w.used, w.args[t.argument])
		}
		if t.kind == parameter && w.s.dialect == dialect.Postgres {
			w.out.WriteString("$" + strconv.Itoa(len(w.used)))
		} else {
			w.out.WriteString(w.s.sql[t.start:t.end])
		}
		w.out.WriteString(w.after[t.end])
	}
}
