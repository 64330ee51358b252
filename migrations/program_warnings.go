package migrations

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/migrations/internal/guess"
)

// narrowVariable returns a local variable that is too small for the key that its name suggests.
func narrowVariable(body sqlparse.Run, names guess.Names) string {
	for i := range body {
		if name, kind := body.At(i-1).Name(), body[i].Name(); strings.HasSuffix(strings.TrimSuffix(kind, "eger"), "int") && schema.Narrow(kind) && names.SuggestsKey(name) {
			return name + " " + strings.ToUpper(kind)
		}
	}
	return ""
}

func (v *survey) triggerWarnings(names guess.Names) (found []string) {
	for _, t := range v.tables {
		for _, trigger := range ownTriggers(t) {
			name, body := "the trigger "+readable(trigger.Name), bodyOf(trigger)
			found = append(found, v.bodyWarnings(name, t, body, names)...)
			for _, c := range t.Columns {
				if v.reasons[c] != "" && sqlparse.HandsOn(body, c.Name) {
					found = append(found, fmt.Sprintf("%s hands %s to a variable or a procedure: confirm any column that it reaches that way", name, v.columnName(c)))
				}
			}
		}
	}
	return found
}

// bodyWarnings looks at a trigger of the table own, or at a routine or an event, for which own has only a database.
func (v *survey) bodyWarnings(name string, own *schema.Table, body sqlparse.Run, names guess.Names) (found []string) {
	if variable := narrowVariable(body, names); variable != "" {
		found = append(found, name+" declares "+variable)
	}
	type insert struct {
		table *schema.Table
		row   int
	}
	hasID := map[insert]bool{}
	for _, w := range sqlparse.Writes(body) {
		to := v.target(own, w)
		if to == nil {
			continue
		}
		if w.Inserts {
			row := insert{to.Table, w.Row}
			hasID[row] = hasID[row] || to == to.Table.Counter && !w.LeftToTheServer()
		}
		if at := slices.IndexFunc(own.Columns, func(c *schema.Column) bool { return v.reasons[c] != "" && w.Value.Names(c.Name) }); at >= 0 && to.Narrow() && v.reasons[to] == "" {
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

// routineWarnings looks at the events too.
func (v *survey) routineWarnings(names guess.Names) (found []string) {
	for _, r := range v.routines {
		name, body := "the routine "+readable(r.Name), bodyOf(r)
		found = append(found, v.bodyWarnings(name, &schema.Table{Name: schema.Name{Schema: v.database}}, body, names)...)
		for _, p := range r.Parameters {
			switch {
			case !schema.Narrow(p.Type):
			case p.Name == "" && (names.SuggestsKey(r.Name) || v.selectsKey(body)):
				found = append(found, fmt.Sprintf("%s returns %s", name, p.Type))
			case p.Name != "" && (names.SuggestsKey(p.Name) || v.meetsKey(body, strings.ToLower(p.Name))):
				found = append(found, fmt.Sprintf("%s takes %s as %s", name, readable(p.Name), p.Type))
			}
		}
	}
	for _, e := range v.events {
		name := "the event " + v.tableName(schema.Name{Schema: e.Schema, Table: e.Name})
		found = append(found, v.bodyWarnings(name, &schema.Table{Name: schema.Name{Schema: e.Schema}}, bodyOf(e), names)...)
	}
	return found
}

// selectsKey reports whether a routine selects a column that holds a key, or its MIN or MAX.
func (v *survey) selectsKey(body sqlparse.Run) bool {
	return slices.ContainsFunc(v.holders, func(c *schema.Column) bool {
		for i, t := range body {
			if body.At(i - 1).Is(".") {
				i -= 2
			}
			if t.Name() == strings.ToLower(c.Name) && (body.At(i-1).Is("select") || body.At(i-2).Is("max") || body.At(i-2).Is("min")) && body.Names(c.Table.Table) {
				return true
			}
		}
		return false
	})
}

// meetsKey reports whether a routine sets a parameter equal to a column that holds a key, or uses one that
// is named like an ID on such a column's table.
func (v *survey) meetsKey(body sqlparse.Run, parameter string) bool {
	return slices.ContainsFunc(v.holders, func(c *schema.Column) bool {
		if !body.Names(c.Table.Table) {
			return false
		}
		for i, t := range body {
			pair := []string{body.At(i - 1).Name(), body.At(i + 1).Name()}
			if t.IsEquals() && slices.Contains(pair, parameter) && slices.Contains(pair, strings.ToLower(c.Name)) {
				return true
			}
		}
		return strings.HasSuffix(parameter, "id")
	})
}
