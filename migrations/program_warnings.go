package migrations

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/mysql/schema"
	"github.com/gormflake/gormflake/internal/mysql/sqltext"
)

// narrowVariable returns a local variable that is too small for the key that its name suggests.
func narrowVariable(body sqltext.Tokens, names nameIndex) string {
	for i := range body {
		if name, kind := body.At(i-1).Text, body[i].Text; strings.HasSuffix(strings.TrimSuffix(kind, "eger"), "int") && schema.Narrow(kind) && names.suggestsKey(name) {
			return name + " " + strings.ToUpper(kind)
		}
	}
	return ""
}

func (v *survey) triggerWarnings(names nameIndex) (found []string) {
	for _, t := range v.tables {
		for _, trigger := range ownTriggers(t) {
			name, body := "the trigger "+readable(trigger.Name), sqltext.Tokenize(trigger.Body)
			found = append(found, v.bodyWarnings(name, t, body, names)...)
			for _, c := range t.Columns {
				if v.reasons[c] != "" && handsOn(body, c.Name) {
					found = append(found, fmt.Sprintf("%s hands %s to a variable or a procedure: confirm any column that it reaches that way", name, v.columnName(c)))
				}
			}
		}
	}
	return found
}

// bodyWarnings looks at a trigger of the table own, or at a routine or an event, for which own has only a database.
func (v *survey) bodyWarnings(name string, own *schema.Table, body sqltext.Tokens, names nameIndex) (found []string) {
	if variable := narrowVariable(body, names); variable != "" {
		found = append(found, name+" declares "+variable)
	}
	type insert struct {
		table *schema.Table
		row   int
	}
	hasID := map[insert]bool{}
	for _, w := range writesOf(body) {
		to := v.target(own, w)
		if to == nil {
			continue
		}
		if w.inserts {
			row := insert{to.Table, w.row}
			hasID[row] = hasID[row] || to == to.Table.Counter && !w.leftToTheServer()
		}
		if at := slices.IndexFunc(own.Columns, func(c *schema.Column) bool { return v.reasons[c] != "" && w.value.Names(c.Name) }); at >= 0 && to.Narrow() && v.reasons[to] == "" {
			found = append(found, fmt.Sprintf("%s computes %s (%s) from %s: if it holds the key, confirm %[2]s=%[4]s", name, v.columnName(to), to.Type, v.columnName(own.Columns[at])))
		}
	}
	lacksID := map[*schema.Table]bool{}
	for row, has := range hasID {
		lacksID[row.table] = lacksID[row.table] || !has
	}
	for _, k := range v.keys {
		if lacksID[k.Table] {
			found = append(found, fmt.Sprintf("%s inserts into %s without an ID, which fails once that table is switched: have it supply one, or leave that table out of the migration", name, v.tableName(k.Table.Name)))
		}
	}
	return found
}

func (v *survey) routineWarnings(names nameIndex) (found []string) {
	for _, r := range v.routines {
		name := "the routine " + readable(r.name)
		found = append(found, v.bodyWarnings(name, &schema.Table{Name: schema.Name{Schema: v.database}}, r.body, names)...)
		for _, p := range r.parameters {
			switch {
			case !schema.Narrow(p.kind):
			case p.name == "" && (names.suggestsKey(r.name) || v.selectsKey(r.body)):
				found = append(found, fmt.Sprintf("%s returns %s", name, p.kind))
			case p.name != "" && (names.suggestsKey(p.name) || v.meetsKey(r.body, strings.ToLower(p.name))):
				found = append(found, fmt.Sprintf("%s takes %s as %s", name, readable(p.name), p.kind))
			}
		}
	}
	return found
}

func (v *survey) eventWarnings(names nameIndex) (found []string) {
	for _, e := range v.events {
		name := "the event " + v.tableName(schema.Name{Schema: e.database, Table: e.name})
		found = append(found, v.bodyWarnings(name, &schema.Table{Name: schema.Name{Schema: e.database}}, e.body, names)...)
	}
	return found
}

// selectsKey reports whether a routine selects a column that holds a key, or its MIN or MAX.
func (v *survey) selectsKey(body sqltext.Tokens) bool {
	return slices.ContainsFunc(v.holders, func(c *schema.Column) bool {
		for i, t := range body {
			if body.At(i - 1).Is(".") {
				i -= 2
			}
			if t.Text == strings.ToLower(c.Name) && (body.At(i-1).Is("select") || body.At(i-2).Is("max") || body.At(i-2).Is("min")) && body.Names(c.Table.Table) {
				return true
			}
		}
		return false
	})
}

// meetsKey reports whether a routine sets a parameter equal to a column that holds a key, or uses one that
// is named like an ID on such a column's table.
func (v *survey) meetsKey(body sqltext.Tokens, parameter string) bool {
	return slices.ContainsFunc(v.holders, func(c *schema.Column) bool {
		if !body.Names(c.Table.Table) {
			return false
		}
		for i, t := range body {
			pair := []string{body.At(i - 1).Text, body.At(i + 1).Text}
			if t.Is("=") && slices.Contains(pair, parameter) && slices.Contains(pair, strings.ToLower(c.Name)) {
				return true
			}
		}
		return strings.HasSuffix(parameter, "id")
	})
}
