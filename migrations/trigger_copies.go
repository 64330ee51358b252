package migrations

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/mysql/schema"
	"github.com/gormflake/gormflake/internal/mysql/sqltext"
)

// A write is one value that a trigger stores.
type write struct {
	table    schema.Name // in lower case; zero for the trigger's own row
	column   string      // "" if the statement lists none
	position int
	value    sqltext.Tokens
	inserts  bool
	row      int // the same for the values of one inserted row
}

// writesOf finds the INSERTs, UPDATEs and SETs of a trigger's body.
func writesOf(tokens sqltext.Tokens) (writes []write) {
	var table schema.Name
	for i, t := range tokens {
		rest := tokens[i+1:]
		switch {
		case (t.Is("insert") || t.Is("replace")) && !rest.At(0).Is("("), t.Is("update") && !tokens.At(i-1).Is("key"):
			for slices.ContainsFunc([]string{"into", "ignore", "low_priority", "high_priority", "delayed"}, rest.At(0).Is) {
				rest = rest[1:]
			}
			table = schema.Name{Table: rest.At(0).Text}
			if rest.At(1).Is(".") {
				table, rest = schema.Name{Schema: table.Table, Table: rest.At(2).Text}, rest[2:]
			}
			for _, w := range writesInto(table, rest[min(1, len(rest)):]) {
				w.inserts, w.row = !t.Is("update"), cmp.Or(w.row, t.End)
				writes = append(writes, w)
			}
		case t.Is("update"): // ON DUPLICATE KEY
			writes = append(writes, assignments(table, rest)...)
		case t.Is("set") && rest.At(0).Is("new"):
			writes = append(writes, assignments(schema.Name{}, rest)...)
		}
	}
	return writes
}

func writesInto(table schema.Name, rest sqltext.Tokens) (writes []write) {
	if set := slices.IndexFunc(rest[:min(3, len(rest))], func(t sqltext.Token) bool { return t.Is("set") }); set >= 0 {
		return assignments(table, rest[set+1:])
	}
	var columns, values []sqltext.Tokens
	if rest.At(0).Is("(") {
		columns, rest = rest[1:].List()
	}
	add := func(row int) {
		for i, value := range values {
			w := write{table: table, position: i, value: value, row: row}
			if i < len(columns) {
				w.column = columns[i].At(len(columns[i]) - 1).Text
			}
			writes = append(writes, w)
		}
	}
	if rest.At(0).Is("select") {
		values, _ = rest[1:].List("from", ";", "on", "end")
		add(0)
	}
	for first := true; (first && strings.HasPrefix(rest.At(0).Text, "value") || rest.At(0).Is(",")) && rest.At(1).Is("("); first = false {
		row := rest[1].End
		values, rest = rest[2:].List()
		add(row)
	}
	return writes
}

func assignments(table schema.Name, rest sqltext.Tokens) (writes []write) {
	items, _ := rest.List("where", ";", "on", "order", "limit", "end")
	for _, item := range items {
		if equals := slices.IndexFunc(item, func(t sqltext.Token) bool { return t.Is("=") }); equals > 0 {
			writes = append(writes, write{table: table, column: item[equals-1].Text, value: item[equals+1:]})
		}
	}
	return writes
}

// copies reports whether a value is NEW.column or OLD.column, and nothing else.
func (w write) copies(column string) bool {
	v := w.value
	return len(v) == 3 && (v[0].Text == "new" || v[0].Text == "old") && v[1].Is(".") && v[2].Text == strings.ToLower(column)
}

// leftToTheServer reports whether a value would have AUTO_INCREMENT choose one.
func (w write) leftToTheServer() bool {
	return len(w.value) == 0 || len(w.value) == 1 && slices.ContainsFunc([]string{"null", "default", "0"}, w.value[0].Is)
}

// handsOn reports whether a trigger puts NEW.column or OLD.column in a variable or passes it to a procedure,
// from where it may reach any column.
func handsOn(body sqltext.Tokens, column string) bool {
	written := map[int]bool{}
	for _, w := range writesOf(body) {
		for _, t := range w.value {
			written[t.Start] = true
		}
	}
	passing := false
	for i, t := range body {
		switch {
		case slices.ContainsFunc([]string{"set", "declare", "call", "select"}, t.Is):
			passing = true
		case slices.ContainsFunc([]string{";", "from", "where", "if", "elseif", "when", "while", "until"}, t.Is):
			passing = false
		case passing && !written[t.Start] && !body.At(i+3).Is("=") && (write{value: body[i:min(i+3, len(body))]}).copies(column):
			return true
		}
	}
	return false
}

// target returns the column that a trigger of this table writes, or nil.
func (v *survey) target(own *schema.Table, w write) *schema.Column {
	t := own
	if w.table != (schema.Name{}) {
		name := w.table
		if name.Schema == "" || strings.EqualFold(name.Schema, own.Schema) {
			name.Schema = own.Schema
		}
		t = v.catalog.Find(name)
	}
	if t != nil && w.column == "" {
		if visible := slices.DeleteFunc(slices.Clone(t.Columns), func(c *schema.Column) bool { return c.Invisible }); w.position < len(visible) {
			return visible[w.position]
		}
	}
	return t.Column(w.column)
}

// triggerCopies returns the columns into which a trigger provably copies this one.
func (v *survey) triggerCopies(c *schema.Column) (edges []edge) {
	for _, trigger := range ownTriggers(c.Table) {
		for _, w := range writesOf(sqltext.Tokenize(trigger.Body)) {
			if to := v.target(c.Table, w); to != nil && w.copies(c.Name) {
				edges = append(edges, edge{to: nameOf(to), reason: "copied by the trigger " + readable(trigger.Name)})
			}
		}
	}
	return edges
}

// ownTriggers leaves out the triggers of a migration.
func ownTriggers(t *schema.Table) []schema.Trigger {
	return slices.DeleteFunc(slices.Clone(t.Triggers), func(trigger schema.Trigger) bool {
		return strings.HasPrefix(trigger.Name, "gormflake_") || isCopyTrigger(trigger)
	})
}
