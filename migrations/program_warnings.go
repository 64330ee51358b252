package migrations

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrations/internal/schema"
	"github.com/gormflake/gormflake/migrations/internal/sqltext"
)

// narrowVariable returns a local variable that is too small for the key that its name suggests.
func narrowVariable(body sqltext.Tokens, likely map[string]*key) string {
	for i := range body {
		if name, kind := body.At(i-1).Text, body[i].Text; strings.HasSuffix(strings.TrimSuffix(kind, "eger"), "int") && schema.Narrow(kind) && likelyKey(likely, name) != nil {
			return name + " " + strings.ToUpper(kind)
		}
	}
	return ""
}

func (v *survey) triggerWarnings(ctx context.Context) (found []string, err error) {
	likely := v.keysByLikelyName()
	for _, t := range v.tables {
		for _, trigger := range ownTriggers(t) {
			name, body := "the trigger "+readable(trigger.Name), sqltext.Tokenize(trigger.Body)
			more, err := v.bodyWarnings(ctx, name, t, body, likely)
			if err != nil {
				return nil, err
			}
			found = append(found, more...)
			for _, c := range t.Columns {
				if v.reasons[c] != "" && handsOn(body, c.Name) {
					found = append(found, fmt.Sprintf("%s hands %s to a variable or a procedure: confirm any column that it reaches that way", name, v.columnName(c)))
				}
			}
		}
	}
	return found, nil
}

// bodyWarnings looks at a trigger of the table own, or at a routine, for which own has only a database.
func (v *survey) bodyWarnings(ctx context.Context, name string, own *schema.Table, body sqltext.Tokens, likely map[string]*key) (found []string, err error) {
	if variable := narrowVariable(body, likely); variable != "" {
		found = append(found, name+" declares "+variable)
	}
	written := map[*schema.Table]bool{} // true if with its key
	for _, w := range writesOf(body) {
		to, err := v.target(ctx, own, w)
		if err != nil {
			return nil, err
		}
		if to == nil {
			continue
		}
		if w.inserts {
			written[to.Table] = written[to.Table] || to == to.Table.Counter && !w.value.At(0).Is("null")
		}
		if at := slices.IndexFunc(own.Columns, func(c *schema.Column) bool { return v.reasons[c] != "" && w.value.Names(c.Name) }); at >= 0 && to.Narrow() && v.reasons[to] == "" {
			found = append(found, fmt.Sprintf("%s computes %s (%s) from %s: if it holds the key, confirm %[2]s=%[4]s", name, v.columnName(to), to.Type, v.columnName(own.Columns[at])))
		}
	}
	for _, k := range v.keys {
		if withKey, is := written[k.Table]; is && !withKey {
			found = append(found, fmt.Sprintf("%s inserts into %s without an ID, which fails once that table is switched: leave it out of the migration", name, v.tableName(k.Table.Name)))
		}
	}
	return found, nil
}

func (v *survey) routineWarnings(ctx context.Context) (found []string, err error) {
	likely, bodies := v.keysByLikelyName(), map[string]sqltext.Tokens{}
	err = schema.Each(ctx, v.conn, func(row []string) { bodies[row[0]] = sqltext.Tokenize(row[1]) },
		"SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = ?", v.database)
	if err != nil {
		return nil, err
	}
	for _, routine := range slices.Sorted(maps.Keys(bodies)) {
		more, err := v.bodyWarnings(ctx, "the routine "+readable(routine), &schema.Table{Name: schema.Name{Schema: v.database}}, bodies[routine], likely)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	err = schema.Each(ctx, v.conn, func(row []string) {
		switch routine, parameter, kind := row[0], row[1], strings.ToLower(row[2]); {
		case !schema.Narrow(kind):
		case parameter == "" && (likelyKey(likely, routine) != nil || v.selectsKey(bodies[routine])):
			found = append(found, fmt.Sprintf("the routine %s returns %s", readable(routine), kind))
		case parameter != "" && (likelyKey(likely, parameter) != nil || v.meetsKey(bodies[routine], strings.ToLower(parameter))):
			found = append(found, fmt.Sprintf("the routine %s takes %s as %s", readable(routine), readable(parameter), kind))
		}
	}, "SELECT specific_name, parameter_name, dtd_identifier FROM information_schema.parameters WHERE specific_schema = ? ORDER BY specific_name, ordinal_position", v.database)
	return found, err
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
